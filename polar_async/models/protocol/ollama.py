"""Ollama's own API. Unlike its /v1, it can be given a context window, and told to refuse what does not fit."""

from collections import defaultdict
from typing import Any

from polar_async.chat import Reply, Request, Usage
from polar_async.models.protocol import wire
from polar_async.models.protocol.providers import Route
from polar_async.models.protocol.wordings import says

EXTRA_FIELDS = frozenset({"options", "think", "keep_alive"})
"""Any other extra field is meant for /v1."""


class _Lines(wire.Assembler):
    def __init__(self) -> None:
        self._last: dict[str, Any] = {}
        self._texts: dict[str, list[str]] = defaultdict(list)
        self._calls: list[Any] = []

    def add(self, event: Any) -> None:
        self._last, message = event, event.get("message") or {}
        for name in ("content", "thinking"):
            self._texts[name].append((message.get(name) or "") + "")
        self._calls += message.get("tool_calls") or ()

    def payload(self) -> dict[str, Any] | None:
        message = {name: "".join(parts) for name, parts in self._texts.items()}
        last = self._last | {"message": {**message, "tool_calls": self._calls}}
        if says("looped", str(last.get("error"))):
            return last | {"error": None}
        has_ended = last.get("done") or last.get("error") or any(map(wire.ends_in_a_loop, message.values()))
        return last if has_ended else None


class Ollama(wire.Wire):
    path = "../api/chat"
    assembler = _Lines

    def encode(self, request: Request, route: Route, conversation: str) -> dict[str, Any]:
        options = {"num_predict": request.max_tokens, **wire.SAMPLING}
        if request.seed is not None:
            options["seed"] = request.seed
        whole = {"truncate": False, "shift": False}
        return {
            "model": route.id,
            "messages": wire.filled(request.messages),
            "options": options,
            "stream": False,
        } | whole

    def extend(self, body: dict[str, Any], extra: dict[str, Any]) -> dict[str, Any]:
        return body | extra | {"options": body["options"] | extra.get("options", {})}

    def decode(self, payload: Any) -> Reply | None:
        if payload.get("error"):
            return None
        message = payload["message"]
        has_text = message.get("content") or message.get("thinking")
        # Its guard against loops ends a reply without a reason.
        reason = str(
            payload.get("done_reason") or ("repetition" if has_text and not payload.get("done") else "incomplete")
        )
        reply = wire.new_reply(message.get("content") or "", message.get("thinking") or "", reason, payload)
        functions = (call["function"] for call in message.get("tool_calls") or ())
        reply.disclosures = tuple(wire.tool_call(each.get("name"), each.get("arguments")) for each in functions)
        prompt = int(payload.get("prompt_eval_count") or 0)
        reply.usage = Usage(prompt, int(payload.get("eval_count") or 0), cache_unknown=prompt)
        if "eval_duration" in payload:
            reply.work_s = sum(payload.get(f"{part}_duration", 0) for part in ("load", "prompt_eval", "eval")) / 1e9
        return reply
