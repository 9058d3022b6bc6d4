"""Hands out places on the replicas of one model.

Requests wait here rather than in a server's queue, so waiting costs none of their time-out. A conversation returns
to the replica that has its prefix cached, and goes before any new one: finishing comes before starting.
"""

import asyncio
from collections import deque
from typing import TypeAlias

from polar_async.chat import Usage
from polar_async.errors import ModelStopped
from polar_async.models.capacity import Capacity
from polar_async.models.http import Host
from polar_async.models.model import Caller

Waiter: TypeAlias = "asyncio.Future[Replica]"


class Replica:
    def __init__(self, host: Host, capacity: Capacity) -> None:
        self.host, self.capacity = host, capacity
        self.up = False
        self.held = 0
        """Places taken, by requests that are out, being paced or backing off."""
        self.out = 0
        self.failures = 0
        """In a row."""
        self.outages = 0
        """Probes that it has failed."""
        self.usage = Usage()
        self.cache_hit_share: float | None = None
        self.returning: deque[Waiter] = deque()

    def __str__(self) -> str:
        hits = self.usage.cached / self.usage.input if self.usage.cached else self.cache_hit_share
        load = f"{self.out}/{self.capacity.limit}" + ("" if hits is None else f" {hits:.0%} cached")
        return f"{self.host.base.host_port_subcomponent} {load if self.up else 'down'}"


class Pool:
    def __init__(self, replicas: list[Replica]) -> None:
        self.replicas = replicas
        self.served_name: str | None = None
        self.watched = False
        self._new: deque[Waiter] = deque()
        self._stopped: str | None = None

    async def acquire(self, caller: Caller) -> Replica:
        if self._stopped:
            raise ModelStopped(self._stopped)
        home: Replica | None = caller.homes.get(self)
        if home is None or not home.up:
            replica, queue = self._emptiest(), self._new
        else:
            replica, queue = home, home.returning
        if replica is not None and replica.held < replica.capacity.limit and not queue:
            replica.held += 1
        else:
            replica = await self._wait(queue)
        caller.homes[self] = replica
        return replica

    def release(self, replica: Replica) -> None:
        replica.held -= 1
        self.dispatch(replica)

    def dispatch(self, replica: Replica) -> None:
        """Give the replica's free places to those who wait."""
        while replica.up and replica.held < replica.capacity.limit and (queue := replica.returning or self._new):
            if not (waiter := queue.popleft()).done():
                replica.held += 1
                waiter.set_result(replica)

    def mark(self, replica: Replica, up: bool) -> None:
        replica.up, replica.failures = up, 0
        if not up:
            self._new.extendleft(reversed(replica.returning))
            replica.returning.clear()
        for each in self.replicas:
            self.dispatch(each)

    def stop(self, reason: str) -> None:
        self._stopped = reason
        for queue in (self._new, *(replica.returning for replica in self.replicas)):
            while queue:
                if not (waiter := queue.popleft()).done():
                    waiter.set_exception(ModelStopped(reason))

    def room(self) -> int:
        if self._stopped:
            return 1  # Whoever comes next learns why.
        free = sum([max(0, r.capacity.limit - r.held) for r in self.replicas if r.up]) - len(self._new)
        return free if free > 0 or self._new or any(r.up for r in self.replicas) else 1

    def congested(self) -> bool:
        waiting = len(self._new) + sum([len(r.returning) for r in self.replicas])
        return waiting > sum([r.capacity.limit for r in self.replicas])

    def _emptiest(self) -> Replica | None:
        return min((r for r in self.replicas if r.up), key=lambda r: r.held / r.capacity.limit, default=None)

    async def _wait(self, queue: deque[Waiter]) -> Replica:
        waiter: Waiter = asyncio.get_running_loop().create_future()
        queue.append(waiter)
        try:
            return await waiter
        except asyncio.CancelledError:
            if waiter.done() and not waiter.cancelled() and waiter.exception() is None:
                self.release(waiter.result())
            raise
