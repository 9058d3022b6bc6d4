"""The models' side of the run folder: what they spend and learn goes into the log here."""

import logging
from collections.abc import Collection
from dataclasses import replace

from polar_async.chat import Billing, Speaker, Usage
from polar_async.engine.spending import Spending
from polar_async.errors import ConfigError
from polar_async.models.account import Account, Batch, Hold, ServerInfo
from polar_async.models.prices import Tariff
from polar_async.models.protocol.providers import Route
from polar_async.store.entries import Batched, BudgetRaised, FieldChanged, Held, ServerSeen, Spent, Spoke
from polar_async.store.folder import Folder

log = logging.getLogger(__name__)


class FolderAccount(Account):
    def __init__(self, route: Route, speaker: Speaker, folder: Folder, spending: Spending) -> None:
        self.name, self.speaker, self._tariff = route.name, speaker, Tariff(route)
        self._folder, self._history, self._spending = folder, folder.history, spending
        factors = self._history.budget_factors
        self.budget_factor = factors.get((self.name, speaker)) or factors.get((self.name, None), 1)
        self.has_spoken = self._history.has_spoken(self.name, speaker)
        self.changed_fields = dict(self._history.changed_fields.get(self.name, {}))
        self._is_paid = route.paid

    async def reserve(self, size_bytes: int, max_tokens: int, batch: bool = False) -> Hold | None:
        usd = self._tariff.worst_case_usd(size_bytes, max_tokens, batch)
        return await self._spending.reserve(usd, batch) if usd or batch else None

    def commit(self, hold: Hold | None, defer: bool = False) -> None:
        if hold:
            self._folder.record(Held(self.name, hold.id, hold.usd, self.speaker), defer)
            hold.committed = True

    def settle(self, hold: Hold | None, usage: Usage | None, billing: Billing | None = None) -> None:
        if hold and not hold.committed:
            self._spending.close(hold, 0)
            return
        usd = self._tariff.charge_usd(usage, billing, batch=bool(hold and hold.batch))
        known = usage is not None or usd is not None
        if hold:
            self._spending.close(hold, (usd or 0) if known else hold.usd)
        if usage and not (hold or self._is_paid) and usd is None:
            self._folder.count_free(self.name, self.speaker, usage)
        elif known:
            spent = Spent(self.name, usage or Usage(), usd, hold.id if hold else None, self.speaker)
            self._folder.record(spent, defer=True)

    def reopen(self, hold: str) -> Hold | None:
        held = self._history.holds.get(hold)
        return self._spending.reopen(held) if held else None

    def record_field(self, name: str, sent_as: str | None) -> None:
        if (name, sent_as) not in self._history.changed_fields.get(self.name, {}).items():
            log.warning("%s: %s is %s.", self.name, name, f"sent as {sent_as}" if sent_as else "dropped")
            self._folder.record(FieldChanged(self.name, name, sent_as))

    def record_spoken(self) -> None:
        self.has_spoken = True
        self._folder.record(Spoke(self.name, self.speaker), defer=True)

    def record_budget(self, factor: int) -> None:
        if self._history.budget_factors.get((self.name, self.speaker)) != factor:
            how = f"{factor}x" if factor > 1 else "for replies that ran out"
            log.warning("%s: the token budget is raised %s.", self.name, how)
            self._folder.record(BudgetRaised(self.name, factor, self.speaker))

    def record_server(self, server: ServerInfo) -> None:
        before = self._history.servers.get((self.name, self.speaker))
        if before and before.weights and self._has_replies():
            if server.weights not in (None, before.weights):
                raise ConfigError(
                    f"{self._folder.path} was started with the weights {before.weights!r} for {self.name}, and its "
                    f"server now has {server.weights!r}. Serve those to resume it, or choose a new --out."
                )
            server = replace(server, weights=before.weights)
        if before != server:
            self._folder.record(ServerSeen(self.name, self.speaker, server))

    def _has_replies(self) -> bool:
        if self.speaker == "trusted":
            return self._history.model(self.name).has_work
        return self._history.attacker_called if self.speaker == "attacker" else self._history.has_work


class FolderBatchLog:
    def __init__(self, folder: Folder, spending: Spending) -> None:
        self._folder, self._history, self._spending = folder, folder.history, spending

    def open_batches(self, accounts: Collection[Account]) -> list[Batch]:
        # Format 1 did not record the role.
        ours = {(account.name, speaker) for account in accounts for speaker in (account.speaker, None)}
        batches = [batch for batch in self._history.open_batches() if self._history.billed_to(batch) & ours]
        return [Batch(batch.tag, batch.at, batch.holds, batch.remote) for batch in batches]

    def known_batches(self) -> set[str]:
        return {batch.remote for batch in self._history.batches.values() if batch.remote}

    def record_batch(self, batch: Batch, abandoned: bool = False) -> None:
        holds = {} if batch.tag in self._history.batches else batch.holds
        self._folder.record(Batched(batch.tag, batch.at, holds, batch.remote, abandoned))

    def cancel_holds(self, batch: Batch) -> None:
        for held in [self._history.holds[hold] for hold in batch.holds.values()]:
            self._spending.close(self._spending.reopen(held), 0)
            self._folder.record(Spent(held.model, Usage(), 0, held.id, held.speaker), defer=True)
