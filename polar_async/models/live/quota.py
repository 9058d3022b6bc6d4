"""Paces requests under the limits that were given, that headers state, or that 429s reveal."""

import asyncio
import contextlib
import math
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping

import anyio
from aiolimiter import AsyncLimiter

from polar_async.chat import Reply, Usage
from polar_async.errors import PolarError, Throttled
from polar_async.models.live.blind_limit import BlindLimit, Ticket
from polar_async.models.protocol.faults import CoolingDown, QueueFull
from polar_async.models.protocol.providers import Charge

# Providers enforce a minute's limit second by second, so only this much of it may go out at once.
BURST_S = 0.2
HEADROOM = 0.997
LONGEST_COOL_DOWN_S = 300
_TYPICAL_BYTES, _TYPICAL_MAX_TOKENS = 8000, 1200
_FEWEST_TO_TELL_CHARGES = 100

_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}

_LIMIT_HEADERS = {
    "x-ratelimit-limit-requests": "requests",
    "x-ratelimit-limit-tokens": "tokens",
    "x-ratelimit-limit-project-tokens": "project tokens",
    "anthropic-ratelimit-requests-limit": "requests",
    "anthropic-ratelimit-input-tokens-limit": "input tokens",
    "anthropic-ratelimit-output-tokens-limit": "output tokens",
}


class TokenEstimate:
    """What a request will take from each kind of limit, judged by the usage of those before it."""

    def __init__(self, charge: Charge) -> None:
        self.charge = charge
        self._replies = 0
        self._tokens_per_byte, self._uncached_share, self._output = 0.25, 1.0, 250.0

    def of(self, unit: str, size_bytes: int, max_tokens: int) -> float:
        prompt, output = size_bytes * self._tokens_per_byte, min(self._output, max_tokens)
        match unit:
            case "requests":
                return 1
            case "input tokens":
                return prompt * self._uncached_share
            case "output tokens":
                return output
        return _charges(prompt, output, max_tokens)[self.charge]

    def in_cache(self, size_bytes: int, max_tokens: int) -> int:
        """On average, half of the reply has been written."""
        return round(size_bytes * self._tokens_per_byte + min(self._output, max_tokens) / 2)

    def learn(self, size_bytes: int, usage: Usage) -> None:
        self._replies += 1
        weight = 1 / min(self._replies, 100)
        self._tokens_per_byte += weight * (usage.input / size_bytes - self._tokens_per_byte)
        self._uncached_share += weight * (1 - usage.cached / max(1, usage.input) - self._uncached_share)
        self._output += weight * (usage.output - self._output)

    def recognise(self, headers: Mapping[str, str], usage: Usage, max_tokens: int) -> None:
        """A lone request shows how the provider charges, by the dent that it leaves in the quota."""
        if self._replies or max_tokens < _FEWEST_TO_TELL_CHARGES:
            return
        with contextlib.suppress(KeyError, ValueError):
            dent = float(headers["x-ratelimit-limit-tokens"]) - float(headers["x-ratelimit-remaining-tokens"])
            charges = _charges(usage.input, usage.output, max_tokens)
            nearest = min(charges, key=lambda charge: abs(charges[charge] - dent))
            if abs(charges[nearest] - dent) < 0.1 * max_tokens:
                self.charge = nearest


def _charges(prompt: float, output: float, max_tokens: int) -> dict[Charge, float]:
    return {"used": prompt + output, "larger": max(prompt, max_tokens), "reserved": prompt + max_tokens}


def _is_daily(header: str, headers: Mapping[str, str]) -> bool:
    """Groq's limit on requests is a day's, which shows in how slowly it refills."""
    if header != "x-ratelimit-limit-requests":
        return False
    with contextlib.suppress(KeyError, ValueError, ZeroDivisionError):
        limit = float(headers[header])
        parts = re.findall(r"([\d.]+)(ms|[hms])", headers["x-ratelimit-reset-requests"])
        reset_s = sum(float(number) * _SECONDS[unit] for number, unit in parts)
        period_s = reset_s * limit / (limit - float(headers["x-ratelimit-remaining-requests"]))
        return 0.8 < period_s / (24 * 3600) < 1.2
    return False


class Quota:
    def __init__(self, rpm: float | None, tpm: float | None, charge: Charge, wake: Callable[[], None]) -> None:
        self._wake = wake
        self.tokens = TokenEstimate(charge)
        self._blind, self._request_ended = BlindLimit(), asyncio.Event()
        self._given = {unit: limit for unit, limit in (("requests", rpm), ("tokens", tpm)) if limit}
        self._stated: dict[str, dict[str, int]] = defaultdict(dict)
        """What each header says, by the gateway's deployment that it speaks for."""
        self._per_minute = dict(self._given)
        # A limiter's refill speed is fixed, so each counts seconds of quota: a new limit only changes the amounts.
        self._limiters: dict[str, AsyncLimiter] = defaultdict(lambda: AsyncLimiter(BURST_S, BURST_S))
        # The limiters wake their smallest waiter first, which would starve long prompts.
        self._in_turn = asyncio.Lock()
        self._waiting, self._binding = 0, ""

    async def admit(self, size_bytes: int, max_tokens: int, is_check: bool = False) -> Ticket | None:
        """Wait until this request may be sent. Hand the ticket to `release`."""
        # A check is unlike the real requests, so it teaches nothing of an unstated limit.
        clock = asyncio.get_running_loop().time
        is_held = not is_check and (self._waiting or self._blind.wait_s(clock()) > 0)
        if self._per_minute or is_held:
            self._waiting += 1
            try:
                async with self._in_turn:
                    if not is_check:
                        await self._wait_for_window()
                    for unit, seconds in self._costs_s(size_bytes, max_tokens).items():
                        await self._spend(unit, seconds)
            finally:
                self._waiting -= 1
                self._wake()
        return None if is_check else self._blind.send(clock())

    def release(self, ticket: Ticket, now: float, outcome: Reply | PolarError | None) -> None:
        if isinstance(outcome, Reply):
            self._blind.answered(ticket, now)
        elif isinstance(outcome, CoolingDown):
            self._blind.cooled_down(ticket, min(outcome.wait_s or 0, LONGEST_COOL_DOWN_S), now)
        elif isinstance(outcome, Throttled) and not isinstance(outcome, QueueFull):
            self._blind.refused(ticket, now)
        else:
            self._blind.failed(now)
        self._request_ended.set()

    def read(self, headers: Mapping[str, str]) -> None:
        """Take in the limits that a response states. They are a ceiling, under which 429s still find the real one."""
        deployment = headers.get("x-litellm-model-id", "")
        for header, unit in _LIMIT_HEADERS.items():
            stated, limits = headers.get(header, ""), self._stated[header]
            if not stated.isdecimal() or int(stated) in (0, limits.get(deployment)) or _is_daily(header, headers):
                continue
            if deployment in limits:
                self._blind.forget()  # What was learnt under the old limit is void.
            limits[deployment] = int(stated)
            # A response that names no deployment only repeats what one of them has said.
            total = sum(limit for name, limit in limits.items() if name) or limits[""]
            self._per_minute[unit] = min(total, self._given.get(unit, total))

    def requests_per_s(self) -> float | None:
        """The pace that the limits allow for a typical request, if any is known."""
        costs_s = self._costs_s(_TYPICAL_BYTES, _TYPICAL_MAX_TOKENS)
        return 1 / max(*costs_s.values(), 1e-6) if costs_s else None

    def room(self) -> int:
        """A queue any longer would not raise the pace; it would only stretch every conversation."""
        pace = self.requests_per_s()
        room = min(sys.maxsize, self._blind.places - self._blind.out + 1)
        for per_s in (pace, self._blind.gap_s and 1 / self._blind.gap_s):
            if per_s:
                room = min(room, 2 + round(per_s * BURST_S))
        return int(room) - self._waiting

    def status(self) -> str:
        """Empty unless requests are waiting for it."""
        if not self._waiting:
            return ""
        if self._binding in self._per_minute:
            return f"quota of {self._per_minute[self._binding]:,.0f} {self._binding}/min"
        return f"429s, at {self._blind.window:,.0f} in flight" if self._blind.window < math.inf else ""

    def _costs_s(self, size_bytes: int, max_tokens: int) -> dict[str, float]:
        """For how long a request uses up each limit."""
        return {
            unit: self.tokens.of(unit, size_bytes, max_tokens) * 60 / (limit * HEADROOM)
            for unit, limit in self._per_minute.items()
        }

    async def _wait_for_window(self) -> None:
        while (wait_s := self._blind.wait_s(anyio.current_time())) > 0:
            self._binding = "429s"
            self._request_ended.clear()
            with anyio.move_on_after(wait_s):
                await self._request_ended.wait()

    async def _spend(self, unit: str, seconds: float) -> None:
        limiter = self._limiters[unit]
        limiter.max_rate = max(BURST_S, seconds)
        if not limiter.has_capacity(seconds):
            self._binding = unit
        await limiter.acquire(seconds)
