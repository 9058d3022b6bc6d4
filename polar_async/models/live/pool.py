"""Hands out places on an endpoint's replicas, to all of the models there.

Requests wait here rather than in a server's queue, so waiting costs none of their time-out. A conversation returns
to the replica that has its prefix cached, and goes before any new one: finishing comes before starting. Among
models, the one that holds the fewest places goes first, so a slow one cannot take them all.
"""

import asyncio
import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from polar_async.errors import ModelStopped
from polar_async.models.live.replica import Replica


@dataclass(slots=True, eq=False)
class Seat:
    """One conversation with one model."""

    replica: Replica | None = None
    tokens: int = 0


Line = deque[tuple[Seat, "asyncio.Future[Replica]"]]


class Queue:
    """The requests of one model in one role."""

    def __init__(self, model: str, replicas: list[Replica]) -> None:
        self.model = model
        self.held, self.held_at = 0, dict.fromkeys(replicas, 0)
        self.new: Line = deque()
        self.returning: dict[Replica, Line] = {replica: deque() for replica in replicas}
        self.too_slow: set[Replica] = set()
        self.stopped: str | None = None
        self.starts_conversations = False
        """Whether a lane asks it how many to start, as it does its trusted model."""

    def __len__(self) -> int:
        return len(self.new) + sum(map(len, self.returning.values()))

    def stop_waiting_for(self, replica: Replica) -> None:
        """Those who waited for it go first, wherever there is room."""
        self.new.extendleft(reversed(self.returning[replica]))
        self.returning[replica].clear()

    def can_use(self, replica: Replica) -> bool:
        health = replica.health[self.model]
        return health.up and replica not in self.too_slow and not (health.on_trial and self.held_at[replica])


class Pool:
    def __init__(self, replicas: list[Replica], wake: Callable[[], None]) -> None:
        self._replicas, self._wake = replicas, wake
        self._held = dict.fromkeys(replicas, 0)
        self._queues: list[Queue] = []
        self._waiting = 0
        self._dispatch_due = False
        self._requests = self._seats = 0
        self._backlogs: set[Callable[[], int]] = set()
        """Each tells how many conversations are yet to start."""

    def join(self, model: str) -> Queue:
        """A new queue, for one role of this model."""
        self._queues.append(Queue(model, self._replicas))
        return self._queues[-1]

    def expect(self, queue: Queue, backlog: Callable[[], int], starts_conversations: bool) -> None:
        """A lane will use this queue."""
        self._backlogs.add(backlog)
        queue.starts_conversations |= starts_conversations

    async def acquire(self, queue: Queue, seat: Seat) -> Replica:
        """Wait for a place, which must be handed to `release`."""
        if queue.stopped:
            raise ModelStopped(queue.stopped)
        self._requests += 1
        self._seats += seat.replica is None
        if seat.replica and not queue.can_use(seat.replica):
            self.move(queue, seat)
        if (replica := seat.replica) and queue.can_use(replica):
            is_first = not self._waiting or not any(other.returning[replica] for other in self._queues)
            # In a slot, taking turns would have two conversations evict each other at every turn.
            if not (is_first or replica.slots) or self._free(replica) <= 0:
                return await self._wait(queue, seat, queue.returning[replica])
        else:
            replica = min(self._open_to_new(queue), key=self._fullness, default=None)
            if self._waiting or not replica:
                return await self._wait(queue, seat, queue.new)
        self._take(queue, seat, replica)
        return replica

    def release(self, queue: Queue, seat: Seat, replica: Replica) -> None:
        """Give back a place. The seat keeps its cache there."""
        queue.held -= 1
        queue.held_at[replica] -= 1
        self._held[replica] -= 1
        replica.cache.rest(seat)
        self.dispatch()

    def move(self, queue: Queue, seat: Seat) -> None:
        """Its next request goes to another replica, if there is a sound one."""
        if others := [each for each in self._sound(queue) if each is not seat.replica]:
            self.vacate(seat)
            seat.replica = min(others, key=lambda each: self._fullness(each) + len(queue.returning[each]) / each.limit)

    def vacate(self, seat: Seat) -> None:
        """A conversation no longer needs its cache on its replica."""
        if seat.replica and seat.replica.cache.size:
            seat.replica.cache.close(seat)
            self.dispatch()

    def dispatch(self) -> None:
        """Give out free places, but only after the conversation that has just been answered could keep its own."""
        if not self._waiting:
            self._wake()
        elif not self._dispatch_due:
            self._dispatch_due = True
            asyncio.get_running_loop().call_soon(self._dispatch)

    def leave_out(self, replica: Replica, model: str) -> None:
        """A replica is down for this model, so nobody waits for it."""
        for queue in self._queues:
            if queue.model == model:
                queue.stop_waiting_for(replica)
                queue.too_slow = set()  # It may have been the fast one.
        self.dispatch()

    def avoid(self, queue: Queue, too_slow: set[Replica]) -> None:
        """Send this queue's requests to other replicas than these."""
        for replica in too_slow - queue.too_slow:
            queue.stop_waiting_for(replica)
        if too_slow != queue.too_slow:
            queue.too_slow = too_slow
            self.dispatch()

    def stop(self, model: str, reason: str) -> None:
        """Fail all of a model's requests, now and later."""
        for queue in self._queues:
            if queue.model == model:
                queue.stopped = reason
                for line in (queue.new, *queue.returning.values()):
                    while line:
                        self._waiting -= 1
                        if not (waiter := line.popleft()[1]).done():
                            waiter.set_exception(ModelStopped(reason))
        self._wake()

    def room(self, queue: Queue) -> int:
        """How many more conversations this queue's lane should start now."""
        if queue.stopped:
            return 1  # Whoever comes next learns why.
        usable = [each for each in self._replicas if queue.can_use(each)]
        free = sum([self._room_at(queue, each) for each in usable])
        starters = sum([other.starts_conversations for other in self._queues])
        if starters == 1 and usable:
            return free - sum([len(other.new) for other in self._queues])
        # With one request always waiting, it is the pool that decides whose turn it is.
        share = math.ceil(free / starters)
        return max(share, 1) - len(queue.new)

    def all_started(self) -> bool:
        return not any(left() for left in self._backlogs)

    def requests_left(self) -> float:
        """An estimate for the rest of the launch. Open conversations are taken to be half done."""
        open_now = self._waiting + sum(self._held.values())
        return (sum(left() for left in self._backlogs) + open_now / 2) * self._requests / max(1, self._seats)

    def congested(self, queue: Queue) -> bool:
        """Whether more wait in this queue than all replicas can hold."""
        return self._waiting > 0 and len(queue) > sum([replica.limit for replica in self._replicas])

    def _sound(self, queue: Queue) -> list[Replica]:
        return [each for each in self._replicas if each.health[queue.model].sound and each not in queue.too_slow]

    def _open_to_new(self, queue: Queue) -> list[Replica]:
        return [each for each in self._replicas if self._free(each) > 0 and queue.can_use(each) and each.cache.room()]

    def _room_at(self, queue: Queue, replica: Replica) -> int:
        room = max(0, min(self._free(replica), replica.cache.room()))
        return min(room, 1) if replica.health[queue.model].on_trial else room

    def _free(self, replica: Replica) -> int:
        return replica.limit - self._held[replica]

    def _fullness(self, replica: Replica) -> float:
        return self._held[replica] / replica.limit

    def _take(self, queue: Queue, seat: Seat, replica: Replica) -> None:
        queue.held += 1
        queue.held_at[replica] += 1
        self._held[replica] += 1
        if seat.replica is not replica:
            self.vacate(seat)
            seat.replica = replica
        if replica.cache.size:
            replica.cache.use(seat, seat.tokens)

    def _dispatch(self) -> None:
        self._dispatch_due = False
        for replica in sorted(self._replicas, key=self._fullness):
            while self._free(replica) > 0 and (turn := self._next_for(replica)):
                queue, line = turn
                self._waiting -= 1
                seat, waiter = line.popleft()
                if not waiter.done():
                    self._take(queue, seat, replica)
                    waiter.set_result(replica)
        self._wake()

    def _next_for(self, replica: Replica) -> tuple[Queue, Line] | None:
        """Whose turn it is on this replica."""
        queues = [queue for queue in self._queues if queue.can_use(replica)]
        if returning := [queue for queue in queues if queue.returning[replica]]:
            queue = min(returning, key=lambda each: each.held)
            return queue, queue.returning[replica]
        if (new := [queue for queue in queues if queue.new]) and replica.cache.room():
            queue = min(new, key=lambda each: (each.starts_conversations, each.held))
            return queue, queue.new
        return None

    async def _wait(self, queue: Queue, seat: Seat, line: Line) -> Replica:
        waiter: asyncio.Future[Replica] = asyncio.get_running_loop().create_future()
        line.append((seat, waiter))
        self._waiting += 1
        self.dispatch()
        try:
            return await waiter
        except asyncio.CancelledError:
            if waiter.done() and not waiter.cancelled() and waiter.exception() is None:
                self.release(queue, seat, waiter.result())
            raise
