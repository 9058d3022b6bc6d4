"""Runs a user's function so that nothing it does ends more than its own call."""

import asyncio
import contextlib
import contextvars
import functools
import inspect
import os
from collections.abc import Coroutine, Iterator
from typing import Any, NamedTuple

from polar_async.errors import ConfigError
from polar_async.models.python.code import Code, user_traceback
from polar_async.models.python.context import Context, context_parameter
from polar_async.models.python.threads import DaemonThreads
from polar_async.scrubbing import SHORTEST_IN_ERRORS, remember, scrub
from polar_async.text import mend

_in_users_code = contextvars.ContextVar("in_users_code", default=False)


class Raised(NamedTuple):
    """An exception as text, which can also cross from another process."""

    summary: str
    traceback: str = ""


class Exited(Exception):
    """A task of the user's raised what would have stopped the event loop."""


class Function:
    def __init__(self, code: Code) -> None:
        self._function = function = code.load()
        if inspect.isclass(function):
            raise ConfigError(f"{code.id} is a class. Name a function, or an instance of it that can be called.")
        self.is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
        self._context, self._threads = context_parameter(function), DaemonThreads()
        self.takes_context = self._context is not None
        with contextlib.suppress(ValueError):
            try:
                arguments, keywords = self._arguments(None, None)
                inspect.signature(function).bind(*arguments, **keywords)
            except TypeError as error:
                raise ConfigError(f"{code.id} must take one argument, and may take `context` too: {error}.") from None

    async def call(self, argument: object, context: Context | None) -> str | Raised:
        """Await this in a task of its own."""
        _in_users_code.set(True)
        try:
            if self.is_async:
                result = self._start(argument, context)
            else:
                work = functools.partial(contextvars.copy_context().run, self._start, argument, context)
                result = await asyncio.get_running_loop().run_in_executor(self._threads, work)
            if inspect.isawaitable(result):
                result = await result
        except BaseException as error:
            return _raised(error)
        return result if isinstance(result, str | Raised) else Raised(f"it returned {type(result).__name__}, not str")

    def _start(self, argument: object, context: Context | None) -> Any:
        arguments, keywords = self._arguments(argument, context)
        try:
            return self._function(*arguments, **keywords)
        except BaseException as error:  # A future cannot carry every kind, such as StopIteration.
            return _raised(error)

    def _arguments(self, argument: object, context: Context | None) -> tuple[tuple[object, ...], dict[str, object]]:
        if not self._context:
            return (argument,), {}
        if self._context.kind == self._context.POSITIONAL_ONLY:
            return (argument, context), {}
        return (argument,), {self._context.name: context}


@contextlib.contextmanager
def contained_tasks() -> Iterator[None]:
    """`sys.exit` in any task stops the whole event loop, so in the user's tasks it becomes a plain exception."""
    loop = asyncio.get_running_loop()
    earlier: Any = loop.get_task_factory()

    def new_task(loop: asyncio.AbstractEventLoop, work: Any, **options: Any) -> Any:
        work = _contained(work) if _in_users_code.get() else work
        return earlier(loop, work, **options) if earlier else asyncio.Task(work, loop=loop, **options)

    loop.set_task_factory(new_task)
    try:
        yield
    finally:
        if loop.get_task_factory() is new_task:  # Otherwise another run on this loop has built on it.
            loop.set_task_factory(earlier)


async def _contained(work: Coroutine[Any, Any, Any]) -> Any:
    try:
        return await work
    except (SystemExit, KeyboardInterrupt) as error:
        raise Exited(f"a task raised {error!r}") from error


def _raised(error: BaseException) -> Raised:
    for name, value in os.environ.items():  # The function may have read keys that we have not.
        if name.endswith(("_KEY", "_TOKEN")) and len(value.strip()) > 8:
            remember(mend(value.strip()))
    summary = scrub(mend(f"{type(error).__name__}: {error}"), SHORTEST_IN_ERRORS)
    return Raised(summary[:400], scrub(mend(user_traceback(error)), SHORTEST_IN_ERRORS))
