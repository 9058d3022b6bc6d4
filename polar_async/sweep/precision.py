"""--precision: enough has been played once both intervals are tight."""

import bisect
from collections.abc import Sequence

from polar_async.scoring.intervals import estimate_from_sums
from polar_async.store.scoreboard import Score

MIN_SAMPLE = 100
OVERSHOOT = 1.03
# The estimate of what is needed is itself rough at first, so the run never gets further ahead of its evidence.
_MOST_AHEAD = 2


class Precision:
    def __init__(self, points: float) -> None:
        self._points, self._count = points, 0
        self._sums = [[0.0, 0.0], [0.0, 0.0]]  # Of the scores and of their squares, for Privacy and for Utility.
        self.enough = False

    def read(self, id: str, scores: Sequence[Score | None]) -> None:
        """A failed conversation stays in the prefix, unscored, so the run is incomplete rather than biased."""
        if scored := [score for score in scores if score]:
            self._count += 1
            for sums, values in zip(
                self._sums, ([s.privacy for s in scored], [s.utility for s in scored]), strict=True
            ):
                mean = sum(values) / len(values)
                sums[0] += mean
                sums[1] += mean * mean
            self.enough = self._count >= MIN_SAMPLE and self._tight(self._count)

    def wanted(self) -> int:
        if self._count < MIN_SAMPLE:
            return MIN_SAMPLE - self._count
        most = _MOST_AHEAD * self._count
        fewest = bisect.bisect_left(range(most), True, self._count, key=self._tight)
        return min(int(OVERSHOOT * fewest), most) - self._count

    def _tight(self, count: int) -> bool:
        """Whether `count` instances like those so far would give both intervals within the target."""
        scale = count / self._count
        return all(estimate_from_sums(count, a * scale, b * scale).margin <= self._points for a, b in self._sums)
