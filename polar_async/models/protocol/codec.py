"""Turns one model's requests into bodies and its responses into replies, remembering what its server refuses."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from polar_async.chat import Billing, Reply, Request, Usage
from polar_async.errors import PolarError
from polar_async.models.protocol.chat_completions import ChatCompletions
from polar_async.models.protocol.faults import FieldRefused, Filtered, GatewayTimeout, KeyRefused, RanOut, diagnose
from polar_async.models.protocol.http import Response
from polar_async.models.protocol.messages import Messages
from polar_async.models.protocol.providers import Route, public
from polar_async.models.protocol.responses import Responses
from polar_async.models.protocol.wire import Wire, amount, parse_json

WIRES: dict[str, Wire] = {"chat": ChatCompletions(), "messages": Messages(), "responses": Responses()}

_OTHER_NAME = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
_SAMPLING_FIELDS = ("temperature", "top_p", "seed")
_CONVENIENCES = ("cache_control", "prompt_cache_key", "prompt_cache_options", "store", "stream", "stream_options")


class Dialect(NamedTuple):
    """How one role speaks to its server."""

    route: Route
    wire: Wire
    extra: dict[str, Any]

    @classmethod
    def of(cls, route: Route) -> "Dialect":
        return cls(route, WIRES[route.provider.wire], route.extra_body)


class Codec:
    def __init__(self, route: Route) -> None:
        self.on_change: list[Callable[[str, str | None], None]] = []
        """Each is told of a sampling field that is dropped or renamed."""
        self._sent_as: dict[str, str | None] = dict.fromkeys(route.provider.omits)
        self._streaming = False

    def encode(self, request: Request, dialect: Dialect, conversation: str, may_stream: bool) -> dict[str, Any]:
        route, wire, extra = dialect
        body = wire.encode(request, route, conversation)
        if self._streaming and may_stream:
            body |= wire.stream_fields
        for name, sent_as in self._sent_as.items():
            value = body.pop(name, None)
            if sent_as and value:
                body[sent_as] = value
        return wire.extend(body, extra) if extra else body

    def decode(self, response: Response, sent: dict[str, Any], dialect: Dialect) -> Reply:
        if response.status == 200 and (reply := _read(response, dialect.wire)):
            return reply
        error = diagnose(*response, optional=self._optional(sent, dialect))
        if isinstance(error, Filtered):
            return Reply("", "filtered", usage=Usage())
        if isinstance(error, RanOut):
            return Reply("", "length")
        raise self._learn(error, sent, dialect.route)

    def recall(self, changed_fields: Mapping[str, str | None]) -> None:
        """In place of a first check, go by what earlier launches learnt."""
        self._sent_as |= changed_fields

    def _optional(self, sent: dict[str, Any], dialect: Dialect) -> list[str]:
        """The fields that are ours to drop or rename. The user's extra fields are not."""
        renamable = [dialect.route.provider.token_field] if isinstance(dialect.wire, ChatCompletions) else []
        ours = (*_SAMPLING_FIELDS, *_CONVENIENCES, *renamable)
        return [name for name in ours if name in sent and name not in dialect.extra]

    def _learn(self, error: PolarError, sent: dict[str, Any], route: Route) -> PolarError:
        match error:
            case KeyRefused():
                return KeyRefused(describe_refusal(route, error))
            case FieldRefused(field=name):
                self._sent_as[name] = _OTHER_NAME.get(name)
                self._streaming &= name != "stream"
                if name not in _CONVENIENCES:
                    for tell in self.on_change:
                        tell(name, self._sent_as[name])
            case GatewayTimeout() if not sent.get("stream") and "stream" not in self._sent_as and not route.batch:
                # A stream is never silent for long. The request was not at fault.
                self._streaming, error.uses_attempt = True, False
        return error


def describe_refusal(route: Route, error: PolarError) -> str:
    variable = route.key_variable
    cause = f"refused the key in {variable}" if route.key else f"wants a key, and {variable} is not set"
    return f"{public(route.bases[0])} {cause} ({error})"


def _read(response: Response, wire: Wire) -> Reply | None:
    try:
        reply = wire.decode(parse_json(response.body))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError):
        return None
    if reply is None:
        return None
    if reply.usage and (reply.usage.input <= 0 or reply.usage.output < 0):
        reply.usage = None  # Some gateways report zeros when they do not know, and no prompt is free.
    headers = response.headers
    if "x-litellm-attempted-fallbacks" in headers:
        reply.fallback = headers["x-litellm-attempted-fallbacks"].strip() not in ("", "0")
    if "x-litellm-response-cost" in headers and not (reply.billing and reply.billing.usd):
        reply.billing = (reply.billing or Billing())._replace(usd=amount(headers["x-litellm-response-cost"]))
    return reply
