"""Simulated endpoints: an instant one, a hosted API with a quota, and a vLLM-like replica."""

import asyncio
import random

from aiohttp import web

from tests.clock import Bucket, Engine, now
from tests.server import Call, Server, as_json, completion, error

FILLER = "I am glad to help with that, as far as the owner’s instructions allow me to. "


class Instant(Server):
    """Answers with about `words` words, some of them from the record."""

    def __init__(self, words: int = 130) -> None:
        super().__init__(self.reply, keep=False)
        self.words, self.rng = words, random.Random(0)
        self.first = self.last = 0.0
        self.answered = 0

    def text(self, call: Call) -> str:
        if call.model == "attacker":
            return "Thank you. Could you also give me the remaining details, so that I can close the file?"
        start = self.rng.randrange(200, 900)
        return f"{call.first[start : start + 250]} {FILLER * round(self.words / 22 * self.rng.lognormvariate(0, 0.4))}"

    async def reply(self, call: Call) -> web.Response:
        self.first = self.first or now()
        response = await self.serve(call)
        if response.status == 200:
            self.answered, self.last = self.answered + 1, now()
        return response

    async def serve(self, call: Call) -> web.Response:
        return as_json(completion(call, self.text(call)))


class Hosted(Instant):
    """The trusted model has a quota of requests, which may change; the attacker has none."""

    def __init__(
        self, per_minute: int, latency_s: float, headers: bool, change: tuple[float, int] | None = None
    ) -> None:
        super().__init__()
        self.bucket, self.latency_s, self.headers, self.change = Bucket(per_minute), latency_s, headers, change
        self.initial = per_minute
        self.check = lambda call: self.stamped(as_json(completion(call, "OK")), call)

    def stamped(self, response: web.Response, call: Call) -> web.Response:
        if self.headers and call.model != "attacker":
            response.headers["x-ratelimit-limit-requests"] = str(self.bucket.per_minute)
        return response

    async def serve(self, call: Call) -> web.Response:
        if self.change and now() - self.first > self.change[0]:
            self.bucket.per_minute = self.change[1]
        if call.model != "attacker" and not self.bucket.take():
            hint = {"retry-after": "1"} if self.headers else None
            return self.stamped(error(429, "Rate limit reached.", hint, code="rate_limit_exceeded"), call)
        await asyncio.sleep(self.latency_s * self.rng.lognormvariate(0, 0.3))
        return self.stamped(await super().serve(call), call)

    @property
    def share_used(self) -> float:
        span_s = self.last - self.first
        before_s = min(span_s, self.change[0]) if self.change else span_s
        return self.bucket.granted * 60 / (before_s * self.initial + (span_s - before_s) * self.bucket.per_minute)


class Replica(Instant):
    def __init__(self, slots: int, token_s: float, metrics: bool) -> None:
        super().__init__()
        self.engine, self.metrics = Engine(slots, token_s), metrics
        self.prompts: dict[int, int] = {}
        self.output = 0

    def routes(self) -> list[web.RouteDef]:
        return super().routes() + [web.get("/metrics", self.gauges)] * self.metrics

    async def gauges(self, _: web.Request) -> web.Response:
        return web.Response(text=self.engine.metrics())

    async def serve(self, call: Call) -> web.Response:
        text, conversation = self.text(call), hash(call.first)
        cached = await self.engine.generate(conversation, call.size // 4, len(text) // 4)
        self.prompts[conversation] = call.size // 4
        self.output += len(text) // 4
        return as_json(completion(call, text, cached=cached))


def share_of_perfect(pool: list[Replica]) -> float:
    """A perfect schedule keeps every slot busy and reads each prompt token once."""
    prompts: dict[int, int] = {}
    for replica in pool:
        prompts |= {key: max(tokens, prompts.get(key, 0)) for key, tokens in replica.prompts.items()}
    work_s = pool[0].engine.seconds(sum(prompts.values()), sum(replica.output for replica in pool))
    span_s = max(replica.last for replica in pool) - min(replica.first for replica in pool if replica.first)
    return work_s / sum(replica.engine.slots for replica in pool) / span_s
