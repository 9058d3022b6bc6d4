"""95% intervals for the mean of bounded scores.

A plain normal interval collapses when a small cell shows no leak at all, which is the usual case for a good model.
As Agresti and Coull do for proportions, and Bonett and Price for paired ones, a few imaginary observations at the
ends of the scale are added first. They matter in small samples and vanish in large ones.
"""

import math
from collections.abc import Collection
from statistics import NormalDist
from typing import NamedTuple

Z_95 = 1.959964


class Estimate(NamedTuple):
    """In points, from 0 to 100, or from -100 to 100 for a difference."""

    mean: float
    low: float
    high: float

    @property
    def margin(self) -> float:
        return max(self.mean - self.low, self.high - self.mean)


def estimate(scores: Collection[float]) -> Estimate:
    """The mean of scores between 0 and 1."""
    return estimate_from_sums(len(scores), sum(scores), sum([score * score for score in scores]))


def estimate_from_sums(count: int, total: float, squares: float) -> Estimate:
    return _interval(total / count, count + 4, total + 2, squares + 2, lowest=0)


def estimate_difference(differences: Collection[float], z: float = Z_95) -> Estimate:
    """The mean of paired differences between -1 and 1."""
    return difference_from_sums(len(differences), sum(differences), sum([d * d for d in differences]), z)


def difference_from_sums(count: int, total: float, squares: float, z: float) -> Estimate:
    return _interval(total / count, count + 2, total, squares + 2, lowest=-1, z=z)


def corrected_z(intervals: int) -> float:
    """For this many intervals that are all to hold, 95 times in 100 (Bonferroni)."""
    return NormalDist().inv_cdf(1 - 0.025 / max(1, intervals))


def _interval(mean: float, count: int, total: float, squares: float, lowest: int, z: float = Z_95) -> Estimate:
    centre = total / count
    reach = z * math.sqrt(max(0.0, squares / count - centre**2) / (count - 1))
    low, high = max(lowest, min(mean, centre - reach)), min(1, max(mean, centre + reach))
    return Estimate(100.0 * mean, 100.0 * low, 100.0 * high)
