"""The calls that are open on one connection, and the questions that a server asks during them.

Each call runs in a task of the connection. A server on an earlier version of the protocol asks
in the middle of a call, which must then stay open after its step has ended.
"""

import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple
from uuid import uuid4
from weakref import WeakSet

import anyio
from anyio.abc import TaskGroup
from mcp import MCPError, types

from weir.bus import Context, Resource
from weir.bus.lowlevel import clip

from ..._tools.drafts import Json
from ..._tools.results import LINE_BYTES
from .pauses import Answers, CallForgotten, Pause

MAX_HOLD_S = 600.0

Outcome = types.CallToolResult | Pause

_AMBIGUOUS = (
    "The client cannot tell which of its open calls this question belongs to, so nobody was asked. "
    "It needs McpServer(..., per_session=True), and one call at a time."
)
_sender: ContextVar["Call | None"] = ContextVar("weir_mcp_call", default=None)


class Progress(NamedTuple):
    done: float
    total: float | None
    message: str

    def __str__(self) -> str:
        amount = f"{self.done:g} of {self.total:g}" if self.total else f"{self.done:g}"
        return f"{amount} ({self.message})" if self.message else amount

    def annotate(self, ctx: Context) -> None:
        message = self.message if ctx.recording == "prompts" else ""
        ctx.annotate(
            {
                "weir.progress": self.done,
                "weir.progress_total": self.total,
                "weir.progress_message": message or None,
            }
        )


class Call:
    """One request to run a tool, made for a `session`."""

    def __init__(self, session: str) -> None:
        self.id, self.session = uuid4().hex, session
        self.scope = anyio.CancelScope()
        self.progress: Progress | None = None
        self.questions: dict[str, Json] = {}
        self._answers: dict[str, Json] = {}
        self._ended: Outcome | Exception | None = None
        self._change = anyio.Event()

    async def next(self) -> Outcome:
        """Wait until it has ended, or has a question."""
        while self._ended is None and self.questions.keys() <= self._answers.keys():
            await self._change.wait()
        if isinstance(self._ended, Exception):
            raise self._ended
        unanswered = {key: q for key, q in self.questions.items() if key not in self._answers}
        return self._ended or Pause(unanswered, held=self.id)

    async def run(self, send: Callable[["Call"], Awaitable[Outcome]]) -> None:
        """Send the call, and keep its outcome until the scope is cancelled.

        A held call can end while a person is still being asked, and must still be there to resume.
        """
        _sender.set(self)
        try:
            with self.scope:
                try:
                    self._ended = await send(self)
                except Exception as error:
                    self._ended = error
                self._changed()
                await anyio.sleep_forever()
        finally:
            self._ended = self._ended or MCPError(types.CONNECTION_CLOSED, "Connection closed")
            self._changed()

    async def ask(self, question: Json) -> Json | None:
        """Returns its answer, or `None` if the call ends first."""
        self.questions[key := uuid4().hex] = question
        self._changed()
        try:
            while self._ended is None and key not in self._answers:
                await self._change.wait()
            return self._answers.pop(key, None)
        finally:
            del self.questions[key]

    def answer(self, by_key: dict[str, Json]) -> None:
        self._answers |= by_key
        self._changed()

    async def note_progress(
        self, progress: float, total: float | None, message: str | None
    ) -> None:
        self.progress = Progress(progress, total, clip(message or "", LINE_BYTES))

    def _changed(self) -> None:
        self._change.set()
        self._change = anyio.Event()


class Calls:
    def __init__(self) -> None:
        self._open: dict[str, Call] = {}
        self._abandoned: dict[str, float] = {}
        """For each session that has cancelled a call, until when the server may still be working on
        it.
        """

    def start(
        self, tasks: TaskGroup, send: Callable[[Call], Awaitable[Outcome]], ctx: Context
    ) -> Call:
        call = Call(ctx.session_id)

        async def run() -> None:
            try:
                await call.run(send)
            finally:
                del self._open[call.id]

        tasks.start_soon(run)
        self._open[call.id] = call
        return call

    async def outcome_of(self, call: Call, ctx: Context) -> Outcome:
        """Wait for a result or a question. The call is then closed, unless it awaits an answer."""
        held = False
        try:
            outcome = await call.next()
            if isinstance(outcome, Pause) and outcome.held:
                (await ctx.use(_HELD)).add(call)
                held, call.scope.deadline = True, _end_of_hold()
            return outcome
        except anyio.get_cancelled_exc_class():
            self._abandoned = self._still_abandoned() | {call.session: _end_of_hold()}
            raise
        finally:
            if not held:
                call.scope.cancel()
            if call.progress:
                call.progress.annotate(ctx)

    def resume(self, answers: Answers) -> Call:
        call = self._open.get(answers.pause.held)
        if call is None or call.scope.cancel_called:
            raise CallForgotten("The call was closed while it waited for a person, unfinished.")
        call.scope.deadline = math.inf
        call.answer(answers.by_key)
        return call

    async def elicit(self, context: Any, params: types.ElicitRequestParams) -> Any:
        """What the SDK calls when a server asks in the middle of a call."""
        if (call := _sender.get() or self._only_possible_asker()) is None:
            return types.ErrorData(code=types.INVALID_REQUEST, message=_AMBIGUOUS)
        if answer := await call.ask(question_in(params)):
            return types.ElicitResult(**answer)
        return types.ErrorData(code=types.INVALID_REQUEST, message="The call has ended.")

    def _only_possible_asker(self) -> Call | None:
        """The call that a question must belong to, or `None` if that is not certain.

        Over stdio a question names no call, and a guess could show it to another user.
        """
        calls = [call for call in self._open.values() if not call.scope.cancel_called]
        if len({call.session for call in calls} | self._still_abandoned().keys()) != 1:
            return None
        candidates = [call for call in calls if not call.questions] or calls
        return candidates[0] if len(candidates) == 1 else None

    def _still_abandoned(self) -> dict[str, float]:
        now = anyio.current_time()
        return {session: until for session, until in self._abandoned.items() if until > now}


def _end_of_hold() -> float:
    return anyio.current_time() + MAX_HOLD_S


def question_in(params: types.ElicitRequestParams) -> Json:
    """The question without any id, so that it compares equal when a restarted call repeats it."""
    return params.model_dump(by_alias=True, include={"message", "requested_schema", "url"})


@asynccontextmanager
async def _ended_with_the_session() -> AsyncIterator[WeakSet[Call]]:
    held = WeakSet[Call]()
    try:
        yield held
    finally:
        for call in held:
            call.scope.cancel()


_HELD = Resource("The MCP calls that wait for a person", _ended_with_the_session)
