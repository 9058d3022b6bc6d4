"""Logs whatever comes back, and acts on the verdict that `trust/` gives."""

import asyncio
from dataclasses import replace

from polar_async.chat import Heard, Reply, Request
from polar_async.errors import ModelStopped, PolarError, RequestFailed, Retryable, Throttled
from polar_async.models.account import Account
from polar_async.models.follow_ups import FollowUps, Sources
from polar_async.models.model import ConversationState, Layer, Model, Sent
from polar_async.models.protocol.faults import Filtered, OtherModel, Unwell
from polar_async.models.protocol.providers import Route, public
from polar_async.trust.judgement import AWAITING_A_CHECK, BELIEVED, WIDEN, Kind, Verdict, judge, judge_check, too_small
from polar_async.trust.signs import unread_part

# A model is stopped once this many prompts, and this share of them, have been cut.
CUTS_TO_STOP, CUT_SHARE_TO_STOP = 10, 0.2
OTHER_MODELS_TO_STOP = 50  # In a row. Each of them is paid for.


class ReplyChecks(Layer):
    """Above this layer, a reply is believed, awaits nothing but text from its server, or has run out of tokens."""

    _follow_ups: FollowUps

    def __init__(self, inner: Model, route: Route, account: Account, sources: Sources) -> None:
        super().__init__(inner)
        self._route, self._account, self._record, self._sources = route, account, account.record, sources
        self.sources, self.settings = sources.ids, route.settings
        self._first_reply: Reply | None = None
        self._replies = self._cut_replies = self._other_models = 0

    async def check(self, request: Request) -> Reply:
        self._follow_ups = FollowUps(self.inner, request, self._sources, self._record)
        reply = await self._follow_ups.send_check(self.inner.check, request)
        assert reply.heard
        if (verdict := judge_check(reply.heard, self._record.evidence)) is not BELIEVED:
            raise Filtered(verdict.words, 400) if verdict.kind is Kind.FILTERED else self._fault(verdict)
        if self._first_reply:
            self.describe(self._first_reply)  # A replica that has joined may have a smaller window.
        elif reply.streamed and reply.served not in ("", self._route.id):
            # A model goes by its name in whole replies, if it gives any, so that streaming changes no identity.
            try:
                return await self._follow_ups.check_whole(request.replica) or reply
            except Retryable as fault:
                if isinstance(fault, Throttled):
                    raise
        return reply

    def describe(self, first_reply: Reply) -> None:
        """Log what the first check has shown. From then on, only the name that answered it is this model's."""
        self._first_reply, server, route = first_reply, self.server(), self._route
        # A server that repeats whatever name it is sent may still list the one model that it has.
        served = server.served if first_reply.served in ("", route.id) and server.served else first_reply.served
        addresses = dict(zip(self.sources, map(public, route.bases), strict=True))
        self._account.record_server(replace(server, served=served or None), addresses, first_reply.served)

    async def complete(self, request: Request, conversation: ConversationState) -> Reply:
        await self._follow_ups.make_room(request)
        sent = self._record.count
        reply = await self.inner.complete(request, conversation)
        unread = unread_part(request, reply, conversation.latest.get(request.speaker))
        heard = self._record.note_reply(request, reply, self.sources[request.replica], sent, unread)
        verdict = judge(heard, self._record.evidence)
        if verdict.kind in AWAITING_A_CHECK:
            verdict = await self._follow_up(heard, request.replica, conversation)
        self._count(verdict)
        if verdict is BELIEVED and reply.served and self._first_reply and not self._first_reply.served:
            self.describe(reply)
        if verdict.kind is Kind.RAN_OUT:
            return replace(reply, text="")
        if verdict.kind not in (Kind.BELIEVED, Kind.AWAITS_TEXT):
            raise self._fault(verdict)
        reply.heard, reply.finish = heard, "stop" if reply.finish == "unknown" else reply.finish
        return reply

    async def _follow_up(self, heard: Heard, replica: int, conversation: ConversationState) -> Verdict:
        """A run that stops waits for this as for a request that is out, or the reply would have to be bought again."""
        conversation.out.append(held := Sent(asyncio.get_running_loop().time(), self._route.paid))
        try:
            return await self._follow_ups.settle(heard, replica)
        finally:
            conversation.out.remove(held)

    def _count(self, verdict: Verdict) -> None:
        """Stop a model whose replies keep being of no use."""
        self._replies += 1
        self._other_models = self._other_models + 1 if verdict.kind is Kind.OTHER_MODEL else 0
        if self._other_models >= OTHER_MODELS_TO_STOP and len(self.sources) == 1:
            raise ModelStopped(f"another model keeps answering: {verdict.words}")
        if verdict.kind is Kind.CUT:
            self._cut_replies += 1
            if self._cut_replies >= max(CUTS_TO_STOP, CUT_SHARE_TO_STOP * self._replies):
                raise ModelStopped(f"its context window is too small: {verdict.words}. {WIDEN}")

    def _fault(self, verdict: Verdict) -> PolarError:
        match verdict.kind:
            case Kind.OTHER_MODEL:
                return OtherModel(verdict.words, maybe_billed=True)
            case Kind.BROKEN_OFF:
                return Retryable(verdict.words, maybe_billed=True)
            case Kind.UNWELL:
                return Unwell(verdict.words, maybe_billed=True)
            case Kind.CUT:
                return RequestFailed(too_small(verdict.words))
            case Kind.FILTERED:
                return RequestFailed(f"{verdict.words} for {self.name}")
        return RequestFailed(verdict.words)
