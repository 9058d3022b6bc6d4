"""The event loop of a blocking run. It ends whatever users' functions have left behind on it."""

import asyncio
import signal
import sys
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

import anyio.from_thread

from polar_async.models.python.threads import DaemonThreads

Value = TypeVar("Value")
_GRACE_S = 1


def block_on(work: Callable[[], Coroutine[Any, Any, Value]]) -> Value:
    if not _is_in_a_loop():
        return _run(work)
    # A notebook's loop is running in this thread, so ours gets another.
    with anyio.from_thread.start_blocking_portal(backend_options={"loop_factory": _new_loop}) as portal:
        value: Value = portal.call(work)
        return value


def _is_in_a_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _run(work: Callable[[], Coroutine[Any, Any, Value]]) -> Value:
    """Unlike `asyncio.run`, this does not wait for ever for a task that ignores its cancellation."""
    loop = _new_loop()
    task = loop.create_task(work())

    def interrupt(number: int, _: object) -> None:
        signal.signal(number, signal.default_int_handler)
        loop.call_soon_threadsafe(signal.default_int_handler, number, None)  # Between two steps, never within one.

    in_main_thread = threading.current_thread() is threading.main_thread()
    if is_ours := in_main_thread and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, interrupt)
    try:
        return loop.run_until_complete(task)
    except KeyboardInterrupt:
        # The work is cancelled alone, and ends its own tasks in order.
        task.cancel()
        loop.run_until_complete(asyncio.wait([task]))
        raise
    finally:
        if is_ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        for left in asyncio.all_tasks(loop):
            left.cancel()
        last = [*asyncio.all_tasks(loop), loop.create_task(loop.shutdown_asyncgens())]
        loop.run_until_complete(asyncio.wait(last, timeout=_GRACE_S))
        loop.set_exception_handler(lambda *_: None)  # What is left has been reported as a failed conversation.
        loop.close()


def _new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        loop = asyncio.new_event_loop()
    else:
        import uvloop

        loop = uvloop.new_event_loop()
    loop.set_default_executor(DaemonThreads())
    return loop
