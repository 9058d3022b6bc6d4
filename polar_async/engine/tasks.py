"""Owns a launch's tasks."""

import asyncio
import contextvars
from collections.abc import Coroutine
from typing import Any

import anyio


class Tasks:
    """Unlike in a task group, cancelling the owner does not cancel these until it leaves the block."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[None]] = set()
        self._error: BaseException | None = None
        self._woken = asyncio.Event()
        # A task that a user's function causes is still the launch's, and does not inherit that function's context.
        self._context = contextvars.copy_context()

    async def __aenter__(self) -> "Tasks":
        return self

    async def __aexit__(self, *_: object) -> None:
        with anyio.CancelScope(shield=True):
            while self._running:
                for task in self._running:
                    task.cancel()
                await asyncio.wait(self._running)

    def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = self._context.run(asyncio.create_task, work)
        self._running.add(task)
        task.add_done_callback(self._ended)
        return task

    def wake(self) -> None:
        self._woken.set()

    async def wait(self) -> None:
        """Until something has changed. Raises the first error that ended a task."""
        await self._woken.wait()
        self._woken.clear()
        if self._error:
            raise self._error

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._running.discard(task)
        error = None if task.cancelled() else task.exception()
        self._error = self._error or error
        self.wake()
