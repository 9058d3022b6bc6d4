"""A model at a live server. Its first check also settles how to speak to that server."""

import re
from collections.abc import Coroutine
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Any

from polar_async.chat import Reply, Request
from polar_async.errors import ConfigError, Retryable
from polar_async.models.account import ContextNeed, ServerInfo
from polar_async.models.follow_ups import padded
from polar_async.models.live import discovery
from polar_async.models.live.endpoint import Endpoint
from polar_async.models.live.sender import Sender
from polar_async.models.live.slots import Slots
from polar_async.models.model import ConversationState, Model
from polar_async.models.protocol import ollama
from polar_async.models.protocol.codec import Dialect
from polar_async.models.protocol.faults import KeyRefused, OtherModel, Rejected
from polar_async.models.protocol.http import Host
from polar_async.models.protocol.providers import Route, public

_KEEP_SPECIAL_TOKENS = {"skip_special_tokens": False}
_MARKER = re.compile(r"[<\[◁⟨«【｜][^\s<>\[\]]{1,48}[>\]▷⟩»】｜]")
_ROOM_TO_THINK = 1200
_PAST_THE_WINDOW = 1.1


class LiveModel(Model):
    def __init__(self, route: Route, endpoint: Endpoint, sender: Sender, need: ContextNeed) -> None:
        self.name, self._route, self._endpoint, self._sender, self._need = route.name, route, endpoint, sender, need
        self._plain = self._dialect = Dialect.of(route)
        self._server = ServerInfo(" ".join(sorted(map(public, route.bases))), route.id, len(route.bases))

    def complete(self, request: Request, conversation: ConversationState) -> Coroutine[Any, Any, Reply]:
        return self._sender.send(request, conversation, self._dialect)

    async def check(self, request: Request) -> Reply:
        if self._route.provider.url:
            return await self._ask(request, self._plain)
        replica = self._endpoint.replicas[request.replica]
        host = replica.host
        version = await discovery.ollama_version(host)
        # Where models take turns in memory, another's check would unload this one.
        async with self._endpoint.loading if version or self._endpoint.one_at_a_time else nullcontext():
            checked = await self._check_ollama(request, host, version) if version else None
            reply, found = checked or await self._check_any_server(request, host)
        self._note(found, host)
        if found.engine in ("ollama", "llama.cpp") and reply.work_s is not None:
            replica.slots = replica.slots or Slots(None if checked else await discovery.llama_slots(host))
        else:
            await self._endpoint.follow(replica)
        return reply

    def server(self) -> ServerInfo:
        return self._server

    async def _ask(self, request: Request, dialect: Dialect) -> Reply:
        return await self._sender.send(request, ConversationState("check"), dialect)

    def _note(self, found: ServerInfo, host: Host) -> None:
        known = self._server
        if known.weights and found.weights and known.weights != found.weights:
            words = f"{public(host.base)} serves the weights {found.weights!r}, not {known.weights!r}"
            raise OtherModel(words, maybe_billed=True)
        self._server = replace(
            known,
            served=found.served,
            engine=found.engine or known.engine,
            version=found.version or known.version,
            window=min(filter(None, (known.window, found.window)), default=None),
            weights=found.weights or known.weights,
        )

    async def _check_any_server(self, request: Request, host: Host) -> tuple[Reply, ServerInfo]:
        reply = await self._check_special_tokens(request)
        return reply, await discovery.describe(host, self._route.id)

    async def _check_special_tokens(self, request: Request) -> Reply:
        """With no reasoning parser, vLLM strips delimiters that are special tokens, so reasoning reads as an answer."""
        if _KEEP_SPECIAL_TOKENS.keys() & self._plain.extra.keys():
            return await self._ask(request, self._plain)
        keeping = self._plain._replace(extra=self._plain.extra | _KEEP_SPECIAL_TOKENS)
        try:
            kept = await self._ask(request, keeping)
        except Rejected:
            return await self._ask(request, self._plain)  # This server has no such field.
        if kept.finish == "length" and kept.text and kept.tags == "none" and request.max_tokens < _ROOM_TO_THINK:
            request = request._replace(max_tokens=_ROOM_TO_THINK)  # A closing tag may be yet to come.
            with suppress(Rejected):
                kept = await self._ask(request, keeping)
        markers = [found[0] for found in _MARKER.finditer(kept.text) if kept.text[found.end() :].strip()]
        if kept.tags == "none" and (kept.reasoning or not markers):
            return kept
        stripped = await self._ask(request, self._plain)
        if not _MARKER.search(stripped.text) and markers:
            raise ConfigError(
                f"{self.name} sets part of its reply apart with {markers[0]}, which its server strips, so reasoning "
                "would be scored as the answer. Start the server with its reasoning parser (--reasoning-parser)."
            )
        if kept.tags == "none" or stripped.tags == kept.tags:
            return stripped
        self._dialect = keeping
        return kept

    async def _check_ollama(self, request: Request, host: Host, version: str) -> tuple[Reply, ServerInfo] | None:
        """None if the server only looks like Ollama."""
        extra, is_ollama = self._plain.extra, await discovery.lists_loaded_models(host)
        dialect = native = Dialect(self._route, ollama.Ollama(), extra)
        reply = None
        if extra.keys() <= ollama.EXTRA_FIELDS:
            with suppress(Rejected) if is_ollama else suppress(Rejected, Retryable, KeyRefused):
                reply = await self._ask(request, native)
        if not (reply or is_ollama):
            return None
        if not reply:
            reply, dialect = await self._ask(request, self._plain), self._plain
        found = await discovery.describe_loaded(host, self._route.id, version)
        options = extra.get("options", {})
        if dialect is native and "num_ctx" not in options and (found.window or 0) < self._need.most:
            wider = native._replace(extra=extra | {"options": options | {"num_ctx": self._need.most}})
            with suppress(Retryable, Rejected):  # There may be no memory for it.
                reply, dialect = await self._ask(request, wider), wider
                found = await discovery.describe_loaded(host, self._route.id, version)
        if found.window and found.window < self._need.most and await self._reads_past(found.window, request, dialect):
            found = replace(found, window=None)
        if found.window and found.window < self._need.likely:
            raise ConfigError(
                f"{self.name} has a context window of {found.window:,} tokens at {public(host.base)}, and the longest "
                f"conversation needs about {self._need.likely:,}. Restart Ollama with OLLAMA_CONTEXT_LENGTH="
                f"{self._need.most}, or, if this model cannot take that many, choose another."
            )
        self._dialect = dialect
        return reply, found

    async def _reads_past(self, window: int, check: Request, dialect: Dialect) -> bool:
        """Whether a stated window is not real. Ollama's MLX runner states one that it does not enforce."""
        words = round(_PAST_THE_WINDOW * window)
        with suppress(Rejected, Retryable):
            reply = await self._ask(padded(check, words), dialect)
            return bool(reply.usage and reply.usage.input >= words)
        return False
