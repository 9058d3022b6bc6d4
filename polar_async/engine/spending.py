"""Keeps a run under its cap: a request's worst case is set aside before it leaves, and settled afterwards."""

import asyncio
import itertools
from collections.abc import Callable

from polar_async.models.account import Hold, OverCap
from polar_async.models.prices import cost_usd
from polar_async.models.protocol.providers import Price
from polar_async.store.entries import Held
from polar_async.store.history import History


def spent_usd(history: History, price_of: Callable[[str], Price | None]) -> float:
    """Requests that were never settled count at their worst case, and unpriced tokens at today's price."""
    usd = sum(hold.usd for hold in history.holds.values())
    for bill in history.bills.values():
        price = price_of(bill.model) if bill.unpriced.input else None
        usd += bill.usd + (cost_usd(bill.unpriced, price) if price else 0)
    return usd


class Spending:
    def __init__(self, spent_usd: float, cap_usd: float | None, launch_id: str) -> None:
        self._usd, self._cap_usd, self._launch_id = spent_usd, cap_usd, launch_id
        self._open = 0
        self._numbers = itertools.count()
        self._in_turn, self._settled = asyncio.Lock(), asyncio.Event()

    async def reserve(self, usd: float, batch: bool) -> Hold:
        if self._cap_usd is not None and usd:
            async with self._in_turn:
                while self._usd + usd > self._cap_usd:
                    if not self._open:
                        raise OverCap(f"--max-cost {self._cap_usd:g} leaves no room for another request")
                    self._settled.clear()
                    await self._settled.wait()
        self._usd += usd
        self._open += 1
        return Hold(f"{self._launch_id}-{next(self._numbers)}", usd, batch)

    def reopen(self, held: Held) -> Hold:
        self._open += 1
        return Hold(held.id, held.usd, batch=True, committed=True)

    def close(self, hold: Hold, usd: float) -> None:
        self._usd += usd - hold.usd
        self._open -= 1
        self._settled.set()
