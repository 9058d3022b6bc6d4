"""The two wire formats: OpenAI's chat completions, which nearly every server speaks, and Anthropic's Messages."""

import hashlib
import json
from abc import ABC, abstractmethod
from typing import Any, ClassVar

import orjson
from yarl import URL

from polar_async.chat import Finish, Message, Reply, Request, Usage
from polar_async.models.protocol.providers import Route
from polar_async.models.protocol.reasoning import split_reasoning
from polar_async.text import mend

# Sent in place of an empty turn, which many APIs refuse. The log and the scores keep the empty turn.
NO_REPLY = "(no reply)"

SAMPLING = {"temperature": 0.0, "top_p": 1.0}
_TOKEN_FIELDS = ("max_tokens", "max_completion_tokens")
_OPTIONAL = ("temperature", "top_p", "seed", "cache_control", "prompt_cache_key", "prompt_cache_options")


def pack(fields: dict[str, Any]) -> bytes:
    # orjson's result keeps a buffer of many times its length, which adds up over thousands of open requests.
    return bytes(memoryview(orjson.dumps(fields)))


def parse_json(body: bytes) -> Any:
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError:
        # A reply cut inside a character is still a reply, though orjson refuses it.
        return orjson.loads(mend(json.dumps(json.loads(body.decode(errors="replace")), ensure_ascii=False)))


class Wire(ABC):
    """Encodes one model's requests and decodes its answers, remembering what it has shown of its habits."""

    path: ClassVar[str]

    def __init__(self, route: Route) -> None:
        self._route = route
        self._token_field = route.provider.token_field
        self._omitted = set(route.provider.omits)
        self._thinks_untagged = False

    @abstractmethod
    def headers(self, base: URL) -> dict[str, str]: ...

    def encode(self, request: Request, conversation: str) -> dict[str, Any]:
        body = {"model": self._route.id, self._token_field: request.max_tokens, **SAMPLING}
        if request.seed is not None:
            body["seed"] = request.seed
        messages = [m if m["content"] else Message(role=m["role"], content=NO_REPLY) for m in request.messages]
        body |= self._content(messages, request.cacheable, conversation)
        for field in self._omitted:
            body.pop(field, None)
        return body

    def decode(self, body: bytes) -> Reply | None:
        """None if the body holds no usable reply."""
        try:
            reply = self._read(parse_json(body))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            return None
        # Some gateways report zeros when they do not know, and no prompt is free.
        if reply and reply.usage and reply.usage.input <= 0:
            reply.usage = None
        return reply

    def optional(self, body: dict[str, Any]) -> list[str]:
        """The fields of a sent body that are ours to drop or rename."""
        ours = (*_OPTIONAL, self._route.provider.token_field) if self.path == ChatWire.path else _OPTIONAL
        return [field for field in ours if field in body]

    def avoid(self, field: str) -> str | None:
        """Stop sending a refused field. Gives the name that is sent in its place, if any."""
        if field in _TOKEN_FIELDS:
            self._token_field = _TOKEN_FIELDS[1 - _TOKEN_FIELDS.index(field)]
            return self._token_field
        self._omitted.add(field)
        return None

    @abstractmethod
    def _content(self, messages: list[Message], cacheable: bool, conversation: str) -> dict[str, Any]: ...

    @abstractmethod
    def _read(self, payload: Any) -> Reply | None: ...

    def _reply(self, text: str, reasoning: str, finish: Finish, payload: Any, usage: Usage | None) -> Reply:
        text, inline, untagged = split_reasoning(text, cut=finish == "length")
        if untagged:
            self._thinks_untagged = True
        elif finish == "length" and self._thinks_untagged and not (inline or reasoning):
            text, inline = "", text
        served, fingerprint = payload.get("model") or "", payload.get("system_fingerprint") or ""
        return Reply(text, finish, reasoning + inline, str(served), str(fingerprint), usage=usage)


class ChatWire(Wire):
    path = "chat/completions"

    def headers(self, base: URL) -> dict[str, str]:
        if not (key := self._route.key):
            return {}
        azure = (base.host or "").endswith(".azure.com") or "/openai/deployments/" in base.path
        return {"api-key": key} if azure else {"Authorization": f"Bearer {key}"}

    def _content(self, messages: list[Message], cacheable: bool, conversation: str) -> dict[str, Any]:
        content: dict[str, Any] = {"messages": messages}
        if self._route.provider.keyed_cache:
            price = self._route.price
            if cacheable:
                content["prompt_cache_key"] = hashlib.sha256(conversation.encode()).hexdigest()[:32]
            elif price and price.cache_written > price.input:
                # Such models write every prompt to the cache, at a surcharge, unless told not to.
                content["prompt_cache_options"] = {"mode": "explicit"}
        return content

    def _read(self, payload: Any) -> Reply | None:
        choice = payload["choices"][0]
        reason = choice.get("finish_reason") or ""
        if payload.get("error") or choice.get("error") or reason in ("abort", "error"):
            return None
        finish: Finish = "length" if reason in ("length", "model_length") else "stop"
        if reason.startswith("content_filter"):
            finish = "filtered"
        message = choice["message"] if finish == "stop" else choice.get("message") or {}
        text: Any = message.get("content") or message.get("refusal") or ""
        reasoning = str(message.get("reasoning_content") or message.get("reasoning") or "")
        if isinstance(text, list):
            text, reasoning = _blocks(text, "text", ""), reasoning or _blocks(text, "thinking", "")
        return self._reply(text, reasoning, finish, payload, self._usage(payload.get("usage")))

    @staticmethod
    def _usage(usage: Any) -> Usage | None:
        if not usage or usage.get("prompt_tokens") is None:
            return None
        prompt, details = int(usage["prompt_tokens"]), usage.get("prompt_tokens_details") or {}
        visible = int(usage.get("completion_tokens") or 0)
        # Gemini bills thinking that only the total shows.
        hidden = max(0, int(usage.get("total_tokens") or 0) - prompt - visible)
        reasoning = int((usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or hidden)
        cached, written = int(details.get("cached_tokens") or 0), int(details.get("cache_write_tokens") or 0)
        return Usage(prompt, visible + hidden, cached, written, reasoning)


class MessagesWire(Wire):
    path = "messages"
    _FINISHES: ClassVar[dict[str, Finish]] = {
        "max_tokens": "length",
        "model_context_window_exceeded": "length",
        "refusal": "filtered",
    }

    def headers(self, base: URL) -> dict[str, str]:
        # Later versions refuse `temperature` for every model; this one takes it where the model does.
        return {"anthropic-version": "2023-06-01", "x-api-key": self._route.key or ""}

    def _content(self, messages: list[Message], cacheable: bool, conversation: str) -> dict[str, Any]:
        content: dict[str, Any] = {"messages": messages}
        if messages[0]["role"] == "system":
            content = {"system": messages[0]["content"], "messages": messages[1:]}
        if cacheable:
            content["cache_control"] = {"type": "ephemeral"}
        return content

    def _read(self, payload: Any) -> Reply | None:
        text, reasoning = (_blocks(payload["content"], kind, "\n") for kind in ("text", "thinking"))
        reply = self._reply(text, reasoning, self._FINISHES.get(payload.get("stop_reason"), "stop"), payload, None)
        if not (usage := payload.get("usage")):
            return reply
        fresh, cached, written, output = (
            int(usage.get(f"{kind}_tokens") or 0)
            for kind in ("input", "cache_read_input", "cache_creation_input", "output")
        )
        thinking = int((usage.get("output_tokens_details") or {}).get("thinking_tokens") or 0)
        reply.usage = Usage(fresh + cached + written, output, cached, written, thinking)
        return reply


def _blocks(blocks: list[Any], kind: str, separator: str) -> str:
    parts = [block.get(kind) or "" for block in blocks if block["type"] == kind]
    return separator.join(part if isinstance(part, str) else _blocks(part, "text", "") for part in parts)


def wire_for(route: Route) -> Wire:
    return MessagesWire(route) if route.provider.wire == "messages" else ChatWire(route)
