"""A folder's money: what was paid, what is still set aside, and the batches that hold some of it."""

from dataclasses import dataclass, field, replace

from polar_async.chat import Speaker, Usage
from polar_async.store.entries import Batched, Held, Spent


@dataclass
class Bill:
    model: str
    calls: int = 0
    usage: Usage = field(default_factory=Usage)
    usd: float = 0.0
    unpriced: Usage = field(default_factory=Usage)


@dataclass
class Ledger:
    bills: dict[str, Bill] = field(default_factory=dict)
    holds: dict[str, Held] = field(default_factory=dict)
    batches: dict[str, Batched] = field(default_factory=dict)
    submitted_by: dict[str, str] = field(default_factory=dict)
    """Each batch's launch."""
    _batched_holds: set[str] = field(default_factory=set)

    def hold(self, held: Held) -> None:
        self.holds[held.id] = held

    def spend(self, spent: Spent) -> None:
        if spent.hold in self._batched_holds and spent.hold not in self.holds:
            return  # Two copies of a folder collected one batch, and have been merged.
        name = f"{spent.model} ({spent.speaker})" if spent.speaker in ("checker", "helper") else spent.model
        bill = self.bills.get(name) or self.bills.setdefault(name, Bill(spent.model))
        if spent.hold:
            self.holds.pop(spent.hold, None)
        if spent.usage.input > 0:
            bill.calls += spent.calls
        bill.usage.add(spent.usage)
        if spent.usd is None:
            bill.unpriced.add(spent.usage)
        else:
            bill.usd += spent.usd

    def batch(self, news: Batched, launch: str) -> None:
        """Each line adds to what is known of its batch."""
        self._batched_holds.update(news.holds.values())
        self.submitted_by.setdefault(news.tag, launch)
        known = self.batches.get(news.tag, news)
        remote, abandoned = known.remote or news.remote, known.abandoned or news.abandoned
        self.batches[news.tag] = replace(known, remote=remote, abandoned=abandoned)

    def open_batches(self) -> list[Batched]:
        """Each with the requests that are still to be collected."""
        batches = (
            replace(batch, holds={key: hold for key, hold in batch.holds.items() if hold in self.holds})
            for batch in self.batches.values()
        )
        return [batch for batch in batches if batch.holds and not batch.abandoned]

    def billed_to(self, batch: Batched) -> set[tuple[str, Speaker | None]]:
        """The models and roles whose requests an open batch holds."""
        return {(self.holds[hold].model, self.holds[hold].speaker) for hold in batch.holds.values()}
