"""Requests to one server. aiohttp's errors are translated here, and keys are kept out of replies."""

import contextlib
import errno
import functools
import socket
import urllib.request
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any, NamedTuple

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from polar_async.errors import ConfigError, Retryable, Throttled
from polar_async.models.deadline import Deadline, Deadlines
from polar_async.models.protocol.faults import Oversized, TimedOut, Unreachable, diagnose
from polar_async.models.protocol.providers import join, public
from polar_async.models.protocol.wire import Assembler, pack, parse_json
from polar_async.scrubbing import SHORTEST_IN_ERRORS, SHORTEST_IN_REPLIES, remember, scrub_bytes

MAX_REPLY_BYTES = 4 << 20
MAX_STREAM_BYTES = 64 << 20  # Each token comes in an event of its own.
CONNECT_TIMEOUT_S = 10
# A NAT forgets a connection that is silent for a few minutes, and the reply is then never delivered.
_TCP_KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPALIVE": 30, "TCP_KEEPINTVL": 30}
_STREAMS = ("text/event-stream", "application/x-ndjson")
# vLLM and SGLang close idle connections after five seconds, and a POST on a closed one is not replayed.
KEEPALIVE_S = 4


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes


@contextlib.asynccontextmanager
async def open_session() -> AsyncIterator[aiohttp.ClientSession]:
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEPALIVE_S, socket_factory=_new_socket)
    async with aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar()) as session:
        yield session


def _new_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    family, kind, protocol, *_ = address
    new = socket.socket(family, kind, protocol)
    new.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, seconds in _TCP_KEEPALIVE.items():
        if hasattr(socket, option):  # Each system has its own names.
            new.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), seconds)
    return new


class Host:
    """One server, and the key and headers that were given for it."""

    def __init__(
        self, session: aiohttp.ClientSession, base: URL, headers: dict[str, str], deadlines: Deadlines
    ) -> None:
        self.base = base
        self._session, self._headers = session, CIMultiDict[str]()
        for name, value in headers.items():
            self._headers[name] = value  # A later one wins, in whatever letter case.
        self._json_headers = CIMultiDict([*self._headers.items(), ("Content-Type", "application/json")])
        for value in filter(_may_be_key, base.query.values()):
            remember(value)
        self._timeout_s, self._deadlines = deadlines.timeout_s, deadlines
        self._timeout = aiohttp.ClientTimeout(sock_connect=CONNECT_TIMEOUT_S)
        self._proxy = _proxy_for(base)
        self.url = functools.cache(functools.partial(join, base))

    async def fetch(
        self, url: URL, data: bytes | aiohttp.FormData | None = None, assembler: Callable[[], Assembler] | None = None
    ) -> Response:
        """POST `data`, or GET if there is none. A stream is put together into the body that it stands for."""
        try:
            with Deadline(self._deadlines):
                async with self._request(url, data) as response:
                    kind = response.headers.get("Content-Type", "").lower()
                    if assembler and response.status == 200 and kind.startswith(_STREAMS):
                        body = await _assemble(response.content, assembler())
                    else:
                        body = await _read(response.content)
        except (aiohttp.ClientError, OSError) as error:
            raise self._translate(error) from None
        return Response(response.status, response.headers, _scrubbed(response.status, body))

    async def lines(self, url: URL) -> AsyncIterator[bytes]:
        """A file that may be too large to hold."""
        try:
            async with self._request(url, None, self._timeout_s) as response:
                if response.status != 200:
                    body = _scrubbed(response.status, await _read(response.content))
                    raise diagnose(response.status, response.headers, body)
                async for line in _lines(response.content):
                    yield scrub_bytes(line)
        except (aiohttp.ClientError, OSError) as error:
            raise self._translate(error) from None

    def _request(
        self, url: URL, data: bytes | aiohttp.FormData | None, total_s: float | None = None
    ) -> contextlib.AbstractAsyncContextManager[aiohttp.ClientResponse]:
        return self._session.request(
            "GET" if data is None else "POST",
            url,
            data=data,
            headers=self._json_headers if isinstance(data, bytes) else self._headers,
            timeout=aiohttp.ClientTimeout(total_s, sock_connect=CONNECT_TIMEOUT_S) if total_s else self._timeout,
            proxy=self._proxy,
            allow_redirects=False,  # A redirect would carry some key headers to another host.
        )

    def _translate(self, error: Exception) -> Exception:
        where = public(self.base) + (f" through the proxy {public(self._proxy)}" if self._proxy else "")
        match error:
            case aiohttp.ClientConnectorCertificateError():
                fix = "Set SSL_CERT_FILE to the certificate of its authority."
                return ConfigError(f"The certificate of {where} is not trusted: {error.certificate_error}. {fix}")
            case aiohttp.ClientConnectorError(errno=errno.EMFILE | errno.ENFILE):
                return Throttled("this process has run out of file descriptors")
            case aiohttp.ClientConnectorError():
                return Unreachable(f"cannot connect to {where}: {error.strerror or type(error.os_error).__name__}")
            case aiohttp.ConnectionTimeoutError():
                return Unreachable(f"cannot connect to {where} in {CONNECT_TIMEOUT_S} s")
            case aiohttp.ClientHttpProxyError():
                return Unreachable(f"cannot connect to {where}: HTTP {error.status}")
            case TimeoutError():
                return TimedOut(f"no whole reply in {self._timeout_s:g} s (--timeout)", maybe_billed=True)
        # aiohttp's own text can quote the full address or a garbled response.
        return Retryable(f"the connection broke ({type(error).__name__})", maybe_billed=True)


async def _read(content: aiohttp.StreamReader) -> bytes:
    chunks, size = [], 0
    while not content.at_eof():
        chunks.append(chunk := await content.readany())
        _limit(size := size + len(chunk))
    return b"".join(chunks)


async def _lines(content: aiohttp.StreamReader) -> AsyncIterator[bytes]:
    rest = bytearray()
    async for chunk in content.iter_any():
        first, *later = chunk.split(b"\n")
        rest += first
        _limit(len(rest))
        for part in later:
            yield bytes(rest)
            rest[:] = part
    yield bytes(rest)


async def _assemble(content: aiohttp.StreamReader, assembler: Assembler) -> bytes:
    size = 0
    async for line in _lines(content):
        if (size := size + len(line) + 1) > MAX_STREAM_BYTES:
            raise Oversized(f"the streamed reply is over {MAX_STREAM_BYTES >> 20} MB")
        event = line.removeprefix(b"data:").strip()
        if event.startswith(b"{"):
            try:
                assembler.add(parse_json(event))
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                raise Retryable("the stream is garbled", maybe_billed=True) from None
    payload: Any = assembler.payload()
    if payload is None:
        raise Retryable("the stream ended without a finish reason", maybe_billed=True)
    _limit(len(body := pack(payload)))
    return body


def _limit(size: int) -> None:
    if size > MAX_REPLY_BYTES:
        raise Oversized(f"the reply is over {MAX_REPLY_BYTES >> 20} MB")


def _scrubbed(status: int, body: bytes) -> bytes:
    return scrub_bytes(body, SHORTEST_IN_REPLIES if status == 200 else SHORTEST_IN_ERRORS)


def _may_be_key(value: str) -> bool:
    """Whether a value in an address's query is to be hidden. Azure's api-version is no secret."""
    return len(value) >= SHORTEST_IN_REPLIES and not value.endswith("-preview")


def _proxy_for(base: URL) -> URL | None:
    """aiohttp's `trust_env` would do this for every request, and read .netrc too."""
    proxy = urllib.request.getproxies().get(base.scheme)
    if not proxy or urllib.request.proxy_bypass(f"{base.host}:{base.port}"):
        return None
    with contextlib.suppress(ValueError):
        if (url := URL(proxy if "://" in proxy else f"http://{proxy}")).host and url.scheme in ("http", "https"):
            return url
    fix = "Write it as http://USER:PASSWORD@HOST:PORT, with the password percent-encoded."
    raise ConfigError(f"{base.scheme.upper()}_PROXY is not an HTTP address. {fix}")
