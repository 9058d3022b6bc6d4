"""A model behind a batch API. To a conversation it is only slow."""

import asyncio
import contextlib
import sys
from functools import partial
from typing import Any

from polar_async.chat import Reply, Request, Usage
from polar_async.errors import ModelStopped, PolarError, Retryable, Throttled
from polar_async.models.account import Account, ServerInfo
from polar_async.models.batch.waves import Abandoned, Waves
from polar_async.models.model import ConversationState, Model
from polar_async.models.protocol.codec import Codec, Dialect, decode
from polar_async.models.protocol.providers import Route


class BatchModel(Model):
    is_batched = True

    def __init__(self, route: Route, live: Model, waves: Waves, codec: Codec, account: Account, source: str) -> None:
        """The same model's `live` form answers the checks. Its replies are logged under `source`."""
        self.name, self._dialect, self._live = route.name, Dialect.of(route), live
        self._waves, self._codec, self._account, self._source = waves, codec, account, source
        waves.join(account)
        self._postponed: Request | None = None
        """The first check, if it was left out."""
        self._checking, self._answers_as = asyncio.Lock(), ""

    async def check(self, request: Request) -> Reply:
        if await self._waves.recover():
            # They are paid for, so they are collected even if there is no money left for a live request.
            self._codec.recall(self._account.changed_fields)
            self._postponed = request._replace(cacheable=False)
            return Reply("")
        return await self._live.check(request._replace(cacheable=False))

    async def complete(self, request: Request, conversation: ConversationState) -> Reply:
        request = request._replace(cacheable=False)  # Waves are too far apart for a prompt cache to outlive the gap.
        if request.is_check:
            return await self._live.complete(request, conversation)
        return await self._codec.ask(request, self._dialect, conversation.key, partial(self._send, request))

    async def _send(self, request: Request, fields: dict[str, Any]) -> Reply:
        assert request.call
        key = next(filter(self._waves.has_unclaimed, request.call.batch_ids), request.call.batch_ids[0])
        if not self._waves.has_unclaimed(key):
            await self._require_same_model()
        hold, coming = await self._waves.enqueue(key, fields, request.max_tokens, self._account)
        reply = usage = None
        try:
            outcome = await coming
            if isinstance(outcome, Exception):
                raise type(outcome)(str(outcome))
            reply = decode(outcome, fields, self._dialect)
            usage = reply.usage
            return reply
        except PolarError as error:
            # Only a reply is billed, but behind these there may be one that we have not seen.
            if not (error.maybe_billed or isinstance(coming.result(), ModelStopped | Abandoned)):
                usage = Usage()
            if isinstance(error, Throttled):
                raise Retryable(str(error)) from None  # Each try takes a whole batch, so it counts.
            raise
        finally:
            usd = self._account.settle(hold, usage, reply.billing if reply else None)
            if reply:
                reply.usd = usd

    async def _require_same_model(self) -> None:
        """Before anything new is bought, make the check that was left out."""
        async with self._checking:
            if request := self._postponed:
                self._postponed = None
                with contextlib.suppress(PolarError):  # Another model's replies would still not be scored.
                    self._answers_as = (await self._live.check(request)).served
        before = self._account.record.evidence[self._source].served
        if before and self._answers_as not in ("", before):
            raise ModelStopped(f"it now answers as {self._answers_as!r}, and this folder holds replies of {before!r}")

    def server(self) -> ServerInfo:
        return self._live.server()

    def room(self) -> int:
        return sys.maxsize

    def status(self) -> str:
        return self._waves.status()
