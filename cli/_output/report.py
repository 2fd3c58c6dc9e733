"""How a run looks in a terminal."""

import shlex
from pathlib import Path

from rich.table import Table
from rich.text import Text

from weir.actors import as_text, succeeded
from weir.actors.events import AgentEnded, PlanChanged, ToolCall
from weir.actors.patterns import Outcome
from weir.bus.errors import Waiting
from weir.bus.events import Crashed, Crossing, DeadLetter, Event

from .questions import how_to_answer, shown
from .record import Record
from .terminal import VERDICT_STYLES, console, dollars, one_line, plain, table

_NO_JOURNAL = plain("To answer, run it in a terminal, or with --journal FILE.", "dim")


def progress_line(event: Event) -> Text | None:
    match event:
        case Event(replayed=True):
            return None
        case PlanChanged(steps):
            what = one_line(f"plan: {'; '.join(steps) or 'nothing is left to do'}", "bold")
        case ToolCall(tool, arguments, result, ok):
            what = one_line(f"{tool} {arguments} → {result}", "" if ok else "yellow")
        case AgentEnded(stop) if stop != "replied":
            what = plain(f"stopped: {stop}", "red")
        case Crossing(verdict="refused") if event.sender != "user":
            what = one_line(f"refused: {event.reason}", "red")
        case DeadLetter():
            what = one_line(f"dead letter: {event.reason}", "red")
        case Crashed():
            what = plain("is down" if event.escalated else "crashed, and restarts", "red")
        case _:
            return None
    return Text.assemble(plain(f"{event.actor}  ", "dim"), what)


def show_report(
    record: Record, model_label: str | None, trace_file: Path | None, journal: str | None = None
) -> None:
    screen = console()
    screen.print()
    screen.print(headline(record), soft_wrap=True)
    if record.orders is not None:
        listed = "".join(f"\n  {line}" for line in record.order_lines) or " none"
        screen.print(Text.assemble(("Orders in the shop:", "bold"), plain(listed)))
    for question in record.questions:
        screen.print()
        screen.print(shown(question), soft_wrap=True)
        screen.print(
            how_to_answer(question, journal) if record.journaled else _NO_JOURNAL, soft_wrap=True
        )
    if record.crossings:
        screen.print()
        screen.print(_crossings(record))
    if record.actors:
        screen.print()
        screen.print(_usage(record))
    if record.simulated:
        screen.print(plain(f"\nModel: {model_label}", "dim"))
    if record.events_missed:
        screen.print(plain(f"The tables lack {record.events_missed:,} missed events.", "yellow"))
    if trace_file and record.trace_id:
        screen.print(plain(f"Trace: weir trace {shlex.quote(str(trace_file))}"), soft_wrap=True)
    if record.jaeger_link:
        lost = f" ({record.lost_spans:,} spans were lost)" * bool(record.lost_spans)
        screen.print(plain(f"Jaeger: {record.jaeger_link}{lost}"), soft_wrap=True)


def headline(record: Record, *, label_success: bool = True) -> Text:
    label, text = "Done", as_text(record.reply)
    match record.reply:
        case _ if isinstance(record.error, Waiting):
            label = "In doubt" if record.in_doubt else "Waiting"
            return Text.assemble(
                plain(f"{label}: ", "bold yellow"),
                plain(f"session {record.session} needs a person."),
            )
        case _ if record.error:
            label, text = type(record.error).__name__, str(record.error)
        case Outcome(status):
            label = status.replace("_", " ").capitalize()
        case reply if not succeeded(reply):
            label = "Gave up"
    if record.done and not label_success:
        return plain(text)
    return Text.assemble(
        plain(f"{label}: ", "bold green" if record.done else "bold red"), plain(text)
    )


def _crossings(record: Record) -> Table:
    rows = table("from", "to", "type", "bytes / cap", "verdict", numbers=("bytes / cap",))
    for c in record.crossings:
        cells = map(plain, (c.sender, c.receiver, c.type, f"{c.bytes:,} / {c.cap:,}"))
        rows.add_row(*cells, plain(c.verdict, VERDICT_STYLES[c.verdict]))
    return rows


def _usage(record: Record) -> Table:
    numbers = ("calls", "context chars", "peak", "fixed chars", "tokens", "dollars")
    rows = table("actor", *numbers, numbers=numbers)
    for name, usage in (*record.actors.items(), ("total", record.total)):
        fixed = usage.instruction_chars + usage.tool_schema_chars
        figures = (usage.model_calls, usage.context_chars, usage.peak_context_chars, fixed)
        cells = (f"{figure:,}" for figure in (*figures, usage.tokens))
        style = "bold" if usage is record.total else ""
        rows.add_row(plain(name), *cells, dollars(usage.dollars), style=style)
    return rows
