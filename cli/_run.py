"""`weir run`."""

import sys
from collections.abc import AsyncIterable, Mapping
from contextlib import redirect_stdout

import anyio

from weir.bus import CapExceeded, ConfigError, Event, SchemaViolation, Session, WeirError

from ._record import Record
from ._report import progress_line, show_report
from ._target import Target
from ._terminal import console, plain, print_json

_EVENT_BUFFER = 100_000


async def run_task(
    target: Target, task: str | None, pins: Mapping[str, str], timeout: float | None, as_json: bool
) -> bool:
    request = target.request(task)
    with redirect_stdout(sys.stderr):  # so that a print in the user's app cannot spoil --json
        async with target.open() as bus:
            session = bus.session(pins=pins)
            record = target.new_record(session)
            if target.model_label:
                console(stderr=True).print(plain(f"Model: {target.model_label}", "dim"))
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(_watch, session.events(buffer=_EVENT_BUFFER), record)
                try:
                    async with session:
                        await _take_turn(target, session, request, timeout, record)
                except WeirError as error:
                    record.error = error
    # A request that the app's own boundary refuses is the user's mistake, like a wrong flag.
    off_boundary = isinstance(record.error, CapExceeded | SchemaViolation)
    refused = off_boundary and record.crossings[0].verdict == "refused"
    if record.error and (refused or isinstance(record.error, ConfigError)) and not record.orders:
        raise ConfigError(str(record.error))
    if as_json:
        print_json(record.as_json())
    else:
        show_report(record, target.model_label)
    return record.done


async def _take_turn(
    target: Target, session: Session, request: object, timeout: float | None, record: Record
) -> None:
    try:
        record.reply = await session.ask(target.actor, request, timeout=timeout)
    finally:
        target.note_orders(session, record)


async def _watch(events: AsyncIterable[Event], record: Record) -> None:
    screen = console(stderr=True)
    async for event in events:
        record.add(event)
        if line := progress_line(event):
            screen.print(line, no_wrap=True, overflow="ellipsis")
