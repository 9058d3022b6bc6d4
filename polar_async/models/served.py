"""A model behind HTTP. This is the one retry loop."""

import asyncio
import random

from polar_async.chat import Reply, Request
from polar_async.errors import ConfigError, ModelStopped, RequestFailed
from polar_async.models.budget import TokenBudget
from polar_async.models.client import Client
from polar_async.models.faults import Passing, Rejected, Throttled, Unreachable
from polar_async.models.model import Caller, Model
from polar_async.models.pool import Pool, Replica
from polar_async.models.watch import PATIENCE_S, Watch

# Fewer than the attempts, so that even a lone request finds out about an outage before it gives up.
DOWN_AFTER = 5
ATTEMPTS = 7
PARDONS = 5  # A request that meets this many outages is probably their cause.
FIRST_BACKOFF_S, LONGEST_BACKOFF_S = 0.25, 8.0


def backoff_s(failures: int, hint_s: float | None) -> float:
    own_s = min(FIRST_BACKOFF_S * 2.0 ** min(failures - 1, 10), LONGEST_BACKOFF_S)
    return own_s * random.uniform(0.5, 1) if hint_s is None else hint_s + own_s * random.uniform(0, 0.5)


class ServedModel(Model):
    def __init__(self, client: Client, pool: Pool, wait_s: float = 0) -> None:
        self.name = client.route.name
        self._client, self._pool, self._wait_s = client, pool, wait_s
        self._budget = TokenBudget(client.route.max_tokens, client.account)
        self._watch: Watch | None = None
        self._throttled_since: float | None = None

    async def check(self, request: Request) -> None:
        request = self._budget.first(request)
        self._watch = Watch(self._pool, self._client, request)
        await self._watch.check(self._wait_s)
        # A known quota shows the scale of the server, so there is no need to feel the way up from a handful.
        pace = self._client.quota.requests_per_s() or 0
        for replica in self._pool.replicas:
            replica.capacity.start_at_least(round(pace / len(self._pool.replicas)))

    async def serve(self) -> None:
        if self._watch:
            await self._watch.serve()

    async def complete(self, request: Request, caller: Caller) -> Reply:
        return await self._budget.obtain(self._ask, request, caller)

    def room(self) -> int:
        return min(self._pool.room(), self._client.quota.room())

    def congested(self) -> bool:
        return self._pool.congested()

    def busy(self) -> bool:
        return any(replica.out for replica in self._pool.replicas) or bool(self._client.quota.status())

    def status(self) -> str:
        return self._client.quota.status() or ", ".join(map(str, self._pool.replicas))

    async def _ask(self, request: Request, caller: Caller) -> Reply:
        pool, failures, throttles = self._pool, 0, 0
        suspect, outages, pardons = None, 0, PARDONS
        while True:
            replica = await pool.acquire(caller)
            if suspect and suspect.outages != outages and pardons:
                suspect, failures, pardons = None, 0, pardons - 1  # The server was at fault, not the request.
            # The place is kept while backing off, so that a struggling server is not sent others instead.
            try:
                return await self._try(replica, request, caller)
            except Throttled as fault:
                throttles += 1
                self._bear(fault)
                await asyncio.sleep(backoff_s(throttles, fault.wait_s))
            except Passing as fault:
                suspect, outages = replica, replica.outages
                failures += self._blame(replica, fault)
                if failures >= ATTEMPTS:
                    raise RequestFailed(f"{fault} ({ATTEMPTS} attempts)") from None
                if replica.up:
                    await asyncio.sleep(backoff_s(failures, fault.wait_s and min(fault.wait_s, 60)))
            finally:
                pool.release(replica)

    async def _try(self, replica: Replica, request: Request, caller: Caller) -> Reply:
        pooled = len(self._pool.replicas) > 1
        try:
            reply = await self._client.attempt(replica, request, caller)
        except ConfigError as fault:
            raise Unreachable(str(fault)) from None
        except Rejected as fault:
            if pooled and fault.status == 404:
                raise Passing(str(fault)) from None  # This replica was restarted with another model.
            raise
        if pooled and reply.served and reply.served != self._pool.served_name:
            self._pool.mark(replica, up=False)
            raise Passing(f"a replica answered as {reply.served!r}")
        replica.failures, self._throttled_since = 0, None
        return reply

    def _blame(self, replica: Replica, fault: Passing) -> bool:
        """Count a failure against the replica, and say whether it also counts against the request."""
        was_up = replica.up
        replica.failures += 1
        if was_up and replica.failures >= DOWN_AFTER:
            self._pool.mark(replica, up=False)
        # A time-out in a queue that is deeper than the learnt limit is of our own making.
        return was_up and not (fault.maybe_billed and replica.out >= replica.capacity.limit)

    def _bear(self, fault: Throttled) -> None:
        now = asyncio.get_running_loop().time()
        self._throttled_since = self._throttled_since or now
        if now + (fault.wait_s or 0) - self._throttled_since > PATIENCE_S:
            raise ModelStopped(f"it grants no request within {PATIENCE_S / 60:g} minutes ({fault})")
