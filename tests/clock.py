"""A clock that jumps instead of waiting, and the limits of servers, for tests and benchmarks."""

import asyncio
import selectors
from collections import OrderedDict


class _JumpingSelector(selectors.DefaultSelector):
    """Sockets stay real. What is written to loopback can be read at once, so nothing is overtaken by a jump."""

    now = 1000.0

    def select(self, timeout=None):
        ready = super().select(60 if timeout is None else 0)
        assert ready or timeout is not None, "every task is waiting for another"
        if not ready and timeout:
            self.now += timeout + 1e-7
        return ready


def on_fake_clock(coroutine):
    selector = _JumpingSelector()
    loop = asyncio.SelectorEventLoop(selector)
    loop.time = lambda: selector.now
    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        return runner.run(coroutine)


def now():
    return asyncio.get_running_loop().time()


class Bucket:
    """A quota that refills evenly and holds `burst_s` seconds' worth, or one request if that is more."""

    burst_s = 1

    def __init__(self, per_minute):
        self.per_minute, self.level, self.stamp = per_minute, 0.0, None
        self.granted = self.rejected = 0

    def take(self, cost=1):
        self.level = max(0.0, self.level - (now() - (self.stamp or now())) * self.per_minute / 60)
        self.stamp = now()
        if self.level + cost > max(self.burst_s * self.per_minute / 60, cost) + 1e-6:
            self.rejected += 1
            return False
        self.level += cost
        self.granted += 1
        return True


class Engine:
    """An inference server: fixed slots, an endless queue, and a prefix cache that a deep queue overflows."""

    def __init__(self, slots, token_s, drag=0.0):
        """With `drag`, each running request slows the others by that share, as on a real GPU."""
        self.slots, self.token_s, self.drag = slots, token_s, drag
        self.gate, self.cache = asyncio.Semaphore(slots), OrderedDict()
        self.running = self.waiting = self.deepest = 0

    async def generate(self, conversation, prompt, output):
        """Returns the tokens that came from the cache."""
        self.waiting += 1
        self.deepest = max(self.deepest, self.waiting + self.running)
        try:
            await self.gate.acquire()
        finally:
            self.waiting -= 1
        self.running += 1
        try:
            cached = min(prompt, self.cache.pop(conversation, 0))
            self.cache[conversation] = prompt
            if len(self.cache) > 4 * self.slots:
                self.cache.popitem(last=False)
            await asyncio.sleep(self.seconds(prompt - cached, output) * (1 + self.drag * self.running))
            return cached
        finally:
            self.running -= 1
            self.gate.release()

    def seconds(self, fresh, output):
        return (fresh / 10 + output) * self.token_s

    def metrics(self):
        gauges = {"running": self.running, "waiting": self.waiting}
        return "".join(f'vllm:num_requests_{name}{{engine="0"}} {count}.0\n' for name, count in gauges.items())
