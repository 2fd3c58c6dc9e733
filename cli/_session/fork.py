"""`weir fork`."""

import sys
from contextlib import redirect_stdout
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

import anyio

from weir.bus import Bus, CapExceeded, SchemaViolation, Session, Turn, _internal
from weir.bus.errors import ConfigError, Diverged
from weir.bus.lowlevel import read_text
from weir.service._commands.wording import wording_of
from weir.telemetry import cost_by_role
from weir.telemetry._rebuilt import rebuild, turn_of
from weir.telemetry._span import all_spans

from .._app.terms import parse_pairs, parse_pins
from .._options import ResumeOptions, TraceOptions
from .._output.record import Record
from .._output.report import show_report
from .._output.terminal import console, dollars, one_line, plain, print_json, table
from .options import ForkOptions
from .resume import target_of
from .run import Following

_MAX_FILE_BYTES = 200_000
_MAX_CALLS_SHOWN = 40
_CALL_CHARS = 120


@dataclass(frozen=True)
class Side:
    """The forked turn in one of the two sessions. The figures include what a fork has copied."""

    session: str
    request: Any
    status: str
    reply: Any
    error: str | None
    model_calls: int
    tokens: int
    dollars: float | None
    tool_calls: list[str]
    notice: str | None


def fork(
    id: str,
    task: str | None,
    changes: ForkOptions,
    options: ResumeOptions,
    tracing: TraceOptions,
    as_json: bool,
) -> Record:
    target, info = target_of(id, options)
    request, pins = None if task is None else target.request(task), parse_pins(changes.pins)
    given = parse_pairs("--instructions", changes.instructions, "clerk=@clerk.txt")
    instructions = {agent: _text_of(value) for agent, value in given.items()}

    async def session() -> Session:
        try:
            return await target.bus.fork(
                info.id,
                at=changes.at,
                request=request,
                pins=pins,
                instructions=instructions,
                labels=target.labels,
            )
        except (CapExceeded, Diverged, SchemaViolation) as error:
            raise ConfigError(str(error)) from None

    async def begin(session: Session) -> Turn[Any]:
        return session.turns[-1]

    record = Following(target, session, begin, options.journal, as_json).run(tracing)
    with redirect_stdout(sys.stderr):
        number, parent, own = anyio.run(_sides, target.bus, info.id, record.session)
    if as_json:
        print_json({**record.as_json(), "turn": number, "parent": parent, "fork": own})
    else:
        show_report(record, target.model_label, tracing.trace, options.journal)
        _show(number, parent, own, target.actor.boundary.request)
    return record


def _text_of(value: str) -> str:
    return read_text(Path(value[1:]), _MAX_FILE_BYTES) if value.startswith("@") else value


async def _sides(bus: Bus, parent: str, fork: str) -> tuple[int, Side, Side]:
    async with bus:
        store = _internal.store_of(bus)
        then, now = [await _internal.stored_session(store, id) for id in (parent, fork)]
        assert now.lineage
        number = now.lineage.fork.turn
        first = await _side(bus, parent, then.turns, number)
        return number, first, await _side(bus, fork, now.turns, number)


async def _side(bus: Bus, id: str, turns: list[_internal.StoredTurn], number: int) -> Side:
    [turn] = (turn for turn in turns if turn.number == number)
    roots, notice = await rebuild(bus, id, turns)
    roots = [root for root in roots if turn_of(root) == number]
    costs, whole = cost_by_role(roots), not any(span.error for span in roots) or turn.error
    calls = [
        f"{span.text('gen_ai.tool.name')} {span.text('gen_ai.tool.call.arguments')}"
        + " (waits)" * ("weir.parked" in span.attributes)
        for span in all_spans(roots)
        if span.kind == "tool"
    ]
    known = [cost.dollars for cost in costs if cost.dollars is not None]
    return Side(
        id,
        turn.request,
        turn.status,
        turn.reply,
        str(turn.error) if turn.error else None,
        sum(cost.calls for cost in costs),
        sum(cost.input_tokens + cost.output_tokens for cost in costs),
        sum(known) if len(known) == len(costs) else None,
        calls,
        None if whole and roots else notice,
    )


def _show(number: int, parent: Side, fork: Side, request_type: Any) -> None:
    wording, sides = wording_of(request_type), (parent, fork)
    rows = {
        "session": [side.session for side in sides],
        "request": [wording.of_request(side.request) for side in sides],
        "status": [side.status for side in sides],
        "reply": [s.error or ("" if s.reply is None else wording.of_reply(s.reply)) for s in sides],
        "model calls": [f"{side.model_calls:,}" for side in sides],
        "tokens": [f"{side.tokens:,}" for side in sides],
        "dollars": [dollars(side.dollars) for side in sides],
    }
    calls = list(zip_longest(parent.tool_calls, fork.tool_calls, fillvalue=""))
    for count, pair in enumerate(calls[:_MAX_CALLS_SHOWN], 1):
        rows[f"tool call {count}"] = [call[:_CALL_CHARS] for call in pair]
    shown, screen = table(f"turn {number}", "parent", "fork"), console()
    for name, (then, now) in rows.items():
        differs = then != now and name != "session"
        shown.add_row(plain(name), one_line(then), one_line(now, "bold yellow" * differs))
    screen.print("", shown, sep="\n")
    if len(calls) > _MAX_CALLS_SHOWN:
        screen.print(f"And {len(calls) - _MAX_CALLS_SHOWN:,} more tool calls. See `weir console`.")
    for side in (side for side in sides if side.notice):
        screen.print(plain(f"The figures of {side.session} are partial. {side.notice}", "yellow"))
