"""A sweep from settings to exports. The command line and the Python API both run this."""

from contextlib import ExitStack

import anyio

from polar_async.config import RunConfig
from polar_async.engine.tasks import block_on
from polar_async.models.protocol.providers import public
from polar_async.results.exports import write_exports
from polar_async.results.run import Run
from polar_async.sweep.sweep import Sweep, open_sweep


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


def _export(sweep: Sweep) -> Run:
    config, folder = sweep.plan.config, sweep.folder
    run = Run(folder.path, folder.history, sweep.selection, sweep.stopped)
    write_exports(
        run,
        config.output,
        config.output_details,
        domains=config.domains,
        samples_per_domain=config.samples_per_domain,
        base_url=" ".join(map(public, config.base_url)),
    )
    return run
