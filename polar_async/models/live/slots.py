"""Learns the slots of a server that keeps one prompt in each, as Ollama and llama.cpp do. This does no I/O.

One conversation more than there are slots has them all evict each other, so no request may wait there. Such a server
says for how long it worked on a reply, and the rest of the time was waiting.
"""

import math

WAITED = 0.25
"""Of the usual time of work."""
FIRST_REST = 60
"""Replies, until one more place is tried again. It doubles each time."""


class Slots:
    def __init__(self, stated: int | None) -> None:
        self.limit = self._least = stated or 1
        self._rest, self._next_rest = FIRST_REST if stated else 0, FIRST_REST
        self._replies, self._work_s, self._transit_s = 0, 0.0, math.inf

    def observe(self, load: int, latency_s: float, work_s: float) -> None:
        """A request that was one of `load` has been answered."""
        self._replies += 1
        self._work_s += (work_s - self._work_s) / min(self._replies, 50)
        self._transit_s = min(self._transit_s, latency_s - work_s)
        waited = latency_s - work_s - self._transit_s > WAITED * self._work_s
        if waited and self._least < load <= self.limit:
            self.limit, self._next_rest = load - 1, 2 * self._next_rest
            self._rest = self._next_rest
        elif not waited and load >= self.limit:
            self._rest -= 1
            if self._rest < 0:
                self.limit += 1
                self._rest = 1  # The first at the new load may have found a slot about to come free.
