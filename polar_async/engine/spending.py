"""Keeps a run under its cap: a request's worst case is set aside before it leaves, and settled afterwards."""

import asyncio
import itertools
from collections.abc import Callable

from polar_async.models.account import Hold, OverCap
from polar_async.models.prices import cost_usd
from polar_async.models.protocol.providers import Price
from polar_async.store.entries import Held
from polar_async.store.history import History

MOST_HELD_SHARE = 0.25
_ROUNDING_USD = 1e-9


def spent_usd(history: History, price_of: Callable[[str], Price | None]) -> float:
    """Requests that were never settled count at their worst case, and unpriced tokens at today's price."""
    usd = sum(hold.usd for hold in history.ledger.holds.values())
    for bill in history.ledger.bills.values():
        price = price_of(bill.model) if bill.unpriced.input else None
        usd += bill.usd + (cost_usd(bill.unpriced, price) if price else 0)
    return usd


class Spending:
    def __init__(self, spent_usd: float, cap_usd: float | None, launch_id: str) -> None:
        self._usd, self._cap_usd, self._launch_id = spent_usd, cap_usd, launch_id
        self._open, self._live_usd = 0, 0.0
        self._numbers = itertools.count()
        self._in_turn, self._settled = asyncio.Lock(), asyncio.Event()

    @property
    def is_capped(self) -> bool:
        return self._cap_usd is not None

    def charge(self, usd: float) -> None:
        """Count a cost for which nothing was set aside."""
        self._usd += usd

    async def reserve(self, usd: float, batch: bool) -> Hold:
        if self._cap_usd is not None and usd:
            async with self._in_turn:
                while not self._fits(usd, batch, self._cap_usd):
                    if not self._open:
                        raise OverCap(f"--max-cost {self._cap_usd:g} leaves no room for another request")
                    self._settled.clear()
                    await self._settled.wait()
        self._usd += usd
        self._open += 1
        self._live_usd += 0 if batch else usd
        return Hold(f"{self._launch_id}-{next(self._numbers)}", usd, batch)

    def reopen(self, held: Held) -> Hold:
        self._open += 1
        return Hold(held.id, held.usd, batch=True, committed=True)

    def close(self, hold: Hold, usd: float) -> None:
        self._usd += usd - hold.usd
        self._open -= 1
        self._live_usd -= 0 if hold.batch else hold.usd
        self._settled.set()

    def _fits(self, usd: float, batch: bool, cap_usd: float) -> bool:
        """A crash leaves live requests at their worst case for good, so they never hold much of what is left."""
        left_usd = cap_usd - self._usd + self._live_usd
        alone = self._live_usd < _ROUNDING_USD
        return self._usd + usd <= cap_usd and (batch or alone or self._live_usd + usd <= MOST_HELD_SHARE * left_usd)
