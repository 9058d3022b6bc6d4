"""What a folder stands for. Settings bind once there is work to protect, so a false start can simply be corrected."""

import functools
from collections.abc import Collection
from typing import NamedTuple

from polar_async.chat import Speaker
from polar_async.models.account import ServerInfo
from polar_async.store import identity as identities
from polar_async.store.entries import Condition, Launch, Vouched
from polar_async.store.history import History
from polar_async.store.identity import Identity, differences
from polar_async.store.part import Part
from polar_async.store.status import Ask, Status, status


class Adjustments(NamedTuple):
    """What a model's server has made us change."""

    fields: dict[str, str | None]
    """Each refused field, and what is sent instead."""
    budget_factor: int | None
    """Set if some replies needed more tokens."""


class Contents:
    """A view of a history. It changes nothing, and is made anew once the history has grown."""

    def __init__(self, history: History) -> None:
        self._history, self._vouched = history, list(history.vouched)
        self._worked = _roles_with_work(history)
        self._by_label: dict[str, list[Part]] = {}

    @functools.cached_property
    def identity(self) -> Identity:
        """All that its work has fixed."""
        fixed: Identity = {}
        for part in self._history.in_order():
            fixed |= _fixed_by(part, self._worked[part.launch.id])
        return fixed

    @functools.cached_property
    def launch(self) -> Launch | None:
        """The latest that got past its first checks. Its experiment is the folder's."""
        current = self._agreeing(self._parts, [identities.of_attacker(part.launch.experiment) for part in self._parts])
        return current[-1].launch if current else None

    @property
    def labels(self) -> list[str]:
        return list(dict.fromkeys(label for part in self._parts for label in part.conditions if self.asks(label)))

    @property
    def labels_with_work(self) -> set[str]:
        return {label for worked in self._worked.values() for label, speaker in worked if speaker != "attacker"}

    def condition(self, label: str) -> Condition:
        return self._parts_of(label)[-1].conditions[label]

    def asks(self, label: str, launch: str | None = None) -> list[Ask]:
        """Of every launch, or of one."""
        parts = [part for part in self._parts_of(label) if launch in (None, part.launch.id)]
        return [ask for part in parts for ask in part.asks.get(label, ())]

    def status(self, label: str, launch: str | None = None) -> Status:
        """Of the whole folder, or of what one launch asked for."""
        merged = self._history.merged and launch is None
        return status(self.asks(label, launch), self._history.model(label).scores, merged)

    def server(self, name: str, speaker: Speaker) -> ServerInfo:
        """What the latest launch in which a model worked was told of it."""
        for part in reversed(self._parts):
            if (name, speaker) in _servers_that_worked(part, self._worked[part.launch.id]):
                return part.servers[name, speaker].server
        return ServerInfo()

    def arguments_read(self, label: str) -> set[str]:
        """By the label's attacker."""
        return {name for part in self._parts_of(label) for name in part.arguments_read.get(label, ())}

    def adjustments(self, settings: Condition, speaker: Speaker) -> Adjustments:
        """Those for a served model, under whatever name it was asked."""
        fields: dict[str, str | None] = {}
        factor = None
        for part in self._history.in_order():
            for name, changed in part.changed_fields.items():
                if part.settings_of(name, speaker) == settings:
                    fields |= changed
            for (name, role), raised in part.budget_factors.items():
                if role in (speaker, None) and part.settings_of(name, speaker) == settings:
                    factor = max(raised, factor or 1)
        return Adjustments(fields, factor)

    def require(self, new: Identity, unchanged: Collection[str], where: object) -> list[Vouched]:
        """Refuse to add work of another identity. Returns what `unchanged` has vouched for."""
        refusal, fix = f"{where} was started with", "Go back to that to resume it, or choose a new --out."
        return identities.require_same(self.identity, new, self._vouched, unchanged, refusal, fix)

    @functools.cached_property
    def _parts(self) -> list[Part]:
        asking = [part for part in self._history.in_order() if part.conditions]
        return self._agreeing(asking, [identities.of_test(part.launch.experiment) for part in asking])

    def _parts_of(self, label: str) -> list[Part]:
        if label not in self._by_label:
            parts = [part for part in self._parts if label in part.conditions]
            stated = [identities.of_subject(label, part.conditions[label]) for part in parts]
            self._by_label[label] = self._agreeing(parts, stated)
        return self._by_label[label]

    def _agreeing(self, parts: list[Part], stated: list[Identity]) -> list[Part]:
        """Leave out false starts: those that differ from the folder's work, or if there is none, from the latest."""
        wanted = (stated[-1] if stated else {}) | self.identity
        pairs = zip(parts, stated, strict=True)
        return [part for part, own in pairs if not differences(wanted, own, self._vouched)]


def _roles_with_work(history: History) -> dict[str, set[tuple[str, Speaker]]]:
    """By launch. A batch that is still open is work too."""
    worked, ledger = {id: set(part.worked) for id, part in history.parts.items()}, history.ledger
    for batch in ledger.open_batches():
        for name, speaker in ledger.billed_to(batch):
            roles: list[Speaker] = [speaker] if speaker else ["trusted", "attacker"]
            worked[ledger.submitted_by[batch.tag]].update((name, role) for role in roles)
    return worked


def _fixed_by(part: Part, worked: set[tuple[str, Speaker]]) -> Identity:
    if not worked:
        return {}
    experiment, speakers = part.launch.experiment, {speaker for _, speaker in worked}
    fixed = identities.of_test(experiment)
    labels = {label for label, speaker in worked if speaker != "attacker"} & part.conditions.keys()
    for label in sorted(labels):
        fixed |= identities.of_subject(label, part.conditions[label])
    # PrivacyChecker uses the attacker's settings.
    if "attacker" in speakers or any(part.conditions[label].checker_model for label in labels):
        fixed |= identities.of_attacker(experiment)
    for name, condition in part.helpers.items() if "helper" in speakers else ():
        fixed |= identities.of_helper(name, condition)
    for name, speaker in _servers_that_worked(part, worked):
        fixed |= identities.of_server(name, speaker, part.servers[name, speaker].server)
    return fixed


def _servers_that_worked(part: Part, worked: set[tuple[str, Speaker]]) -> list[tuple[str, Speaker]]:
    """A trusted model is one label's, and any other serves them all."""
    speakers = {speaker for _, speaker in worked} - {"trusted"}
    return [role for role in part.servers if role in worked or role[1] in speakers]
