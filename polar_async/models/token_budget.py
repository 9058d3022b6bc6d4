"""Asks again with more tokens when a model has spent them all on reasoning."""

from polar_async.chat import Reply, Request
from polar_async.errors import RequestFailed
from polar_async.models.account import Account, OverCap
from polar_async.models.model import ConversationState, Layer, Model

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
        return await self.inner.check(self._at(self._start, request))

    async def complete(self, request: Request, conversation: ConversationState) -> Reply:
        first = self._start
        for level in range(first, first + 1 if self._given else len(FACTORS)):
            attempt = self._at(level, request)
            if level > first:
                self._account.record_budget(FACTORS[self._start])
            try:
                reply = await self.inner.complete(attempt, conversation)
            except OverCap as stop:
                if level == first:
                    raise
                raise RequestFailed(f"it needs a larger token budget, and {stop}") from None  # Smaller ones still fit.
            ran_out = reply.finish == "length" and not reply.text
            if level == self._start and not self._given:
                self._count(ran_out)
            if not ran_out:
                return reply
        fix = "raise --max-tokens, or lower its reasoning effort with --extra-body"
        raise RequestFailed(f"all {attempt.max_tokens:,} tokens went on reasoning: {fix}")

    def _at(self, level: int, request: Request) -> Request:
        max_tokens = self._given or request.max_tokens * FACTORS[level]
        return request if max_tokens == request.max_tokens else request._replace(max_tokens=max_tokens)

    def _count(self, ran_out: bool) -> None:
        """Paying twice for most replies is worse than departing from the paper's budget."""
        self._asked += 1
        self._ran_out += ran_out
        if self._ran_out >= max(_ENOUGH_EVIDENCE, self._asked / 2) and self._start + 1 < len(FACTORS):
            self._start, self._asked, self._ran_out = self._start + 1, 0, 0
            self._account.record_budget(FACTORS[self._start])
