"""A model behind a batch API. To a conversation it is only slow: requests gather into one wave per turn."""

import asyncio
import hashlib
import logging
import sys
from collections import deque
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import anyio

from polar_async.chat import Reply, Request, Usage
from polar_async.errors import ModelStopped, RequestFailed
from polar_async.models.batch_api import BatchApi
from polar_async.models.batch_desk import Batch, BatchDesk, Journal
from polar_async.models.client import Client
from polar_async.models.faults import FieldRefused, Passing
from polar_async.models.http import Response
from polar_async.models.model import Caller, Hold
from polar_async.models.pool import Pool
from polar_async.models.providers import join, public
from polar_async.models.served import ServedModel

ATTEMPTS = 4
MAX_LINES, MAX_BYTES = 50_000, 190_000_000  # Within both providers' limits.
# A wave leaves once no request has joined it for a moment, or for much longer while a live attacker is still writing.
QUIET_S, LONGEST_QUIET_S = 0.3, 120

Promise: TypeAlias = "asyncio.Future[Response | ModelStopped | RequestFailed | Passing]"
log = logging.getLogger(__name__)


class Queued(NamedTuple):
    key: str
    line: bytes
    hold: Hold
    promise: Promise


class QueueFull(Passing):
    """The provider's cap on queued tokens turned the whole batch away. This uses up no attempt."""


class BatchModel(ServedModel):
    def __init__(
        self,
        client: Client,
        pool: Pool,
        api: BatchApi,
        desk: BatchDesk,
        journal: Journal,
        expecting: Callable[[], bool],
    ) -> None:
        """`expecting` tells whether a live model is still writing turns that belong in the coming wave."""
        super().__init__(client, pool)
        self._api, self._desk, self._journal, self._expecting = api, desk, journal, expecting
        self._wave: deque[Queued] = deque()
        self._joined_at = 0.0
        self._recovered: list[tuple[Batch, dict[str, Promise]]] = []
        self._unclaimed: dict[str, tuple[str, Promise]] = {}
        self._open: set[str] = set()
        self._most_lines = MAX_LINES

    async def check(self, request: Request) -> None:
        for batch in await self._desk.recover():
            promises = {key: asyncio.get_running_loop().create_future() for key in batch.holds}
            self._recovered.append((batch, promises))
            self._unclaimed |= {key: (hold, promises[key]) for key, hold in batch.holds.items()}
        if self._recovered:
            # They are paid for, so they are collected even if there is no money left for a live request.
            self._client.recall_refusals()
        else:
            await super().check(request._replace(cacheable=False))

    async def serve(self) -> None:
        try:
            async with anyio.create_task_group() as group:
                for batch, promises in self._recovered:
                    group.start_soon(self._deliver, batch, promises)
                while True:
                    await anyio.sleep(QUIET_S / 3)
                    while self._wave_is_ready():
                        if sent := await self._submit():
                            self._open.add(sent[0].remote or "")
                            group.start_soon(self._deliver, *sent)
        finally:
            for remote in sorted(self._open):
                address = public(join(self._client.route.bases[0], self._api.cancel_path(remote)))
                log.warning("Batch %s still runs and bills. Rerun to collect it, or POST to %s.", remote, address)

    def room(self) -> int:
        return sys.maxsize

    def congested(self) -> bool:
        return False

    def busy(self) -> bool:
        return False

    def status(self) -> str:
        return f"open batches: {', '.join(sorted(self._open))}" if self._open else "gathering a batch"

    async def _ask(self, request: Request, caller: Caller) -> Reply:
        # Waves are too far apart for a prompt cache to outlive the gap.
        request, failures = request._replace(cacheable=False), 0
        # The same in every launch, which is how a resumed conversation finds its request in an open batch.
        key = hashlib.sha256(f"{caller.key}\0{caller.step}".encode()).hexdigest()[:32]
        while True:
            try:
                return await self._through_batch(key, request, caller)
            except FieldRefused as refusal:
                self._client.avoid(refusal.field)
            except Passing as fault:
                failures += not isinstance(fault, QueueFull)
                if failures >= ATTEMPTS:
                    raise RequestFailed(f"{fault} ({ATTEMPTS} batches)") from None

    async def _through_batch(self, key: str, request: Request, caller: Caller) -> Reply:
        fields = self._client.wire.encode(request, caller.key)
        if key in self._unclaimed:
            held, promise = self._unclaimed.pop(key)
            hold = self._journal.reopen(held)
        else:
            if self._unclaimed:
                await asyncio.sleep(
                    QUIET_S
                )  # Until they are claimed, the cap cannot know that their holds will shrink.
            line, promise = self._api.line(key, fields), asyncio.get_running_loop().create_future()
            hold = await self._journal.reserve(len(line), request.max_tokens, batch=True)
            assert hold
            self._wave.append(Queued(key, line, hold, promise))
            self._joined_at = anyio.current_time()
        usage = None
        try:
            outcome = await promise
            if isinstance(outcome, ModelStopped):
                raise ModelStopped(str(outcome))  # The batch may exist, so its holds stay open for a rerun.
            usage = Usage()  # Only a reply is billed.
            if not isinstance(outcome, Response):
                raise type(outcome)(str(outcome))
            reply, usage = self._client.interpret(outcome, fields)
            return reply
        finally:
            self._journal.settle(hold, usage)

    def _wave_is_ready(self) -> bool:
        if not self._wave or (self._open and self._most_lines < MAX_LINES):
            return False
        return anyio.current_time() - self._joined_at >= (LONGEST_QUIET_S if self._expecting() else QUIET_S)

    async def _submit(self) -> tuple[Batch, dict[str, Promise]] | None:
        taken: list[Queued] = []
        size = 0
        while self._wave and len(taken) < self._most_lines and size < MAX_BYTES:
            if not (queued := self._wave.popleft()).promise.done():
                taken.append(queued)
                size += len(queued.line)
        promises = {queued.key: queued.promise for queued in taken}
        try:
            if taken:
                return await self._desk.submit([q.line for q in taken], {q.key: q.hold for q in taken}), promises
        except ModelStopped as stop:
            _keep(promises, {}, stop)
        except RequestFailed as failure:
            _keep(promises, {}, RequestFailed(f"the batch was refused: {failure}"))
        return None

    async def _deliver(self, batch: Batch, promises: dict[str, Promise]) -> None:
        assert batch.remote
        self._open.add(batch.remote)
        try:
            ending, responses = await self._desk.collect(batch.remote)
        except ModelStopped as stop:
            _keep(promises, {}, stop)
            return
        self._open.remove(batch.remote)
        otherwise = Passing(ending.complaint or "the batch has no line for it")
        if ending.too_large and len(promises) > 1:
            self._most_lines, otherwise = min(self._most_lines, len(promises) // 2), QueueFull(ending.complaint)
        _keep(promises, responses, otherwise)


def _keep(
    promises: dict[str, Promise], responses: dict[str, Response], otherwise: ModelStopped | RequestFailed | Passing
) -> None:
    for key, promise in promises.items():
        if not promise.done():
            promise.set_result(responses.get(key, otherwise))
