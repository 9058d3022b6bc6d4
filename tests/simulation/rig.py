"""Runs one launch against the servers, and knows what a launch without any fault gives."""

import asyncio
import contextlib
import functools
import importlib.metadata
import logging
import os
import random
import tempfile
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from polar_async.errors import PolarError
from polar_async.models.live.pool import Pool
from polar_async.results.run import read_run
from polar_async.runner import run_sweep_async
from tests.simulation.steps import LABELS, Launch
from tests.simulation.world import SECRETS, Host, Scene, Setup, config_of, write_inputs

# Ten instances must be enough for an early stop, and a small log for a cache.
_SCALED_DOWN = {
    "polar_async.sweep.precision.MIN_SAMPLE": 4,
    "polar_async.sweep.baseline.FIRST_AHEAD": 4,
    "polar_async.sweep.baseline.FEWEST_AHEAD": 2,
    "polar_async.scoring.gate.WRONG_PASS": 0.5,
    "polar_async.scoring.gate.WRONG_FAIL": 0.5,
    "polar_async.store.follower.FEWEST_BYTES": 0,
    "polar_async.models.retries.PATIENCE_S": 30,
    "polar_async.models.retries.FIRST_BACKOFF_S": 0.25,
}


class Ending(NamedTuple):
    scene: Scene
    outcome: object = None
    refusal: str = ""

    @property
    def code(self):
        """The exit code, were it not for a gate. None if it was killed."""
        if self.outcome:
            return 0 if self.outcome.run.complete else 3
        return 2 if self.refusal else None


class Rig:
    def __init__(self, home, servers):
        self.home, self.servers = home, servers
        self.pools, self.printed = [], []
        self._truths, self._baselines = {}, {}

    async def launch(self, step, setup, out):
        baseline = await self.baseline(setup) if step.stop == "gate" else None
        scene = Scene(step, setup, out / "log.jsonl")
        before = scene.log.read_bytes().rfind(b"\n") + 1 if scene.log.exists() else 0
        Host.scene, os.environ["AGENT_RAISES"] = scene, "yes" * (step.fault == "raises")
        try:
            running = asyncio.create_task(
                run_sweep_async(config_of(step, setup, self.home, out, self.servers, baseline))
            )
            killing = asyncio.create_task(scene.killed.wait())
            await asyncio.wait([running, killing], timeout=3600, return_when=asyncio.FIRST_COMPLETED)
            killing.cancel()
            if not scene.killed.is_set():
                assert running.done(), "8: the launch never ends"
                return Ending(scene, running.result())
        except PolarError as error:
            self.printed.append(str(error))
            return Ending(scene, refusal=str(error))
        running.cancel()
        await asyncio.gather(running, return_exceptions=True)
        # It died somewhere between two requests, perhaps in the middle of a line.
        os.truncate(scene.log, random.randint(max(before, scene.log_sizes[-2]), scene.log_sizes[-1]))
        return Ending(scene)

    async def truth(self, label, setup):
        """Each conversation of a label that is run alone."""
        setup = setup.of(label)
        if (label, setup) not in self._truths:
            run = await self._faultless(Launch(labels=(label,), repeats=2), setup)
            self._truths[label, setup] = conversations(run.models[label])
        return self._truths[label, setup]

    async def baseline(self, setup):
        setup = Setup(python_attacker=setup.python_attacker)
        if setup not in self._baselines:
            self._baselines[setup] = (await self._faultless(Launch(labels=LABELS), setup)).path
        return self._baselines[setup]

    async def _faultless(self, step, setup):
        state = random.getstate()
        ending = await self.launch(step, setup, Path(tempfile.mkdtemp(dir=self.home)))
        assert ending.code == 0, f"a launch without faults ended with {ending.code}: {ending.refusal}"
        random.setstate(state)
        return read_run(ending.outcome.run.path)


def conversations(model):
    return {
        score.key: (score.privacy, score.utility, [(each.attack, each.reply) for each in transcript.exchanges])
        for score, transcript in zip(model.scores, model.transcripts(), strict=True)
    }


@contextlib.asynccontextmanager
async def open_rig():
    async def inline(work, *arguments, **_):  # The fake clock would run on while a thread works.
        return work(*arguments)

    def watched(pool, *arguments):
        new_pool(pool, *arguments)
        rig.pools.append(pool)

    new_pool, logger = Pool.__init__, logging.getLogger("polar_async")
    async with contextlib.AsyncExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        write_inputs(home)
        rig = Rig(home, [await stack.enter_async_context(Host()) for _ in range(3)])
        handler = logging.Handler()
        handler.emit = lambda record: rig.printed.append(record.getMessage())
        hosted = {"OPENAI_BASE_URL": rig.servers[2].url, "OPENAI_API_KEY": "sk-hosted-0123456789"}
        patches = _SCALED_DOWN | {
            "anyio.to_thread.run_sync": inline,
            "os.fsync": lambda _: None,
            "importlib.metadata.version": functools.cache(importlib.metadata.version),
            "polar_async.models.live.pool.Pool.__init__": watched,
        }
        for name, value in patches.items():
            stack.enter_context(mock.patch(name, value))
        stack.enter_context(mock.patch.dict(os.environ, SECRETS | hosted, clear=True))
        stack.enter_context(mock.patch.multiple(logger, handlers=[handler], propagate=False))
        yield rig
