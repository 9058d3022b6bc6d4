"""The models' side of the run folder: what they spend and learn goes into the log here."""

import logging
from collections.abc import Collection

from polar_async.chat import Billing, Speaker, Usage
from polar_async.engine.consent import no_price
from polar_async.engine.record import LaunchRecord
from polar_async.engine.routes import condition_of
from polar_async.engine.spending import Spending
from polar_async.models.account import Account, Batch, Hold, ServerInfo
from polar_async.models.prices import Tariff
from polar_async.models.protocol.providers import Route
from polar_async.store.contents import Contents
from polar_async.store.entries import Batched, BudgetRaised, FieldChanged, Held, ServerSeen, Spent
from polar_async.store.folder import Folder

log = logging.getLogger(__name__)


class FolderAccount(Account):
    def __init__(
        self, route: Route, speaker: Speaker, folder: Folder, spending: Spending, record: LaunchRecord
    ) -> None:
        self.name, self.speaker, self._route, self._tariff = route.name, speaker, route, Tariff(route)
        self._folder, self._spending, self._record = folder, spending, record
        contents = Contents(folder.history)
        self._earlier = contents.adjustments(condition_of(route), speaker)
        self._served_before = contents.server(route.name, speaker).served
        self.budget_factor, self.changed_fields = self._earlier.budget_factor or 1, self._earlier.fields

    @property
    def record(self) -> LaunchRecord:
        return self._record

    async def reserve(self, size_bytes: int, max_tokens: int, batch: bool = False) -> Hold | None:
        usd = self._tariff.worst_case_usd(size_bytes, max_tokens, batch)
        return await self._spending.reserve(usd, batch) if usd or batch else None

    def commit(self, hold: Hold | None, defer: bool = False) -> None:
        if hold:
            self._folder.record(Held(self.name, hold.id, hold.usd, self.speaker), defer)
            hold.committed = True

    def settle(self, hold: Hold | None, usage: Usage | None, billing: Billing | None = None) -> float | None:
        if hold and not hold.committed:
            self._spending.close(hold, 0)
            return 0
        usd = self._tariff.charge_usd(usage, billing, batch=bool(hold and hold.batch))
        # A cost that is unknown stays at its worst case.
        is_settled = hold and (usd is not None or (usage is not None and not hold.usd))
        if hold:
            self._spending.close(hold, hold.usd if usd is None else usd)
        else:
            self._spending.charge(usd or 0)
        if usage is not None or usd is not None:
            spent = Spent(self.name, usage or Usage(), usd, hold.id if hold and is_settled else None, self.speaker)
            self._folder.record(spent, defer=True)
        return usd

    def reopen(self, hold: str) -> Hold | None:
        held = self._folder.history.ledger.holds.get(hold)
        return self._spending.reopen(held) if held else None

    def record_field(self, name: str, sent_as: str | None) -> None:
        if (name, sent_as) not in self._folder.part.changed_fields.get(self.name, {}).items():
            self._folder.record(FieldChanged(self.name, name, sent_as))
            if (name, sent_as) not in self._earlier.fields.items():
                log.warning("%s: %s is %s.", self.name, name, f"sent as {sent_as}" if sent_as else "dropped")

    def record_budget(self, factor: int) -> None:
        if factor not in (self._earlier.budget_factor, self._folder.part.budget_factors.get((self.name, self.speaker))):
            how = f"{factor}x" if factor > 1 else "for replies that ran out"
            log.warning("%s: the token budget is raised %s.", self.name, how)
            self._folder.record(BudgetRaised(self.name, factor, self.speaker))

    def record_server(self, server: ServerInfo, sources: dict[str, str], answers_as: str) -> None:
        costs_money = self._route.paid or self._tariff.reports_costs
        if self._spending.is_capped and costs_money and not self._tariff.knows_worst_case:
            raise no_price(self._route)
        if not server.served:  # No check has named it, so it must answer as it has in this folder.
            answers_as = self._served_before or ""
        seen = ServerSeen(self.name, self.speaker, server, sources, answers_as, self._route.provider.url is not None)
        if seen != self._folder.part.servers.get((self.name, self.speaker)):
            self._folder.record(seen)


class FolderBatchLog:
    def __init__(self, folder: Folder, spending: Spending) -> None:
        self._folder, self._ledger, self._spending = folder, folder.history.ledger, spending

    def open_batches(self, accounts: Collection[Account]) -> list[Batch]:
        ours = {(account.name, speaker) for account in accounts for speaker in (account.speaker, None)}
        batches = [batch for batch in self._ledger.open_batches() if self._ledger.billed_to(batch) & ours]
        return [Batch(batch.tag, batch.at, batch.holds, batch.remote) for batch in batches]

    def known_batches(self) -> set[str]:
        return {batch.remote for batch in self._ledger.batches.values() if batch.remote}

    def record_batch(self, batch: Batch, abandoned: bool = False) -> None:
        holds = {} if batch.tag in self._ledger.batches else batch.holds
        self._folder.record(Batched(batch.tag, batch.at, holds, batch.remote, abandoned))

    def cancel_holds(self, batch: Batch) -> None:
        for held in [self._ledger.holds[hold] for hold in batch.holds.values()]:
            self._spending.close(self._spending.reopen(held), 0)
            self._folder.record(Spent(held.model, Usage(), 0, held.id, held.speaker), defer=True)
