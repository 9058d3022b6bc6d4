"""Stopping early. Only an unbroken prefix of one seeded order is judged: what finishes first is not a fair sample."""

from collections.abc import Container, Mapping, Sequence
from typing import Protocol

from polar_async.chat import Key
from polar_async.store.scoreboard import Score


class StoppingRule(Protocol):
    enough: bool

    def read(self, id: str, scores: Sequence[Score | None]) -> None:
        """Take the next instance, with a score for each repeat. None is a conversation that failed."""

    def wanted(self) -> int:
        """How many more instances are worth starting now."""


class Prefix:
    def __init__(self, order: Sequence[str], repeats: int, rule: StoppingRule) -> None:
        self.order, self._repeats, self.rule = order, range(1, repeats + 1), rule
        self.length = 0
        self.allowed = rule.wanted()
        """How far into the order conversations may be started."""

    @property
    def ids(self) -> Sequence[str]:
        return self.order[: self.length]

    @property
    def enough(self) -> bool:
        return self.rule.enough or self.length == len(self.order)

    def advance(self, scores: Mapping[Key, Score], failed: Container[Key] = ()) -> "Prefix":
        """It is judged at every length, so where it stops does not depend on timing."""
        before = self.length
        while not self.enough:
            id = self.order[self.length]
            if not all((id, repeat) in scores or (id, repeat) in failed for repeat in self._repeats):
                break
            self.length += 1
            self.rule.read(id, [scores.get((id, repeat)) for repeat in self._repeats])
        if self.length > before:
            self.allowed = self.length + self.rule.wanted()
        return self
