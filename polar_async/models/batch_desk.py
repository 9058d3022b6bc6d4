"""Sees each batch through, from the log entry that precedes it to its results, so that none is paid for twice."""

import asyncio
import logging
import secrets
import time
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Protocol, TypeVar

from polar_async.chat import Usage
from polar_async.errors import ConfigError, ModelStopped, PolarError
from polar_async.models.batch_api import BatchApi, Ending
from polar_async.models.faults import KeyRefused, Passing, Rejected
from polar_async.models.http import Response
from polar_async.models.model import Account, Hold
from polar_async.models.served import backoff_s
from polar_async.models.watch import PATIENCE_S

FIRST_POLL_S, LONGEST_POLL_S = 0.5, 60

Value = TypeVar("Value")
log = logging.getLogger(__name__)


@dataclass
class Batch:
    tag: str
    at: float
    holds: dict[str, str]
    """The id of each request's hold, by its custom id."""
    remote: str | None = None


class Journal(Account, Protocol):
    def open_batches(self) -> list[Batch]:
        """Those that earlier launches left uncollected."""

    def known_batches(self) -> Collection[str]: ...

    def record_batch(self, batch: Batch, abandoned: bool = False) -> None: ...

    def reopen(self, hold: str) -> Hold | None: ...


class BatchDesk:
    def __init__(self, name: str, api: BatchApi, journal: Journal, adopt: Collection[str], abandon: bool) -> None:
        self._name, self._api, self._journal = name, api, journal
        self._adopt, self._abandon = adopt, abandon

    async def recover(self) -> list[Batch]:
        """The open batches of earlier launches that can be collected."""
        return [batch for batch in self._journal.open_batches() if await self._recover(batch)]

    async def submit(self, lines: list[bytes], holds: Mapping[str, Hold]) -> Batch:
        batch = Batch(secrets.token_hex(8), time.time(), {key: hold.id for key, hold in holds.items()})
        for hold in holds.values():
            self._journal.commit(hold, defer=True)
        self._journal.record_batch(batch)
        doubtful = False

        async def attempt() -> str:
            nonlocal doubtful
            # After a time-out or a 5xx the provider may have the batch all the same.
            if doubtful and (found := await self._find(batch)):
                return found
            doubtful = True
            return await self._api.submit(lines, batch.tag)

        batch.remote = await self._patiently(attempt)
        self._journal.record_batch(batch)
        log.info("%s: submitted batch %s, of %d requests.", self._name, batch.remote, len(lines))
        return batch

    async def collect(self, remote: str) -> tuple[Ending, dict[str, Response]]:
        async def download() -> dict[str, Response]:
            assert ending
            return {key: response async for key, response in self._api.results(ending)}

        pause_s = FIRST_POLL_S
        try:
            while (ending := await self._patiently(lambda: self._api.ending(remote))) is None:
                await asyncio.sleep(pause_s)
                pause_s = min(1.5 * pause_s, LONGEST_POLL_S)
            return ending, await self._patiently(download)
        except (Rejected, KeyRefused) as fault:
            raise self._out_of_sight(remote, fault) from None

    async def _recover(self, batch: Batch) -> bool:
        try:
            if batch.remote is None:
                batch.remote = await self._patiently(lambda: self._find(batch))
                if batch.remote is None:
                    for hold in batch.holds.values():  # It never arrived, so it cost nothing.
                        self._journal.settle(self._journal.reopen(hold), Usage())
                    return False
                self._journal.record_batch(batch)
            await self._patiently(lambda: self._api.ending(batch.remote or ""))
        except (Rejected, KeyRefused, ConfigError) as fault:
            if not self._abandon:
                raise (fault if isinstance(fault, ConfigError) else self._out_of_sight(batch.remote, fault)) from None
            self._journal.record_batch(batch, abandoned=True)
            return False
        return True

    async def _find(self, batch: Batch) -> str | None:
        found = await self._api.find(batch.tag, len(batch.holds), batch.at)
        candidates = [candidate for candidate in found if candidate.id not in self._journal.known_batches()]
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

    def _out_of_sight(self, remote: str | None, fault: PolarError) -> ConfigError:
        return ConfigError(
            f"{self._name}: this key cannot see the open batch {remote or ''} ({fault}). What was collected is kept. "
            "Rerun with the key that submitted it, or with --abandon-batches to pay for its requests again."
        )

    async def _patiently(self, call: Callable[[], Awaitable[Value]]) -> Value:
        give_up_at, failures = asyncio.get_running_loop().time() + PATIENCE_S, 0
        while True:
            try:
                return await call()
            except (Passing, LookupError, TypeError, ValueError) as fault:  # The last three: a garbled answer.
                failures += 1
                pause_s = backoff_s(failures, getattr(fault, "wait_s", None))
                if asyncio.get_running_loop().time() + pause_s > give_up_at:
                    raise ModelStopped(f"its batch API keeps failing ({fault})") from None
                await asyncio.sleep(pause_s)
