"""One server of an endpoint."""

import asyncio
from collections import defaultdict
from collections.abc import Callable

from yarl import URL

from polar_async.chat import Reply, Usage
from polar_async.models.live.capacity import Capacity
from polar_async.models.live.health import Health
from polar_async.models.protocol.http import Host, Response

# Reading a token takes a server about a tenth of the time of writing one.
_PROMPT_WEIGHT = 0.1


class Replica:
    def __init__(self, host: Host, capacity: Capacity) -> None:
        self.host, self.capacity = host, capacity
        self.health: dict[str, Health] = defaultdict(Health)
        """By model, since one can fail behind a gateway while the others answer."""
        self.out = 0
        self.in_use = asyncio.Event()
        self.cache_hit_share: float | None = None
        self._usage = Usage()

    async def send(self, url: URL, body: bytes, decode: Callable[[Response], Reply]) -> Reply:
        """Send one of the sweep's requests, and learn from how long it takes."""
        clock = asyncio.get_running_loop().time
        cohort = self.capacity.enrol()
        self.in_use.set()
        self.out += 1
        load, work, sent_at = self.out, None, clock()
        try:
            response = await self.host.fetch(url, body)
            reply = decode(response)
            usage = reply.usage or Usage(len(body) // 4, len(response.body) // 4)
            work = 1 + usage.output + _PROMPT_WEIGHT * (usage.input - usage.cached)
            self._usage.add(usage)
            return reply
        finally:
            self.out -= 1
            now = clock()
            self.capacity.observe(cohort, load, now - sent_at, work, now)

    def describe(self, model: str) -> str:
        hits = self._usage.cached / self._usage.input if self._usage.cached else self.cache_hit_share
        load = f"{self.out}/{self.capacity.limit}" + ("" if hits is None else f" {hits:.0%} cached")
        return f"{self.host.base.host_port_subcomponent} {load if self.health[model].up else 'down'}"
