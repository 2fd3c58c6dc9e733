"""`weir run`, and following a session's turns to their end for any command."""

import os
import sys
from collections.abc import AsyncIterable, Awaitable, Callable, Sequence
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from typing import Any

import anyio

from weir.bus import CapExceeded, SchemaViolation, Session, Turn, WeirError
from weir.bus._internal import until_at_rest
from weir.bus.errors import ConfigError
from weir.bus.events import Event

from .._app.attachments import read_files
from .._app.target import Target
from .._app.telemetry import observed
from .._options import TraceOptions
from .._output.questions import ask_in_place
from .._output.record import Record
from .._output.report import progress_line, show_report
from .._output.terminal import complain, console, plain, print_json

_EVENT_BUFFER = 100_000
_MAX_LINE_BYTES = 64_000


@dataclass(frozen=True)
class Following:
    """Follows a turn to its end, and reports on it.

    `session` opens the session once the bus is open, and `begin` starts or picks the turn.
    """

    target: Target
    session: Callable[[], Awaitable[Session]]
    begin: Callable[[Session], Awaitable[Turn[Any]]]
    journal: str | None
    as_json: bool

    def report(self, tracing: TraceOptions) -> Record:
        record = self.run(tracing)
        if self.as_json:
            print_json(record.as_json())
        else:
            show_report(record, self.target.model_label, tracing.trace, self.journal)
        return record

    def run(self, tracing: TraceOptions) -> Record:
        # Redirected, so that a print in the user's app cannot spoil --json.
        with redirect_stdout(sys.stderr), observed(self.target.bus, tracing) as telemetry:
            record = anyio.run(self._run)
        record.jaeger_link = record.trace_id and telemetry.jaeger_link(record.trace_id)
        if tracing.trace and not record.trace_id and record.crossings and not record.error:
            complain(f"Nothing was saved to {tracing.trace}: the OTEL_* settings turn tracing off.")
        record.lost_spans = telemetry.lost_spans
        if _is_a_mistake(record):
            raise ConfigError(str(record.error))
        return record

    async def _run(self) -> Record:
        target, notes = self.target, console(stderr=True)
        async with target.open():
            session = await self.session()
            record = target.new_record(session)
            if target.model_label:
                notes.print(plain(f"Model: {target.model_label}", "dim"))
            if record.journaled:
                notes.print(plain(f"Session: {session.id}", "dim"))
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(_watch, session.events(buffer=_EVENT_BUFFER), record)
                try:
                    async with session:
                        await self._follow(session, record)
                except WeirError as error:
                    record.error = error
        return record

    async def _follow(self, session: Session, record: Record) -> None:
        try:
            turn = await self.begin(session)
            await until_at_rest(session)
            while sys.stdin.isatty() and not self.as_json and await _ask_one(session):
                await until_at_rest(session)
            record.note_turn(turn, session)
        finally:
            with suppress(ConfigError):  # the session has closed, and its shop with it
                self.target.note_orders(session, record)


def run_task(
    target: Target,
    task: str | None,
    attach: Sequence[str],
    journal: str | None,
    tracing: TraceOptions,
    as_json: bool,
) -> Record:
    request, files = target.request(task), read_files(attach, target)

    async def session() -> Session:
        return target.session()

    async def begin(session: Session) -> Turn[Any]:
        return session.start(
            target.actor, request, timeout=target.timeout, buffer=1, attachments=files
        )

    return Following(target, session, begin, journal, as_json).report(tracing)


def _is_a_mistake(record: Record) -> bool:
    """A request that the app's own boundary refuses is the user's mistake, like a wrong flag."""
    off_boundary = isinstance(record.error, CapExceeded | SchemaViolation)
    refused = off_boundary and any(c.verdict == "refused" for c in record.crossings[:1])
    return (refused or isinstance(record.error, ConfigError)) and not record.orders


async def _ask_one(session: Session) -> bool:
    """Ask the pending questions until one is answered, and return whether one was."""
    for question in () if session.closed else session.questions:
        answer = await anyio.to_thread.run_sync(
            ask_in_place, question, _read_line, abandon_on_cancel=True
        )
        if answer:
            try:
                await answer.give(session, question)
            except WeirError as error:  # as when it has expired meanwhile
                complain(str(error))
            return True
    return False


def _read_line(prompt: str) -> str:
    """Read a line without `sys.stdin`, whose lock an abandoned thread would hold at exit."""
    print(prompt, end="", file=sys.stderr, flush=True)
    terminal = sys.stdin.fileno()
    line = os.read(terminal, _MAX_LINE_BYTES)
    return line.decode(os.device_encoding(terminal) or "utf-8", "replace").strip()


async def _watch(events: AsyncIterable[Event], record: Record) -> None:
    screen = console(stderr=True)
    async for event in events:
        record.add(event)
        if line := progress_line(event):
            screen.print(line, no_wrap=True, overflow="ellipsis")
