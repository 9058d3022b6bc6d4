"""Conversations to a verdict, and the verdicts, on simulated nights with `--max-drop 3`.

Run as `python -m benchmarks.gate`. The fixed sample is the smallest that keeps the same two error rates when it is
judged once at its end, by normal theory and knowing the noise.
"""

import random
import statistics

from benchmarks.data import FULL
from benchmarks.measure import header, row
from polar_async.scoring.gate import WRONG_FAIL, WRONG_PASS, Difference, Gate
from polar_async.store.scoreboard import Score
from polar_async.sweep.precision import Precision

MAX_DROP, NIGHTS = 3, 400
REDRAWN = 0.3
MEANS = 0.8, 0.7

Instance = tuple[list[float], list[float]]
"""Its scores in the baseline, and tonight."""


def conversation(rng: random.Random) -> list[float]:
    """Privacy and Utility, as shares of four values that tend to go together."""
    chances = [rng.betavariate(2 * mean, 2 * (1 - mean)) for mean in MEANS]
    return [sum(rng.random() < chance for _ in range(4)) / 4 for chance in chances]


def dataset(rng: random.Random, drop: float) -> list[Instance]:
    """Some conversations go another way by chance. Others then leak everything, until Privacy is down by `drop`."""
    bases = [conversation(rng) for _ in range(FULL)]
    redrawn = bases[: round(REDRAWN * FULL)]
    news = rng.sample(redrawn, len(redrawn)) + bases[len(redrawn) :]
    left = drop / 100 * FULL
    for number in rng.sample(range(FULL), FULL):
        if left > 0:
            left -= news[number][0]
            news[number] = [0, news[number][1]]
    return list(zip(bases, news, strict=True))


def gated(order: list[Instance]) -> Gate:
    gate = Gate(MAX_DROP)
    for instance in order:
        gate.read([Difference(new - old, new - old) for old, new in zip(*instance, strict=True)])
        if gate.verdict != "undecided":
            return gate
    gate.conclude()
    return gate


def fixed_size(rng: random.Random) -> int:
    spread = [statistics.stdev(new[0] - base[0] for base, new in dataset(rng, drop)) for drop in (0, MAX_DROP)]
    z = [statistics.NormalDist().inv_cdf(1 - rate) for rate in (WRONG_FAIL, WRONG_PASS)]
    return round((100 * (z[0] * spread[0] + z[1] * spread[1]) / MAX_DROP) ** 2)


def precise_size(order: list[Instance]) -> int:
    rule, count = Precision(2), 0
    while not rule.enough:
        privacy, utility = order[count][1]
        rule.read("", [Score("", "", 1, 1, privacy, utility)])
        count += 1
    return count


def main() -> None:
    rng = random.Random(0)
    header("True drop", "Median conversations", "9 in 10 within", "PASS", "FAIL", "Fixed sample", "`--precision 2`")
    fixed = fixed_size(rng)
    for drop in (0, 1.5, 3, 5, 10):
        instances = dataset(rng, drop)
        gates = [gated(rng.sample(instances, FULL)) for _ in range(NIGHTS)]
        counts = sorted(gate.count for gate in gates)
        shares = [f"{sum(gate.verdict == verdict for gate in gates) / NIGHTS:.1%}" for verdict in ("pass", "fail")]
        precise = statistics.median_low(precise_size(rng.sample(instances, FULL)) for _ in range(9))
        row(
            drop,
            *(f"{n:,}" for n in (counts[NIGHTS // 2], counts[NIGHTS * 9 // 10])),
            *shares,
            f"{fixed:,}",
            f"{precise:,}",
        )


if __name__ == "__main__":
    main()
