"""Runs lanes side by side, and owns everything that runs beside them: the models' upkeep, the clock and the disk."""

import asyncio
import contextlib
import logging
import sys
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any, TypeVar

import anyio
import anyio.from_thread

from polar_async.config import RunConfig
from polar_async.errors import PolarError
from polar_async.store.folder import Folder
from polar_async.sweep.lane import Lane
from polar_async.sweep.progress import Progress

TICK_S = 0.04
SYNC_EVERY_S = 0.5
MOST_WORKERS = 8192
_SPARE_DESCRIPTORS = 64
# The last part of --max-time is left for the requests that are out.
_LAST_SHARE, _LAST_S = 0.05, 30

Value = TypeVar("Value")
log = logging.getLogger(__name__)


def block_on(work: Callable[[], Awaitable[Value]]) -> Value:
    options = {"use_uvloop": sys.platform != "win32"}
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:  # A notebook's loop is running in this thread, so ours gets another.
        with anyio.from_thread.start_blocking_portal(backend_options=options) as portal:
            return portal.call(work)
    return anyio.run(work, backend_options=options)


async def run_lanes(lanes: Sequence[Lane[Any]], folder: Folder, config: RunConfig, deadline: float) -> None:
    """Returns when every lane has ended or been halted. `deadline` is on the event loop's clock."""
    with contextlib.closing(Progress(lanes)) as progress, first_error():
        async with anyio.create_task_group() as upkeep:
            for model in {model for lane in lanes for model in lane.models.values()}:
                upkeep.start_soon(model.serve)
            upkeep.start_soon(_sync, folder)
            upkeep.start_soon(_supervise, lanes, folder, config, deadline, progress)
            with anyio.CancelScope(deadline=deadline):
                async with anyio.create_task_group() as group:
                    for lane in lanes:
                        group.start_soon(lane.run)
            upkeep.cancel_scope.cancel()
    for lane in lanes:
        lane.tick()


async def _supervise(
    lanes: Sequence[Lane[Any]], folder: Folder, config: RunConfig, deadline: float, progress: Progress
) -> None:
    last_start = deadline - min(_LAST_S, _LAST_SHARE * (config.max_time or 0)) - TICK_S
    while True:
        now, failures = anyio.current_time(), sum(lane.failures.total() for lane in lanes)
        for lane in lanes:
            if now >= last_start:
                lane.halt(f"--max-time {config.max_time:g} is reached")
            elif config.max_failures is not None and failures >= max(1, config.max_failures):
                lane.halt(f"--max-failures {config.max_failures} is reached")
            lane.tick()
        folder.log.flush()
        progress.show(now)
        await asyncio.sleep(TICK_S)


async def _sync(folder: Folder) -> None:
    own_thread = anyio.CapacityLimiter(1)  # So that users' blocking functions cannot delay it.
    while True:
        await anyio.sleep(SYNC_EVERY_S)
        await anyio.to_thread.run_sync(folder.log.sync, limiter=own_thread)


@contextlib.contextmanager
def first_error() -> Iterator[None]:
    """Task groups wrap what their tasks raise. The user needs the error itself."""
    try:
        yield
    except BaseExceptionGroup as group:
        error: BaseException | None = group.subgroup(PolarError)
        if error is None:
            raise
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        raise error from None


def affordable_workers(wanted: int | None) -> int:
    """Each conversation can hold a socket and leave another idle, so raise the limit on open files or hold fewer."""
    workers = wanted or MOST_WORKERS
    if sys.platform == "win32":
        return workers
    import resource

    needed = 2 * workers + _SPARE_DESCRIPTORS
    soft, hard = (needed if n == resource.RLIM_INFINITY else n for n in resource.getrlimit(resource.RLIMIT_NOFILE))
    # macOS refuses more than OPEN_MAX, whatever the hard limit says.
    for limit in (min(needed, hard), min(needed, hard, 10240)):
        with contextlib.suppress(ValueError, OSError):
            if limit > soft:
                resource.setrlimit(resource.RLIMIT_NOFILE, (limit, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
                soft = limit
    affordable = max(1, (soft - _SPARE_DESCRIPTORS) // 2)
    if affordable < (wanted or 1000):
        log.warning("Only %d files may be open (ulimit -n), so at most %d conversations run at once.", soft, affordable)
    return min(workers, affordable)
