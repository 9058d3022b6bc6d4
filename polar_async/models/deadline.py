"""--timeout, for all requests and calls of a launch. Time for which the event loop was blocked does not count."""

import asyncio
from collections.abc import Callable

_LONGEST_BEAT_S = 0.5
_FEWEST_BEATS = 10

Expire = Callable[[], object]


class Deadlines:
    def __init__(self, timeout_s: float) -> None:
        self.timeout_s = timeout_s
        self._beat_s = min(_LONGEST_BEAT_S, timeout_s / _FEWEST_BEATS)
        self._now_s = 0.0  # On a clock that stands still while the loop is blocked.
        self._due_s: dict[Expire, float] = {}
        self.longest_block_s = 0.0

    def start(self, expire: Expire, seconds: float | None = None) -> None:
        """`expire` is called up to a beat late, and never early."""
        self._due_s[expire] = self._now_s + self._beat_s + (self.timeout_s if seconds is None else seconds)

    def stop(self, expire: Expire) -> float:
        """Returns the seconds that were left."""
        return self._due_s.pop(expire, 0) - self._now_s - self._beat_s

    async def run(self) -> None:
        clock = asyncio.get_running_loop().time
        while True:
            before = clock()
            await asyncio.sleep(self._beat_s)
            self.longest_block_s = max(self.longest_block_s, clock() - before - self._beat_s)
            self._now_s += self._beat_s
            for expire in [expire for expire, due_s in self._due_s.items() if due_s <= self._now_s]:
                del self._due_s[expire]
                expire()


class Deadline:
    """As `asyncio.timeout`, without a timer of its own."""

    __slots__ = ("_deadlines", "_has_expired", "_task")

    def __init__(self, deadlines: Deadlines) -> None:
        self._deadlines, self._task, self._has_expired = deadlines, asyncio.current_task(), False

    def __enter__(self) -> None:
        self._deadlines.start(self)

    def __call__(self) -> None:
        assert self._task
        self._has_expired = self._task.cancel()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._deadlines.stop(self)
        if self._has_expired and self._task and not self._task.uncancel() and kind is asyncio.CancelledError:
            raise TimeoutError
