"""One try at one request: paid for, paced, sent, and turned into a reply or a typed error."""

import asyncio

from polar_async.chat import Reply, Request, Usage
from polar_async.errors import PolarError, Retryable, Throttled
from polar_async.models.account import Account
from polar_async.models.live.endpoint import Endpoint
from polar_async.models.live.quota import Quota
from polar_async.models.model import ConversationState, Model, Sent
from polar_async.models.protocol.codec import Codec
from polar_async.models.protocol.faults import Oversized
from polar_async.models.protocol.http import Response
from polar_async.models.protocol.providers import Route
from polar_async.models.protocol.wire import pack


class Sender(Model):
    def __init__(self, route: Route, endpoint: Endpoint, quota: Quota, codec: Codec, account: Account) -> None:
        self.name, self._route, self._paid = route.name, route, route.paid
        self._endpoint, self._quota, self._codec, self._account = endpoint, quota, codec, account

    async def check(self, request: Request) -> Reply:
        return await self._send(request, ConversationState("check"), is_check=True)

    async def complete(self, request: Request, conversation: ConversationState) -> Reply:
        return await self._send(request, conversation, is_check=False)

    async def _send(self, request: Request, conversation: ConversationState, is_check: bool) -> Reply:
        fields = self._codec.encode(request, self._route, conversation.key)
        body, clock = pack(fields), asyncio.get_running_loop().time
        replica = self._endpoint.replicas[request.replica]
        url = replica.host.url(self._codec.wire.path)

        def decode(response: Response) -> Reply:
            self._quota.read(response.headers)
            reply = self._codec.decode(response, fields, self._route)
            if reply.usage and is_check:
                self._quota.tokens.recognise(response.headers, reply.usage, request.max_tokens)
            elif reply.usage and reply.usage.input:
                self._quota.tokens.learn(len(body), reply.usage)
            return reply

        hold = await self._account.reserve(len(body), request.max_tokens)
        usage: Usage | None = None
        try:
            await self._quota.admit(len(body), request.max_tokens)
            self._account.commit(hold)
            conversation.out.append(sent := Sent(clock(), self._paid))
            try:
                reply = (
                    decode(await replica.host.fetch(url, body)) if is_check else await replica.send(url, body, decode)
                )
            finally:
                conversation.out.remove(sent)
            usage = reply.usage
            return reply
        except PolarError as error:
            if isinstance(error, Throttled):
                self._quota.throttle.rejected(clock())
            maybe_billed = isinstance(error, Oversized) or (isinstance(error, Retryable) and error.maybe_billed)
            if hold and not maybe_billed:
                usage = Usage()
            raise
        finally:
            self._account.settle(hold, usage)
