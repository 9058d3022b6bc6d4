"""The servers behind one set of addresses and one key: their health and load, whichever models and roles use them."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple

from polar_async.errors import PolarError
from polar_async.models.live.metrics import read_gauges
from polar_async.models.live.pool import Pool
from polar_async.models.live.replica import Replica

_FIRST_POLL_S, _LONGEST_POLL_S = 0.025, 0.5


class Background(NamedTuple):
    """What the scheduler lends to models."""

    start: Callable[[Coroutine[Any, Any, None]], object]
    """Runs a coroutine until the launch ends."""
    wake: Callable[[], None]
    """Says that there may be room for more conversations."""


class Endpoint:
    def __init__(
        self, replicas: list[Replica], hosted: bool, wait_s: float, one_at_a_time: bool, background: Background
    ) -> None:
        """`wait_s` is how long a server that is not listening yet is waited for."""
        self.replicas, self.wait_s, self.background = replicas, wait_s, background
        self.one_at_a_time, self.loading = one_at_a_time, asyncio.Lock()
        self.pool = Pool(replicas, background.wake)
        for replica in () if hosted else replicas:
            background.start(self._poll(replica))

    async def _poll(self, replica: Replica) -> None:
        """Read often while the limit moves, and seldom once it has settled or the page turns out not to exist."""
        url, pause_s = replica.host.url("../metrics"), _FIRST_POLL_S
        await replica.in_use.wait()
        while True:
            await asyncio.sleep(pause_s)
            before, limit = replica.out, replica.capacity.limit
            try:
                response = await replica.host.fetch(url) if before else None
            except PolarError:
                response = None
            gauges = read_gauges(response.body) if response else None
            if response and response.status not in (500, 502, 503, 504) and not gauges:
                return
            if gauges:
                replica.cache_hit_share = gauges.cache_hit_share
                now = asyncio.get_running_loop().time()
                replica.capacity.gauge(gauges.running, gauges.waiting, min(before, replica.out), now)
                self.pool.dispatch()
            pause_s = _FIRST_POLL_S if replica.capacity.limit > limit else min(1.5 * pause_s, _LONGEST_POLL_S)
