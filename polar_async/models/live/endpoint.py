"""The servers behind one set of addresses and one key: their health and load, whichever models and roles use them."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple

import anyio

from polar_async.errors import PolarError
from polar_async.models.live.metrics import read_gauges
from polar_async.models.live.pool import Pool
from polar_async.models.live.replica import Replica

_FIRST_POLL_S, _LONGEST_POLL_S = 0.025, 0.5
_FIRST_READ_S = 2


class Background(NamedTuple):
    """What the scheduler lends to models."""

    start: Callable[[Coroutine[Any, Any, None]], object]
    """Runs a coroutine until the launch ends."""
    wake: Callable[[], None]
    """Says that there may be room for more conversations."""


class Endpoint:
    def __init__(self, replicas: list[Replica], wait_s: float, one_at_a_time: bool, background: Background) -> None:
        """`wait_s` is how long a server that is not listening yet is waited for."""
        self.replicas, self.wait_s, self.background = replicas, wait_s, background
        self.one_at_a_time, self.loading = one_at_a_time, asyncio.Lock()
        self.pool = Pool(replicas, background.wake)
        self.tells_cache_size = False
        self._polled: set[Replica] = set()

    def has_other(self, replica: Replica, model: str) -> bool:
        """Whether the model's work could go on without this replica."""
        return any(other.health[model].sound for other in self.replicas if other is not replica)

    async def follow(self, replica: Replica) -> None:
        """Read its gauges from now on. The first reading tells the size of its cache, so it is waited for."""
        if replica not in self._polled:
            self._polled.add(replica)
            with anyio.move_on_after(_FIRST_READ_S):
                if not await self._read(replica):
                    return
            self.background.start(self._poll(replica))

    async def _poll(self, replica: Replica) -> None:
        """Read often while the limit moves, and seldom once it has settled."""
        pause_s = _FIRST_POLL_S
        await replica.in_use.wait()
        while True:
            await asyncio.sleep(pause_s)
            limit = replica.limit
            if replica.out and not await self._read(replica):
                return
            pause_s = _FIRST_POLL_S if replica.limit > limit else min(1.5 * pause_s, _LONGEST_POLL_S)

    async def _read(self, replica: Replica) -> bool:
        """False if there is no such page."""
        before = replica.out
        try:
            response = await replica.host.fetch(replica.host.url("../metrics"))
        except PolarError:
            return True
        if not (gauges := read_gauges(response.body)):
            return response.status in (500, 502, 503, 504)
        replica.cache_hit_share, replica.cache.size = gauges.cache_hit_share, gauges.cache_tokens
        self.tells_cache_size |= bool(gauges.cache_tokens)
        now = asyncio.get_running_loop().time()
        replica.capacity.gauge(gauges.running, gauges.waiting, min(before, replica.out), now)
        self.pool.dispatch()
        return True
