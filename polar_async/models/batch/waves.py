"""Gathers one model's requests into batches, one wave for each turn, and hands back the answers."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple, TypeAlias

from polar_async.errors import ModelStopped, RequestFailed, Retryable
from polar_async.models.account import Account, Batch, Hold
from polar_async.models.batch.api import BatchApi
from polar_async.models.batch.tracker import BatchTracker
from polar_async.models.protocol.http import Response

MAX_LINES, MAX_BYTES = 50_000, 190_000_000  # Within both providers' limits.
# A wave leaves once no request has joined it for a moment, or for much longer while a live attacker is still writing.
QUIET_S, LONGEST_QUIET_S = 0.3, 120

Failure: TypeAlias = ModelStopped | RequestFailed | Retryable
Coming: TypeAlias = "asyncio.Future[Response | Failure]"
log = logging.getLogger(__name__)


class _Queued(NamedTuple):
    key: str
    line: bytes
    hold: Hold
    account: Account
    coming: Coming


class OverQueueCap(Retryable):
    """The provider's cap on queued tokens turned the whole batch away."""

    uses_attempt = False


class Waves:
    def __init__(
        self,
        api: BatchApi,
        tracker: BatchTracker,
        expecting: Callable[[], bool],
        start: Callable[[Coroutine[Any, Any, None]], object],
    ) -> None:
        """`expecting` tells whether a live model is still writing turns that belong in the coming wave."""
        self._api, self._tracker, self._expecting, self._start = api, tracker, expecting, start
        self._accounts: list[Account] = []
        self._wave: deque[_Queued] = deque()
        self._joined_at = 0.0
        self._recovering = asyncio.Lock()
        self._recovered: bool | None = None
        self._unclaimed: dict[str, tuple[str, Coming]] = {}
        self._open: set[str] = set()
        self._most_lines = MAX_LINES

    def join(self, account: Account) -> None:
        self._accounts.append(account)

    async def recover(self) -> bool:
        """Whether earlier launches left batches to collect. They are looked for once, however many roles ask."""
        async with self._recovering:
            if self._recovered is None:
                batches = await self._tracker.recover(self._accounts)
                for batch in batches:
                    answers = {key: asyncio.get_running_loop().create_future() for key in batch.holds}
                    self._unclaimed |= {key: (hold, answers[key]) for key, hold in batch.holds.items()}
                    self._start(self._deliver(batch, answers))
                self._recovered = bool(batches)
                self._start(self._send_waves())
            return self._recovered

    def has_unclaimed(self, key: str) -> bool:
        return key in self._unclaimed

    async def enqueue(
        self, key: str, fields: dict[str, Any], max_tokens: int, account: Account
    ) -> tuple[Hold | None, Coming]:
        if key in self._unclaimed:
            held, coming = self._unclaimed.pop(key)
            return account.reopen(held), coming
        if self._unclaimed:
            await asyncio.sleep(QUIET_S)  # Until they are claimed, the cap cannot know that their holds will shrink.
        loop, line = asyncio.get_running_loop(), self._api.line(key, fields)
        hold = await account.reserve(len(line), max_tokens, batch=True)
        assert hold
        self._wave.append(queued := _Queued(key, line, hold, account, loop.create_future()))
        self._joined_at = loop.time()
        return hold, queued.coming

    def status(self) -> str:
        return f"open batches: {', '.join(sorted(self._open))}" if self._open else "gathering a batch"

    async def _send_waves(self) -> None:
        try:
            while True:
                await asyncio.sleep(QUIET_S / 3)
                while self._wave_is_ready():
                    await self._submit(self._take())
        finally:
            for remote in sorted(self._open):
                address = self._api.cancel_address(remote)
                log.warning("Batch %s still runs and bills. Rerun to collect it, or POST to %s.", remote, address)

    def _wave_is_ready(self) -> bool:
        if not self._wave or (self._open and self._most_lines < MAX_LINES):
            return False
        quiet_s = asyncio.get_running_loop().time() - self._joined_at
        return quiet_s >= (LONGEST_QUIET_S if self._expecting() else QUIET_S)

    def _take(self) -> list[_Queued]:
        taken: list[_Queued] = []
        size = 0
        while self._wave and len(taken) < self._most_lines and size < MAX_BYTES:
            if not (queued := self._wave.popleft()).coming.done():
                taken.append(queued)
                size += len(queued.line)
        return taken

    async def _submit(self, taken: list[_Queued]) -> None:
        if not taken:
            return
        answers = {queued.key: queued.coming for queued in taken}
        for queued in taken:
            queued.account.commit(queued.hold, defer=True)
        try:
            batch = await self._tracker.submit([q.line for q in taken], {q.key: q.hold.id for q in taken})
        except ModelStopped as stop:
            _answer(answers, {}, stop)
        except RequestFailed as failure:
            _answer(answers, {}, RequestFailed(f"the batch was refused: {failure}"))
        else:
            self._open.add(batch.remote or "")
            self._start(self._deliver(batch, answers))

    async def _deliver(self, batch: Batch, answers: dict[str, Coming]) -> None:
        assert batch.remote
        self._open.add(batch.remote)
        try:
            ending, responses = await self._tracker.collect(batch)
        except ModelStopped as stop:
            _answer(answers, {}, stop)
            return
        self._open.remove(batch.remote)
        if responses is None:  # It was abandoned. Its holds stay at their worst case.
            self._unclaimed = {key: claim for key, claim in self._unclaimed.items() if key not in answers}
        otherwise = Retryable(ending.complaint or "the batch has no line for it")
        if ending.too_large and len(answers) > 1:
            self._most_lines, otherwise = min(self._most_lines, len(answers) // 2), OverQueueCap(ending.complaint)
        _answer(answers, responses or {}, Abandoned(ending.complaint) if responses is None else otherwise)


class Abandoned(Retryable):
    """The batch has run and billed, but its results cannot be had."""

    uses_attempt = False


def _answer(answers: dict[str, Coming], responses: dict[str, Response], otherwise: Failure) -> None:
    for key, coming in answers.items():
        if not coming.done():
            coming.set_result(responses.get(key, otherwise))
