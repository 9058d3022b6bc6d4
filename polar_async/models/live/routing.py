"""Finds each request a place on a replica, and judges the replica by what comes back."""

import asyncio
from collections.abc import Callable

from polar_async.chat import Reply, Request
from polar_async.errors import ConfigError, PolarError, Retryable
from polar_async.models.live.endpoint import Endpoint
from polar_async.models.live.first_check import FirstCheck
from polar_async.models.live.monitor import HealthMonitor
from polar_async.models.live.pool import Seat
from polar_async.models.live.quota import Quota
from polar_async.models.live.replica import Replica
from polar_async.models.live.reply_times import UNTRIED, too_slow
from polar_async.models.live.stalls import StallWatch
from polar_async.models.model import ConversationState, Layer
from polar_async.models.protocol.faults import OtherModel, QueueFull, Rejected, TimedOut, Unreachable, Unwell
from polar_async.models.protocol.providers import Route

_SHORTEST_REVIEW_S, _REVIEWS_PER_REPLY = 0.1, 8


class Routing(Layer):
    _monitor: HealthMonitor

    def __init__(self, inner: FirstCheck, route: Route, endpoint: Endpoint, quota: Quota) -> None:
        super().__init__(inner)
        self._first_check, self._route, self._endpoint, self._quota = inner, route, endpoint, quota
        self._pool, self._queue = endpoint.pool, endpoint.pool.join(route.id)
        self._pooled = len(endpoint.replicas) > 1
        self._stalls = StallWatch(endpoint.replicas, self._leave_out)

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
        if self._pooled:
            endpoint.background.start(self._review())
        return reply

    async def complete(self, request: Request, conversation: ConversationState) -> Reply:
        seat = self._seat(request, conversation)
        replica = await self._pool.acquire(self._queue, seat)
        try:
            if self._pooled:
                request = request._replace(replica=self._endpoint.replicas.index(replica))
            coming = self.inner.complete(request, conversation)
            reply = await (self._stalls.guard(replica, request, conversation, coming) if self._pooled else coming)
        except PolarError as error:
            if isinstance(fault := await self._judge(error, request), Retryable):
                self._count_failure(replica, seat, fault)
            raise fault from None
        finally:
            self._pool.release(self._queue, seat, replica)
        replica.health[self._route.id].answered()
        return reply

    def expect(self, backlog: Callable[[], int], starts_conversations: bool) -> None:
        self._pool.expect(self._queue, backlog, starts_conversations)

    def room(self) -> int:
        return min(self._pool.room(self._queue), self._quota.room())

    def congested(self) -> bool:
        return self._pool.congested(self._queue)

    def busy(self) -> bool:
        return self._queue.held > 0

    def status(self) -> str:
        return self._quota.status() or ", ".join(each.describe(self._route.id) for each in self._endpoint.replicas)

    def _seat(self, request: Request, conversation: ConversationState) -> Seat:
        seat: Seat | None = conversation.seats.get(self)
        if seat is None:
            # A request that is to vouch for a replica's silence must go there.
            seat = conversation.seats[self] = new = Seat(
                self._endpoint.replicas[request.replica] if request.is_check else None
            )
            conversation.on_end.append(lambda: self._pool.vacate(new))
        if self._endpoint.tells_cache_size:
            seat.tokens = self._quota.tokens.in_cache(request.chars, request.max_tokens)
        return seat

    async def _judge(self, error: PolarError, request: Request) -> PolarError:
        """Some errors are the replica's rather than the request's."""
        match error:
            case ConfigError():
                return Unreachable(str(error))
            case Rejected(status=404) if self._pooled:
                return Retryable(str(error))  # It was restarted with another model.
            case Rejected(status=403):
                try:
                    await self._monitor.require_access(request.replica)
                except PolarError as refusal:
                    return refusal
        return error

    def _count_failure(self, replica: Replica, seat: Seat, fault: Retryable) -> None:
        model = self._route.id
        health = replica.health[model]
        fault.outages = sum([each.health[model].outages for each in self._endpoint.replicas])
        if isinstance(fault, QueueFull):
            replica.capacity.refused(replica.out)
        if not fault.uses_attempt or (isinstance(fault, OtherModel) and not self._pooled):
            return
        overloaded = isinstance(fault, TimedOut) and replica.out >= replica.limit
        # A time-out in a queue that is deeper than the learnt limit is our own doing.
        if not health.up or health.on_trial or overloaded:
            fault.uses_attempt = False
        health.failed()
        if isinstance(fault, OtherModel | Unwell):
            health.strike()
        self._pool.move(self._queue, seat)
        if not health.up:
            fault.at_once = True  # It goes to another replica, or waits in the pool for this one.
            self._monitor.watch(replica)

    def _leave_out(self, replica: Replica) -> bool:
        if not any(other.health[self._route.id].up for other in self._endpoint.replicas if other is not replica):
            return False
        replica.health[self._route.id].strike()
        self._monitor.watch(replica)
        return True

    async def _review(self) -> None:
        """Compare the replicas, several times in the course of a reply."""
        while True:
            self._stalls.review(asyncio.get_running_loop().time(), self._pool.all_started())
            paces = self._paces()
            self._pool.avoid(self._queue, too_slow(paces, self._pool.requests_left()))
            quickest_s = min((mean_s for mean_s, _ in paces.values()), default=0)
            await asyncio.sleep(max(_SHORTEST_REVIEW_S, quickest_s / _REVIEWS_PER_REPLY))

    def _paces(self) -> dict[Replica, tuple[float, int]]:
        healths = {replica: replica.health[self._route.id] for replica in self._endpoint.replicas}
        means_s = {replica: self._stalls.mean_s(replica) for replica, health in healths.items() if health.sound}
        paces = {replica: (mean_s, replica.limit) for replica, mean_s in means_s.items() if mean_s}
        # One that is on trial may hang again, so near the end it counts as slow.
        doubtful = UNTRIED * max(means_s.values(), default=0), 0
        return paces | {replica: doubtful for replica, health in healths.items() if paces and not health.sound}
