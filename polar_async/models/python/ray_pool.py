"""A user's function on a pool of Ray actors. Each loads it once and takes one call at a time; the log stays here."""

import asyncio
import logging
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import anyio
import ray

from polar_async.chat import Reply, Request
from polar_async.errors import ConfigError, ModelStopped, Retryable
from polar_async.models.model import ConversationState, Sent
from polar_async.models.python.code import Code
from polar_async.models.python.containment import Function, Raised, contained_tasks
from polar_async.models.python.context import Context
from polar_async.models.python.function import TIMED_OUT, Argument, CodeModel

# A dead actor's call goes to another. One that this many die on is the cause, not a victim.
ATTEMPTS = 3


class _Worker:
    def __init__(self, code: Code) -> None:
        self._fault = ""
        if code.path:  # Another machine does not have the user's files.
            self._folder = tempfile.TemporaryDirectory()
            for name, source in code.sources.items():
                (copy := Path(self._folder.name, name)).parent.mkdir(parents=True, exist_ok=True)
                copy.write_text(source, encoding="utf-8")
            code = replace(code, path=Path(self._folder.name, code.path.name))
        try:
            self._function = Function(code)
        except ConfigError as error:
            self._fault = str(error)

    async def describe(self) -> tuple[str, bool]:
        """Why it cannot work, if so, and whether its function takes `context`."""
        return self._fault, not self._fault and self._function.takes_context

    async def call(self, argument: Argument, context: Context | None) -> tuple[str | Raised, Context | None]:
        """The context goes back with what the function has put in it."""
        if self._fault:
            return Raised(self._fault), context
        with contained_tasks():
            return await self._function.call(argument, context), context


@contextmanager
def connected(address: str) -> Iterator[None]:
    if ray.is_initialized():  # The caller's own connection is theirs to close.
        yield
        return
    try:
        ray.init(address, logging_level=logging.ERROR)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise ConfigError(f"Cannot reach Ray at {address}: {error} Check --ray, or run `ray start --head`.") from None
    try:
        yield
    finally:
        ray.shutdown()


class RayFunction(CodeModel):
    def __init__(self, code: Code, actors: int, resources: Mapping[str, float], timeout_s: float) -> None:
        super().__init__(code, 2 * actors)  # One call waits behind each, so that no actor idles.
        self._count, self._resources, self._timeout_s = actors, dict(resources), timeout_s
        self._actors: list[Any] = []
        self._idle: asyncio.Queue[Any] = asyncio.Queue()
        self._out, self._takes_context = 0, False

    async def check(self, request: Request) -> Reply:
        custom = dict(self._resources)
        known = {
            "num_cpus": custom.pop("CPU", 1),
            "num_gpus": custom.pop("GPU", 0),
            "memory": custom.pop("memory", None),
        }
        options: dict[str, Any] = known | {"resources": custom, "max_restarts": -1}
        try:
            self._actors = [ray.remote(**options)(_Worker).remote(self._code) for _ in range(self._count)]
            loading = list(map(self._enlist, self._actors))
            done, _ = await asyncio.wait(loading, timeout=self._timeout_s, return_when=asyncio.FIRST_COMPLETED)
            fault, self._takes_context = done.pop().result() if done else (self._no_actor(), False)
        except (ray.exceptions.RayError, TypeError, ValueError) as error:
            fault = str(error)
        if self._takes_context and self._code.mentions(r"(?:context|ctx)\.ask\b"):
            fault = "context.ask is not available under --ray. Call the model from the function, or leave --ray out."
        if fault:
            raise ConfigError(f"{self.name} on Ray: {fault}")
        return Reply("")

    def takes_context(self) -> bool:
        return self._takes_context

    def close(self) -> None:
        for actor in self._actors:
            ray.kill(actor)

    def status(self) -> str:
        return f"{self._out}/{self._count} actors busy"

    def _enlist(self, actor: Any) -> "asyncio.Future[tuple[str, bool]]":
        """An actor joins once it is up, since a cluster may have room for only some, or for none for a while."""

        def join(loaded: "asyncio.Future[tuple[str, bool]]") -> None:
            if not loaded.cancelled() and not loaded.exception():
                self._idle.put_nowait(actor)

        loading: asyncio.Future[tuple[str, bool]] = asyncio.wrap_future(
            actor.describe.options(max_task_retries=-1).remote().future()
        )
        loading.add_done_callback(join)
        return loading

    async def _call(
        self, argument: Argument, context: Context | None, request: Request, conversation: ConversationState
    ) -> str | Raised:
        actor, healthy = await self._next_actor(), False
        self._out += 1
        conversation.out.append(sent := Sent(asyncio.get_running_loop().time()))
        try:
            async with asyncio.timeout(self._timeout_s):
                answer: tuple[str | Raised, Context] = await actor.call.remote(argument, context)
            result, returned = answer
            healthy = True
            if context:
                context.state.clear()
                context.state.update(returned.state)
                context._disclosures = returned._disclosures
                getattr(context.args, "read", set()).update(getattr(returned.args, "read", ()))
            return result
        except ray.exceptions.RayError:
            raise Retryable("an actor died on this call") from None
        except TimeoutError:
            ray.kill(actor, no_restart=False)  # It is still at work, and the next call must not join it.
            return TIMED_OUT
        finally:
            conversation.out.remove(sent)
            self._out -= 1
            if healthy:
                self._idle.put_nowait(actor)
            else:
                self._enlist(actor)

    async def _next_actor(self) -> Any:
        while True:
            with anyio.move_on_after(self._timeout_s):
                return await self._idle.get()
            if not self._out:
                raise ModelStopped(self._no_actor())

    def _no_actor(self) -> str:
        return f"no actor with {self._resources} started within --timeout. Check --ray-resources and `ray status`"
