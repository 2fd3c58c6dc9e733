"""A pool of aiohttp's connections, as a transport for the OpenAI and Anthropic SDKs.

Their default transport parses each chunk of a stream in Python, and looks at every open connection
for each request. This one parses in C, and hands over all the chunks that have arrived at once.

The SDKs have an aiohttp client of their own. It works on one event loop only, and OpenAI's reports
a refused connection as a time-out.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from typing import Any

import aiohttp
import httpx2

_MAX_HEADER_BYTES = 2**16  # gateways set long cookies
_PROMPT_READS = 8  # the first reads of a stream, which are never followed by a pause
_TRICKLE_BYTES = 16_384  # a later read that is smaller than this is followed by one
_GATHER_S = 0.05  # the length of that pause
# The SDKs know only httpx's errors. Any error that is not listed here becomes a ReadError.
_ERRORS: dict[type[Exception], type[httpx2.TransportError]] = {
    aiohttp.SocketTimeoutError: httpx2.ReadTimeout,
    aiohttp.ConnectionTimeoutError: httpx2.ConnectTimeout,
    aiohttp.ClientConnectorError: httpx2.ConnectError,
}


class Pool(httpx2.AsyncBaseTransport):
    """A transport whose connections belong to `loop`.

    A call from any other event loop gets a connection of its own, which is closed after the call.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop, connections: int) -> None:
        self._loop, self._connections = loop, connections
        self._tls = httpx2.create_ssl_context()
        self._shared: aiohttp.ClientSession | None = None

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        seconds: dict[str, Any] = request.extensions.get("timeout", {})
        timeout = aiohttp.ClientTimeout(
            connect=seconds.get("pool"),
            sock_connect=seconds.get("connect"),
            sock_read=seconds.get("read"),
        )
        # httpx has made a header of any user and password, and aiohttp refuses to be given both.
        url = request.url.copy_with(userinfo=b"") if request.url.userinfo else request.url
        async with AsyncExitStack() as held:
            if asyncio.get_running_loop() is self._loop:
                session = self._shared = self._shared or self._session()
            else:  # as when a Strands agent is called synchronously
                session = await held.enter_async_context(self._session())
            try:
                sending = session.request(
                    request.method,
                    str(url),
                    headers=request.headers.multi_items(),
                    data=await request.aread() or None,
                    allow_redirects=False,
                    timeout=timeout,
                )
                response = await held.enter_async_context(sending)
            except aiohttp.ClientResponseError as error:
                # It is left out of the chain, since its text has the URL's query, and so any key.
                raise httpx2.RemoteProtocolError(error.message) from None
            except aiohttp.ClientError as error:
                raise _httpx_error(error) from error
            body = _Body(response, held.pop_all())
        return httpx2.Response(response.status, headers=response.raw_headers, stream=body)

    async def aclose(self) -> None:
        if self._shared:
            await self._shared.close()

    def _session(self) -> aiohttp.ClientSession:
        """Make a session that leaves cookies and decompression to httpx."""
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=self._connections, ssl=self._tls),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            max_line_size=_MAX_HEADER_BYTES,
            max_field_size=_MAX_HEADER_BYTES,
        )


class _Body(httpx2.AsyncByteStream):
    """The body of a response, which gathers tokens that arrive one by one into larger pieces.

    Waking the reader costs more than handling a token does, so after a small read it pauses for a
    moment. The first reads of a stream have no pause, and the end of the stream cuts one short.
    """

    def __init__(self, response: aiohttp.ClientResponse, held: AsyncExitStack) -> None:
        self._content, self._held = response.content, held
        self._ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._content.on_eof(self._end)
        protocol = response.connection.protocol if response.connection else None
        if closed := getattr(protocol, "closed", None):  # None if the connection has gone already
            closed.add_done_callback(self._on_connection_closed)
            held.callback(closed.remove_done_callback, self._on_connection_closed)
            # The future outlives this call, and asyncio logs an exception that nobody retrieves.
            closed.remove_done_callback(_retrieve_exception)
            closed.add_done_callback(_retrieve_exception)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        reads = 0
        while True:
            try:
                data = await self._content.readany()
            except Exception as error:  # a closed connection can also give a plain RuntimeError
                # aiohttp raises ahead of the bytes that it still holds, which may complete the
                # answer or name the provider's error. It has no public way to read them.
                if data := self._content._read_nowait(-1):
                    yield data
                raise _httpx_error(error) from error
            if not data:
                return
            yield data
            if (reads := reads + 1) > _PROMPT_READS and len(data) < _TRICKLE_BYTES:
                await asyncio.wait([self._ended], timeout=_GATHER_S)

    async def aclose(self) -> None:
        await self._held.aclose()

    def _end(self) -> None:
        if not self._ended.done():
            self._ended.set_result(None)

    def _on_connection_closed(self, _: object) -> None:
        """Fail an unfinished body, whose reader would otherwise wait for ever.

        aiohttp does not wake the reader when it closes the connection itself, as it does after a
        malformed chunk or when the pool is closed.
        """
        if not (self._content.is_eof() or self._content.exception()):
            problem = "The connection was closed before the response was complete."
            self._content.set_exception(aiohttp.ClientConnectionError(problem))
        self._end()


def _retrieve_exception(future: asyncio.Future[None]) -> None:
    if not future.cancelled():
        future.exception()


def _httpx_error(error: Exception) -> httpx2.TransportError:
    kinds = (theirs for ours, theirs in _ERRORS.items() if isinstance(error, ours))
    return next(kinds, httpx2.ReadError)(str(error) or type(error).__name__)
