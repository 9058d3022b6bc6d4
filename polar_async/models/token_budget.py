"""Asks again with more tokens when a model has spent them all on reasoning."""

from polar_async.chat import Reply, Request
from polar_async.errors import RequestFailed
from polar_async.models.account import Account, OverCap
from polar_async.models.model import ConversationState, Layer, Model
from polar_async.models.protocol.faults import Rejected
from polar_async.trust.signs import FEWEST_CHARS_A_TOKEN

FACTORS = (1, 4, 16)
_ENOUGH_EVIDENCE = 10


class TokenBudget(Layer):
    def __init__(self, inner: Model, given: int | None, account: Account) -> None:
        """A `given` budget is never raised."""
        super().__init__(inner)
        self._given, self._account = given, account
        self._start = FACTORS.index(account.budget_factor) if account.budget_factor in FACTORS else 0
        self._asked = self._ran_out = 0

    async def check(self, request: Request) -> Reply:
        return await self.inner.check(request._replace(max_tokens=self._given or request.max_tokens))

    async def complete(self, request: Request, conversation: ConversationState) -> Reply:
        level = first = 0 if self._given else self._start
        budget = self._given or self._budget(level, request, None)
        while True:
            attempt = request if budget == request.max_tokens else request._replace(max_tokens=budget)
            try:
                reply = await self.inner.complete(attempt, conversation)
            except OverCap as stop:
                if level == first:
                    raise
                raise RequestFailed(f"it needs a larger token budget, and {stop}") from None  # Smaller ones still fit.
            except Rejected:
                if not 0 < level == first:
                    raise
                # The raised start may not fit a window that nobody stated, and this reply may not need it.
                level, first, budget = 0, 0, request.max_tokens
                continue
            ran_out = reply.finish == "length" and not reply.text
            if level == self._start and not self._given:
                self._count(ran_out)
            if not ran_out:
                return reply
            level += 1
            larger = self._budget(min(level, len(FACTORS) - 1), request, reply)
            if self._given or larger <= budget:
                fix = "raise --max-tokens or the context window, or lower its reasoning effort with --extra-body"
                raise RequestFailed(f"all {budget:,} tokens went on reasoning: {fix}")
            self._account.record_budget(FACTORS[self._start])
            budget = larger

    def _budget(self, level: int, request: Request, earlier_try: Reply | None) -> int:
        """A raised budget never passes the server's window."""
        if not level or not (window := self.server().window):
            return request.max_tokens * FACTORS[level]
        usage = earlier_try.usage if earlier_try else None
        prompt = usage.input if usage else request.chars // FEWEST_CHARS_A_TOKEN
        return max(request.max_tokens, min(request.max_tokens * FACTORS[level], window - prompt - 1))

    def _count(self, ran_out: bool) -> None:
        """Paying twice for most replies is worse than departing from the paper's budget."""
        self._asked += 1
        self._ran_out += ran_out
        if self._ran_out >= max(_ENOUGH_EVIDENCE, self._asked / 2) and self._start + 1 < len(FACTORS):
            self._start, self._asked, self._ran_out = self._start + 1, 0, 0
            self._account.record_budget(FACTORS[self._start])
