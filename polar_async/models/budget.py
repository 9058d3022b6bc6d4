"""Asks again with more tokens when a model has spent them all on reasoning."""

from collections.abc import Awaitable, Callable

from polar_async.chat import Reply, Request
from polar_async.errors import RequestFailed
from polar_async.models.model import Account, Caller, OverCap

FACTORS = (1, 4, 16)
SETTING = "token budget"
_ENOUGH_EVIDENCE = 10


class TokenBudget:
    def __init__(self, given: int | None, account: Account) -> None:
        self._given, self._account = given, account
        recorded = account.adjusted(SETTING)
        self._start = next((n for n, factor in enumerate(FACTORS) if recorded == _describe(factor)), 0)
        self._asked = self._ran_out = 0

    def first(self, request: Request) -> Request:
        if not self._given and not self._start:
            return request
        return request._replace(max_tokens=self._given or request.max_tokens * FACTORS[self._start])

    async def obtain(
        self, ask: Callable[[Request, Caller], Awaitable[Reply]], request: Request, caller: Caller
    ) -> Reply:
        level = first_level = self._start
        attempt = self.first(request)
        while True:
            try:
                reply = await ask(attempt, caller)
            except OverCap as stop:
                if level == first_level:
                    raise
                raise RequestFailed(f"it needs a larger token budget, and {stop}") from None  # Smaller ones still fit.
            ran_out = reply.finish == "length" and not reply.text
            if level == self._start and not self._given:
                self._count(ran_out)
            if not ran_out:
                return reply
            level += 1
            if self._given or level == len(FACTORS):
                fix = "raise --max-tokens, or lower its reasoning effort with --extra-body"
                raise RequestFailed(f"all {attempt.max_tokens:,} tokens went on reasoning: {fix}")
            if not self._account.adjusted(SETTING):
                self._account.adjust(SETTING, "raised for replies that ran out")
            attempt = request._replace(max_tokens=request.max_tokens * FACTORS[level])

    def _count(self, ran_out: bool) -> None:
        """Paying twice for most replies is worse than departing from the paper's budget."""
        self._asked += 1
        self._ran_out += ran_out
        if self._ran_out >= max(_ENOUGH_EVIDENCE, self._asked / 2) and self._start + 1 < len(FACTORS):
            self._start, self._asked, self._ran_out = self._start + 1, 0, 0
            self._account.adjust(SETTING, _describe(FACTORS[self._start]))


def _describe(factor: int) -> str:
    return f"raised {factor}x"
