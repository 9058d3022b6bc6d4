"""Turns one model's requests into bodies and its responses into replies, remembering what its server refuses."""

import functools
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple

from polar_async.chat import Billing, Reply, Request, Usage
from polar_async.errors import PolarError, Retryable
from polar_async.models.protocol.chat_completions import ChatCompletions
from polar_async.models.protocol.faults import Filtered, GatewayTimeout, KeyRefused, RanOut, Rejected, diagnose
from polar_async.models.protocol.http import Response
from polar_async.models.protocol.manner import CONVENIENCES, OTHER_NAME, SAMPLING_FIELDS, Manner, suspects
from polar_async.models.protocol.messages import Messages
from polar_async.models.protocol.providers import Route, public
from polar_async.models.protocol.responses import Responses
from polar_async.models.protocol.wire import Wire, amount, parse_json

WIRES: dict[str, Wire] = {"chat": ChatCompletions(), "messages": Messages(), "responses": Responses()}

_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError)

Send = Callable[[dict[str, Any]], Awaitable[Reply]]
"""Sends these fields once."""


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
        self._streams = self._checks_stream = route.stream
        self._can_stream, self._has_streamed = True, False
        self._taken_caps: set[str] = set()
        """The names under which the server has taken the token cap."""

    async def ask(self, request: Request, dialect: Dialect, conversation: str, send: Send) -> Reply:
        """One reply. If the server refuses how it was asked for, other ways are tried, and one that passes is kept."""
        first = self._manner(request, dialect.route)
        try:
            return await self._attempt(request, dialect, conversation, send, first)
        except GatewayTimeout as fault:
            # A stream is never silent for long. The request was not at fault.
            if self._can_stream and not first.streams and "stream" in self._changeable(request, dialect, first):
                self._set_streaming(request, True)
                fault.uses_attempt = False
            raise
        except Rejected as fault:
            refusal = fault
        if first.streams and not self._has_streamed:  # Streams may be what it refuses, in whatever words.
            refusal.mentions += ("stream",)
        manner, tried = first, set[tuple[str, ...]]()
        while fields := self._next_change(refusal, self._changeable(request, dialect, manner), tried):
            tried.add(fields)
            trial = functools.reduce(Manner.changed, fields, manner)
            try:
                reply = await self._attempt(request, dialect, conversation, send, trial)
            except Rejected as fault:
                if not any(suspects(fault.mentions, fields)):  # It has helped, and something else is in the way.
                    manner, refusal = trial, fault
            else:
                self._keep(trial, first, request)
                return reply
        return _in_place_of(refusal)

    def recall(self, changed_fields: Mapping[str, str | None]) -> None:
        """In place of a first check, go by what earlier launches learnt."""
        self._sent_as = self._sent_as | dict(changed_fields)

    def _manner(self, request: Request, route: Route) -> Manner:
        if request.streamed is not None:
            return Manner(self._sent_as, request.streamed)
        return Manner(self._sent_as, self._checks_stream if request.is_check else self._streams and not route.batch)

    async def _attempt(
        self, request: Request, dialect: Dialect, conversation: str, send: Send, manner: Manner
    ) -> Reply:
        fields = _encode(request, dialect, conversation, manner)
        reply = await send(fields)
        self._has_streamed |= manner.streams
        self._taken_caps |= OTHER_NAME.keys() & fields.keys()
        return reply

    def _changeable(self, request: Request, dialect: Dialect, manner: Manner) -> set[str]:
        """The fields that are ours to change. Those that the user has asked for are not."""
        route = dialect.route
        ours = {*SAMPLING_FIELDS, *CONVENIENCES}
        if isinstance(dialect.wire, ChatCompletions):
            ours.add(route.provider.token_field)
        ours &= _encode(request, dialect, "", manner).keys()
        if request.streamed is None and not route.stream and (request.is_check or not route.batch):
            ours.add("stream")
        return ours - dialect.extra.keys()

    def _next_change(self, refusal: Rejected, changeable: set[str], tried: set[tuple[str, ...]]) -> tuple[str, ...]:
        """The fields to change next: each that is named by itself, and then all that can be left out."""
        # A server that has taken the token cap objects to its size, and may well ignore it under another name.
        if not OTHER_NAME.keys() <= set(refusal.mentions):
            changeable = changeable - self._taken_caps
        named = list(dict.fromkeys(suspects(refusal.mentions, changeable)))
        together = tuple(field for field in named if field in (*CONVENIENCES, *SAMPLING_FIELDS))
        changes = [*((field,) for field in named), together]
        return next((fields for fields in changes if fields not in tried), ())

    def _keep(self, passed: Manner, refused: Manner, request: Request) -> None:
        learnt = {name: sent_as for name, sent_as in passed.sent_as.items() if name not in self._sent_as}
        self._sent_as = self._sent_as | learnt
        for name in (name for name in learnt if name not in CONVENIENCES):
            for tell in self.on_change:
                tell(name, learnt[name])
        if passed.streams != refused.streams:
            self._can_stream = passed.streams
            self._set_streaming(request, passed.streams)

    def _set_streaming(self, request: Request, streams: bool) -> None:
        """Checks are short, so they stream only if they have to themselves."""
        self._streams = streams
        if request.is_check or not streams:
            self._checks_stream = streams


def decode(response: Response, sent: dict[str, Any], dialect: Dialect) -> Reply:
    """The reply that a response holds. Any error in it is raised."""
    if response.status == 200 and (reply := _read(response, dialect.wire)):
        reply.streamed = bool(sent.get("stream"))
        return reply
    error = diagnose(*response)
    if response.status == 200 and isinstance(error, Retryable | Rejected) and _has_output(response, dialect.wire):
        error.maybe_billed = True
        if isinstance(error, Retryable):
            error.uses_attempt = True
    raise KeyRefused(describe_refusal(dialect.route, error)) if isinstance(error, KeyRefused) else error


def _encode(request: Request, dialect: Dialect, conversation: str, manner: Manner) -> dict[str, Any]:
    route, wire, extra = dialect
    body = wire.encode(request, route, conversation)
    if manner.streams:
        body |= wire.stream_fields
    for name, sent_as in manner.sent_as.items():
        value = body.pop(name, None)
        if sent_as and value:
            body[sent_as] = value
    return wire.extend(body, extra) if extra else body


def _in_place_of(refusal: Rejected) -> Reply:
    """The reply that a refusal stands for. If there is none, it is raised."""
    if isinstance(refusal, Filtered):
        return Reply("", "filtered", usage=Usage(), reason=str(refusal), usd=None if refusal.maybe_billed else 0)
    if isinstance(refusal, RanOut):
        return Reply("", "length")
    raise refusal


def describe_refusal(route: Route, error: PolarError) -> str:
    variable = route.key_variable
    cause = f"refused the key in {variable}" if route.key else f"wants a key, and {variable} is not set"
    return f"{public(route.bases[0])} {cause} ({error})"


def _has_output(response: Response, wire: Wire) -> bool:
    """Whether the model had begun to write when the error came."""
    try:
        payload = parse_json(response.body)
        choices = [choice | {"error": None} for choice in payload.get("choices") or ()]
        reply = wire.decode(payload | {"error": None, "choices": choices})
    except _MALFORMED:
        return False
    return bool(reply and (reply.text or reply.reasoning or reply.disclosures))


def _read(response: Response, wire: Wire) -> Reply | None:
    try:
        reply = wire.decode(parse_json(response.body))
    except _MALFORMED:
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
