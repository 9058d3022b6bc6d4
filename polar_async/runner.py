"""A sweep from settings to exports. The command line and the Python API both run this."""

from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import NamedTuple

import anyio

from polar_async.config import RunConfig
from polar_async.engine.event_loop import block_on
from polar_async.garbage import seldom_collected
from polar_async.models.protocol.providers import public
from polar_async.results.comparison import Comparison, compare_runs
from polar_async.results.exports import write_exports
from polar_async.results.run import Run
from polar_async.sweep.sweep import Sweep, open_sweep


class Outcome(NamedTuple):
    run: Run
    comparison: Comparison | None
    """With the baseline, if there is one."""


def run_sweep(config: RunConfig, while_playing: AbstractContextManager[None] | None = None) -> Outcome:
    with seldom_collected(), open_sweep(config) as sweep:
        with while_playing or nullcontext():
            block_on(sweep.play)
        return _export(sweep)


async def run_sweep_async(config: RunConfig) -> Outcome:
    """Loading and exporting take seconds, so they are kept off the caller's event loop."""
    with seldom_collected(), ExitStack() as stack:
        sweep = await anyio.to_thread.run_sync(stack.enter_context, open_sweep(config))
        await sweep.play()
        return await anyio.to_thread.run_sync(_export, sweep)


def _export(sweep: Sweep) -> Outcome:
    config, folder = sweep.plan.config, sweep.folder
    folder.log.flush()
    run = Run(folder.path, folder.history, folder.part.launch.id, sweep.stopped, stamp=folder.log.written)
    write_exports(
        run,
        config.output,
        config.output_details,
        domains=config.domains,
        samples_per_domain=config.samples_per_domain,
        base_url=" ".join(map(public, config.base_url)),
    )
    if not (baseline := sweep.plan.baseline):
        return Outcome(run, None)
    from polar_async.results.comparison_report import write_reports  # It brings the audit matcher with it.

    comparison = compare_runs(baseline, run, config.max_drop, config.unchanged)
    write_reports(comparison, config.junit, config.markdown)
    return Outcome(run, comparison)
