"""A user's function in this process, alone or around a served model."""

import asyncio
import contextlib
import logging
import threading
from collections.abc import Callable
from typing import Any

from polar_async.chat import Message, Reply, Request
from polar_async.errors import ConfigError, PolarError
from polar_async.models.account import ServerInfo
from polar_async.models.deadline import Deadlines
from polar_async.models.model import ConversationState, Model, Sent
from polar_async.models.python.code import Code
from polar_async.models.python.containment import Function, Raised
from polar_async.models.python.context import Context
from polar_async.models.python.function import TIMED_OUT, Argument, CodeModel

THREADS, TASKS = 32, 256
# Around a served model a function mostly waits, and it is that model's room that counts.
WRAPPING_THREADS, WRAPPING_TASKS = 512, 8192
LONG_BLOCK_S = 0.5
_GRACE_S = 0.5

log = logging.getLogger(__name__)


class LocalFunction(CodeModel):
    def __init__(self, code: Code, wrapped: Model | None, workers: int | None, deadlines: Deadlines) -> None:
        self._function, self._wrapped, self._deadlines = Function(code), wrapped, deadlines
        if wrapped and not self._function.takes_context:
            raise ConfigError(f"The agent {code.id} needs a second parameter, `context`, to reach {code.name}.")
        threads, tasks = (WRAPPING_THREADS, WRAPPING_TASKS) if wrapped else (THREADS, TASKS)
        super().__init__(code, workers or (tasks if self._function.is_async else threads))
        self._gate = asyncio.Semaphore(self._places)
        self._may_block = self._function.is_async

    async def check(self, request: Request) -> Reply:
        """The function itself is not called with a placeholder, which it has no reason to understand."""
        return await self._wrapped.check(request) if self._wrapped else Reply("")

    def takes_context(self) -> bool:
        return self._function.takes_context

    def server(self) -> ServerInfo:
        return self._wrapped.server() if self._wrapped else ServerInfo()

    def expect(self, backlog: Callable[[], int], starts_conversations: bool) -> None:
        if self._wrapped:
            self._wrapped.expect(backlog, starts_conversations)

    def room(self) -> int:
        return min(super().room(), self._wrapped.room()) if self._wrapped else super().room()

    def status(self) -> str:
        return self._wrapped.status() if self._wrapped else super().status()

    async def _call(
        self, argument: Argument, context: Context | None, request: Request, conversation: ConversationState
    ) -> str | Raised:
        async with self._gate:
            call = _Call(request, conversation, self._wrapped, self._deadlines)
            if context:
                context._ask = call.ask
            result = await call.wait_for(asyncio.create_task(call.run(self._function, argument, context)))
        if self._may_block and self._deadlines.longest_block_s > LONG_BLOCK_S:
            self._may_block, self._deadlines.longest_block_s = False, 0
            log.warning(
                "The event loop was blocked for a while, which holds up every conversation. If %s makes blocking "
                "calls, write it with plain `def`, or put them in asyncio.to_thread.",
                self._code.id,
            )
        return result


class _Call:
    """One call of a function, and the requests that it makes meanwhile."""

    def __init__(
        self,
        request: Request,
        conversation: ConversationState,
        wrapped: Model | None,
        deadlines: Deadlines,
    ) -> None:
        self._request, self._conversation, self._wrapped = request, conversation, wrapped
        self._loop, self._thread = asyncio.get_running_loop(), threading.get_ident()
        self._result: asyncio.Future[str | Raised] = self._loop.create_future()
        self._deadlines, self._left_s = deadlines, deadlines.timeout_s
        self._sent = Sent(self._loop.time())
        self._resume()
        self._asking: set[asyncio.Task[Any]] = set()
        self._fault: Exception | None = None

    async def run(self, function: Function, argument: Argument, context: Context | None) -> None:
        result = await function.call(argument, context)
        if not self._result.done():
            self._result.set_result(result)

    async def wait_for(self, task: asyncio.Task[None]) -> str | Raised:
        """A function that will not end is left behind."""
        try:
            result = await self._result
            while self._asking and any(sent.paid for sent in self._conversation.out):
                await asyncio.sleep(_GRACE_S / 10)  # Replies that are paid for are logged, whatever became of the call.
        finally:
            self._result.cancel()
            if not self._asking:
                self._pause()
            if self._asking or not task.done():
                for each in (left := {task, *self._asking}):
                    each.cancel()
                await asyncio.wait(left, timeout=_GRACE_S)
        if self._fault:  # The function may have caught it, and what it then says is no answer of the model's.
            raise self._fault
        return result

    def ask(self, messages: list[Message], model: str | None) -> Any:
        coming = self._ask(messages, model)
        if threading.get_ident() == self._thread:
            return coming
        return asyncio.run_coroutine_threadsafe(coming, self._loop).result()

    async def _ask(self, messages: list[Message], model: str | None) -> str:
        attempt, task = self._conversation.attempt, asyncio.current_task()
        assert task
        if self._result.done() or not attempt:
            raise RuntimeError("context.ask was called after its turn had ended")
        if not self._asking:
            self._pause()
        self._asking.add(task)
        try:
            return await attempt.ask(self._request, messages, model, self._wrapped)
        except PolarError as fault:
            self._fault = self._fault or fault
            raise
        finally:
            self._asking.discard(task)
            if not self._asking and not self._result.done():
                self._resume()

    def _resume(self) -> None:
        self._deadlines.start(self._time_out, self._left_s)
        self._conversation.out.append(self._sent)

    def _pause(self) -> None:
        """While it only waits for a model, that model's request says whether it can be cancelled at no cost."""
        self._left_s = self._deadlines.stop(self._time_out)
        with contextlib.suppress(ValueError):
            self._conversation.out.remove(self._sent)

    def _time_out(self) -> None:
        if not self._result.done():
            self._result.set_result(TIMED_OUT)
