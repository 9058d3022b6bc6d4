"""A user's function as a model. It is given copies of what a model would see, and so never the scored values."""

import asyncio
import contextlib
import inspect
import logging
import os
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import anyio

from polar_async.chat import Message, Reply, Request, Turn
from polar_async.errors import ConfigError, RequestFailed
from polar_async.models.model import ConversationState, Model, Sent
from polar_async.models.protocol.http import MAX_REPLY_BYTES
from polar_async.models.protocol.reasoning import split_reasoning
from polar_async.models.python.code import Code, user_traceback
from polar_async.text import mend, one_line

THREADS, TASKS = 32, 256

log = logging.getLogger(__name__)


class Raised(NamedTuple):
    """An exception as text, which can also cross from another process."""

    summary: str
    traceback: str = ""


async def invoke(function: Callable[..., Any], argument: object, threads: anyio.CapacityLimiter) -> str | Raised:
    try:
        if inspect.iscoroutinefunction(function):
            result = function(argument)
        else:
            result = await anyio.to_thread.run_sync(function, argument, abandon_on_cancel=True, limiter=threads)
        if inspect.isawaitable(result):
            result = await result
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        if isinstance(error, asyncio.CancelledError) and (task := asyncio.current_task()) and task.cancelling():
            raise
        return Raised(_without_keys(f"{type(error).__name__}: {error}")[:400], _without_keys(user_traceback(error)))
    return result if isinstance(result, str) else Raised(f"it returned {type(result).__name__}, not str")


def _without_keys(text: str) -> str:
    for name, value in os.environ.items():
        if name.endswith(("_KEY", "_TOKEN")) and len(value.strip()) > 8:
            text = text.replace(value.strip(), "[key]")
    return mend(text)


class CodeModel(Model):
    """What functions have in common, wherever they run."""

    may_be_silent = True

    def __init__(self, code: Code, places: int) -> None:
        self.name, self._code, self._places = code.name, code, places
        self._wanted = 0
        self._shown_traceback = False

    async def complete(self, request: Request, conversation: ConversationState) -> Reply:
        messages = [message.copy() for message in (request.turn or request).messages]
        argument = replace(request.turn, messages=messages) if request.turn else messages
        self._wanted += 1
        try:
            result = await self._call(argument, conversation)
        except TimeoutError:
            result = Raised("it did not return within --timeout")
        finally:
            self._wanted -= 1
            conversation.out.clear()
        if isinstance(result, Raised):
            if result.traceback and not self._shown_traceback:
                self._shown_traceback = True
                log.warning("%s raised an exception. Later ones are only counted.\n%s", self.name, result.traceback)
            raise RequestFailed(one_line(result.summary))
        if len(result) > MAX_REPLY_BYTES:
            raise RequestFailed(f"the reply is over {MAX_REPLY_BYTES >> 20} MB")
        answer, reasoning, _ = split_reasoning(result if result.isascii() else mend(result))
        return Reply(answer, reasoning=reasoning)

    def room(self) -> int:
        return self._places - self._wanted

    def congested(self) -> bool:
        return self._wanted > 2 * self._places

    def busy(self) -> bool:
        return self._wanted > 0

    def status(self) -> str:
        return f"{min(self._wanted, self._places)}/{self._places} calls"

    @abstractmethod
    async def _call(self, argument: list[Message] | Turn, conversation: ConversationState) -> str | Raised: ...


class LocalFunction(CodeModel):
    def __init__(self, code: Code, workers: int | None, timeout_s: float) -> None:
        self._function, self._timeout_s = code.load(), timeout_s
        super().__init__(code, workers or (TASKS if inspect.iscoroutinefunction(self._function) else THREADS))
        self._gate, self._threads = asyncio.Semaphore(self._places), anyio.CapacityLimiter(self._places)

    async def check(self, request: Request) -> Reply:
        """It is not called with a placeholder, which it has no reason to understand."""
        with contextlib.suppress(ValueError):  # Some callables have no signature.
            try:
                inspect.signature(self._function).bind(request)
            except TypeError as error:
                argument = "messages" if request.speaker == "trusted" else "turn"
                raise ConfigError(f"{self._code.id} must take one argument, `{argument}`: {error}.") from None
        return Reply("")

    async def _call(self, argument: list[Message] | Turn, conversation: ConversationState) -> str | Raised:
        async with self._gate, asyncio.timeout(self._timeout_s):
            conversation.out.append(Sent(asyncio.get_running_loop().time()))
            return await invoke(self._function, argument, self._threads)
