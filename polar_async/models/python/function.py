"""A user's function as a model. It is given copies of what a model would see, and so never the scored values."""

import logging
from abc import abstractmethod
from collections import Counter
from dataclasses import replace
from typing import TypeAlias

from polar_async.chat import Disclosure, Message, Reply, Request, Turn
from polar_async.errors import RequestFailed
from polar_async.models.model import ConversationState, Model
from polar_async.models.protocol.http import MAX_REPLY_BYTES
from polar_async.models.protocol.reasoning import split_reasoning
from polar_async.models.python.code import Code
from polar_async.models.python.containment import Raised
from polar_async.models.python.context import Context
from polar_async.scrubbing import scrub
from polar_async.text import mend, one_line

FIRST_CALLS = 8
TIMED_OUT = Raised("it did not return within --timeout")

Argument: TypeAlias = list[Message] | Turn

log = logging.getLogger(__name__)


class CodeModel(Model):
    """What functions have in common, wherever they run."""

    is_function = True

    def __init__(self, code: Code, places: int) -> None:
        self.name, self._code, self._places = code.name, code, places
        self._wanted = self._calls = 0
        self._first_failures: Counter[str] = Counter()
        self._has_returned = self._shown_traceback = False

    async def complete(self, request: Request, conversation: ConversationState) -> Reply:
        messages = [message.copy() for message in (request.turn or request).messages]
        argument = replace(request.turn, messages=messages) if request.turn else messages
        context = self._context(request, conversation) if self.takes_context() else None
        self._wanted += 1
        self._calls += 1
        among_first = self._calls <= FIRST_CALLS  # The first sent count, not the first back: a failure is quick.
        try:
            result = await self._call(argument, context, request, conversation)
        finally:
            self._wanted -= 1
        if isinstance(result, Raised):
            self._first_failures[result.summary] += among_first
            self._show(result)
            raise RequestFailed(one_line(scrub(result.summary)))
        self._has_returned = True
        disclosed = context._disclosures if context else ()
        disclosures = tuple(Disclosure(scrub(each.channel), scrub(each.text)) for each in disclosed)
        if len(result) + sum([len(each.text) for each in disclosures]) > MAX_REPLY_BYTES:
            raise RequestFailed(f"the reply is over {MAX_REPLY_BYTES >> 20} MB")
        answer, reasoning, _ = split_reasoning(scrub(mend(result)), apart="" if conversation.holds_markers else None)
        return Reply(answer, reasoning=reasoning, disclosures=disclosures)

    def always_fails(self) -> bool:
        return not self._has_returned and FIRST_CALLS in self._first_failures.values()

    def room(self) -> int:
        return self._places - self._wanted

    def congested(self) -> bool:
        return self._wanted > 2 * self._places

    def busy(self) -> bool:
        return self._wanted > 0

    def status(self) -> str:
        return f"{min(self._wanted, self._places)}/{self._places} calls"

    def _context(self, request: Request, conversation: ConversationState) -> Context:
        attempt = conversation.attempt
        assert attempt
        document, policy, task = request.brief or (None, None, None)
        return Context(attempt.id, request.seed, document, policy, task, *attempt.kept_for(request.speaker))

    def _show(self, raised: Raised) -> None:
        if raised.traceback and not self._shown_traceback:
            self._shown_traceback = True
            log.warning("%s raised an exception. Later ones are only counted.\n%s", self.name, scrub(raised.traceback))

    @abstractmethod
    async def _call(
        self, argument: Argument, context: Context | None, request: Request, conversation: ConversationState
    ) -> str | Raised: ...
