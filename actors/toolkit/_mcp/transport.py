"""The way to a server: a process's standard streams, or streamable HTTP."""

import os
import shutil
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import IO, Any, Self, TextIO, cast

import anyio
import httpx2
from mcp import MCPError, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import INVALID_REQUEST

from weir.bus.errors import ConfigError
from weir.bus.lowlevel import clip

from .._commands import search_path
from .settings import Settings

_REFUSALS = {
    401: "Pass valid credentials to McpServer, in headers or auth",
    403: "Check what the credentials in its headers or auth are allowed to do",
}
_MARK = {"weir": "refused"}


@asynccontextmanager
async def open_transport(
    settings: Settings, log: IO[str], on_message: Callable[[Any], None]
) -> AsyncIterator[tuple[Any, Any]]:
    """`on_message` gets each of the server's messages before the SDK does, and in their order."""
    async with AsyncExitStack() as stack:
        if settings.url:
            # The client is made in a thread, since it reads the system's certificates. It needs no
            # timeout, because `Connection` bounds each call.
            client = partial(_Http, headers=settings.headers, auth=settings.auth, timeout=None)
            http = await stack.enter_async_context(await anyio.to_thread.run_sync(client))
            transport = streamable_http_client(settings.url, http_client=http)
        else:
            process = await anyio.to_thread.run_sync(_process_for, settings)
            transport = stdio_client(process, errlog=cast(TextIO, log))
        read, write = await stack.enter_async_context(transport)
        yield _Tapped(read, on_message), write


def is_refusal(error: BaseException) -> bool:
    """Whether the server wants other credentials. The error's message then has the remedy."""
    return isinstance(error, MCPError) and error.error.data == _MARK


def _process_for(settings: Settings) -> StdioServerParameters:
    name, *args = settings.words
    env = {"PATH": search_path(), **settings.env}
    local = os.path.join(settings.cwd or "", name) if os.path.dirname(name) else name
    if (program := shutil.which(local, path=env["PATH"])) is None:
        raise ConfigError(f"{settings.title} needs the program {name!r}. Install it.")
    cwd = None if settings.cwd is None else os.fspath(settings.cwd)
    return StdioServerParameters(command=os.path.abspath(program), args=args, env=env, cwd=cwd)


class _Http(httpx2.AsyncClient):
    """A client that turns a 401 or a 403 into a JSON-RPC error.

    The SDK drops a response's HTTP status, but it passes on an error in the protocol's own form.
    """

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        response = await super().send(request, **options)  # after any `auth` has had its tries
        if (status := response.status_code) not in _REFUSALS:
            return response
        await response.aclose()
        said = f"HTTP {status} {httpx2.codes.get_reason_phrase(status)}"
        if challenge := response.headers.get("www-authenticate"):
            said += f" ({clip(challenge, 300)})"
        message = f"The server answered {said}. {_REFUSALS[status]}."
        error = {"code": INVALID_REQUEST, "message": message, "data": _MARK}
        body = {"jsonrpc": "2.0", "id": None, "error": error}
        return httpx2.Response(status, json=body, request=request)


class _Tapped:
    """The SDK's stream of incoming messages, with a look at each as it passes."""

    def __init__(self, stream: Any, on_message: Callable[[Any], None]) -> None:
        self._stream, self._on_message = stream, on_message

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stream.aclose()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        item = await anext(self._stream)
        if not isinstance(item, Exception):
            self._on_message(item.message)
        return item
