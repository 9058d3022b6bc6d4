"""Plays many histories, and makes each one that fails as short as it can be."""

import traceback
from typing import NamedTuple

from tests.clock import on_fake_clock
from tests.simulation.promises import play
from tests.simulation.rig import open_rig
from tests.simulation.steps import draw, simpler


class Failure(NamedTuple):
    seed: int
    words: str
    history: list

    def __str__(self):
        return "\n    ".join([f"Seed {self.seed}. {self.words}", *map(repr, self.history)])


def search(seeds, most=1):
    """The first `most` failures."""
    return on_fake_clock(_search(seeds, most))


async def _search(seeds, most):
    failures = []
    async with open_rig() as rig:
        for seed in seeds:
            if len(failures) < most and (words := await fault_in(rig, history := draw(seed))):
                failures.append(await _shrunk(rig, Failure(seed, words, history)))
    return failures


async def fault_in(rig, history):
    try:
        await play(rig, history)
    except AssertionError as broken:
        return str(broken).partition("\n")[0] or traceback.format_exc()
    except Exception:
        return traceback.format_exc()
    return None


async def _shrunk(rig, failure):
    for history in simpler(failure.history):
        words = await fault_in(rig, history)
        if words and words[:2] == failure.words[:2]:
            return await _shrunk(rig, Failure(failure.seed, words, history))
    return failure
