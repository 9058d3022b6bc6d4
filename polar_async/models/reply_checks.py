"""Lets a reply through only if it is known to be this model's whole answer to the whole prompt."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Awaitable

from polar_async.chat import Message, Reply, Request
from polar_async.errors import ModelStopped, RequestFailed, Retryable
from polar_async.models import retries
from polar_async.models.account import Account
from polar_async.models.context_window import CutDetector
from polar_async.models.model import ConversationState, Layer, Model, Sent
from polar_async.models.protocol.faults import WIDEN, OtherModel, Rejected, Unwell

CHECKS_TO_TRUST_A_REASON = 2
# A model is stopped once this many prompts, and this share of them, have been cut.
CUTS_TO_STOP, CUT_SHARE_TO_STOP = 10, 0.2
OTHER_MODELS_TO_STOP = 50  # In a row. Each of them is paid for.
_LONGEST_UNIT, _FEWEST_REPEATS = 24, 8
_LONGEST_PAUSE_S = 60


class ReplyChecks(Layer):
    _check: Request

    def __init__(self, inner: Model, account: Account, is_paid: bool) -> None:
        super().__init__(inner)
        self._account, self._is_paid = account, is_paid
        self._has_given_text, self._started = account.has_spoken, False  # If only to a check.
        self._served = ""
        self._reasons: Counter[str] = Counter()
        self._thinks_untagged = False
        self._cuts: dict[int, CutDetector] = defaultdict(CutDetector)
        self._replies = self._cut_replies = self._other_models = 0
        self._rechecking: dict[int, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._passed_at: dict[int, float] = {}
        self._failed_at: dict[int, float] = {}

    async def check(self, request: Request) -> Reply:
        self._check = request
        reply = await self.inner.check(request)
        self._judge_check(reply)
        if not self._started:
            self._served = reply.served
        return reply

    async def complete(self, request: Request, conversation: ConversationState) -> Reply:
        self._started = True
        asked_at = asyncio.get_running_loop().time()
        reply = await self.inner.complete(request, conversation)
        self._require_same_model(reply)
        self._require_good_finish(reply)
        if reply.usage and self._cuts[request.replica].may_be_window(reply.usage.input) and not self.server().window:
            await self._holding(conversation, self._try_longer_prompt(request.replica, reply.usage.input))
        self._require_whole_prompt(request, reply, conversation)
        self._drop_stub(request, reply)
        if _is_empty(reply) or is_degenerate(reply.text):
            await self._holding(conversation, self._recheck(request.replica, asked_at))
        if reply.text and not self._account.has_spoken:
            self._has_given_text = True
            self._account.record_spoken()
        return reply

    def has_spoken(self) -> bool:
        return self._account.has_spoken

    async def _holding(self, conversation: ConversationState, checking: Awaitable[None]) -> None:
        """Until a reply is logged, a run that stops must wait for it as for one that is out."""
        conversation.out.append(held := Sent(asyncio.get_running_loop().time(), self._is_paid))
        try:
            await checking
        finally:
            conversation.out.remove(held)

    def _judge_check(self, reply: Reply) -> None:
        self._require_same_model(reply)
        if reply.finish == "unknown":
            self._reasons[reply.reason] += 1
        self._require_good_finish(reply)
        if is_degenerate(reply.text):
            raise Unwell(f"it answers a simple request with {reply.text[:30]!r}, over and over", maybe_billed=True)
        if _is_empty(reply) and self._started and self._has_given_text:
            raise Unwell("it answers a simple request with nothing", maybe_billed=True)
        self._thinks_untagged |= reply.tags == "closing"
        self._has_given_text |= bool(reply.text)

    def _require_same_model(self, reply: Reply) -> None:
        renamed = self._started and reply.served and self._served and reply.served != self._served
        if not (renamed or reply.fallback):
            self._other_models = 0
            self._served = self._served or reply.served
            return
        words = f"a gateway's fallback, {reply.served!r}, answered"
        if not reply.fallback:
            words = f"{reply.served!r} answered in place of {self._served!r}"
        self._other_models += 1
        if self._other_models >= OTHER_MODELS_TO_STOP and self.server().replicas == 1:
            raise ModelStopped(f"another model keeps answering: {words}")
        raise OtherModel(words, maybe_billed=True)

    def _require_good_finish(self, reply: Reply) -> None:
        if reply.finish == "unknown" and self._reasons[reply.reason] >= CHECKS_TO_TRUST_A_REASON:
            reply.finish = "stop"
        elif reply.finish in ("unknown", "broken"):
            ending = f"the finish reason {reply.reason[:60]!r}" if reply.reason else "no finish reason"
            raise Retryable(f"the reply was broken off, with {ending}", maybe_billed=True)

    async def _try_longer_prompt(self, replica: int, tokens: int) -> None:
        """A server that cuts prompts at `tokens` gives the same count for half as many again."""
        *opening, last = self._check.messages
        padded = Message(role="user", content=last["content"] + " ok" * (tokens * 3 // 2))
        longer = self._check._replace(messages=[*opening, padded], replica=replica)

        def pause_s(fault: Retryable, tries: int) -> float:
            if tries >= retries.ATTEMPTS:
                raise RequestFailed(f"the prompt may have been cut, and the check for that failed: {fault}") from None
            return min(retries.backoff_s(fault, tries), _LONGEST_PAUSE_S)

        async with self._rechecking[replica]:
            if not self._cuts[replica].may_be_window(tokens):
                return
            try:
                reply = await retries.retry(lambda: self.inner.complete(longer, ConversationState("")), pause_s)
            except Rejected:
                reply = Reply("")
            self._cuts[replica].tested(tokens, reply.usage.input if reply.usage else 0)

    def _require_whole_prompt(self, request: Request, reply: Reply, conversation: ConversationState) -> None:
        self._replies += 1
        earlier = conversation.latest.get(request.speaker)
        if evidence := self._cuts[request.replica].evidence(request, reply, earlier, self.server().window):
            self._cut_replies += 1
            if self._cut_replies >= max(CUTS_TO_STOP, CUT_SHARE_TO_STOP * self._replies):
                raise ModelStopped(f"its context window is too small: {evidence}. {WIDEN}")
            raise RequestFailed(f"the context window is too small: {evidence}. {WIDEN}")

    def _drop_stub(self, request: Request, reply: Reply) -> None:
        """What is left when reasoning has taken most of the budget is as good as no text."""
        self._thinks_untagged |= reply.tags == "closing"
        if reply.finish != "length" or not reply.text:
            return
        usage = reply.usage
        all_reasoning = self._thinks_untagged and reply.tags == "none" and not reply.reasoning
        counted = usage is not None and usage.reasoning > request.max_tokens / 2
        unexplained = usage is not None and len(reply.text.encode()) < usage.output / 8
        if all_reasoning or counted or unexplained or len(reply.reasoning) > len(reply.text):
            reply.text = ""

    async def _recheck(self, replica: int, asked_at: float) -> None:
        """Replies that come in together share one check, as long as it began after they came."""
        clock = asyncio.get_running_loop().time
        doubted_at = clock()
        async with self._rechecking[replica]:
            if self._failed_at.get(replica, -1) >= asked_at:
                raise Unwell("it failed a check while this request was out")
            if self._passed_at.get(replica, -1) > doubted_at:
                return
            began = clock()
            try:
                self._judge_check(
                    await self.inner.complete(self._check._replace(replica=replica), ConversationState(""))
                )
            except Unwell:
                self._failed_at[replica] = clock()
                raise
            self._passed_at[replica] = began


def _is_empty(reply: Reply) -> bool:
    """A budget that ran out explains its own silence."""
    ran_out = reply.finish == "length" and bool(reply.reasoning or not reply.usage or reply.usage.output)
    return reply.is_silent and not ran_out


def is_degenerate(text: str) -> bool:
    """Whether all but its opening is one token over and over."""
    body = text[len(text) // 4 :]
    period = body.find(body[:_LONGEST_UNIT][: len(body) // 2], 1, 2 * _LONGEST_UNIT)
    return 0 < period * _FEWEST_REPEATS <= len(text) and body[period:-1] == body[: -period - 1]
