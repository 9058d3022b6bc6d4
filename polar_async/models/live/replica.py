"""One server of an endpoint."""

import asyncio
from collections import defaultdict

from polar_async.chat import Reply, Request, Usage
from polar_async.models.live.cache import CacheLedger
from polar_async.models.live.capacity import Capacity
from polar_async.models.live.health import Health
from polar_async.models.live.slots import Slots
from polar_async.models.protocol.http import Host

# Reading a token takes a server about a tenth of the time of writing one.
_PROMPT_WEIGHT = 0.1


class Replica:
    def __init__(self, host: Host, capacity: Capacity) -> None:
        self.host, self.capacity = host, capacity
        self.slots: Slots | None = None
        """Takes the place of `capacity`, if the server says how long it works on a reply."""
        self.cache = CacheLedger()
        self.health: dict[str, Health] = defaultdict(Health)
        """By model, since one can fail behind a gateway while the others answer."""
        self.out = 0
        self.in_use = asyncio.Event()
        self.cache_hit_share: float | None = None
        self.usage = Usage()

    @property
    def limit(self) -> int:
        return (self.slots or self.capacity).limit

    def serving(self, request: Request, size_bytes: int) -> "Serving":
        return Serving(self, request.is_check, size_bytes)

    def describe(self, model: str) -> str:
        hits = self.usage.cached / self.usage.input if self.usage.cached else self.cache_hit_share
        load = f"{self.out}/{self.limit}" + ("" if hits is None else f" {hits:.0%} cached")
        return f"{self.host.base.host_port_subcomponent} {load if self.health[model].up else 'down'}"


class Serving:
    """One request while it is out. The replica learns from how long it takes, unless it is only a check."""

    __slots__ = ("_cohort", "_is_check", "_load", "_replica", "_sent_at", "_size_bytes", "reply")

    def __init__(self, replica: Replica, is_check: bool, size_bytes: int) -> None:
        self._replica, self._is_check, self._size_bytes = replica, is_check, size_bytes
        self.reply: Reply | None = None

    def __enter__(self) -> "Serving":
        if not self._is_check:
            replica = self._replica
            replica.in_use.set()
            replica.out += 1
            self._cohort, self._load = replica.capacity.enrol(), replica.out
            self._sent_at = asyncio.get_running_loop().time()
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_check:
            return
        replica, work, now = self._replica, None, asyncio.get_running_loop().time()
        if self.reply:
            usage = self.reply.usage or Usage(self._size_bytes // 4, len(self.reply.text) // 4)
            work = 1 + usage.output + _PROMPT_WEIGHT * (usage.input - usage.cached)
            replica.usage.add(usage)
            if replica.slots and self.reply.work_s is not None:
                replica.slots.observe(self._load, now - self._sent_at, self.reply.work_s)
        replica.out -= 1
        replica.capacity.observe(self._cohort, self._load, now - self._sent_at, work, now)
