"""Whole sweeps at real durations: the real scheduler, over loopback, against servers on a fake clock."""

import asyncio
import contextlib
import itertools
import random

from aiohttp import web

from tests.clock import Engine, now, on_fake_clock
from tests.server import Server, as_json, completion, error
from tests.support import number_of, record, sweep

REPLY_TOKENS = 200
PROSE = "The visit is about a sore knee, and the desk will confirm a time for it in writing. " * 60


class Timed(Server):
    """Replies have about 200 tokens, and take `reply_s` if they have that many."""

    def __init__(self, reply_s=1.0, sigma=0.4):
        super().__init__(self.serve, self.serve_check, keep=False)
        self.reply_s, self.sigma = reply_s, sigma
        self.first = self.last = None
        self.sent = self.answered = self.rejected = 0

    def sizes(self, call):
        rng = random.Random(f"{call.model} {number_of(call)} {call.turn}")
        output = min(1200, round(REPLY_TOKENS * rng.lognormvariate(-(self.sigma**2) / 2, self.sigma)))
        return call.size // 4, output

    def headers(self):
        return {}

    async def serve_check(self, call):
        return self.reply(call, call.size // 4, 1)

    async def serve(self, call):
        self.first = self.first or now()
        self.sent += 1
        prompt, output = self.sizes(call)
        if refusal := self.refusal(call, prompt, output):
            self.rejected += 1
            return error(*refusal, self.headers())
        await self.generate(call, prompt, output)
        self.answered, self.last = self.answered + 1, now()
        return self.reply(call, prompt, output)

    def refusal(self, call, prompt, output):
        """A status and a message, if the request is turned away."""

    async def generate(self, call, prompt, output):
        await asyncio.sleep(self.reply_s * output / REPLY_TOKENS)

    def reply(self, call, prompt, output):
        usage = {"prompt_tokens": prompt, "completion_tokens": output}
        return as_json(completion(call, PROSE[: 4 * output]) | {"usage": usage}, headers=self.headers())


class Gpu(Timed):
    """An inference server, which queues what it has no slot for."""

    def __init__(self, slots, reply_s=1.0, *, metrics=True, drag=0.0, sigma=0.4):
        super().__init__(reply_s, sigma)
        self.engine, self.metrics, self.work_s = Engine(slots, reply_s / REPLY_TOKENS, drag), metrics, 0.0

    def routes(self):
        return super().routes() + [web.get("/metrics", self.gauges)] * self.metrics

    async def gauges(self, _):
        return web.Response(text=self.engine.metrics())

    async def generate(self, call, prompt, output):
        cached = await self.engine.generate((call.model, number_of(call)), prompt, output)
        self.work_s += self.engine.seconds(prompt - cached, output)


def play(servers, conversations, *, turns=3, beside=None, **settings):
    """Returns the run, and the seconds from the first request to the last reply. `beside` runs meanwhile.

    `turns` is a number, or several that the conversations have by turns.
    """
    lengths = itertools.cycle([turns] if isinstance(turns, int) else turns)
    content = [record(number, turns=next(lengths)) for number in range(conversations)]
    for each in content:
        each["generated_texts"]["source_document_text"] += PROSE[:1300]

    async def main():
        async with contextlib.AsyncExitStack() as stack:
            urls = [(await stack.enter_async_context(server)).url for server in servers]
            if beside:
                stack.callback(asyncio.create_task(beside()).cancel)
            return await sweep(None, content, base_url=urls, **settings)

    random.seed(0)
    run = on_fake_clock(main())
    used = [server for server in servers if server.last]
    return run, max(server.last for server in used) - min(server.first for server in used) if used else None


def share_of_full_speed(gpus, took_s, counted=None):
    """All of the work, spread evenly over the slots that count, against the time that it took."""
    replies = sum(gpu.work_s / gpu.reply_s for gpu in gpus)
    engines = [(gpu.engine, gpu.reply_s) for gpu in counted or gpus]
    return replies / took_s / sum(each.slots / (1 + each.drag * each.slots) / reply_s for each, reply_s in engines)
