"""Lets a reply through only if it is this model's answer."""

from polar_async.chat import Reply, Request
from polar_async.models.model import ConversationState, Layer, Model
from polar_async.models.protocol.faults import OtherModel


class ReplyChecks(Layer):
    def __init__(self, inner: Model, pooled: bool) -> None:
        super().__init__(inner)
        self._pooled, self._started, self._served = pooled, False, ""

    async def check(self, request: Request) -> Reply:
        reply = await self.inner.check(request)
        if self._started:
            self._require_same_model(reply)
        else:
            self._served = reply.served
        return reply

    async def complete(self, request: Request, conversation: ConversationState) -> Reply:
        self._started = True
        reply = await self.inner.complete(request, conversation)
        self._require_same_model(reply)
        return reply

    def _require_same_model(self, reply: Reply) -> None:
        if self._pooled and reply.served and reply.served != self._served:
            raise OtherModel(f"{reply.served!r} answered in place of {self._served!r}")
