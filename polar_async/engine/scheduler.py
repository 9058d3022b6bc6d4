"""Runs lanes side by side, and owns what runs beside them: the clock, the disk and the progress display."""

import asyncio
import contextlib
from collections.abc import Sequence
from typing import Any

import anyio

from polar_async.config import RunConfig
from polar_async.engine.lane import Lane
from polar_async.engine.progress import Progress
from polar_async.engine.tasks import Tasks
from polar_async.engine.workers import WorkerLimit
from polar_async.store.folder import Folder

TICK_S = 0.25
SYNC_EVERY_S = 0.5
# The last part of --max-time is left for the requests that are out.
_LAST_SHARE, _LAST_S = 0.05, 30


class Scheduler:
    def __init__(self, lanes: Sequence[Lane[Any]], folder: Folder, config: RunConfig, tasks: Tasks) -> None:
        self._lanes, self._folder, self._config, self._tasks = lanes, folder, config, tasks
        self._workers = WorkerLimit(config)

    async def run(self, deadline: float) -> None:
        """Returns when every lane has ended or been halted. `deadline` is on the event loop's clock."""
        with contextlib.closing(Progress(self._lanes, self._workers.total)) as progress:
            self._tasks.start(self._tick(progress))
            self._tasks.start(self._sync())
            last_s = min(_LAST_S, _LAST_SHARE * (self._config.max_time or 0))
            with anyio.CancelScope(deadline=deadline - last_s) as in_time:
                await self._play()
            if in_time.cancelled_caught:
                self._halt(f"--max-time {self._config.max_time:g} is reached")
                with anyio.CancelScope(deadline=deadline):
                    await self._play()
        for lane in self._lanes:
            lane.close()

    async def _play(self) -> None:
        running, most_failures = list(self._lanes), self._config.max_failures
        await anyio.lowlevel.checkpoint()
        while running:
            if most_failures is not None and sum(lane.failures.total() for lane in self._lanes) >= max(
                1, most_failures
            ):
                self._halt(f"--max-failures {most_failures} is reached")
            self._workers.advance(running)
            if any(lane.ended for lane in running):
                running = [lane for lane in running if not lane.ended]
            else:
                await self._tasks.wait()

    def _halt(self, reason: str) -> None:
        for lane in self._lanes:
            lane.halt(reason)

    async def _tick(self, progress: Progress) -> None:
        while True:
            await asyncio.sleep(TICK_S)
            for lane in self._lanes:
                lane.hand_over()
            self._folder.log.flush()
            progress.show(anyio.current_time())
            self._tasks.wake()

    async def _sync(self) -> None:
        own_thread = anyio.CapacityLimiter(1)  # So that users' blocking functions cannot delay it.
        while True:
            await asyncio.sleep(SYNC_EVERY_S)
            await anyio.to_thread.run_sync(self._folder.log.sync, limiter=own_thread)
