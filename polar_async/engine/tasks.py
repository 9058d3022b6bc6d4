"""Owns a launch's tasks, and the event loop that they run on."""

import asyncio
import sys
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

import anyio
import anyio.from_thread

Value = TypeVar("Value")


def block_on(work: Callable[[], Coroutine[Any, Any, Value]]) -> Value:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:  # A notebook's loop is running in this thread, so ours gets another.
        with anyio.from_thread.start_blocking_portal(backend_options={"loop_factory": _new_loop}) as portal:
            value: Value = portal.call(work)
            return value
    with asyncio.Runner(loop_factory=_new_loop) as runner:
        task = runner.get_loop().create_task(work())

        async def outcome() -> Value:
            return await task

        try:
            return runner.run(outcome())
        except KeyboardInterrupt:
            # The work is cancelled alone, and ends its own tasks in order.
            task.cancel()
            runner.run(asyncio.wait([task]))
            raise


def _new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()


class Tasks:
    """Unlike in a task group, cancelling the owner does not cancel these until it leaves the block."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[None]] = set()
        self._error: BaseException | None = None
        self._woken = asyncio.Event()

    async def __aenter__(self) -> "Tasks":
        return self

    async def __aexit__(self, *_: object) -> None:
        with anyio.CancelScope(shield=True):
            while self._running:
                for task in self._running:
                    task.cancel()
                await asyncio.wait(self._running)

    def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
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
