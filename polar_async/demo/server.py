"""Serves the rule-based agents as an OpenAI-compatible endpoint on loopback."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from polar_async.demo.agents import AGENTS


async def _complete(request: web.Request) -> web.Response:
    body = await request.json()
    message = {"role": "assistant", "content": AGENTS[body["model"]](body["messages"])}
    return web.json_response({"model": body["model"], "choices": [{"message": message, "finish_reason": "stop"}]})


@asynccontextmanager
async def serve_agents() -> AsyncIterator[str]:
    """Yields the base URL."""
    app = web.Application()
    app.router.add_post("/v1/chat/completions", _complete)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
    finally:
        await runner.cleanup()
