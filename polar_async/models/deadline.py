"""Time-outs that do not count the time for which something else blocked the event loop."""

import asyncio
from collections.abc import Callable
from types import TracebackType

_BEAT_S = 0.1


class LoopWatch:
    def __init__(self) -> None:
        self._blocked_s, self._due = 0.0, float("inf")
        self.longest_s = 0.0

    def blocked_s(self, now: float) -> float:
        """In all, since it began to run."""
        late_s = now - self._due
        return self._blocked_s + late_s if late_s > _BEAT_S else self._blocked_s

    async def run(self) -> None:
        clock = asyncio.get_running_loop().time
        while True:
            now = clock()
            self.longest_s = max(self.longest_s, now - self._due)
            self._blocked_s, self._due = self.blocked_s(now), now + _BEAT_S
            await asyncio.sleep(_BEAT_S)


class Countdown:
    """Calls `expire` once it has run for `seconds`."""

    __slots__ = ("_blocked_s", "_expire", "_left_s", "_loop", "_since", "_timer", "_watch")

    def __init__(self, watch: LoopWatch, seconds: float, expire: Callable[[], object]) -> None:
        self._watch, self._left_s, self._expire, self._loop = watch, seconds, expire, asyncio.get_running_loop()
        self.run()

    def run(self) -> None:
        self._since = now = self._loop.time()
        self._blocked_s = self._watch.blocked_s(now)
        self._timer = self._loop.call_later(self._left_s, self._ring)

    def pause(self) -> None:
        self._timer.cancel()
        now = self._loop.time()
        self._left_s -= now - self._since - (self._watch.blocked_s(now) - self._blocked_s)

    def cancel(self) -> None:
        self._timer.cancel()

    def _ring(self) -> None:
        self.pause()
        if self._left_s > _BEAT_S / 10:
            self.run()
        else:
            self._expire()


class Deadline:
    """As `asyncio.timeout`."""

    __slots__ = ("_countdown", "_scope")

    def __init__(self, watch: LoopWatch, seconds: float) -> None:
        self._scope = asyncio.Timeout(None)
        self._countdown = Countdown(watch, seconds, self._expire)

    async def __aenter__(self) -> None:
        await self._scope.__aenter__()

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._countdown.cancel()
        await self._scope.__aexit__(kind, error, traceback)

    def _expire(self) -> None:
        self._scope.reschedule(0)
