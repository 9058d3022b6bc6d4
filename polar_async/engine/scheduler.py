"""Runs lanes side by side, and owns what runs beside them: the clock, the disk and the progress display."""

import asyncio
import contextlib
import logging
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
# Paid replies are waited for this much longer, also after Ctrl-C. One that is given up stays at its worst-case cost.
PAID_WAIT_S = 30

log = logging.getLogger(__name__)


class Scheduler:
    def __init__(self, lanes: Sequence[Lane[Any]], folder: Folder, config: RunConfig, tasks: Tasks) -> None:
        self._lanes, self._folder, self._config, self._tasks = lanes, folder, config, tasks
        self._workers = WorkerLimit(config, lanes)

    async def run(self, deadline: float) -> None:
        """Returns when every lane has ended or been halted. `deadline` is on the event loop's clock."""
        with contextlib.closing(Progress(self._lanes, self._workers.total)) as progress:
            self._tasks.start(self._tick(progress))
            self._tasks.start(self._sync())
            try:
                await self._play_until(deadline)
            except asyncio.CancelledError:
                self._halt("it was interrupted")
                await self._wait_for_paid_replies()
                raise
            await self._wait_for_paid_replies()
        for lane in self._lanes:
            lane.hand_over()

    async def _play_until(self, deadline: float) -> None:
        last_s = min(_LAST_S, _LAST_SHARE * (self._config.max_time or 0))
        with anyio.CancelScope(deadline=deadline - last_s) as in_time:
            await self._play()
        if in_time.cancelled_caught:
            self._halt(f"--max-time {self._config.max_time:g} is reached")
            with anyio.CancelScope(deadline=deadline):
                await self._play()

    async def _wait_for_paid_replies(self) -> None:
        if not (count := self._paid_out()):
            return
        log.warning(
            "Waiting up to %d s for %d paid replies. Ctrl-C leaves at once, and loses them.", PAID_WAIT_S, count
        )
        with anyio.move_on_after(PAID_WAIT_S, shield=True):
            while self._paid_out():
                for lane in self._lanes:
                    lane.advance(0)
                await self._tasks.wait()

    def _paid_out(self) -> int:
        return sum(sent.paid for lane in self._lanes for conversation in lane.active for sent in conversation.out)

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
            self._folder.flush()
            progress.show(anyio.current_time())
            self._tasks.wake()

    async def _sync(self) -> None:
        own_thread = anyio.CapacityLimiter(1)  # So that users' blocking functions cannot delay it.
        while True:
            await asyncio.sleep(SYNC_EVERY_S)
            await anyio.to_thread.run_sync(self._folder.log.sync, limiter=own_thread)
