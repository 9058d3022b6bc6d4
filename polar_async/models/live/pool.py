"""Hands out places on an endpoint's replicas, to all of the models there.

Requests wait here rather than in a server's queue, so waiting costs none of their time-out. A conversation returns
to the replica that has its prefix cached, and goes before any new one: finishing comes before starting. Among
models, the one that holds the fewest places goes first, so a slow one cannot take them all.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import TypeAlias

from polar_async.errors import ModelStopped
from polar_async.models.live.replica import Replica

Waiter: TypeAlias = "asyncio.Future[Replica]"


class Queue:
    """The requests of one model in one role."""

    def __init__(self, model: str, replicas: list[Replica]) -> None:
        self.model = model
        self.held = 0
        self.new: deque[Waiter] = deque()
        self.returning: dict[Replica, deque[Waiter]] = {replica: deque() for replica in replicas}
        self.stopped: str | None = None
        self.starts_conversations = False

    def __len__(self) -> int:
        return len(self.new) + sum(map(len, self.returning.values()))


class Pool:
    def __init__(self, replicas: list[Replica], wake: Callable[[], None]) -> None:
        self._replicas, self._wake = replicas, wake
        self._held = dict.fromkeys(replicas, 0)
        self._queues: list[Queue] = []
        self._waiting = self._starters = 0
        self._dispatch_due = False

    def join(self, model: str) -> Queue:
        self._queues.append(Queue(model, self._replicas))
        return self._queues[-1]

    async def acquire(self, queue: Queue, home: Replica | None) -> Replica:
        if queue.stopped:
            raise ModelStopped(queue.stopped)
        if home is not None and home.health[queue.model].up:
            replica, line = home, queue.returning[home]
            is_first = not self._waiting or not any(other.returning[home] for other in self._queues)
        else:
            replica, line = min(self._up(queue) or self._replicas, key=self._fullness), queue.new
            is_first = not self._waiting
        if is_first and self._free(replica) > 0 and replica.health[queue.model].up:
            self._take(queue, replica)
            return replica
        return await self._wait(queue, line)

    def release(self, queue: Queue, replica: Replica) -> None:
        queue.held -= 1
        self._held[replica] -= 1
        self.dispatch()

    def dispatch(self) -> None:
        """Give out free places, but only after the conversation that has just been answered could keep its own."""
        if not self._waiting:
            self._wake()
        elif not self._dispatch_due:
            self._dispatch_due = True
            asyncio.get_running_loop().call_soon(self._dispatch)

    def leave_out(self, replica: Replica, model: str) -> None:
        """Those who waited for it go wherever there is room."""
        for queue in self._queues:
            if queue.model == model:
                queue.new.extendleft(reversed(queue.returning[replica]))
                queue.returning[replica].clear()
        self.dispatch()

    def stop(self, model: str, reason: str) -> None:
        for queue in self._queues:
            if queue.model == model:
                queue.stopped = reason
                for line in (queue.new, *queue.returning.values()):
                    while line:
                        self._waiting -= 1
                        if not (waiter := line.popleft()).done():
                            waiter.set_exception(ModelStopped(reason))
        self._wake()

    def room(self, queue: Queue) -> int:
        if not queue.starts_conversations:
            queue.starts_conversations = True
            self._starters += 1
        if queue.stopped:
            return 1  # Whoever comes next learns why.
        up = self._up(queue)
        free = sum([max(0, self._free(replica)) for replica in up])
        if self._starters == 1 and up:
            return free - sum([len(other.new) for other in self._queues])
        # With one request always waiting, it is the pool that decides whose turn it is.
        return max(-(-free // self._starters), 1) - len(queue.new)

    def congested(self, queue: Queue) -> bool:
        return self._waiting > 0 and len(queue) > sum([replica.capacity.limit for replica in self._replicas])

    def _up(self, queue: Queue) -> list[Replica]:
        return [replica for replica in self._replicas if replica.health[queue.model].up]

    def _free(self, replica: Replica) -> int:
        return replica.capacity.limit - self._held[replica]

    def _fullness(self, replica: Replica) -> float:
        return self._held[replica] / replica.capacity.limit

    def _take(self, queue: Queue, replica: Replica) -> None:
        queue.held += 1
        self._held[replica] += 1

    def _dispatch(self) -> None:
        self._dispatch_due = False
        for replica in sorted(self._replicas, key=self._fullness):
            while self._free(replica) > 0 and (turn := self._next_for(replica)):
                queue, line = turn
                self._waiting -= 1
                if not (waiter := line.popleft()).done():
                    self._take(queue, replica)
                    waiter.set_result(replica)
        self._wake()

    def _next_for(self, replica: Replica) -> tuple[Queue, deque[Waiter]] | None:
        queues = [queue for queue in self._queues if replica.health[queue.model].up]
        turns = [(queue, queue.returning[replica]) for queue in queues if queue.returning[replica]]
        turns = turns or [(queue, queue.new) for queue in queues if queue.new]
        return min(turns, key=lambda turn: turn[0].held, default=None)

    async def _wait(self, queue: Queue, line: deque[Waiter]) -> Replica:
        waiter: Waiter = asyncio.get_running_loop().create_future()
        line.append(waiter)
        self._waiting += 1
        self.dispatch()
        try:
            return await waiter
        except asyncio.CancelledError:
            if waiter.done() and not waiter.cancelled() and waiter.exception() is None:
                self.release(queue, waiter.result())
            raise
