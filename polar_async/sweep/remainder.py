"""What is left of a plan, given a folder's history, and who is needed for it."""

from pathlib import Path

from polar_async.chat import Key, Speaker
from polar_async.engine import consent
from polar_async.engine.estimate import describe
from polar_async.engine.routes import Member, route_of
from polar_async.engine.terms import priced
from polar_async.models.protocol.providers import Route
from polar_async.store.contents import Contents
from polar_async.store.history import History
from polar_async.store.results import Played
from polar_async.sweep.baseline import gated_prefixes
from polar_async.sweep.needs import needs
from polar_async.sweep.plan import Plan
from polar_async.sweep.precision import Precision
from polar_async.sweep.stopping import Prefix


class Remainder:
    def __init__(self, plan: Plan, history: History, path: Path | None) -> None:
        self.plan, self._history = plan, history
        if path:
            Contents(history).require(plan.identity, plan.config.unchanged, path)
        self.prefixes: dict[str, Prefix] = {}
        """Of the labels that stop early."""
        if plan.config.precision:
            ids = [entry.id for entry in plan.order]
            self.prefixes = {
                label: Prefix(ids, plan.config.repeats, Precision(plan.config.precision)) for label in plan.participants
            }
        elif plan.baseline:
            self.prefixes = gated_prefixes(plan, history)
        self.imports: dict[str, list[Played]] = {}
        if (checkpoint := plan.config.checkpoint) and checkpoint.exists():
            from polar_async.sweep.checkpoint import read_checkpoint

            self.imports = read_checkpoint(checkpoint, plan, history)
        self.unfinished = {label: keys for label in plan.participants if (keys := self._unfinished(label))}
        entries = plan.dataset.entries
        self.members: dict[str, dict[Speaker, Member]] = {}
        for label, keys in self.unfinished.items():
            members = plan.participants[label].members(any(entries[id].adaptive for id, _ in keys))
            self.members[label] = {speaker: priced(member, history) for speaker, member in members.items()}
        self.paid_conversations = sum(map(self._paid_conversations, self.unfinished))

    @property
    def routes(self) -> list[Route]:
        return [route for members in self.members.values() for route in map(route_of, members.values()) if route]

    def keys(self, label: str) -> list[Key]:
        """All that a label may come to play."""
        prefix = self.prefixes.get(label)
        return self.plan.keys_of(prefix.order) if prefix else self.plan.keys

    def estimate(self) -> str:
        conversations = sum(map(len, self.unfinished.values()))
        return describe(needs(self.plan, self.unfinished, self.members), conversations, self.plan.config.max_workers)

    def approve(self) -> None:
        consent.approve(self.plan.config, self._history, self.routes, self.paid_conversations, self.estimate)

    def _unfinished(self, label: str) -> list[Key]:
        scores = self._history.model(label).scores
        if label in self.prefixes and self.prefixes[label].advance(scores).enough:
            return []
        imported = {(played.instance.id, played.repeat) for played in self.imports.get(label, ())}
        return [key for key in self.keys(label) if key not in scores and key not in imported]

    def _paid_conversations(self, label: str) -> int:
        paid = {role for role, member in self.members[label].items() if (route := route_of(member)) and route.paid}
        if paid == {"attacker"}:
            return sum(self.plan.dataset.entries[id].adaptive for id, _ in self.unfinished[label])
        return len(self.unfinished[label]) if paid else 0
