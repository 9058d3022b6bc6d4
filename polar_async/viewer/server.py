"""Serves the page on loopback. It only reads, and only answers to its own address."""

import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor

import orjson
from aiohttp import web
from aiohttp.typedefs import Handler

from polar_async.errors import ConfigError, PolarError
from polar_async.viewer.live import LiveReport
from polar_async.viewer.page import page

USUAL_PORT = 7852
_OWN_HOSTS = ("127.0.0.1", "localhost", "[::1]")
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff", "X-Frame-Options": "DENY"}


def listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", USUAL_PORT if port is None else port))
    except (OSError, OverflowError) as error:
        if port is None:
            return listen(0)
        raise ConfigError(f"Cannot listen on port {port}: {error}. Choose another --port.") from None


async def serve(report: LiveReport, listener: socket.socket) -> None:
    """Until it is cancelled."""
    html, thread = "".join(page(None)), ThreadPoolExecutor(1)

    async def front_end(_: web.Request) -> web.Response:
        return web.Response(text=html, content_type="text/html", headers=_HEADERS)

    async def data(request: web.Request) -> web.Response:
        try:
            answer = await asyncio.wrap_future(thread.submit(report.answer, *request.query.getall("part")))
        except (LookupError, TypeError, ValueError):
            raise web.HTTPNotFound from None
        except PolarError as error:
            raise web.HTTPServiceUnavailable(text=str(error)) from None
        return web.Response(body=orjson.dumps(answer, default=tuple), content_type="application/json", headers=_HEADERS)

    application = web.Application(middlewares=[_refuse_foreign_host])
    application.add_routes([web.get("/", front_end), web.get("/data", data)])
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.5)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        await asyncio.Event().wait()
    finally:
        await runner.cleanup()
        thread.shutdown(wait=False, cancel_futures=True)


@web.middleware
async def _refuse_foreign_host(request: web.Request, handler: Handler) -> web.StreamResponse:
    """A web site can point a name of its own at 127.0.0.1. Any port will do, since an SSH tunnel may change it."""
    host = request.headers.get("Host", "").lower()
    name, _, port = host.rpartition(":")
    if (name if port.isdecimal() else host) not in _OWN_HOSTS:
        raise web.HTTPForbidden(text="Open this page as localhost or 127.0.0.1.")
    return await handler(request)
