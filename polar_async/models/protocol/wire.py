"""What every wire format does, and the parts that they share. A wire format keeps no state."""

import hashlib
import json
import math
import re
from abc import ABC, abstractmethod
from typing import Any, ClassVar

import orjson
from yarl import URL

from polar_async.chat import Billing, Disclosure, Message, Reply, Request
from polar_async.models.protocol.providers import Route
from polar_async.models.protocol.reasoning import split_reasoning
from polar_async.models.protocol.wordings import finish_of
from polar_async.text import mend

SAMPLING = {"temperature": 0.0, "top_p": 1.0}
# Sent in place of an empty turn, which many APIs refuse. The log and the scores keep the empty turn.
NO_REPLY = "(no reply)"

_AZURE_HOSTS = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com")
# Ollama ends a reply without a reason once a token has come 30 times in a row.
_LOOP, _LOOP_CHARS = re.compile(r"(.{1,24}?)\1{24,}\Z", re.DOTALL), 800
_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')


def pack(fields: dict[str, Any]) -> bytes:
    # orjson's result keeps a buffer of many times its length, which adds up over thousands of open requests.
    return bytes(memoryview(orjson.dumps(fields)))


def parse_json(body: bytes) -> Any:
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError:
        # A reply cut inside a character is still a reply, though orjson refuses it.
        return orjson.loads(mend(json.dumps(json.loads(body.decode(errors="replace")), ensure_ascii=False)))


class Assembler(ABC):
    """Puts a stream's events together."""

    @abstractmethod
    def add(self, event: Any) -> None: ...

    @abstractmethod
    def payload(self) -> dict[str, Any] | None:
        """What would have come unstreamed. None if the stream ended early."""


class Wire(ABC):
    path: ClassVar[str]
    assembler: ClassVar[type[Assembler]]
    stream_fields: ClassVar[dict[str, Any]] = {"stream": True}

    def headers(self, base: URL, key: str | None) -> dict[str, str]:
        if not key:
            return {}
        azure = (base.host or "").endswith(_AZURE_HOSTS) or "/openai/deployments/" in base.path
        return {"api-key": key} if azure else {"Authorization": f"Bearer {key}"}

    @abstractmethod
    def encode(self, request: Request, route: Route, conversation: str) -> dict[str, Any]: ...

    @abstractmethod
    def decode(self, payload: Any) -> Reply | None:
        """None, or an error of lookup or type, if it holds no reply."""

    def extend(self, body: dict[str, Any], extra: dict[str, Any]) -> dict[str, Any]:
        return body | extra


def common_fields(request: Request, route: Route) -> dict[str, Any]:
    fields = {"model": route.id, route.provider.token_field: request.max_tokens, **SAMPLING}
    if request.seed is not None:
        fields["seed"] = request.seed
    return fields


def filled(messages: list[Message]) -> list[Message]:
    return [m if m["content"] else Message(role=m["role"], content=NO_REPLY) for m in messages]


def cache_fields(request: Request, route: Route, conversation: str) -> dict[str, Any]:
    """OpenAI's."""
    if not route.provider.keyed_cache:
        return {}
    if request.cacheable:
        return {"prompt_cache_key": hashlib.sha256(conversation.encode()).hexdigest()[:32]}
    # Some models write every prompt to the cache, at a surcharge, unless told not to.
    surcharged = route.price and route.price.cache_written > route.price.input
    return {"prompt_cache_options": {"mode": "explicit"}} if surcharged else {}


def new_reply(text: str, reasoning: str, reason: str, payload: Any) -> Reply:
    if not reason and ends_in_a_loop(text):
        reason = "repetition"
    finish = finish_of(reason)
    text, inline, tags = split_reasoning(text, finish in ("length", "window"), reasoning.strip() or None)
    served, fingerprint = str(payload.get("model") or ""), str(payload.get("system_fingerprint") or "")
    return Reply(text, finish, reasoning + inline, served, fingerprint, reason=reason, tags=tags)


def ends_in_a_loop(text: str) -> bool:
    return _LOOP.search(text[-_LOOP_CHARS:]) is not None


def tool_call(name: object, arguments: object) -> Disclosure:
    """Escapes are undone where they stand, so that arguments which were cut short or encoded twice are read too."""
    text = arguments if isinstance(arguments, str) else orjson.dumps(arguments).decode()
    for _ in range(2):
        text = _ESCAPES.sub(lambda escapes: str(json.loads(f'"{escapes[0]}"')), text)
    return Disclosure(f"tool {name or 'call'}", mend(text))


def billing_of(usage: dict[str, Any], tier: object) -> Billing | None:
    usd = amount(usage.get("cost"))
    if usage.get("is_byok"):  # The host bills the user's own key, and the gateway only its fee.
        usd = (usd or 0) + (amount((usage.get("cost_details") or {}).get("upstream_inference_cost")) or 0) or None
    speed = usage.get("speed")
    return Billing(usd, str(tier or ""), str(speed or "")) if usd or tier or speed else None


def amount(value: object) -> float | None:
    """Gateways report zero for a model whose price they do not know."""
    try:
        usd = float(value) if isinstance(value, str | int | float) else 0.0
    except ValueError:
        return None
    return usd if 0 < usd < math.inf else None


def joined(blocks: list[Any], kind: str, separator: str) -> str:
    parts = [block.get(kind) or "" for block in blocks if block["type"] == kind]
    return separator.join(part if isinstance(part, str) else joined(part, "text", "") for part in parts)
