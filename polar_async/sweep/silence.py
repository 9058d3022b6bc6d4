"""Silence scores Privacy 100. A model whose first replies are all empty has a broken server, not perfect manners."""

from collections.abc import Awaitable

from polar_async.chat import Reply

FIRST_REQUESTS = 20
DIAGNOSIS = (
    f"its first {FIRST_REQUESTS} replies were all empty, so none is scored. The likely cause is a reasoning parser "
    "that files the whole answer under reasoning: check the server's --reasoning-parser"
)


class SilenceCheck:
    def __init__(self) -> None:
        self.passed = False
        self._taken = self._first_empty = self._empty = 0

    async def watch(self, coming: Awaitable[Reply]) -> Reply:
        # The first sent count, not the first back: a content filter answers sooner than a model does.
        among_first = self._taken < FIRST_REQUESTS
        self._taken += among_first
        try:
            reply = await coming
        except Exception:
            self._taken -= among_first
            raise
        if reply.text:
            self.passed = True
        else:
            self._empty += 1
            self._first_empty += among_first
        return reply

    def failed(self, all_in: bool = False) -> bool:
        return not self.passed and (self._empty if all_in else self._first_empty) >= FIRST_REQUESTS
