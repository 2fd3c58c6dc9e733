"""A pool of aiohttp's connections, as a transport for the OpenAI and Anthropic SDKs.

Their default transport parses each chunk of a stream in Python, and looks at every open connection
for each request. This one parses in C, and hands over all the chunks that have arrived at once.

The SDKs have an aiohttp client of their own. It works on one event loop only, and OpenAI's reports
a refused connection as a time-out.
"""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, contextmanager
from typing import Any

import aiohttp
import httpx2

_MAX_HEADER_BYTES = 2**16  # gateways set long cookies
_PROMPT_READS, _TRICKLE_BYTES, _GATHER_S = 8, 16_384, 0.05
# The SDKs know only httpx's errors. The first that matches is taken.
_ERRORS: dict[type[Exception], type[httpx2.TransportError]] = {
    aiohttp.SocketTimeoutError: httpx2.ReadTimeout,
    aiohttp.ConnectionTimeoutError: httpx2.ConnectTimeout,
    aiohttp.ClientConnectorError: httpx2.ConnectError,
    aiohttp.ClientError: httpx2.ReadError,
}


class Pool(httpx2.AsyncBaseTransport):
    """Its connections belong to `loop`. A call from any other loop gets one of its own."""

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
        async with AsyncExitStack() as held:
            if asyncio.get_running_loop() is self._loop:
                session = self._shared = self._shared or self._session()
            else:  # as when a Strands agent is called synchronously
                session = await held.enter_async_context(self._session())
            with _as_httpx_errors():
                sending = session.request(
                    request.method,
                    str(request.url),
                    headers=request.headers.multi_items(),
                    data=await request.aread() or None,
                    allow_redirects=False,
                    timeout=timeout,
                )
                response = await held.enter_async_context(sending)
            body = _Body(response.content, held.pop_all())
        return httpx2.Response(response.status, headers=response.raw_headers, stream=body)

    async def aclose(self) -> None:
        if self._shared:
            await self._shared.close()

    def _session(self) -> aiohttp.ClientSession:
        """Cookies, redirects and decompression are left to httpx."""
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=self._connections, ssl=self._tls),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            max_line_size=_MAX_HEADER_BYTES,
            max_field_size=_MAX_HEADER_BYTES,
        )


class _Body(httpx2.AsyncByteStream):
    """Waking a reader costs more than a token does, so a trickle is gathered for a moment.

    The start of a stream is not held back, and nor is its end.
    """

    def __init__(self, content: aiohttp.StreamReader, held: AsyncExitStack) -> None:
        self._content, self._held = content, held

    async def __aiter__(self) -> AsyncIterator[bytes]:
        ended, reads = asyncio.get_running_loop().create_future(), 0
        self._content.on_eof(lambda: ended.set_result(None))
        with _as_httpx_errors():
            while data := await self._content.readany():
                yield data
                if (reads := reads + 1) > _PROMPT_READS and len(data) < _TRICKLE_BYTES:
                    await asyncio.wait([ended], timeout=_GATHER_S)

    async def aclose(self) -> None:
        await self._held.aclose()


@contextmanager
def _as_httpx_errors() -> Iterator[None]:
    try:
        yield
    except aiohttp.ClientError as error:
        theirs = next(kind for ours, kind in _ERRORS.items() if isinstance(error, ours))
        raise theirs(str(error) or type(error).__name__) from error
