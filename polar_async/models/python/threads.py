"""Threads for users' blocking calls. One that hangs holds up neither other calls nor the end of the process."""

import functools
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

Value = TypeVar("Value")
_IDLE_S = 5


class DaemonThreads(ThreadPoolExecutor):
    """It has as many as there are calls. The base class is only what asyncio asks of a default executor."""

    def __init__(self) -> None:
        super().__init__()
        self._jobs: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]]] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)

    def submit(self, work: Callable[..., Value], /, *args: Any, **kwargs: Any) -> "Future[Value]":
        future: Future[Value] = Future()
        self._jobs.put((future, functools.partial(work, *args, **kwargs)))
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._serve, daemon=True).start()
        return future

    def _serve(self) -> None:
        while True:
            try:
                future, work = self._jobs.get(timeout=_IDLE_S)
            except queue.Empty:
                if self._idle.acquire(blocking=False):  # Otherwise a job is counting on this thread.
                    return
                continue
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work())
                except BaseException as error:
                    future.set_exception(error)
            self._idle.release()
