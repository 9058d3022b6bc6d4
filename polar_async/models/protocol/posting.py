"""Posts JSON to one address again and again, with aiohttp's connections and parser.

`ClientSession.request` builds the same request line and headers anew each time, and starts a task to write the body.
That was a fifth of a sweep's CPU. These are the steps that it takes around them.
"""

import asyncio
from collections.abc import Mapping
from typing import NamedTuple

import aiohttp
from aiohttp.connector import Connection
from aiohttp.http import HttpProcessingError
from yarl import URL


class Posted(NamedTuple):
    """What is used of a `ClientResponse`."""

    status: int
    headers: Mapping[str, str]
    content: aiohttp.StreamReader
    connection: Connection

    def release(self) -> None:
        """aiohttp keeps the connection only if the body was read to its end."""
        transport = self.connection.transport
        if transport and transport.get_write_buffer_size():  # It answered before it had read the request.
            self.connection.close()
        self.connection.release()


class Poster:
    def __init__(
        self, connector: aiohttp.BaseConnector, url: URL, headers: Mapping[str, str], timeout: aiohttp.ClientTimeout
    ) -> None:
        self._connector, self._timeout = connector, timeout
        self._request = aiohttp.ClientRequest("POST", url, headers=headers, loop=asyncio.get_running_loop())
        lines = [f"{name}: {value}" for name, value in self._request.headers.items() if name != "Content-Length"]
        self._head = "\r\n".join([f"POST {url.raw_path_qs} HTTP/1.1", *lines, "Content-Length: "]).encode()

    async def post(self, body: bytes) -> Posted:
        try:
            connection = await self._connector.connect(self._request, [], self._timeout)
        except TimeoutError:
            raise aiohttp.ConnectionTimeoutError from None
        try:
            protocol, transport = connection.protocol, connection.transport
            if protocol is None or transport is None or transport.is_closing():
                raise aiohttp.ServerDisconnectedError
            protocol.set_response_params(read_until_eof=True)
            transport.write(b"%s%d\r\n\r\n%s" % (self._head, len(body), body))
            message, content = await protocol.read()
            while message.code < 200 and message.code != 101:  # Such as 103 Early Hints.
                message, content = await protocol.read()
        except BaseException as error:
            connection.close()
            if isinstance(error, HttpProcessingError):
                raise aiohttp.ClientPayloadError from None
            raise
        return Posted(message.code, message.headers, content, connection)
