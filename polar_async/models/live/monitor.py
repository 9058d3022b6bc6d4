"""Waits for a replica that is down, with one probe at a time."""

import asyncio
import logging

from polar_async.chat import Reply, Request
from polar_async.errors import ConfigError, ModelStopped, RequestFailed, Retryable
from polar_async.models import retries
from polar_async.models.live.endpoint import Endpoint
from polar_async.models.live.health import FIRST_REST_S
from polar_async.models.live.replica import Replica
from polar_async.models.model import Model
from polar_async.models.protocol.codec import describe_refusal
from polar_async.models.protocol.faults import KeyRefused, Rejected
from polar_async.models.protocol.providers import Route, public

LONGEST_PAUSE_S = 3

log = logging.getLogger(__name__)


class HealthMonitor:
    def __init__(self, model: Model, check: Request, route: Route, endpoint: Endpoint) -> None:
        self._model, self._check, self._route, self._endpoint = model, check, route, endpoint

    def watch(self, replica: Replica) -> None:
        health = replica.health[self._route.id]
        if not health.watched:
            health.watched = True
            self._endpoint.pool.leave_out(replica, self._route.id)
            self._endpoint.background.start(self._revive(replica))

    async def require_access(self, replica: int) -> None:
        """A 403 may be about one request, or about a token that has expired. The check tells which."""
        try:
            await self._model.check(self._check._replace(replica=replica))
        except Rejected as fault:
            if fault.status == 403:
                raise KeyRefused(describe_refusal(self._route, fault)) from None

    async def _revive(self, replica: Replica) -> None:
        """Goes on for as long as any replica is up or has been lately."""
        model, clock = self._route.id, asyncio.get_running_loop().time
        health, address = replica.health[model], public(replica.host.base)
        if health.rest_s == FIRST_REST_S and self._endpoint.has_other(replica, model):
            log.warning(
                "%s passes checks but not real requests for %s. It is left out for longer each time.",
                address,
                self._route.name,
            )
        outages_before, give_up_at = health.outages, clock() + retries.PATIENCE_S

        def pause_s(fault: Retryable, tries: int) -> float:
            nonlocal give_up_at
            health.outages += 1
            if tries == 1:
                log.warning("%s is down for %s, and is being waited for: %s", address, self._route.name, fault)
            if any(other.health[model].up for other in self._endpoint.replicas):
                give_up_at = clock() + retries.PATIENCE_S
            elif clock() > give_up_at:
                raise ModelStopped(f"{address} has been down for {retries.PATIENCE_S / 60:g} minutes ({fault})")
            return retries.backoff_s(Retryable(""), tries, LONGEST_PAUSE_S)

        rested_at = clock() + health.rest_s
        while clock() < rested_at and self._endpoint.has_other(replica, model):
            give_up_at = clock() + retries.PATIENCE_S
            await asyncio.sleep(1)
        try:
            await retries.retry(lambda: self._probe(replica), pause_s)
        except ModelStopped as stop:
            self._endpoint.pool.stop(model, str(stop))
            return
        if health.outages > outages_before:
            log.warning("%s is up for %s.", address, self._route.name)
        health.watched = False
        health.passed_probe(self._endpoint.has_other(replica, model))
        self._endpoint.pool.dispatch()

    async def _probe(self, replica: Replica) -> Reply:
        try:
            return await self._model.check(self._check._replace(replica=self._endpoint.replicas.index(replica)))
        except KeyRefused as fault:
            if len(self._endpoint.replicas) == 1:
                raise
            raise Retryable(str(fault)) from None
        except (RequestFailed, ConfigError) as fault:
            raise Retryable(str(fault)) from None  # A server that is starting can answer in any way.
