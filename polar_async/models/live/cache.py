"""Keeps the open conversations of one replica within its prefix cache. This does no I/O.

A server evicts a finished turn as soon as anything else needs the memory. With more conversations open than the cache
holds, every turn reads its whole prompt again.
"""

import sys
from collections.abc import Hashable

USABLE = 0.9
MOST_IDLE = 0.5
"""Past this share of the cache, keeping room for idle conversations would starve the server, so they are given up."""


class CacheLedger:
    def __init__(self) -> None:
        self.size: int | None = None
        """In tokens, if the server tells."""
        self._tokens: dict[Hashable, int] = {}
        self._idle: set[Hashable] = set()
        self._open_tokens = self._idle_tokens = 0

    def use(self, conversation: Hashable, tokens: int) -> None:
        self.close(conversation)
        self._tokens[conversation] = tokens
        self._open_tokens += tokens

    def rest(self, conversation: Hashable) -> None:
        if conversation in self._tokens and conversation not in self._idle:
            self._idle.add(conversation)
            self._idle_tokens += self._tokens[conversation]

    def close(self, conversation: Hashable) -> None:
        tokens = self._tokens.pop(conversation, 0)
        self._open_tokens -= tokens
        if conversation in self._idle:
            self._idle.remove(conversation)
            self._idle_tokens -= tokens

    def room(self) -> int:
        """For how many more conversations of the usual size."""
        if not self.size:
            return sys.maxsize
        if not self._open_tokens:
            return 1
        given_up = self._idle_tokens if self._idle_tokens > MOST_IDLE * self.size else 0
        free = USABLE * self.size - self._open_tokens + given_up
        least = len(self._idle) == len(self._tokens)
        return max(least, int(free * len(self._tokens) / self._open_tokens))
