"""Brings a run's models up, checks each with one small request, and plays the jobs on them."""

import logging
import math
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from typing import Any

import anyio

from polar_async.benchmark.conversation import rehearsal
from polar_async.chat import Speaker
from polar_async.config import RunConfig
from polar_async.errors import ConfigError, ModelStopped
from polar_async.models.http import open_session
from polar_async.models.model import Model
from polar_async.models.providers import Route
from polar_async.store.folder import Folder
from polar_async.sweep.cast import Member
from polar_async.sweep.fleet import Fleet
from polar_async.sweep.lane import Job, Lane, Seats
from polar_async.sweep.routes import ATTACKER_FIX, given_prices
from polar_async.sweep.scheduler import affordable_workers, first_error, run_lanes
from polar_async.sweep.spending import Spending

log = logging.getLogger(__name__)


async def play_jobs(
    jobs: Sequence[tuple[Job[Any], Member]],
    helpers: Mapping[Speaker, Member],
    folder: Folder,
    config: RunConfig,
    began: float,
    on_checked: Callable[[], None] = lambda: None,
) -> dict[str, str]:
    """Returns why each job that stopped early did so. `began` is when --max-time started, on the monotonic clock."""
    deadline = anyio.current_time() + (config.max_time or math.inf) - (time.monotonic() - began)
    members = [*(member for _, member in jobs), *helpers.values()]
    # A conversation that waits for a batch holds no socket, and a wave is the cheaper in time the larger it is.
    workers = affordable_workers(config.max_workers)
    seats = Seats(config.max_workers or sys.maxsize if config.batch else workers, len(jobs))
    listed = {member.name: member.price for member in members if isinstance(member, Route) and member.price}
    spending = Spending(folder, given_prices(config) | listed, config.max_cost)
    async with open_session() as session, AsyncExitStack() as stack:
        fleet = Fleet(config, session, spending, stack)
        shared = {speaker: fleet.model(member) for speaker, member in helpers.items()}
        lanes = [
            Lane(job, {"trusted": fleet.model(member, shared.values()), **shared}, folder, seats)
            for job, member in jobs
        ]
        with anyio.CancelScope(deadline=deadline):
            await _check(lanes, config)
        on_checked()
        await run_lanes(lanes, folder, config, deadline)
    return {lane.job.name: lane.stopped for lane in lanes if lane.stopped}


async def _check(lanes: Sequence[Lane[Any]], config: RunConfig) -> None:
    roles = {model: speaker for lane in lanes for speaker, model in lane.models.items()}
    faults: dict[Model, ConfigError] = {}

    async def check(model: Model, speaker: Speaker) -> None:
        try:
            await model.check(rehearsal(speaker, config.seed if config.deterministic_llm else None))
        except ModelStopped as stop:
            for lane in lanes:
                if lane.models.get(speaker) is model:
                    lane.lose(speaker, str(stop))
        except ConfigError as fault:
            faults[model] = ConfigError(f"{fault} {ATTACKER_FIX}") if speaker == "attacker" else fault
            # A wrong key or address fails every model at once, and the trusted model's message is the clearer.
            group.cancel_scope.deadline = min(group.cancel_scope.deadline, anyio.current_time() + 0.2)

    with first_error():
        async with anyio.create_task_group() as group:
            for model, speaker in roles.items():
                group.start_soon(check, model, speaker)
    if faults:
        raise faults[min(faults, key=lambda model: roles[model] != "trusted")]
