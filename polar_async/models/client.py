"""One try at one request: paid for, paced, sent, and turned into a reply or a typed error."""

import asyncio
import functools

from polar_async.chat import Reply, Request, Usage
from polar_async.errors import PolarError
from polar_async.models.faults import FieldRefused, Filtered, KeyRefused, Oversized, Passing, Throttled, diagnose
from polar_async.models.http import Response
from polar_async.models.model import Account, Caller
from polar_async.models.pool import Replica
from polar_async.models.providers import Route, join, public
from polar_async.models.quota import Quota
from polar_async.models.wire import Answer, pack, wire_for

# Reading a token takes a server about a tenth of the time of writing one.
_PROMPT_WEIGHT = 0.1
_SAMPLING_FIELDS = ("temperature", "top_p", "seed", "max_tokens", "max_completion_tokens")


class Client:
    def __init__(self, route: Route, quota: Quota, account: Account) -> None:
        self.route, self.quota, self.account = route, quota, account
        self.wire = wire_for(route)
        self.url = functools.cache(lambda replica: join(replica.host.base, self.wire.path))

    async def attempt(self, replica: Replica, request: Request, caller: Caller, rehearsal: bool = False) -> Reply:
        """A refused field is learnt and the request sent again at once, so that is not an attempt of its own."""
        while True:
            try:
                return await self._send(replica, request, caller, rehearsal)
            except FieldRefused as refusal:
                self.avoid(refusal.field)

    def avoid(self, field: str) -> None:
        change = self.wire.avoid(field)
        if field in _SAMPLING_FIELDS:
            self.account.adjust(field, change)

    def recall_refusals(self) -> None:
        """In place of a first check, go by what earlier launches learnt."""
        for field in filter(self.account.adjusted, _SAMPLING_FIELDS):
            self.wire.avoid(field)

    def interpret(self, response: Response, sent: dict[str, object]) -> Answer:
        if response.status == 200 and (answer := self.wire.decode(response.body)):
            return answer
        error = diagnose(*response, optional=self.wire.optional(sent))
        if isinstance(error, Filtered):
            return Answer(Reply("", "filtered"), Usage())
        if isinstance(error, KeyRefused):
            variable, address = self.route.key_variable, public(self.route.bases[0])
            cause = f"refused the key in {variable}" if self.route.key else f"wants a key, and {variable} is not set"
            raise KeyRefused(f"{address} {cause} ({error})")
        raise error

    async def _send(self, replica: Replica, request: Request, caller: Caller, rehearsal: bool) -> Reply:
        fields = self.wire.encode(request, caller.key)
        body, clock = pack(fields), asyncio.get_running_loop().time
        hold = await self.account.reserve(len(body), request.max_tokens)
        usage: Usage | None = None
        try:
            await self.quota.admit(len(body), request.max_tokens)
            self.account.commit(hold)
            response, (reply, usage) = await self._exchange(replica, body, fields, caller, rehearsal)
        except PolarError as error:
            if isinstance(error, Throttled):
                self.quota.throttle.rejected(clock())
            maybe_billed = isinstance(error, Oversized) or (isinstance(error, Passing) and error.maybe_billed)
            if hold and not maybe_billed:
                usage = Usage()
            raise
        finally:
            self.account.settle(hold, usage)
        if usage and rehearsal:
            self.quota.tokens.recognise(response.headers, usage, request.max_tokens)
        elif usage and usage.input:
            self.quota.tokens.learn(len(body), usage)
            replica.usage.add(usage)
        return reply

    async def _exchange(
        self, replica: Replica, body: bytes, fields: dict[str, object], caller: Caller, rehearsal: bool
    ) -> tuple[Response, Answer]:
        clock = asyncio.get_running_loop().time
        cohort = None if rehearsal else replica.capacity.enrol()
        replica.out += 1
        load, work = replica.out, None
        caller.sent_at = sent_at = clock()
        try:
            response = await replica.host.fetch(self.url(replica), body)
            self.quota.read(response.headers)
            answer = self.interpret(response, fields)
            usage = answer.usage or Usage(len(body) // 4, len(response.body) // 4)
            work = 1 + usage.output + _PROMPT_WEIGHT * (usage.input - usage.cached)
            return response, answer
        finally:
            replica.out -= 1
            caller.sent_at, now = None, clock()
            if not rehearsal:
                replica.capacity.observe(cohort, load, now - sent_at, work, now)
