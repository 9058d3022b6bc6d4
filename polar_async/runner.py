"""A sweep from settings to exports. The command line and the Python API both run this."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from typing import TypeVar

import anyio
import anyio.from_thread

from polar_async.config import RunConfig
from polar_async.models.providers import public
from polar_async.results.exports import write_details, write_summary
from polar_async.results.run import Run
from polar_async.sweep.sweep import Sweep, open_sweep

Value = TypeVar("Value")


def run_sweep(config: RunConfig) -> Run:
    with open_sweep(config) as sweep:
        block_on(sweep.play)
        return _export(sweep)


async def run_sweep_async(config: RunConfig) -> Run:
    """Loading and exporting take seconds, so they are kept off the caller's event loop."""
    with ExitStack() as stack:
        sweep = await anyio.to_thread.run_sync(stack.enter_context, open_sweep(config))
        await sweep.play()
        return await anyio.to_thread.run_sync(_export, sweep)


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


def _export(sweep: Sweep) -> Run:
    config, folder = sweep.plan.config, sweep.folder
    run = Run(folder.path, folder.history, sweep.selection(), sweep.stopped)
    selection = {
        "domains": config.domains or sorted({entry.domain for entry in sweep.plan.order}),
        "samples_per_domain": config.samples_per_domain,
        "base_url": " ".join(map(public, config.base_url)),
    }
    write_summary(config.output or folder.path / "summary.json", run, selection)
    write_details(config.output_details or folder.path / "details.json", run, selection)
    return run
