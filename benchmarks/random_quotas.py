"""Random quotas, and a server that enforces one on the fake clock."""

import math
import random
from typing import NamedTuple

from tests.clock import now
from tests.timed import REPLY_TOKENS, Timed

TYPICAL_TOKENS = 650 + REPLY_TOKENS
_ALLOWED_FAILS = 3


class Quota(NamedTuple):
    kind: str
    """One of "bucket", "window" and "in flight"."""
    unit: str
    size: float
    """How many requests in flight use it up."""
    reply_s: float
    burst_s: float
    """What a bucket holds, or the length of a window."""
    twist: str
    """What makes it harder or easier, if anything."""
    strays: float

    @property
    def requests(self) -> int:
        """Enough for several minutes, and for several replies in each place."""
        return round(min(3000, max(900, 25 * self.size, 300 * self.size / self.reply_s)))


FAMILIES = ("bucket", "window", "in flight", "stated", "overstated", "strays", "changes", "cool-downs")


def draw(family: str, seed: int) -> Quota:
    rng = random.Random(f"{family} {seed}")
    kinds = ("bucket", "bucket", "window", "in flight")
    kind = family if family in kinds else rng.choice(kinds if family in ("strays", "changes") else kinds[:3])
    reply_s = rng.choice([1, 3, 8, 20])
    size = min(150, reply_s * 2 ** rng.uniform(-2, 3.5))
    size = math.ceil(size) if kind == "in flight" else size
    burst_s = rng.choice([10, 60]) if kind == "window" else rng.choice([1, 1, 10, 60])
    strays = rng.choice([0.03, 0.1, 0.15, 0.2]) if family == "strays" else 0
    return Quota(
        kind, rng.choice(["requests", "tokens"]), size, reply_s, burst_s, "" if family == kind else family, strays
    )


class Enforcer:
    """Says which requests are over a quota, and how well it has been used."""

    def __init__(self, quota: Quota) -> None:
        self.quota, self._rng = quota, random.Random(0)
        self.out = self.refused = 0
        self._size = float(quota.size)
        self._level, self._stamp, self._shut_until = 0.0, 0.0, 0.0
        self._refused_at: list[float] = []
        self._granted: list[tuple[float, float]] = []
        """When, and how many seconds of the quota it took."""
        self._later_factor = random.Random(quota.size).choice([0.5, 2]) if quota.twist == "changes" else 1
        self.cool_s = random.Random(quota.size).choice([5, 30])

    @property
    def per_s(self) -> float:
        """In typical requests."""
        return self._size / self.quota.reply_s

    def refusal(self, tokens: int, reply_s: float, now: float) -> str | None:
        quota = self.quota
        if self._rng.random() < quota.strays:
            return "Rate limit reached."
        if now < self._shut_until:
            self.refused += 1
            return f"No deployments available for selected model, Try again in {self.cool_s} seconds."
        if len(self._granted) == quota.requests // 3:
            self._size = quota.size * self._later_factor
        cost = tokens / TYPICAL_TOKENS if quota.unit == "tokens" else 1
        if self._has_room(cost, now):
            self._level += cost
            self._granted.append((now, reply_s / self._size if quota.kind == "in flight" else cost / self.per_s))
            return None
        self.refused += 1
        if quota.twist == "cool-downs":
            self._refused_at = [at for at in self._refused_at if at > now - 60] + [now]
            if len(self._refused_at) > _ALLOWED_FAILS:
                self._shut_until, self._refused_at = now + self.cool_s, []
        return "Rate limit reached."

    def figures(self) -> tuple[float, float]:
        """The share of the quota that was used until the last tenth of the requests, and the share refused over it."""
        steady = self._granted[: len(self._granted) * 9 // 10]
        at_once_s = 0 if self.quota.kind == "in flight" else self.quota.burst_s / 2
        used = sum(seconds for _, seconds in steady) / (steady[-1][0] - steady[0][0] + at_once_s)
        return min(1, used), self.refused / (self.refused + len(self._granted))

    def _has_room(self, cost: float, now: float) -> bool:
        kind, burst_s = self.quota.kind, self.quota.burst_s
        if kind == "in flight":
            return self.out < math.ceil(self._size)
        if kind == "bucket":
            self._level = max(0, self._level - (now - self._stamp) * self.per_s)
        elif now // burst_s != self._stamp // burst_s:
            self._level = 0
        self._stamp = now
        return self._level + cost <= max(self.per_s * burst_s, cost)


class Limited(Timed):
    def __init__(self, quota: Quota) -> None:
        super().__init__(quota.reply_s, sigma=0.6)
        self.enforcer = Enforcer(quota)

    def headers(self) -> dict[str, str]:
        quota = self.enforcer.quota
        factor = {"stated": 1, "overstated": 1.7}.get(quota.twist)
        per_minute = 60 * self.enforcer.per_s * (TYPICAL_TOKENS if quota.unit == "tokens" else 1)
        return {f"x-ratelimit-limit-{quota.unit}": str(round(factor * per_minute))} if factor else {}

    def refusal(self, call: object, prompt: int, output: int) -> tuple[int, str] | None:
        words = self.enforcer.refusal(prompt + output, self.reply_s * output / REPLY_TOKENS, now())
        return (429, words) if words else None

    async def generate(self, call: object, prompt: int, output: int) -> None:
        self.enforcer.out += 1
        await super().generate(call, prompt, output)
        self.enforcer.out -= 1
