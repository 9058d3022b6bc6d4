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

from polar_async.chat import Message, Request, Turn
from polar_async.errors import ConfigError
from polar_async.models.code import Code
from polar_async.models.function import CodeModel, Raised, invoke
from polar_async.models.model import Caller

# Ray restarts a dead actor and sends its call again. A call that kills this many is the cause, not a victim.
RESENDS = 3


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
            self._function = code.load()
        except ConfigError as error:
            self._fault = str(error)

    async def fault(self) -> str:
        return self._fault

    async def call(self, argument: list[Message] | Turn) -> str | Raised:
        return Raised(self._fault) if self._fault else await invoke(self._function, argument, anyio.CapacityLimiter(1))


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

    async def check(self, request: Request) -> None:
        custom = dict(self._resources)
        known = {
            "num_cpus": custom.pop("CPU", 1),
            "num_gpus": custom.pop("GPU", 0),
            "memory": custom.pop("memory", None),
        }
        options: dict[str, Any] = known | {"resources": custom, "max_restarts": -1, "max_task_retries": RESENDS}
        try:
            self._actors = [ray.remote(**options)(_Worker).remote(self._code) for _ in range(self._count)]
            async with asyncio.timeout(self._timeout_s):
                loading = [asyncio.wrap_future(actor.fault.remote().future()) for actor in self._actors]
                fault = await next(iter(asyncio.as_completed(loading)))
        except TimeoutError:
            fault = f"no actor with {self._resources} started within --timeout. Check --ray-resources and `ray status`."
        except (ray.exceptions.RayError, TypeError, ValueError) as error:
            fault = str(error)
        if fault:
            raise ConfigError(f"{self.name} on Ray: {fault}")
        for actor, loaded in zip(self._actors, loading, strict=True):
            self._enlist(actor, loaded)

    def close(self) -> None:
        for actor in self._actors:
            ray.kill(actor)

    def status(self) -> str:
        return f"{self._count - self._idle.qsize()}/{self._count} actors busy or starting"

    def _enlist(self, actor: Any, loaded: "asyncio.Future[str]") -> None:
        """Actors join as they come up, since a cluster may have room for only some."""

        def join(_: object) -> None:
            if not loaded.cancelled() and not loaded.exception():
                self._idle.put_nowait(actor)

        loaded.add_done_callback(join)

    async def _call(self, argument: list[Message] | Turn, caller: Caller) -> str | Raised:
        actor = await self._idle.get()
        try:
            async with asyncio.timeout(self._timeout_s):
                caller.sent_at = asyncio.get_running_loop().time()
                result: str | Raised = await actor.call.remote(argument)
                return result
        except ray.exceptions.RayError as error:
            return Raised(f"its actor died {RESENDS + 1} times ({type(error).__name__})")
        finally:
            self._idle.put_nowait(actor)
