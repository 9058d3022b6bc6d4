"""The checks by which a server shows that its replies can be believed. Their outcomes go into the log as evidence."""

import asyncio
import contextlib
import copy
from collections import defaultdict
from collections.abc import Awaitable, Callable

from polar_async.chat import Heard, Message, Reply, Request
from polar_async.errors import Retryable
from polar_async.models import retries
from polar_async.models.account import OverCap, Record
from polar_async.models.model import ConversationState, Model
from polar_async.models.protocol.faults import GatewayTimeout, Rejected, Unwell
from polar_async.trust.judgement import AWAITING_A_CHECK, BELIEVED, Kind, Verdict, judge, judge_check
from polar_async.trust.signs import reach, size_of

_CHARS_A_TOKEN = 4
_LIKELY_REPLY_TOKENS = 400
# A longer check than is needed now saves the next ones. Once one has failed, it may have been for its length.
_AHEAD, _JUST_ENOUGH = 1.5, 1.06
_PADDED_MAX_TOKENS = 16
_LONGEST_PAUSE_S = 10


def padded(check: Request, words: int, max_tokens: int = _PADDED_MAX_TOKENS) -> Request:
    """The check with so many more words, each of which is a token at least."""
    *opening, last = check.messages
    messages = [*opening, Message(role="user", content=last["content"] + " the" * words)]
    return check._replace(messages=messages, max_tokens=max_tokens, cacheable=False)


class Sources:
    """One model's replicas during one launch. Labels that ask it alike share them, and so each other's checks."""

    def __init__(self, ids: list[str]) -> None:
        self.ids = ids
        self.checking: dict[int, asyncio.Lock] = defaultdict(asyncio.Lock)
        self.padding_faults: dict[int, Retryable] = {}
        """Of each replica, the latest that a padded check met."""


class FollowUps:
    def __init__(self, model: Model, check: Request, sources: Sources, record: Record) -> None:
        self._model, self._check, self._sources, self._record = model, check, sources, record

    async def make_room(self, request: Request) -> None:
        """Before a request is paid for, see that its server reads that much. A fault here is the request's own."""
        replica, faults = request.replica, self._sources.padding_faults
        tokens = request.chars // _CHARS_A_TOKEN + min(request.max_tokens, _LIKELY_REPLY_TOKENS)
        if self._has_room(replica, tokens):
            return
        earlier_fault = faults.get(replica)
        async with self._sources.checking[replica]:
            if (fault := faults.get(replica)) and fault is not earlier_fault and not fault.at_once:
                shared = copy.copy(fault)  # The check that this request waited for has failed.
                shared.uses_attempt = False
                raise shared
            if not self._has_room(replica, tokens):
                await self._send_padded(replica, tokens)

    async def settle(self, heard: Heard, replica: int) -> Verdict:
        """Make the checks that a reply awaits. It has been paid for, so they outlast a 429 or an outage."""
        clock = asyncio.get_running_loop().time
        give_up_at = clock() + retries.PATIENCE_S

        def pause_s(fault: Retryable, tries: int) -> float:
            seconds = retries.backoff_s(fault, tries, _LONGEST_PAUSE_S)
            if clock() + seconds > give_up_at:
                raise Unwell(f"its reply could not be checked: {fault}") from None
            return seconds

        async with self._sources.checking[replica]:  # Replies that come in together share one check.
            return await retries.retry(lambda: self._check_once(heard, replica), pause_s)

    async def send_check(self, send: Callable[[Request], Awaitable[Reply]], request: Request) -> Reply:
        """Send a small check, and log what comes back."""
        sent = self._record.count
        reply = await send(request)
        reply.heard = self._record.note_check(request, reply, self._sources.ids[request.replica], sent)
        return reply

    async def check_whole(self, replica: int) -> Reply | None:
        """The reply to a check that is not streamed, if the server gives a sound one."""
        with contextlib.suppress(Rejected, GatewayTimeout):
            reply = await self.send_check(self._complete, self._check._replace(replica=replica, streamed=False))
            if reply.heard and judge_check(reply.heard, self._record.evidence) is BELIEVED:
                return reply
        return None

    async def _check_once(self, heard: Heard, replica: int) -> Verdict:
        evidence, check = self._record.evidence, self._check._replace(replica=replica)
        if judge(heard, evidence).kind is Kind.AWAITS_NAME:
            # Two streamed checks must agree, and between them the model itself must answer, and no silent fallback.
            await self.send_check(self._complete, check._replace(streamed=True))
        if judge(heard, evidence).kind is Kind.AWAITS_NAME:
            if not await self.check_whole(replica):
                return Verdict(Kind.OTHER_MODEL, f"{heard.served!r} answered, and the model itself does not")
            await self.send_check(self._complete, check._replace(streamed=True))
        if judge(heard, evidence).kind is Kind.AWAITS_ROOM:
            await self._send_padded(replica, reach(heard))
        if judge(heard, evidence).kind is Kind.AWAITS_SIZE:
            await self._send_words(replica, size_of(heard).prompt, heard.max_tokens)
        if judge(heard, evidence).kind is Kind.AWAITS_CHECK:
            await self.send_check(self._complete, check)
        if (verdict := judge(heard, evidence)).kind in AWAITING_A_CHECK:
            raise Retryable("the check was broken off, or another model answered it")
        return verdict

    def _has_room(self, replica: int, tokens: int) -> bool:
        source = self._record.evidence[self._sources.ids[replica]]
        return source.room >= tokens or bool(source.windows)

    async def _send_padded(self, replica: int, tokens: int) -> None:
        """A server that cuts prompts gives this one a lower count than it has words."""
        if replica not in self._sources.padding_faults:
            with contextlib.suppress(OverCap):
                return await self._send_words(replica, round(_AHEAD * tokens))
        return await self._send_words(replica, round(_JUST_ENOUGH * tokens))

    async def _send_words(self, replica: int, words: int, max_tokens: int = _PADDED_MAX_TOKENS) -> None:
        request = padded(self._check, words, max_tokens)
        sent = self._record.count
        try:
            reply = await self._complete(request._replace(replica=replica))
        except Rejected as refusal:
            reply = Reply("", "broken", reason=str(refusal))
        except Retryable as fault:
            self._sources.padding_faults[replica] = fault
            raise
        self._record.note_check(request, reply, self._sources.ids[replica], sent, padding=words)

    def _complete(self, request: Request) -> Awaitable[Reply]:
        return self._model.complete(request, ConversationState("check"))
