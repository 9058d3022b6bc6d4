"""Finds each request a place on a replica, and judges the replica by what comes back."""

from polar_async.chat import Reply, Request
from polar_async.errors import ConfigError, Retryable
from polar_async.models.live.endpoint import Endpoint
from polar_async.models.live.first_check import FirstCheck
from polar_async.models.live.monitor import HealthMonitor
from polar_async.models.live.quota import Quota
from polar_async.models.live.replica import Replica
from polar_async.models.model import ConversationState, Layer
from polar_async.models.protocol.faults import OtherModel, Rejected, TimedOut, Unreachable, Unwell
from polar_async.models.protocol.providers import Route


class Routing(Layer):
    _monitor: HealthMonitor

    def __init__(self, inner: FirstCheck, route: Route, endpoint: Endpoint, quota: Quota) -> None:
        super().__init__(inner)
        self._first_check, self._route, self._endpoint, self._quota = inner, route, endpoint, quota
        self._pool, self._queue = endpoint.pool, endpoint.pool.join(route.id)

    async def check(self, request: Request) -> Reply:
        reply, endpoint = await self.inner.check(request), self._endpoint
        self._monitor = HealthMonitor(self._first_check.inner, request, self._route, endpoint)
        # A known quota shows the scale of the server, so there is no need to feel the way up from a handful.
        pace = self._quota.requests_per_s() or 0
        for replica in endpoint.replicas:
            replica.capacity.start_at_least(round(pace / len(endpoint.replicas)))
            if replica in self._first_check.passed:
                replica.health[self._route.id].passed_probe()
            else:
                self._monitor.watch(replica)
        return reply

    async def complete(self, request: Request, conversation: ConversationState) -> Reply:
        replica = await self._pool.acquire(self._queue, conversation.seats.get(self))
        conversation.seats[self] = replica
        if len(self._endpoint.replicas) > 1:
            request = request._replace(replica=self._endpoint.replicas.index(replica))
        try:
            reply = await self._ask(request, conversation)
        except Retryable as fault:
            self._count_failure(replica, fault)
            raise
        finally:
            self._pool.release(self._queue, replica)
        replica.health[self._route.id].answered()
        return reply

    def room(self) -> int:
        return min(self._pool.room(self._queue), self._quota.room())

    def congested(self) -> bool:
        return self._pool.congested(self._queue)

    def busy(self) -> bool:
        return self._queue.held > 0

    def status(self) -> str:
        return self._quota.status() or ", ".join(each.describe(self._route.id) for each in self._endpoint.replicas)

    async def _ask(self, request: Request, conversation: ConversationState) -> Reply:
        try:
            return await self.inner.complete(request, conversation)
        except ConfigError as fault:
            raise Unreachable(str(fault)) from None
        except Rejected as fault:
            if fault.status == 404 and len(self._endpoint.replicas) > 1:
                raise Retryable(str(fault)) from None  # This replica was restarted with another model.
            if fault.status == 403:
                await self._monitor.require_access(request.replica)
            raise

    def _count_failure(self, replica: Replica, fault: Retryable) -> None:
        model = self._route.id
        health = replica.health[model]
        fault.outages = sum([each.health[model].outages for each in self._endpoint.replicas])
        pooled = len(self._endpoint.replicas) > 1
        if not fault.uses_attempt or (isinstance(fault, OtherModel) and not pooled):
            return
        overloaded = isinstance(fault, TimedOut) and replica.out >= replica.capacity.limit
        if not health.up or overloaded:  # A time-out in a queue that is deeper than the learnt limit is our own doing.
            fault.uses_attempt = False
        health.failed()
        if isinstance(fault, OtherModel | Unwell):
            health.up = False
        if not health.up:
            fault.at_once = True  # It goes to another replica, or waits in the pool for this one.
            self._monitor.watch(replica)
