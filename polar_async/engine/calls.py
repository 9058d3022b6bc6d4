"""Buys each request once. Resuming a conversation and sharing a call between labels are both a look into the log."""

import asyncio
import contextlib
import hashlib
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Sequence
from dataclasses import replace

from polar_async.chat import Reply, Request
from polar_async.engine.record import LaunchRecord
from polar_async.models.model import Model
from polar_async.store.entries import ReplyLogged
from polar_async.store.folder import Folder
from polar_async.store.reading import Reader
from polar_async.store.recall import Recall


class Calls:
    """One for the launch."""

    def __init__(self, folder: Folder, reader: Reader, record: LaunchRecord, are_shared: bool) -> None:
        self.folder, self.reader, self.record = folder, reader, record
        self.recall = Recall(folder.history, reader)
        self.are_shared = are_shared
        """Without a seed, each label is to get a sample of its own."""
        self._under_way: dict[Hashable, asyncio.Event] = {}
        history = folder.history
        submitters = {history.ledger.submitted_by[batch.tag] for batch in history.ledger.open_batches()}
        self._with_open_batches = [history.parts[launch] for launch in sorted(submitters)]

    def batch_ids(self, label: str, digest: str) -> list[str]:
        """A request's name in this launch's batches, and in those of earlier launches of this label."""
        earlier = (part for part in self._with_open_batches if label in part.conditions)
        names = (f"{part.launch.id} {digest}" for part in (self.folder.part, *earlier))
        return [hashlib.sha256(name.encode()).hexdigest()[:32] for name in names]

    async def answer(
        self, model: Model, request: Request, digests: Sequence[str], send: Callable[[], Awaitable[Reply]]
    ) -> Reply:
        """The logged reply to any of `digests`, or else what `send` gets. Whoever asks the same meanwhile waits."""
        call = request.call
        assert call
        async with self.alone((*model.sources, call.digest)):
            if logged := self.recall.reply(call.label, call.key, digests, model.name):
                return self.reuse(logged, request)
            return await send()

    def reuse(self, logged: ReplyLogged, request: Request) -> Reply:
        """Take a logged reply for this request. A step is logged again, so that a launch holds its steps whole."""
        call = request.call
        assert call
        line = replace(
            logged, model=call.label, step=call.step, speaker=request.speaker, request=call.digest, reused=True
        )
        if call.step is not None:
            self.folder.record(line, defer=True)
        return line.reply

    @contextlib.asynccontextmanager
    async def alone(self, work: Hashable) -> AsyncIterator[None]:
        """Wait until nobody else is doing this work."""
        while other := self._under_way.get(work):
            await other.wait()
        self._under_way[work] = asyncio.Event()
        try:
            yield
        finally:
            self._under_way.pop(work).set()
