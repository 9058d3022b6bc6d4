"""Sees each batch through, from the log entry that precedes it to its results, so that none is paid for twice."""

import asyncio
import logging
import secrets
import time
from collections.abc import Awaitable, Callable, Collection
from typing import TypeVar

from polar_async.errors import ConfigError, ModelStopped, PolarError, Retryable
from polar_async.models import retries
from polar_async.models.account import Account, Batch, BatchLog
from polar_async.models.batch.api import BatchApi, Ending
from polar_async.models.credit import CreditWatch
from polar_async.models.protocol.faults import KeyRefused, Rejected
from polar_async.models.protocol.http import Response

FIRST_POLL_S, LONGEST_POLL_S = 0.5, 60

Value = TypeVar("Value")
log = logging.getLogger(__name__)


class BatchTracker:
    def __init__(self, name: str, api: BatchApi, batch_log: BatchLog, adopt: Collection[str], abandon: bool) -> None:
        self._name, self._api, self._log = name, api, batch_log
        self._adopt, self._abandon = adopt, abandon
        self._earlier: set[str] = set()

    async def recover(self, accounts: Collection[Account]) -> list[Batch]:
        """The open batches of earlier launches that can be collected."""
        batches = [batch for batch in self._log.open_batches(accounts) if await self._recover(batch)]
        self._earlier = {batch.tag for batch in batches}
        return batches

    async def submit(self, lines: list[bytes], holds: dict[str, str]) -> Batch:
        batch = Batch(secrets.token_hex(8), time.time(), holds)
        self._log.record_batch(batch)
        doubtful = False

        async def attempt() -> str:
            nonlocal doubtful
            # After a time-out or a 5xx the provider may have the batch all the same.
            if doubtful and (found := await self._find(batch)):
                return found
            doubtful = True
            return await self._api.submit(lines, batch.tag)

        batch.remote = await self._patiently(attempt)
        self._log.record_batch(batch)
        log.info("%s: submitted batch %s, of %d requests.", self._name, batch.remote, len(lines))
        return batch

    async def collect(self, batch: Batch) -> tuple[Ending, dict[str, Response] | None]:
        """No responses at all means that the batch is abandoned."""

        async def download() -> dict[str, Response]:
            assert ending
            return {key: response async for key, response in self._api.results(ending)}

        pause_s = FIRST_POLL_S
        try:
            while (ending := await self._ending(batch)) is None:
                await asyncio.sleep(pause_s)
                pause_s = min(1.5 * pause_s, LONGEST_POLL_S)
            return ending, await self._patiently(download)
        except (Rejected, KeyRefused) as fault:
            # The flag speaks of batches that the user knew of, so this launch's own are not paid for twice.
            self._give_up(batch, fault, allowed=self._abandon and batch.tag in self._earlier)
            return Ending([], str(fault)), None

    async def _ending(self, batch: Batch) -> Ending | None:
        return await self._patiently(lambda: self._api.ending(batch.remote or ""))

    async def _recover(self, batch: Batch) -> bool:
        try:
            if batch.remote is None:
                batch.remote = await self._patiently(lambda: self._find(batch))
                if batch.remote is None:
                    self._log.cancel_holds(batch)
                    return False
                self._log.record_batch(batch)
            await self._ending(batch)
        except (Rejected, KeyRefused, ConfigError) as fault:
            self._give_up(batch, fault, allowed=self._abandon)
            return False
        return True

    async def _find(self, batch: Batch) -> str | None:
        found = await self._api.find(batch.tag, len(batch.holds), batch.at)
        candidates = [candidate for candidate in found if candidate.id not in self._log.known_batches()]
        for candidate in candidates:
            if candidate.certain or candidate.id in self._adopt:
                return candidate.id
        if not candidates:
            return None
        listed = ", ".join(f"{candidate.id} ({candidate.about})" for candidate in candidates)
        raise ConfigError(
            f"{self._name}: a batch of {len(batch.holds):,} requests was sent and never confirmed. It may be {listed}. "
            "Rerun with --adopt-batch ID if one is this run's, or with --abandon-batches to pay for them again."
        )

    def _give_up(self, batch: Batch, fault: PolarError, allowed: bool) -> None:
        if allowed:
            self._log.record_batch(batch, abandoned=True)
        elif isinstance(fault, ConfigError):
            raise fault
        else:
            raise ConfigError(
                f"{self._name}: this key cannot see the open batch {batch.remote or ''}, or its results have expired "
                f"({fault}). What was collected is kept. Rerun with the key that submitted it, or with "
                "--abandon-batches to pay for its requests again."
            ) from None

    async def _patiently(self, call: Callable[[], Awaitable[Value]]) -> Value:
        clock = asyncio.get_running_loop().time
        give_up_at, credit = clock() + retries.PATIENCE_S, CreditWatch()

        async def attempt() -> Value:
            try:
                return await call()
            except (LookupError, TypeError, ValueError) as fault:
                raise Retryable(f"a garbled answer: {fault!r}") from None

        def pause_s(fault: Retryable, tries: int) -> float:
            credit.failed(fault, clock())
            seconds = retries.backoff_s(fault, tries)
            if clock() + seconds > give_up_at:
                raise ModelStopped(f"its batch API keeps failing ({fault})") from None
            return seconds

        return await retries.retry(attempt, pause_s)
