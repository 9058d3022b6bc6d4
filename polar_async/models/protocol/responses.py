"""OpenAI's Responses API, which alone serves some of its models."""

from typing import Any

from polar_async.chat import Reply, Request, Usage
from polar_async.models.protocol import wire
from polar_async.models.protocol.providers import Route


class _Events(wire.Assembler):
    """The last event holds the whole response."""

    def __init__(self) -> None:
        self._response: dict[str, Any] | None = None

    def add(self, event: Any) -> None:
        if event.get("type") in ("response.completed", "response.incomplete", "response.failed"):
            self._response = dict(event["response"])
        elif event.get("type") == "error":
            self._response = {"error": event.get("error") or event}

    def payload(self) -> dict[str, Any] | None:
        return self._response


class Responses(wire.Wire):
    path = "responses"
    assembler = _Events

    def encode(self, request: Request, route: Route, conversation: str) -> dict[str, Any]:
        # Each request carries its whole history, so the provider has no need to keep any.
        fields = wire.common_fields(request, route) | {"input": wire.filled(request.messages), "store": False}
        return fields | wire.cache_fields(request, route, conversation)

    def decode(self, payload: Any) -> Reply | None:
        if payload.get("error"):
            return None
        texts, thoughts, calls = [], [], []
        for item in payload["output"]:
            if item["type"] == "message":
                texts.append("".join(part.get("text") or part.get("refusal") or "" for part in item["content"]))
            elif item["type"] == "reasoning":
                thoughts += [part["text"] for part in item.get("content") or item.get("summary") or ()]
            elif item["type"].endswith("_call"):
                arguments = item.get("arguments") or item.get("input") or item.get("action") or item
                calls.append(wire.tool_call(item.get("name") or item["type"], arguments))
        reason = (payload.get("incomplete_details") or {}).get("reason") or payload.get("status") or ""
        reply = wire.new_reply("\n".join(texts), "\n".join(thoughts), str(reason), payload)
        reply.disclosures = tuple(calls)
        if usage := payload.get("usage"):
            details = (usage.get("input_tokens_details") or {}) | (usage.get("output_tokens_details") or {}) | usage
            kinds = ("input", "output", "cached", "cache_write", "reasoning")
            reply.usage = Usage(*(int(details.get(f"{kind}_tokens") or 0) for kind in kinds))
            reply.billing = wire.billing_of(usage, payload.get("service_tier"))
        return reply
