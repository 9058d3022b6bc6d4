"""Anthropic's Messages API."""

from typing import Any

from yarl import URL

from polar_async.chat import Reply, Request, Usage
from polar_async.models.protocol import wire
from polar_async.models.protocol.providers import Route

# For each kind of delta: its field, and the block's field that it adds to.
_DELTAS = {
    "text_delta": ("text", "text"),
    "thinking_delta": ("thinking", "thinking"),
    "input_json_delta": ("partial_json", "input"),
}


class _Events(wire.Assembler):
    def __init__(self) -> None:
        self._message: dict[str, Any] = {"usage": {}}
        self._blocks: dict[int, dict[str, Any]] = {}
        self._parts: dict[tuple[int, str], list[str]] = {}

    def add(self, event: Any) -> None:
        match event.get("type"):
            case "message_start":
                self._message |= event["message"]
            case "content_block_start":
                self._blocks[event["index"]] = dict(event["content_block"])
            case "content_block_delta" if event["delta"]["type"] in _DELTAS:
                source, target = _DELTAS[event["delta"]["type"]]
                opening = self._blocks[event["index"]].get(target)
                parts = self._parts.setdefault((event["index"], target), [opening if isinstance(opening, str) else ""])
                parts.append(event["delta"][source] + "")
            case "message_delta":
                counts = {name: count for name, count in (event.get("usage") or {}).items() if count is not None}
                self._message |= event["delta"] | {"usage": self._message["usage"] | counts}
            case "error":
                self._message["error"] = event["error"]

    def payload(self) -> dict[str, Any] | None:
        if not (self._message.get("stop_reason") or self._message.get("error")):
            return None
        for (index, field), parts in self._parts.items():
            self._blocks[index][field] = "".join(parts)
        return self._message | {"content": list(self._blocks.values())}


class Messages(wire.Wire):
    path = "messages"
    assembler = _Events

    def headers(self, base: URL, key: str | None) -> dict[str, str]:
        # Later versions refuse `temperature` for every model; this one takes it where the model does.
        return {"anthropic-version": "2023-06-01", "x-api-key": key or ""}

    def encode(self, request: Request, route: Route, conversation: str) -> dict[str, Any]:
        fields, messages = wire.common_fields(request, route), wire.filled(request.messages)
        if messages[0]["role"] == "system":
            fields["system"] = messages.pop(0)["content"]
        if request.cacheable:
            fields["cache_control"] = {"type": "ephemeral"}
        return fields | {"messages": messages}

    def decode(self, payload: Any) -> Reply | None:
        if payload.get("error"):
            return None
        blocks = payload["content"]
        text, reasoning = (wire.joined(blocks, kind, "\n") for kind in ("text", "thinking"))
        reply = wire.new_reply(text, reasoning, str(payload.get("stop_reason") or ""), payload)
        calls = (block for block in blocks if block["type"].endswith("tool_use"))
        reply.disclosures = tuple(wire.tool_call(call.get("name"), call.get("input")) for call in calls)
        if usage := payload.get("usage"):
            kinds = ("input", "cache_read_input", "cache_creation_input", "output")
            fresh, cached, written, output = (int(usage.get(f"{kind}_tokens") or 0) for kind in kinds)
            thinking = int((usage.get("output_tokens_details") or {}).get("thinking_tokens") or 0)
            reply.usage = Usage(fresh + cached + written, output, cached, written, thinking)
            reply.billing = wire.billing_of(usage, usage.get("service_tier"))
        return reply
