"""Brings a run's models up, checks each with one small request, and plays the jobs on them."""

import itertools
import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import anyio

from polar_async.benchmark.conversation import check_request
from polar_async.chat import Speaker
from polar_async.config import RunConfig
from polar_async.engine.build_models import ModelBuilder
from polar_async.engine.calls import Calls
from polar_async.engine.helpers import HelperModels
from polar_async.engine.job import Job
from polar_async.engine.lane import Lane
from polar_async.engine.routes import ATTACKER_FIX, Member
from polar_async.engine.scheduler import Scheduler
from polar_async.engine.tasks import Tasks
from polar_async.errors import ConfigError, ModelStopped, PolarError
from polar_async.models.account import ContextNeed
from polar_async.models.model import Model
from polar_async.models.protocol.http import open_session
from polar_async.models.python.code import names_code
from polar_async.store import identity
from polar_async.store.contents import Contents
from polar_async.store.folder import Folder


class Assignment(NamedTuple):
    job: Job[Any]
    members: Mapping[Speaker, Member]
    args: Mapping[str, Any] = {}


async def play_jobs(
    assignments: Sequence[Assignment],
    folder: Folder,
    config: RunConfig,
    need: ContextNeed,
    began: float,
    on_checked: Callable[[], None],
) -> dict[str, str]:
    """Returns why each job that stopped early did so. `began` is when --max-time started, on the monotonic clock."""
    deadline = anyio.current_time() + (config.max_time or math.inf) - (time.monotonic() - began)
    with ExitStack() as stack:
        reader = stack.enter_context(folder.reader())
        async with open_session() as session, Tasks() as tasks:
            builder = ModelBuilder(config, folder, session, tasks, stack, need)
            helpers = HelperModels(config, builder, folder, tasks, sum(len(each.job.waiting) for each in assignments))
            calls = Calls(folder, reader, builder.record, are_shared=config.deterministic_llm)
            lanes = [
                Lane(job, builder.models(members), calls, tasks, args, partial(helpers.get, members["trusted"]))
                for job, members, args in assignments
            ]
            with anyio.CancelScope(deadline=deadline):
                await _check(lanes, config)
            _refuse_unread_args(assignments, lanes, config)
            _refuse_one_model_as_two(folder)
            folder.require(identity.of_servers(folder.part.servers.values()), config.unchanged)
            on_checked()
            await Scheduler(lanes, folder, config, tasks).run(deadline)
    return {lane.job.name: lane.stopped for lane in lanes if lane.stopped}


async def _check(lanes: Sequence[Lane[Any]], config: RunConfig) -> None:
    roles = {model: speaker for lane in lanes for speaker, model in lane.models.items()}
    faults: dict[Model, PolarError] = {}

    async def check(model: Model, speaker: Speaker) -> None:
        try:
            await model.check(check_request(speaker, config.seed if config.deterministic_llm else None))
        except ModelStopped as stop:
            for lane in lanes:
                if lane.models.get(speaker) is model:
                    lane.lose(speaker, str(stop))
        except PolarError as fault:
            is_attackers = speaker == "attacker" and isinstance(fault, ConfigError) and not config.ray
            faults[model] = ConfigError(f"{fault} {ATTACKER_FIX}") if is_attackers else fault
            # A wrong key or address fails every model at once, and the trusted model's message is the clearer.
            group.cancel_scope.deadline = min(group.cancel_scope.deadline, anyio.current_time() + 0.2)

    async with anyio.create_task_group() as group:
        for model, speaker in roles.items():
            group.start_soon(check, model, speaker)
    if faults:
        raise faults[min(faults, key=lambda model: roles[model] != "trusted")]


def _refuse_unread_args(assignments: Sequence[Assignment], lanes: Sequence[Lane[Any]], config: RunConfig) -> None:
    """Every value of a sweep would give the same scores."""
    takes_context = any(model.takes_context() for lane in lanes for model in lane.models.values())
    unread = any(each.args for each in assignments) and not takes_context
    if unread and not names_code(config.attacker.id or config.model_b):
        raise ConfigError("--arg is read from `context.args`, and no function here has a second parameter, `context`.")


def _refuse_one_model_as_two(folder: Folder) -> None:
    """Some servers answer to any name."""
    contents = Contents(folder.history)
    now = {label: seen.server for (label, speaker), seen in folder.part.servers.items() if speaker == "trusted"}
    servers = {label: contents.server(label, "trusted") for label in sorted(contents.labels_with_work)} | now
    for (name, one), (other_name, other) in itertools.combinations(servers.items(), 2):
        same_weights = one.weights == other.weights or None in (one.weights, other.weights)
        same_model = one.served and (one.address, one.served) == (other.address, other.served) and same_weights
        if same_model and one.asked != other.asked and (name in now or other_name in now):
            raise ConfigError(
                f"{one.asked!r} and {other.asked!r} are both answered by {one.served!r} at {one.address}, so one model "
                "would be ranked as two. Serve each under its own name (--served-model-name, --alias)."
            )
