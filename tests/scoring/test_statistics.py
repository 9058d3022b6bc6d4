"""Seeded simulations of how often the 95% intervals hold the truth."""

import random
from statistics import fmean

import pytest

from polar_async.scoring.intervals import estimate, estimate_difference
from polar_async.store.scoreboard import Score
from polar_async.sweep.precision import MIN_SAMPLE, Precision
from polar_async.sweep.stopping import Prefix

TRIALS = 1000
# With this many trials, a true coverage of 95% is measured as less than this once in a hundred times.
LEAST_COVERAGE = 0.934


def population(leak, collapse):
    """Seven values, each leaking with chance `leak`; in a share `collapse` of conversations, all leak."""
    rng = random.Random(0)
    return [0.0 if rng.random() < collapse else sum(rng.random() >= leak for _ in range(7)) / 7 for _ in range(20_000)]


POPULATIONS = {
    "near 100": population(0.007, 0),
    "near 100, failing rarely but wholly": population(0, 0.01),
    "all or nothing": population(0, 0.3),
    "mixed": population(0.2, 0.05),
    "near 0": population(0.99, 0),
}


@pytest.mark.parametrize("size", [5, 31, 314])
@pytest.mark.parametrize("kind", POPULATIONS)
def test_intervals_cover(kind, size):
    rng, scores = random.Random(1), POPULATIONS[kind]
    truth, found = 100 * fmean(scores), [estimate(rng.choices(scores, k=size)) for _ in range(TRIALS)]
    assert fmean(each.low <= truth <= each.high for each in found) >= LEAST_COVERAGE


@pytest.mark.parametrize("size", [10, 300])
@pytest.mark.parametrize(
    ("old", "new"), [("near 100", "near 100, failing rarely but wholly"), ("mixed", "all or nothing")]
)
def test_paired_intervals_cover(old, new, size):
    rng, changes = random.Random(2), [b - a for a, b in zip(POPULATIONS[old], POPULATIONS[new][::-1], strict=True)]
    truth, found = 100 * fmean(changes), [estimate_difference(rng.choices(changes, k=size)) for _ in range(TRIALS)]
    assert fmean(each.low <= truth <= each.high for each in found) >= LEAST_COVERAGE


def test_a_large_sample_gets_the_plain_normal_interval():
    assert estimate([0.5, 1.0] * 5000) == pytest.approx((75, 74.51, 75.49), abs=0.02)


@pytest.mark.parametrize(
    ("kind", "points"), [("near 100, failing rarely but wholly", 3), ("all or nothing", 8), ("mixed", 4)]
)
def test_intervals_still_cover_after_stopping_early(kind, points):
    rng, scores, covered = random.Random(3), POPULATIONS[kind], []
    truth = 100 * fmean(scores)
    for _ in range(TRIALS):
        drawn = rng.choices(scores, k=400)
        prefix = Prefix(range(400), 1, Precision(points))
        prefix.advance({(n, 1): Score(n, "", 1, 1, x, 1.0) for n, x in enumerate(drawn)})
        found = estimate(drawn[: prefix.length])
        assert MIN_SAMPLE <= prefix.length < 400
        assert found.margin <= points + 1e-9
        covered.append(found.low <= truth <= found.high)
    assert fmean(covered) >= LEAST_COVERAGE
