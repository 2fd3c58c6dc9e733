"""One connection to a server: its start, its current list of tools, and a step of a call."""

import logging
import os
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import IO, Any

import anyio
from anyio.abc import TaskGroup
from mcp import Client, MCPError, types

from weir.bus import Context
from weir.bus.errors import ConfigError

from ..._tools.drafts import Json
from ..._tools.results import ToolFailed
from ..._tools.tool import Invocation
from .calls import Call, Calls, Outcome
from .catalog import Catalog, Run
from .errors import UNSURE, ServerDown, first_cause, reason_for
from .pauses import InputNeeded, Pause
from .requests import send_call
from .results import shaped
from .settings import Settings
from .specs import set_schemas_aside
from .tool import answers_in
from .transport import is_refusal, open_transport

logger = logging.getLogger("weir.actors")

_MAX_PAGES = 100
_PROBE_S = 5.0
_MIN_FRESH_S = 60.0


@asynccontextmanager
async def connect(settings: Settings, run: Run) -> AsyncIterator["Connection"]:
    started = False
    with tempfile.TemporaryFile("a+", encoding="utf-8", errors="replace") as log:
        try:
            with anyio.fail_after(settings.timeout) as starting:
                async with AsyncExitStack() as stack:
                    connection = Connection(settings, run)
                    await connection.start(stack, log)
                    started, starting.deadline = True, float("inf")
                    yield connection
        except Exception as error:
            if isinstance(cause := first_cause(error), ConfigError):
                raise cause from None
            if not started:  # a server that is lost later is reported by the call
                remedy = "" if is_refusal(cause) else " Check its command or address."
                why = f"{reason_for(cause)}.{_last_words(log)}{remedy}"
                raise ServerDown(f"{settings.title} did not start: {why}") from None


class Connection:
    """A live connection. It is `outdated` once the server has said that its tools have changed.

    It is `lost` once the server has died or stopped answering, and is then replaced.
    """

    def __init__(self, settings: Settings, run: Run) -> None:
        self.catalog = Catalog(settings, run)
        self.outdated = self.lost = self._listening = False
        self.instructions = ""
        self._settings, self._calls = settings, Calls()
        self._listing, self._fresh_until = anyio.Lock(), 0.0
        self._client: Client
        self._tasks: TaskGroup

    async def start(self, stack: AsyncExitStack, log: IO[str]) -> None:
        transport = open_transport(self._settings, log, self._on_message)
        elicit = self._calls.elicit if self._settings.questions else None
        client = Client(transport, elicitation_callback=elicit, cache=None)
        self._client = await stack.enter_async_context(client)
        self._tasks = await stack.enter_async_context(anyio.create_task_group())
        stack.callback(self._tasks.cancel_scope.cancel)
        self.instructions = client.instructions or ""
        await self._list_tools()

    async def refresh(self) -> None:
        """List the tools again if they may have changed. If that fails, the last list stands."""
        async with self._listing:
            if self.outdated or anyio.current_time() > self._fresh_until:
                try:
                    with anyio.fail_after(self._settings.timeout):
                        await self._list_tools()
                except Exception as error:
                    title, why = self._settings.title, reason_for(error)
                    logger.warning("%s did not list its tools again: %s.", title, why)
                except BaseException:
                    self.outdated = True  # for the next session, if this one was cancelled
                    raise

    async def call(self, name: str, schema: Json | None, step: Invocation, ctx: Context) -> Json:
        """Run one step of a tool call. It is never retried, since a lost server may have acted."""
        answers = answers_in(step)
        if answers and answers.pause.held:
            call = self._calls.resume(answers)
        elif self.catalog.offers(name):
            send = partial(send_call, self._client.session, name, step.use.input, answers)
            call = self._calls.start(self._tasks, send, ctx)
        else:
            raise ToolFailed("The server no longer offers this tool.")
        if not isinstance(outcome := await self._outcome_of(call, ctx), Pause):
            return shaped(outcome, schema)
        if not self._settings.questions:
            raise ToolFailed("The server has a question for a person, and nobody can be asked.")
        raise InputNeeded.of(outcome)

    async def _outcome_of(self, call: Call, ctx: Context) -> Outcome:
        timeout = self._settings.timeout
        try:
            with anyio.fail_after(timeout):
                return await self._calls.outcome_of(call, ctx)
        except TimeoutError:
            self.lost = not await self._responds()
            reached = f" It had reached {call.progress}." if call.progress else ""
            raise ToolFailed(f"No answer in {timeout:g} s.{reached} {UNSURE}") from None
        except MCPError as error:
            self.outdated |= error.code == types.HEADER_MISMATCH  # the tool's schema has changed
            if not self._means_lost(error):
                raise ToolFailed(error.message) from None
            self.lost = True
            raise ServerDown(
                f"{self._settings.title} was lost, and will be started again. {UNSURE}"
            ) from None

    def _means_lost(self, error: MCPError) -> bool:
        restarted = self._settings.url and "session" in error.message.lower()
        return error.code == types.CONNECTION_CLOSED or bool(restarted and not is_refusal(error))

    async def _responds(self) -> bool:
        with anyio.move_on_after(_PROBE_S), suppress(Exception):
            return bool(await self._client.list_tools())
        return False

    def _on_message(self, message: Any) -> None:
        if isinstance(message, types.JSONRPCResponse):
            set_schemas_aside(message.result)
        elif getattr(message, "method", "") == "notifications/tools/list_changed":
            self.outdated = True

    async def _list_tools(self) -> None:
        self.outdated, self._fresh_until = False, anyio.current_time() + _MIN_FRESH_S
        await self._subscribe()
        specs, cursor = [], None
        for _ in range(_MAX_PAGES):
            page = await self._client.list_tools(cursor=cursor)
            specs += page.tools
            if not (cursor := page.next_cursor):
                break
        else:
            title = self._settings.title
            logger.warning(
                "%s has over %d pages of tools. The rest are left out.", title, _MAX_PAGES
            )
        self._fresh_until = max(self._fresh_until, anyio.current_time() + page.ttl_ms / 1_000)
        await anyio.to_thread.run_sync(self.catalog.update, specs)  # checking schemas is slow

    async def _subscribe(self) -> None:
        """From version 2026-07-28, a server tells of changes only while a client listens."""
        tools, settled = self._client.server_capabilities.tools, anyio.Event()
        speaks_unasked = self._client.session.initialize_result is not None
        if self._listening or speaks_unasked or not (tools and tools.list_changed):
            return

        async def listen() -> None:
            with suppress(Exception):  # the next listing tries again
                async with self._client.listen(tools_list_changed=True) as changes:
                    settled.set()
                    async for _ in changes:
                        pass  # `_on_message` has seen it
            self._listening = False
            settled.set()

        self._listening = True
        self._tasks.start_soon(listen)
        with anyio.move_on_after(min(_PROBE_S, self._settings.timeout / 4)):
            await settled.wait()


def _last_words(log: IO[str]) -> str:
    """The end of what the server wrote to its standard error, as a sentence for an error."""
    log.seek(max(log.seek(0, os.SEEK_END) - 300, 0))
    return f" It said: {said}" if (said := " ".join(log.read().split())) else ""
