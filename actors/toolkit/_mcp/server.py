"""The tools of an MCP server, over stdio or streamable HTTP."""

import base64
import os
import re
import shutil
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import IO, Any

import anyio

from weir.bus import Context, Resource, WeirError
from weir.bus.errors import ConfigError
from weir.bus.lowlevel import Effect, clip

from ..._limits import require_positive
from ..._models.providers import check_url
from ..._replies import as_text
from ..._tools.outside import outside_tool
from ..._tools.policy import EffectPolicy
from ..._tools.results import ToolFailed
from ..._tools.tool import Invocation, Tool
from ..._tools.toolbox import ToolSource
from .._commands import search_path, words_of

_MAX_PAGES = 20
_PROBE_S = 5.0


class ServerDown(WeirError):
    """An MCP server did not start, or was lost. The next call starts it again."""


@dataclass(frozen=True)
class _Connection:
    client: Any
    tools: list[Tool]


class McpServer(ToolSource):
    """Give `command` for stdio, or `url` for streamable HTTP. `tools` is an allow-list.

    It starts on first use, once for the bus, or with `per_session` once for each session.
    A command gets `env`, and of this process's environment only such basics as `PATH`.
    """

    def __init__(
        self,
        name: str,
        *,
        command: str | Sequence[str] | None = None,
        url: str | None = None,
        tools: Sequence[str] | None = None,
        env: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        per_session: bool = False,
        timeout: float = 60.0,
    ) -> None:
        self._name = f"The MCP server {name}"
        if bool(command) == bool(url):
            raise ConfigError(f"{self._name} needs a command or a url, and not both.")
        if isinstance(tools, str):
            raise ConfigError(f"{self._name}: its tools are a list. Write tools=[{tools!r}].")
        require_positive("timeout", timeout, whole=False, of=self._name)
        if url:
            check_url(url, f"{self._name}: its url")
        self._words = words_of(command) if isinstance(command, str) else list(command or ())
        self._url, self._allowed, self._timeout = url, tools, timeout
        self._env, self._headers, self._cwd = dict(env or {}), dict(headers or {}), cwd
        self._resource = Resource(self._name, self._connect, shared=not per_session)

    async def _list(self, ctx: Context) -> Sequence[Tool]:
        return (await ctx.use(self._resource)).tools

    @asynccontextmanager
    async def _connect(self) -> AsyncIterator[_Connection]:
        mcp = await anyio.to_thread.run_sync(import_module, "mcp")
        listed: list[Any] | None = None
        with tempfile.TemporaryFile("a+", errors="replace") as log:
            try:
                with anyio.fail_after(self._timeout) as starting:
                    async with AsyncExitStack() as stack:
                        transport = await self._transport(mcp, stack, log)
                        client = await stack.enter_async_context(mcp.Client(transport))
                        listed = await _all_pages(client)
                        starting.deadline = float("inf")
                        yield _Connection(client, self._chosen(listed))
            except Exception as error:
                if isinstance(cause := _first(error), ConfigError):
                    raise cause from None
                if listed is None:  # a server that is lost later is reported by the call
                    raise ServerDown(
                        f"{self._name} did not start: {_why(cause)}. {_last_words(log)}"
                        "Check its command or address."
                    ) from None

    async def _transport(self, mcp: Any, stack: AsyncExitStack, log: IO[str]) -> Any:
        if self._url:
            from httpx2 import AsyncClient
            from mcp.client.streamable_http import streamable_http_client

            # In a thread, since a client reads the system's certificates. Calls have our timeout.
            client = partial(AsyncClient, headers=self._headers, timeout=None)
            http = await stack.enter_async_context(await anyio.to_thread.run_sync(client))
            return streamable_http_client(self._url, http_client=http)
        server = await anyio.to_thread.run_sync(self._parameters, mcp)
        return mcp.stdio_client(server, errlog=log)

    def _parameters(self, mcp: Any) -> Any:
        name, *args = self._words
        env = {"PATH": search_path(), **self._env}
        local = os.path.join(self._cwd or "", name) if os.path.dirname(name) else name
        if (program := shutil.which(local, path=env["PATH"])) is None:
            raise ConfigError(f"{self._name} needs the program {name!r}. Install it.")
        return mcp.StdioServerParameters(
            command=os.path.abspath(program), args=args, env=env, cwd=self._cwd
        )

    def _chosen(self, listed: Sequence[Any]) -> list[Tool]:
        offered = {spec.name: spec for spec in listed}
        for name in self._allowed or ():
            if name not in offered:
                known = clip(", ".join(offered), 1_000)
                raise ConfigError(f"{self._name} has no tool {name!r}. It has: {known}.")
        return [
            self._tool(offered[n]) for n in (offered if self._allowed is None else self._allowed)
        ]

    def _tool(self, spec: Any) -> Tool:
        name = re.sub(r"[^A-Za-z0-9_-]", "_", spec.name)[:64]
        made = outside_tool(
            name, spec.description or name, spec.input_schema, partial(self._call, spec.name)
        )
        hints = spec.annotations
        effect: Effect | None = None
        if hints and (hints.read_only_hint or hints.idempotent_hint):
            effect = "read_only" if hints.read_only_hint else "idempotent"
        return replace(made, policy=EffectPolicy(effect), spill=True)

    async def _call(self, name: str, call: Invocation, ctx: Context) -> Mapping[str, Any]:
        """Never retried, since a server that is lost may have acted first."""
        from mcp import MCPError
        from mcp.types import CONNECTION_CLOSED

        connection = await ctx.use(self._resource)
        unsure = "The call may or may not have taken effect."
        try:
            with anyio.fail_after(self._timeout):
                result = await connection.client.call_tool(name, call.use.input)
        except TimeoutError:
            if not await _answers(connection.client):
                ctx.discard(self._resource, connection)
            raise ToolFailed(f"No answer in {self._timeout:g} s. {unsure}") from None
        except MCPError as error:
            forgotten = "session" in error.message.lower() and self._url  # it has been restarted
            if error.code != CONNECTION_CLOSED and not forgotten:
                raise ToolFailed(error.message) from None
            ctx.discard(self._resource, connection)
            raise ServerDown(
                f"{self._name} was lost, and will be started again. {unsure}"
            ) from None
        content = [_block(part) for part in result.content]
        if not content and result.structured_content is not None:
            content = [{"text": as_text(result.structured_content)}]
        return {"status": "error" if result.is_error else "success", "content": content}


async def _answers(client: Any) -> bool:
    with anyio.move_on_after(_PROBE_S), suppress(Exception):
        return bool(await client.list_tools(cache_mode="bypass"))
    return False


async def _all_pages(client: Any) -> list[Any]:
    tools, cursor = [], None
    for _ in range(_MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            break
    return tools


def _block(part: Any) -> dict[str, Any]:
    if part.type == "image":
        kind = part.mime_type.rpartition("/")[2]
        return {"image": {"format": kind, "source": {"bytes": base64.b64decode(part.data)}}}
    text = getattr(getattr(part, "resource", part), "text", None) or getattr(part, "uri", None)
    return {part.type: None} if text is None and part.type != "text" else {"text": str(text or "")}


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _why(error: BaseException) -> str:
    return clip(str(error), 200) or type(error).__name__


def _last_words(log: IO[str]) -> str:
    log.seek(max(log.seek(0, os.SEEK_END) - 300, 0))
    return f"It said: {said} " if (said := " ".join(log.read().split())) else ""
