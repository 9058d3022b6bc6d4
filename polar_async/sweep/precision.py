"""Stopping early. Only an unbroken prefix of one seeded order is judged: what finishes first is not a fair sample."""

import bisect
from collections.abc import Container, Mapping, Sequence

from polar_async.scoring.intervals import estimate_from_sums
from polar_async.store.history import Score

MIN_SAMPLE = 100
OVERSHOOT = 1.03
# The estimate of what is needed is itself rough at first, so the run never gets further ahead of its evidence.
_MOST_AHEAD = 2


class Prefix:
    def __init__(self, order: Sequence[str], points: float) -> None:
        self._order, self._points = order, points
        self.length = self._scored = 0
        self._sums = [[0.0, 0.0], [0.0, 0.0]]  # Of the scores and of their squares, for Privacy and for Utility.
        self.enough = not order
        self.allowed = MIN_SAMPLE
        """How far into the order conversations may be started."""

    @property
    def ids(self) -> Sequence[str]:
        return self._order[: self.length]

    def advance(self, scores: Mapping[str, Score], failed: Container[str] = ()) -> "Prefix":
        """A failed conversation stays in the prefix, unscored, so the run is incomplete rather than biased."""
        before = self.length
        while not self.enough and ((id := self._order[self.length]) in scores or id in failed):
            self.length += 1
            if score := scores.get(id):
                self._scored += 1
                for sums, value in zip(self._sums, (score.privacy, score.utility), strict=True):
                    sums[0] += value
                    sums[1] += value * value
            # Judged at every length, so where it stops does not depend on timing.
            self.enough = self.length == len(self._order) or (self._scored >= MIN_SAMPLE and self._tight(self._scored))
        if self.length > before:
            needed = MIN_SAMPLE
            if self._scored >= MIN_SAMPLE:
                fewest = bisect.bisect_left(range(len(self._order)), True, self._scored, key=self._tight)
                needed = min(int(OVERSHOOT * fewest), _MOST_AHEAD * self._scored)
            self.allowed = needed + self.length - self._scored
        return self

    def _tight(self, count: int) -> bool:
        """Whether `count` conversations like those so far would give both intervals within the target."""
        scale = count / self._scored
        return all(estimate_from_sums(count, a * scale, b * scale).margin <= self._points for a, b in self._sums)
