"""Keeps the open conversations of one replica within its prefix cache. This does no I/O.

A server evicts whatever it used least recently, and cannot know which conversations have ended. So an idle conversation
keeps its prefix only if there is also room for every turn that has finished since.
"""

import sys
from collections import OrderedDict
from collections.abc import Hashable

# All are shares of the cache.
USABLE = 0.95
MOST_KEPT = 0.55
"""For the sake of idle conversations. With more, too few requests would run."""
HOPELESS, LEAST_KEPT = 0.92, 0.1
"""When they would need this much, they lose their prefixes anyway, and only a margin is kept for their return."""
KEPT_PER_IDLE_TOKEN = 4
"""So that a few that wait for long do not hold up the rest."""


class CacheLedger:
    def __init__(self) -> None:
        self.size: int | None = None
        """In tokens, if the server tells."""
        self._running: dict[Hashable, int] = {}
        self._finished: OrderedDict[Hashable, int] = OrderedDict()
        """Turns that are over, from the oldest idle conversation's on."""
        self._idle: set[Hashable] = set()
        self._running_tokens = self._finished_tokens = self._idle_tokens = 0

    def use(self, conversation: Hashable, tokens: int) -> None:
        self.close(conversation)
        self._finished_tokens -= self._finished.pop(conversation, 0)
        self._running[conversation] = tokens
        self._running_tokens += tokens

    def rest(self, conversation: Hashable) -> None:
        if tokens := self._running.pop(conversation, 0):
            self._finished[conversation] = tokens
            self._idle.add(conversation)
            self._running_tokens -= tokens
            self._finished_tokens += tokens
            self._idle_tokens += tokens
            self._forget_oldest()

    def close(self, conversation: Hashable) -> None:
        self._running_tokens -= self._running.pop(conversation, 0)
        self._end_rest(conversation)
        self._forget_oldest()

    def room(self) -> int:
        """For how many more conversations of the usual size."""
        if not self.size:
            return sys.maxsize
        if not (tokens := self._running_tokens + self._finished_tokens):
            return 1
        usual = tokens / (len(self._running) + len(self._finished))
        free = USABLE * self.size - self._running_tokens - self._kept(self.size)
        return max(0 if self._running else 1, int(free / usual))

    def _kept(self, size: int) -> float:
        most = LEAST_KEPT if self._finished_tokens > HOPELESS * size else MOST_KEPT
        return min(self._finished_tokens, most * size, KEPT_PER_IDLE_TOKEN * self._idle_tokens)

    def _end_rest(self, conversation: Hashable) -> None:
        if conversation in self._idle:
            self._idle.remove(conversation)
            self._idle_tokens -= self._finished[conversation]

    def _forget_oldest(self) -> None:
        """Drop those that are surely evicted, and those whose eviction would harm nobody."""
        while self._finished:
            oldest = next(iter(self._finished))
            if oldest in self._idle and self._finished_tokens <= (self.size or 0):
                return
            self._end_rest(oldest)
            self._finished_tokens -= self._finished.pop(oldest)
