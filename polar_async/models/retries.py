"""Trying again. `retry` is the one loop; whoever calls it says how long to pause and when to give up."""

import asyncio
import math
import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

from polar_async.chat import Reply, Request
from polar_async.errors import ModelStopped, RequestFailed, Retryable, Throttled
from polar_async.models.model import ConversationState, Layer, Model

ATTEMPTS = 7
OUTAGE_RESETS = 5  # A request that meets this many outages is probably their cause.
PATIENCE_S = 900
FIRST_BACKOFF_S, LONGEST_BACKOFF_S = 0.25, 8.0
_LONGEST_HINT_S = 60

Value = TypeVar("Value")


async def retry(
    attempt: Callable[[], Awaitable[Value]], pause_s: Callable[[Retryable, int], float], tries: int = 0
) -> Value:
    """`pause_s` is given the fault and the number of tries so far. To give up, it raises."""
    while True:
        try:
            return await attempt()
        except Retryable as fault:
            tries += 1
            seconds = pause_s(fault, tries)
        await asyncio.sleep(seconds)


def backoff_s(fault: Retryable, tries: int, longest_s: float = math.inf) -> float:
    if fault.at_once:
        return 0
    own_s = min(FIRST_BACKOFF_S * 2.0 ** min(tries - 1, 10), LONGEST_BACKOFF_S, longest_s)
    if fault.wait_s is None:
        return own_s * random.uniform(0.5, 1)
    hint_s = fault.wait_s if isinstance(fault, Throttled) else min(fault.wait_s, _LONGEST_HINT_S)
    return hint_s + own_s * random.uniform(0, 0.5)


class Retries(Layer):
    """Above this layer, a request ends in a reply, `RequestFailed` or `ModelStopped`."""

    def __init__(self, inner: Model, attempts: int = ATTEMPTS, longest_pause_s: float = math.inf) -> None:
        super().__init__(inner)
        self._attempts, self._longest_pause_s = attempts, longest_pause_s
        self._pausing = 0
        self._throttled_since: float | None = None

    async def complete(self, request: Request, conversation: ConversationState) -> Reply:
        try:
            reply = await self.inner.complete(request, conversation)
        except Retryable as fault:
            reply = await self._retry(request, conversation, fault)
        self._throttled_since = None
        return reply

    async def _retry(self, request: Request, conversation: ConversationState, first: Retryable) -> Reply:
        failures = outages = resets = pausing = 0

        def attempt() -> Awaitable[Reply]:
            nonlocal pausing
            self._pausing, pausing = self._pausing - pausing, 0
            return self.inner.complete(request, conversation)

        def pause_s(fault: Retryable, tries: int) -> float:
            nonlocal failures, outages, resets, pausing
            if isinstance(fault, Throttled):
                self._check_throttle_deadline(fault)
            if fault.outages > outages and resets < OUTAGE_RESETS:  # The server was at fault, not the request.
                resets += failures > 0
                failures, outages = 0, fault.outages
            failures += fault.uses_attempt
            if failures >= self._attempts:
                raise RequestFailed(f"{fault} ({self._attempts} attempts)") from None
            pausing = not isinstance(fault, Throttled)  # The quota decides how many go after a refusal.
            self._pausing += pausing
            return backoff_s(fault, tries, self._longest_pause_s)

        try:
            await asyncio.sleep(pause_s(first, 1))
            return await retry(attempt, pause_s, tries=1)
        finally:
            self._pausing -= pausing

    def room(self) -> int:
        """A request that pauses keeps its room, so that a struggling server is not sent others instead."""
        return self.inner.room() - self._pausing

    def _check_throttle_deadline(self, fault: Throttled) -> None:
        now = asyncio.get_running_loop().time()
        self._throttled_since = self._throttled_since or now
        if now + (fault.wait_s or 0) - self._throttled_since > PATIENCE_S:
            raise ModelStopped(f"it grants no request within {PATIENCE_S / 60:g} minutes ({fault})") from None
