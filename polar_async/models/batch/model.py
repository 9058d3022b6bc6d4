"""A model behind a batch API. To a conversation it is only slow."""

import hashlib
import sys

import orjson

from polar_async.chat import Reply, Request, Usage
from polar_async.errors import ModelStopped, PolarError, Retryable, Throttled
from polar_async.models.account import Account, ServerInfo
from polar_async.models.batch.waves import Abandoned, Waves
from polar_async.models.model import ConversationState, Model
from polar_async.models.protocol.codec import Codec, Dialect
from polar_async.models.protocol.faults import may_have_billed
from polar_async.models.protocol.providers import Route


class BatchModel(Model):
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
        key = self._custom_id(request, conversation)
        hold, coming = await self._waves.enqueue(key, fields, request.max_tokens, self._account)
        usage = billing = None
        try:
            outcome = await coming
            if isinstance(outcome, Exception):
                raise type(outcome)(str(outcome))
            reply = self._codec.decode(outcome, fields, self._dialect)
            usage, billing = reply.usage, reply.billing
            return reply
        except PolarError as error:
            # Only a reply is billed, but behind these there may be one that we have not seen.
            if not (may_have_billed(error) or isinstance(coming.result(), ModelStopped | Abandoned)):
                usage = Usage()
            if isinstance(error, Throttled):
                raise Retryable(str(error)) from None  # Each try takes a whole batch, so it counts.
            raise
        finally:
            self._account.settle(hold, usage, billing)

    def server(self) -> ServerInfo:
        return self._live.server()

    def room(self) -> int:
        return sys.maxsize

    def status(self) -> str:
        return self._waves.status()

    def _custom_id(self, request: Request, conversation: ConversationState) -> str:
        """The same in every launch, which is how a resumed conversation finds its request in an open batch."""
        digest = hashlib.sha256(f"{conversation.key}\0{conversation.step}".encode())
        # Format 1 logged no usage with a reply, so one that has it was asked for again since.
        is_as_left = not any(reply.usage and reply.usage.input for _, reply in conversation.latest.values())
        if is_as_left and self._waves.has_unclaimed(of_format_1 := digest.hexdigest()[:32]):
            return of_format_1
        # If an earlier turn was played again, the conversation may have gone another way by this step.
        digest.update(orjson.dumps(request.messages))
        return digest.hexdigest()[:32]
