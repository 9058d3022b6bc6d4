"""One try at one request: paid for, paced, sent, and turned into a reply or a typed error."""

import asyncio
from collections.abc import Coroutine
from functools import partial
from typing import Any

from polar_async.chat import Reply, Request, Usage
from polar_async.errors import PolarError
from polar_async.models.account import Account
from polar_async.models.credit import CreditWatch
from polar_async.models.live.endpoint import Endpoint
from polar_async.models.live.quota import Quota
from polar_async.models.model import ConversationState, Sent
from polar_async.models.protocol.codec import Codec, Dialect, decode
from polar_async.models.protocol.faults import CoolingDown, Unwell
from polar_async.models.protocol.wire import pack


class Sender:
    def __init__(self, endpoint: Endpoint, quota: Quota, credit: CreditWatch, codec: Codec, account: Account) -> None:
        self._endpoint, self._quota, self._credit = endpoint, quota, credit
        self._codec, self._account = codec, account

    def send(self, request: Request, conversation: ConversationState, dialect: Dialect) -> Coroutine[Any, Any, Reply]:
        return self._codec.ask(request, dialect, conversation.key, partial(self._send, request, conversation, dialect))

    async def _send(
        self, request: Request, conversation: ConversationState, dialect: Dialect, fields: dict[str, Any]
    ) -> Reply:
        body, clock = pack(fields), asyncio.get_running_loop().time
        hold = await self._account.reserve(len(body), request.max_tokens)
        reply = usage = sent = ticket = None
        fault: PolarError | None = None
        try:
            ticket = await self._quota.admit(len(body), request.max_tokens, request.is_check)
            self._account.commit(hold)
            conversation.out.append(sent := Sent(clock(), paid=hold is not None or dialect.route.paid))
            reply = await self._exchange(request, body, fields, dialect)
            usage = reply.usage
            self._credit.answered()
            return reply
        except PolarError as error:
            fault = error
            if hold and not error.maybe_billed:
                usage = Usage()
            self._credit.failed(error, clock())
            raise
        finally:
            if ticket:
                self._quota.release(ticket, clock(), reply or fault)
            if sent:
                conversation.out.remove(sent)
            usd = self._account.settle(hold, usage, reply.billing if reply else None)
            if reply:
                reply.usd = usd

    async def _exchange(self, request: Request, body: bytes, fields: dict[str, Any], dialect: Dialect) -> Reply:
        replica, wire = self._endpoint.replicas[request.replica], dialect.wire
        with replica.serving(request, len(body)) as serving:
            self._credit.out += 1
            try:
                response = await replica.host.fetch(replica.host.url(wire.path), body, wire.assembler)
            finally:
                self._credit.out -= 1
            self._quota.read(response.headers)
            try:
                serving.reply = reply = decode(response, fields, dialect)
            except CoolingDown as fault:
                # It is this gateway that is shut, not the model's quota.
                raise Unwell(str(fault)) if self._endpoint.has_other(replica, dialect.route.id) else fault from None
        if reply.usage and request.is_check:
            self._quota.tokens.recognise(response.headers, reply.usage, request.max_tokens)
        elif reply.usage and reply.usage.input:
            self._quota.tokens.learn(len(body), reply.usage)
        return reply
