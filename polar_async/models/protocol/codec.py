"""Turns one model's requests into bodies and its responses into replies, remembering what its server refuses."""

from collections.abc import Callable, Mapping
from typing import Any

from polar_async.chat import Reply, Request, Usage
from polar_async.models.protocol.faults import FieldRefused, Filtered, KeyRefused, diagnose
from polar_async.models.protocol.http import Response
from polar_async.models.protocol.providers import Route, public
from polar_async.models.protocol.wire import wire_for

_SAMPLING_FIELDS = ("temperature", "top_p", "seed", "max_tokens", "max_completion_tokens")


class Codec:
    def __init__(self, route: Route, on_change: Callable[[str, str | None], None]) -> None:
        """`on_change` is told of each sampling field that is dropped or renamed."""
        self._route, self._on_change = route, on_change
        self.wire = wire_for(route)

    def encode(self, request: Request, route: Route, conversation: str) -> dict[str, Any]:
        return self.wire.encode(request, conversation) | route.extra_body

    def decode(self, response: Response, sent: dict[str, Any], route: Route) -> Reply:
        if response.status == 200 and (reply := self.wire.decode(response.body)):
            return reply
        error = diagnose(
            *response, optional=[name for name in self.wire.optional(sent) if name not in route.extra_body]
        )
        if isinstance(error, Filtered):
            return Reply("", "filtered", usage=Usage())
        if isinstance(error, KeyRefused):
            variable, address = route.key_variable, public(route.bases[0])
            cause = f"refused the key in {variable}" if route.key else f"wants a key, and {variable} is not set"
            raise KeyRefused(f"{address} {cause} ({error})")
        if isinstance(error, FieldRefused):
            sent_as = self.wire.avoid(error.field)
            if error.field in _SAMPLING_FIELDS:
                self._on_change(error.field, sent_as)
        raise error

    def recall(self, changed_fields: Mapping[str, str | None]) -> None:
        """In place of a first check, go by what earlier launches learnt."""
        for name in changed_fields:
            self.wire.avoid(name)
