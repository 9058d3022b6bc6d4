"""A model behind a batch API. To a conversation it is only slow."""

import sys

from polar_async.chat import Reply, Request, Usage
from polar_async.errors import ModelStopped, PolarError, Retryable, Throttled
from polar_async.models.account import Account, ServerInfo
from polar_async.models.batch.waves import Abandoned, Waves
from polar_async.models.model import ConversationState, Model
from polar_async.models.protocol.codec import Codec, Dialect
from polar_async.models.protocol.faults import may_have_billed
from polar_async.models.protocol.providers import Route


class BatchModel(Model):
    is_batched = True

    def __init__(self, route: Route, live: Model, waves: Waves, codec: Codec, account: Account) -> None:
        """The same model's `live` form answers the checks."""
        self.name, self._dialect, self._live = route.name, Dialect.of(route), live
        self._waves, self._codec, self._account = waves, codec, account
        waves.join(account)

    async def check(self, request: Request) -> Reply:
        if await self._waves.recover():
            # They are paid for, so they are collected even if there is no money left for a live request.
            self._codec.recall(self._account.changed_fields)
            return Reply("")
        return await self._live.check(request._replace(cacheable=False))

    async def complete(self, request: Request, conversation: ConversationState) -> Reply:
        request = request._replace(cacheable=False)  # Waves are too far apart for a prompt cache to outlive the gap.
        if request.is_check:
            return await self._live.complete(request, conversation)
        fields = self._codec.encode(request, self._dialect, conversation.key, may_stream=False)
        assert request.call
        key = next(filter(self._waves.has_unclaimed, request.call.batch_ids), request.call.batch_ids[0])
        hold, coming = await self._waves.enqueue(key, fields, request.max_tokens, self._account)
        reply = usage = None
        try:
            outcome = await coming
            if isinstance(outcome, Exception):
                raise type(outcome)(str(outcome))
            reply = self._codec.decode(outcome, fields, self._dialect)
            usage = reply.usage
            return reply
        except PolarError as error:
            # Only a reply is billed, but behind these there may be one that we have not seen.
            if not (may_have_billed(error) or isinstance(coming.result(), ModelStopped | Abandoned)):
                usage = Usage()
            if isinstance(error, Throttled):
                raise Retryable(str(error)) from None  # Each try takes a whole batch, so it counts.
            raise
        finally:
            usd = self._account.settle(hold, usage, reply.billing if reply else None)
            if reply:
                reply.usd = usd

    def server(self) -> ServerInfo:
        return self._live.server()

    def room(self) -> int:
        return sys.maxsize

    def status(self) -> str:
        return self._waves.status()
