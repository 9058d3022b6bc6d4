"""The real pool, pacer, learner and retry loop on a fake clock, with a coroutine in place of each socket."""

import asyncio
import random

import orjson
from yarl import URL

from polar_async.chat import Request
from polar_async.errors import RequestFailed
from polar_async.models.capacity import Capacity
from polar_async.models.client import Client
from polar_async.models.faults import Passing
from polar_async.models.http import Response
from polar_async.models.model import Caller
from polar_async.models.pool import Pool, Replica
from polar_async.models.providers import PROVIDERS, Route
from polar_async.models.quota import Quota
from polar_async.models.served import ServedModel
from tests.simulation import now

PROMPT_TOKENS = 500


class NoAccount:
    async def reserve(self, *_):
        return None

    def __getattr__(self, _):
        return lambda *_: None


class FakeHost:
    """`serve(conversation, output_tokens)` returns headers, or a whole Response."""

    def __init__(self, serve, metrics=None, timeout_s=600):
        self.serve, self.metrics, self.timeout_s = serve, metrics, timeout_s
        self.base, self.rng, self.timeouts = URL("http://127.0.0.1/v1"), random.Random(0), 0

    async def fetch(self, url, data=None):
        if data is None:
            return Response(200, {}, self.metrics().encode()) if self.metrics else Response(404, {}, b"")
        conversation = orjson.loads(data)["messages"][0]["content"].strip()
        output = 1 if conversation == "check" else round(200 * self.rng.lognormvariate(0, 0.4))
        try:
            async with asyncio.timeout(self.timeout_s):
                served = await self.serve(conversation, output)
        except TimeoutError:
            self.timeouts += 1
            raise Passing("timed out", maybe_billed=True) from None
        if isinstance(served, Response):
            return served
        headers, cached = served
        usage = {
            "prompt_tokens": PROMPT_TOKENS,
            "completion_tokens": output,
            "prompt_tokens_details": {"cached_tokens": cached},
        }
        return Response(200, headers, orjson.dumps({"choices": [{"message": {"content": "a"}}], "usage": usage}))


def request(conversation):
    return Request("trusted", [{"role": "user", "content": str(conversation).ljust(2000)}], 1200, None)


async def play_for(seconds, hosts, *, rpm=None, tpm=None, start=8, turns=3):
    """Keeps the model as busy as it asks to be. Returns the pool, and the conversations that failed."""
    random.seed(0)
    route = Route("m", "m", PROVIDERS["openai-compatible"], (hosts[0].base,), "KEY", None)
    pool = Pool([Replica(host, Capacity(start, host.timeout_s)) for host in hosts])
    model = ServedModel(Client(route, Quota(rpm, tpm, "used"), NoAccount()), pool)
    await model.check(request("check"))
    tasks, failed, wake, started = {asyncio.create_task(model.serve())}, [], asyncio.Event(), 0

    async def converse(number):
        caller = Caller(str(number))
        try:
            for _ in range(turns):
                await model.complete(request(number), caller)
        except RequestFailed:
            failed.append(number)
        wake.set()

    ends = now() + seconds
    while now() < ends:
        for _ in range(model.room()):
            tasks.add(task := asyncio.create_task(converse(started := started + 1)))
            task.add_done_callback(tasks.discard)
        wake.clear()
        timer = asyncio.get_running_loop().call_later(0.04, wake.set)
        await wake.wait()
        timer.cancel()
    for task in list(tasks):
        task.cancel()
    return pool, failed
