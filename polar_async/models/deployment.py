"""One model at one endpoint, and the layers that a request to it passes through.

Labels and roles that use the same model there share its quota and its open batches, and with the same extra fields,
what its server refuses and what it has shown. Each adds only its settings and its account.
"""

from collections.abc import Callable
from dataclasses import replace

from polar_async.models.account import Account, ContextNeed
from polar_async.models.batch.model import BatchModel
from polar_async.models.batch.waves import Waves
from polar_async.models.credit import CreditWatch
from polar_async.models.follow_ups import Sources
from polar_async.models.live.endpoint import Endpoint
from polar_async.models.live.first_check import FirstCheck
from polar_async.models.live.model import LiveModel
from polar_async.models.live.quota import Quota
from polar_async.models.live.routing import Routing
from polar_async.models.live.sender import Sender
from polar_async.models.model import Model
from polar_async.models.protocol.codec import Codec
from polar_async.models.protocol.providers import Route
from polar_async.models.reply_checks import ReplyChecks
from polar_async.models.retries import Retries
from polar_async.models.token_budget import TokenBudget

BATCH_ATTEMPTS = 4


class Deployment:
    def __init__(self, endpoint: Endpoint, quota: Quota, waves: Callable[[Route], Waves]) -> None:
        """`waves` is called only if some role uses the batch API."""
        self._endpoint, self._quota, self._make_waves = endpoint, quota, waves
        self._credit = CreditWatch()
        self._codecs: dict[str, Codec] = {}
        """By extra fields, on which a refusal can depend, as that of temperature does on a reasoning effort."""
        self._sources: dict[tuple[object, ...], Sources] = {}
        self._waves: Waves | None = None

    def model(self, route: Route, account: Account, need: ContextNeed) -> Model:
        """Read from the bottom up, these lines are the way of a request."""
        route = replace(route, bases=tuple(replica.host.base for replica in self._endpoint.replicas))
        codec = self._codecs.setdefault(repr((route.extra_body, route.stream)), Codec(route))
        codec.on_change.append(account.record_field)
        sender = Sender(self._endpoint, self._quota, self._credit, codec, account)
        model: Model = LiveModel(route, self._endpoint, sender, need)
        sources = self._sources_for(route, account)
        if route.batch:
            self._waves = self._waves or self._make_waves(route)
            model = BatchModel(route, model, self._waves, codec, account, sources.ids[0])
        checks = ReplyChecks(model, route, account, sources)
        model = FirstCheck(checks, route, self._endpoint, checks.describe)
        if route.batch:
            model = Retries(model, BATCH_ATTEMPTS, longest_pause_s=0)  # So that it joins the next wave.
        else:
            model = Retries(Routing(model, route, self._endpoint, self._quota))
        return TokenBudget(model, route.max_tokens, account)

    def _sources_for(self, route: Route, account: Account) -> Sources:
        asked_alike = route.settings, route.batch, account.speaker
        if asked_alike not in self._sources:
            self._sources[asked_alike] = Sources([account.record.new_source() for _ in route.bases])
        return self._sources[asked_alike]
