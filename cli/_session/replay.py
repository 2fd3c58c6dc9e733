"""`weir replay`."""

import sys
from contextlib import redirect_stdout

import anyio

from weir.bus import Replayed

from .._app.models import SIMULATED
from .._app.telemetry import observed
from .._options import ResumeOptions, TraceOptions
from .._output.record import Record
from .._output.report import show_report
from .._output.terminal import console, plain, print_json
from .resume import target_of


def replay(id: str, options: ResumeOptions, tracing: TraceOptions, as_json: bool) -> bool:
    """Whether every turn ended as it did when it was recorded."""
    target, info = target_of(id, options)

    async def run() -> list[Replayed]:
        async with target.bus as bus:  # with no model
            return await bus.replay(info.id)

    def record_of(turn: Replayed) -> Record:
        record = Record(info.id, target.model, target.model in SIMULATED, trace_id=turn.trace_id)
        record.reply, record.error = turn.redacted_reply, turn.error
        record.jaeger_link = turn.trace_id and telemetry.jaeger_link(turn.trace_id)
        for event in turn.events:
            record.add(event)
        return record

    with redirect_stdout(sys.stderr), observed(target.bus, tracing) as telemetry:
        turns = anyio.run(run)
    same = all(turn.same for turn in turns)
    if as_json:
        rows = [{"turn": t.number, "same": t.same, **record_of(t).as_json()} for t in turns]
        print_json({"session": info.id, "same": same, "turns": rows})
        return same
    for turn in turns:
        verdict = ("as recorded", "bold green") if turn.same else ("NOT as recorded", "bold red")
        console().print(plain(f"Turn {turn.number} ends {verdict[0]}.", verdict[1]))
        show_report(record_of(turn), target.model_label, tracing.trace)
        console().print()
    console().print(plain("No model or tool was called. The figures are the recorded ones.", "dim"))
    return same
