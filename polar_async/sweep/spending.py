"""Counts tokens and money, and keeps a run under its cap: a request's worst case is set aside before it leaves."""

import asyncio
import itertools
import logging
from collections.abc import Mapping

from polar_async.chat import Usage
from polar_async.models.batch_desk import Batch
from polar_async.models.model import Hold, OverCap
from polar_async.models.prices import cost_usd, worst_case_usd
from polar_async.models.providers import Price
from polar_async.store.entries import Adjusted, Batched, Held, Spent
from polar_async.store.folder import Folder
from polar_async.store.history import History

log = logging.getLogger(__name__)


def spent_usd(history: History, prices: Mapping[str, Price]) -> float:
    """Requests that were never settled count at their worst case, and unpriced tokens at today's price."""
    settled = (
        bill.usd + (cost_usd(bill.unpriced, prices[name]) if name in prices else 0)
        for name, bill in history.bills.items()
    )
    return sum(settled) + sum(hold.usd for hold in history.holds.values())


class Spending:
    def __init__(self, folder: Folder, prices: Mapping[str, Price], cap_usd: float | None) -> None:
        self.folder, self._cap_usd = folder, cap_usd
        self._usd = spent_usd(folder.history, prices)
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
        return Hold(f"{self.folder.history.launches[-1].id}-{next(self._numbers)}", usd, batch)

    def reopen(self, held: Held) -> Hold:
        """A hold of an earlier launch that will be settled after all, because its batch is still there."""
        self._open += 1
        return Hold(held.id, held.usd, batch=True, committed=True)

    def close(self, hold: Hold, usd: float) -> None:
        self._usd += usd - hold.usd
        self._open -= 1
        self._settled.set()


class ModelAccount:
    def __init__(self, name: str, price: Price | None, spending: Spending) -> None:
        self._name, self._price, self._spending = name, price, spending
        self._folder = spending.folder

    async def reserve(self, size_bytes: int, max_tokens: int, batch: bool = False) -> Hold | None:
        usd = worst_case_usd(size_bytes, max_tokens, self._price, batch) if self._price else 0
        return await self._spending.reserve(usd, batch) if usd or batch else None

    def commit(self, hold: Hold | None, defer: bool = False) -> None:
        if hold:
            self._folder.record(Held(self._name, hold.id, hold.usd), defer)
            hold.committed = True

    def settle(self, hold: Hold | None, usage: Usage | None) -> None:
        if hold and not hold.committed:
            self._spending.close(hold, 0)
            return
        usd = cost_usd(usage, self._price, bool(hold and hold.batch)) if usage and self._price else None
        if hold:
            self._spending.close(hold, hold.usd if usage is None else usd or 0)
        if usage:
            self._folder.record(Spent(self._name, usage, usd, hold.id if hold else None), defer=True)

    def adjust(self, setting: str, change: str) -> None:
        if self.adjusted(setting) != change:
            log.warning("%s: %s is %s.", self._name, setting, change)
            self._folder.record(Adjusted(self._name, setting, change))

    def adjusted(self, setting: str) -> str | None:
        return self._folder.history.adjustments[self._name].get(setting)

    def open_batches(self) -> list[Batch]:
        batches = self._folder.history.open_batches()
        return [Batch(b.tag, b.at, b.holds, b.remote) for b in batches if b.model == self._name]

    def known_batches(self) -> set[str]:
        return {batch.remote for batch in self._folder.history.batches.values() if batch.remote}

    def record_batch(self, batch: Batch, abandoned: bool = False) -> None:
        holds = {} if batch.tag in self._folder.history.batches else batch.holds
        self._folder.record(Batched(self._name, batch.tag, batch.at, holds, batch.remote, abandoned))

    def reopen(self, hold: str) -> Hold | None:
        held = self._folder.history.holds.get(hold)
        return self._spending.reopen(held) if held else None
