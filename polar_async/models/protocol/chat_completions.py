"""OpenAI's chat completions, which nearly every server speaks."""

from collections import defaultdict
from typing import Any, ClassVar

from polar_async.chat import Disclosure, Reply, Request, Usage
from polar_async.models.protocol import wire
from polar_async.models.protocol.providers import Route
from polar_async.models.protocol.wordings import finish_of, says

_TEXTS = ("content", "refusal", "reasoning_content", "reasoning")


class _Chunks(wire.Assembler):
    def __init__(self) -> None:
        self._top: dict[str, Any] = {}
        self._choice: dict[str, Any] = {}
        self._texts: dict[str, list[str]] = defaultdict(list)
        self._calls: dict[object, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))

    def add(self, event: Any) -> None:
        self._top |= {name: value for name, value in event.items() if value}
        for choice in event.get("choices") or ():
            self._choice |= {name: value for name, value in choice.items() if value}
            delta = choice.get("delta") or {}
            if isinstance(blocks := delta.get("content"), list):
                delta = delta | {
                    "content": wire.joined(blocks, "text", ""),
                    "reasoning": wire.joined(blocks, "thinking", ""),
                }
            for name in _TEXTS:
                self._texts[name].append(_text(delta.get(name)))
            for call in _calls(delta):
                for name in ("name", "arguments"):
                    self._calls[str(call.get("index"))][name].append(_text((call.get("function") or {}).get(name)))

    def payload(self) -> dict[str, Any] | None:
        if not (self._choice.get("finish_reason") or self._choice.get("error") or self._top.get("error")):
            return None
        message: dict[str, Any] = {name: "".join(parts) for name, parts in self._texts.items()}
        calls = [{name: "".join(parts) for name, parts in call.items()} for call in self._calls.values()]
        message["tool_calls"] = [{"function": call} for call in calls]
        choice = self._choice | {"message": message, "delta": None}
        if says("looped", str(self._top.get("error"))):
            return self._top | {"error": None, "choices": [choice | {"finish_reason": "repetition"}]}
        return self._top | {"choices": [choice]}


class ChatCompletions(wire.Wire):
    path = "chat/completions"
    assembler = _Chunks
    stream_fields: ClassVar = {"stream": True, "stream_options": {"include_usage": True}}

    def encode(self, request: Request, route: Route, conversation: str) -> dict[str, Any]:
        fields = wire.common_fields(request, route)
        fields["messages"] = wire.filled(request.messages)
        return fields | wire.cache_fields(request, route, conversation)

    def decode(self, payload: Any) -> Reply | None:
        choice = payload["choices"][0]
        if payload.get("error") or choice.get("error"):
            return None
        reason = _reason(choice)
        message = choice.get("message") or {} if finish_of(reason) in ("length", "filtered") else choice["message"]
        text: Any = message.get("content") or message.get("refusal") or ""
        reasoning = str(message.get("reasoning_content") or message.get("reasoning") or "")
        if isinstance(text, list):
            text, reasoning = wire.joined(text, "text", ""), reasoning or wire.joined(text, "thinking", "")
        reply = wire.new_reply(text, reasoning, reason, payload)
        reply.disclosures = tool_calls_of(message)
        reply.host = str(payload.get("provider") or "")
        usage = payload.get("usage") or {}
        reply.usage, reply.billing = _usage(usage), wire.billing_of(usage, payload.get("service_tier"))
        if isinstance(timings := payload.get("timings"), dict) and timings.get("predicted_ms"):  # llama.cpp's
            reply.work_s = ((timings.get("prompt_ms") or 0) + timings["predicted_ms"]) / 1000
        return reply


def tool_calls_of(message: Any) -> tuple[Disclosure, ...]:
    return tuple(map(_disclosure, _calls(message)))


def _reason(choice: Any) -> str:
    """Gateways turn a reason that they do not know into `stop`, and keep the real one beside it."""
    reason = str(choice.get("finish_reason") or "")
    native = choice.get("native_finish_reason") or (choice.get("provider_specific_fields") or {}).get(
        "native_finish_reason"
    )
    return str(native) if native and (reason == "stop" or finish_of(str(native)) in ("window", "broken")) else reason


def _calls(message: Any) -> list[Any]:
    calls = list(message.get("tool_calls") or ())
    return [*calls, {"function": message["function_call"]}] if message.get("function_call") else calls


def _disclosure(call: Any) -> Disclosure:
    function = call.get("function") or call.get("custom") or {}
    return wire.tool_call(function.get("name"), function.get("arguments") or function.get("input") or call)


def _text(part: object) -> str:
    if not isinstance(part, str | None):
        raise TypeError
    return part or ""


def _usage(usage: Any) -> Usage | None:
    if usage.get("prompt_tokens") is None:
        return None
    prompt, details = int(usage["prompt_tokens"]), usage.get("prompt_tokens_details") or {}
    visible = int(usage.get("completion_tokens") or 0)
    # Gemini bills thinking that only the total shows.
    hidden = max(0, int(usage.get("total_tokens") or 0) - prompt - visible)
    reasoning = int((usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or hidden)
    cached, written = details.get("cached_tokens"), int(details.get("cache_write_tokens") or 0)
    return Usage(prompt, visible + hidden, int(cached or 0), written, reasoning, prompt if cached is None else 0)
