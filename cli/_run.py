"""`weir run`."""

import sys
from collections.abc import AsyncIterable
from contextlib import redirect_stdout

import anyio

from weir.bus import CapExceeded, ConfigError, Event, SchemaViolation, Session, WeirError

from ._options import TraceOptions
from ._record import Record
from ._report import progress_line, show_report
from ._target import Target
from ._telemetry import observed
from ._terminal import complain, console, plain, print_json

_EVENT_BUFFER = 100_000


def run_task(target: Target, task: str | None, tracing: TraceOptions, as_json: bool) -> bool:
    request = target.request(task)
    # Redirected, so that a print in the user's app cannot spoil --json.
    with redirect_stdout(sys.stderr), observed(target.bus, tracing) as telemetry:
        record = anyio.run(_run, target, request)
    record.jaeger_link = record.trace_id and telemetry.jaeger_link(record.trace_id)
    if tracing.trace and not record.trace_id and not record.error:
        complain(f"Nothing was saved to {tracing.trace}: the OTEL_* settings turn tracing off.")
    record.lost_spans = telemetry.lost_spans
    # A request that the app's own boundary refuses is the user's mistake, like a wrong flag.
    off_boundary = isinstance(record.error, CapExceeded | SchemaViolation)
    refused = off_boundary and record.crossings[0].verdict == "refused"
    if record.error and (refused or isinstance(record.error, ConfigError)) and not record.orders:
        raise ConfigError(str(record.error))
    if as_json:
        print_json(record.as_json())
    else:
        show_report(record, target.model_label, tracing.trace)
    return record.done


async def _run(target: Target, request: object) -> Record:
    async with target.open():
        session = target.session()
        record = target.new_record(session)
        if target.model_label:
            console(stderr=True).print(plain(f"Model: {target.model_label}", "dim"))
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(_watch, session.events(buffer=_EVENT_BUFFER), record)
            try:
                async with session:
                    await _take_turn(target, session, request, record)
            except WeirError as error:
                record.error = error
    return record


async def _take_turn(target: Target, session: Session, request: object, record: Record) -> None:
    turn = session.start(target.actor, request, timeout=target.timeout, buffer=1)
    record.trace_id = turn.trace_id
    try:
        record.reply = session.redact(await turn.result())
    finally:
        target.note_orders(session, record)


async def _watch(events: AsyncIterable[Event], record: Record) -> None:
    screen = console(stderr=True)
    async for event in events:
        record.add(event)
        if line := progress_line(event):
            screen.print(line, no_wrap=True, overflow="ellipsis")
