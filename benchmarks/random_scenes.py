"""Whole sweeps against random quotas and clusters, at real durations on a fake clock.

Run as `python -m benchmarks.random_scenes`. With `--rules`, each rule of the load controllers is switched off in turn,
to show what it earns. One that earns under three points, and guards no promise, should go.
"""

import argparse
import contextlib
import io
import logging
import statistics
import tempfile
from concurrent.futures import Executor, ProcessPoolExecutor
from typing import NamedTuple
from unittest import mock

from benchmarks import random_clusters, random_quotas
from benchmarks.measure import header, row
from benchmarks.rules import RULES
from tests.timed import play, share_of_full_speed

TURNS, UNEQUAL_TURNS, REQUESTS_A_SLOT = 3, (1, 1, 3, 4, 6), 30


class Figures(NamedTuple):
    used: float
    """Of the quota, or of the servers' full speed."""
    refused: float

    @property
    def points(self) -> float:
        return 100 * (self.used - self.refused)


def under_a_quota(family: str, seed: int) -> Figures:
    quota = random_quotas.draw(family, seed)
    play([server := random_quotas.Limited(quota)], quota.requests // TURNS, turns=TURNS)
    return Figures(*server.enforcer.figures())


def on_a_cluster(family: str, seed: int) -> Figures:
    sound, useless = random_clusters.draw(family, seed)
    every = sound + useless
    conversations = REQUESTS_A_SLOT * sum(gpu.engine.slots for gpu in sound) // TURNS
    run, took_s = play(every, conversations, turns=UNEQUAL_TURNS)
    used = share_of_full_speed(every, took_s, sound) if run.complete else 0
    return Figures(used, sum(gpu.rejected for gpu in every) / sum(gpu.sent for gpu in every))


def scene(family: str, seed: int, without: str | None) -> Figures:
    logging.disable(logging.WARNING)
    with contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.chdir(stack.enter_context(tempfile.TemporaryDirectory())))
        stack.enter_context(contextlib.redirect_stderr(io.StringIO()))
        for target, replacement in RULES[without].off.items() if without else ():
            stack.enter_context(mock.patch(f"polar_async.{target}", replacement))
        return (under_a_quota if family in random_quotas.FAMILIES else on_a_cluster)(family, seed)


def mean(processes: Executor, family: str, scenes: int, without: str | None = None) -> Figures:
    each = list(processes.map(scene, [family] * scenes, range(scenes), [without] * scenes))
    return Figures(*map(statistics.fmean, zip(*each, strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.random_scenes")
    parser.add_argument("--scenes", type=int, default=6, help="Of each family.")
    parser.add_argument("--rules", nargs="*", help="Switch off these, or all.")
    options = parser.parse_args()
    rules = [] if options.rules is None else options.rules or list(RULES)
    families = (*random_quotas.FAMILIES, *random_clusters.FAMILIES)
    whole = {}
    with ProcessPoolExecutor() as processes:
        header("Scenes", "Used", "Refused")
        for family in families:
            if not options.rules or any(RULES[rule].family == family for rule in rules):
                whole[family] = figures = mean(processes, family, options.scenes)
                row(family, f"{figures.used:.0%}", f"{figures.refused:.0%}")
        if rules:
            print()
            header("Rule", "Scenes", "Points that it earns")
        for rule in rules:
            family = RULES[rule].family
            row(rule, family, f"{whole[family].points - mean(processes, family, options.scenes, rule).points:.1f}")


if __name__ == "__main__":
    main()
