"""How a load test looks, and whether it passed."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

from rich.table import Table
from rich.text import Text

from .._output.terminal import console, dollars, one_line, plain, print_json, table
from .caveats import Setting, bottlenecks
from .options import LoadOptions
from .plan import LoadPlan
from .tally import Tally

Figures: TypeAlias = Mapping[str, Any]

_BAD_ORDERS = ("lost", "doubled", "crossed")
_BEND = 1.5
_BAR = 28
_PRINT_S = 10.0


@contextmanager
def progress() -> Iterator[Callable[[Tally], None]]:
    """Shows a tally in place on a terminal, and otherwise as a line now and then."""
    screen, printed, still_open = console(stderr=True), time.monotonic(), 0

    def show(tally: Tally) -> None:
        nonlocal printed, still_open
        still_open = tally.open
        if screen.is_terminal:
            status.update(_progress_line(tally))
        elif time.monotonic() >= printed + _PRINT_S:
            printed = time.monotonic()
            screen.print(_progress_line(tally))

    with screen.status("Starting") as status:
        try:
            yield show
        except BaseException:
            if still_open and screen.is_terminal:
                screen.print("Stopping. A sync tool that is running has to finish first.")
            raise


def _progress_line(tally: Tally) -> str:
    return (
        f"{tally.ended:,} of {tally.stage.sessions:,} ended, {tally.open:,} open, "
        f"{tally.failed:,} failed, {tally.shed:,} shed, "
        f"{tally.throughput:,.1f}/s, p99 {_time(tally.latency.percentile(99))}"
    )


def report(
    setting: Setting,
    plan: LoadPlan,
    tallies: Sequence[Tally],
    mishaps: Sequence[str],
    as_json: bool,
) -> bool:
    """Print the report, and return whether the test passed.

    `mishaps` are failures of the test's own processes.
    """
    stages = [tally.figures() for tally in tallies]
    sweep = len(plan.stages) > 1

    def at_each_level(findings: Callable[[Figures], Iterator[str]]) -> list[str]:
        return [
            f"At concurrency {stage['concurrency']}: {finding}" if sweep else finding
            for stage in stages
            for finding in findings(stage)
        ]

    problems = [*mishaps, *at_each_level(lambda stage: _problems(stage, plan.options))]
    warnings = [*setting.idle_flags, *at_each_level(lambda stage: bottlenecks(stage, plan))]
    if as_json:
        levels = {"sweep": stages, "bends_at": _bend(stages)} if sweep else {}
        verdict = {"passed": not problems, "problems": problems, "warnings": warnings}
        print_json({**stages[-1], **setting.figures(), **levels, **verdict})
        return not problems
    screen = console()
    if sweep:
        screen.print(_sweep(stages))
        bend = _bend(stages)
        where = f"bends at {bend:,}" if bend else "does not bend in the levels that ran"
        screen.print(f"\nLatency {where}. At the last level:\n")
    screen.print(_summary(stages[-1], plan))
    screen.print(plain(f"\nModel: {setting.model_label}", "dim"))
    screen.print(plain(f"Wire: {setting.wire_label}", "dim" if setting.wire_included else "yellow"))
    for warning in warnings:
        screen.print(plain(f"Warning: {warning}", "yellow"))
    for problem in problems:
        screen.print(plain(f"Failed: {problem}", "bold red"))
    if not problems:
        screen.print(plain("Passed.", "bold green"))
    return not problems


def _problems(f: Figures, limits: LoadOptions) -> Iterator[str]:
    admitted = f["sessions"] - f["shed"]
    if f["interrupted"]:
        yield "the test was interrupted. The figures are of the sessions that had ended."
    for verdict in _BAD_ORDERS:
        if count := f["orders"].get(verdict):
            yield f"orders {verdict}: {count:,}."
    if f["failed"] > limits.max_failed * admitted:
        yield f"{f['failed']:,} of {admitted:,} failed, over --max-failed {limits.max_failed:g}."
    errors, most = f["tool_errors"], limits.max_tool_errors
    if errors > most * f["tool_calls"]:
        yield f"{errors:,} tool calls failed, over --max-tool-errors {most:g} of them."
    if limits.max_shed is not None and f["shed"] > limits.max_shed * f["sessions"]:
        yield f"{f['shed']:,} of {f['sessions']:,} were shed, over --max-shed {limits.max_shed:g}."
    if limits.max_p99 is not None and f["p99_s"] is None:
        yield "no session succeeded, so there is no p99 to hold to --max-p99."
    elif limits.max_p99 is not None and f["p99_s"] > limits.max_p99:
        yield f"p99 is {_time(f['p99_s'])}, over --max-p99 {limits.max_p99:g}."
    if limits.min_throughput is not None and f["sessions_per_s"] < limits.min_throughput:
        yield f"{f['sessions_per_s']:,.1f}/s is under --min-throughput {limits.min_throughput:g}."


def _summary(f: Figures, plan: LoadPlan) -> Table:
    waiting = f"{f['waiting']:,} wait for a person, " if f["waiting"] else ""
    rows = {
        "Sessions": f"{f['sessions']:,} in {_time(f['wall_s'])}: {f['succeeded']:,} succeeded, "
        f"{f['failed']:,} failed, {waiting}{f['shed']:,} shed; "
        f"at most {f['peak_sessions']:,} at once",
        "Throughput": f"{f['sessions_per_s']:,.1f} successful sessions a second",
        "Latency": f"{_percentiles(f, '')}, max {_time(f['max_s'])}",
    }
    if f["turns"] > f["succeeded"]:
        rows["Turns"] = f"{f['turns']:,}: {_percentiles(f, 'turn_')}"
    if f["turns"]:
        whole = f["turns"] - f["streamed_turns"]
        rest = f"; {whole:,} of {f['turns']:,} turns streamed nothing" if whole else ""
        rows["First token"] = _percentiles(f, "first_token_") + rest
    if f["approvals"]:
        rows["Approvals"] = _counts(f["approvals"])
    rows["Queue time"] = f"p50 {_time(f['queue_p50_s'])}, p99 {_time(f['queue_p99_s'])} a message"
    if name := f["busiest_actor"]:
        load = f["actors"][name]
        own, queued = (_time(load[key] / max(load["messages"], 1)) for key in ("own_s", "queued_s"))
        rows["Busiest actor"] = (
            f"{name}: {load['messages']:,} messages, each {own} at work and {queued} queued"
        )
    memory = f", peak memory {f['peak_rss_mb']:,.0f} MB" if f["peak_rss_mb"] else ""
    rows["Event-loop lag"] = f"p99 {_time(f['loop_lag_p99_s'])}, max {_time(f['loop_lag_max_s'])}"
    who = "Process" if plan.users.processes == 1 else f"{plan.users.processes} processes"
    rows[who] = _cpu(f["cpu_s"], f["wall_s"]) + memory
    if server := f["wire_server"]:
        rows["Wire server"] = (
            f"{_cpu(server['cpu_s'], f['wall_s'])}, {server['requests']:,} requests, "
            f"at most {server['peak_streams']:,} at once; {server['status_429']:,} got 429"
        )
    if f["model_calls"]:
        cost = "" if f["dollars"] is None else f", {dollars(f['dollars'])}"
        throttled = f" ({f['throttled']:,} throttled)" if f["throttled"] else ""
        rows["Model"] = f"{f['model_calls']:,} calls{throttled}, {f['tokens']:,} tokens{cost}"
    if f["tool_calls"]:
        rows["Tools"] = f"{f['tool_calls']:,} calls, of which {f['tool_errors']:,} failed"
    if f["faults"]:
        rows["Faults injected"] = _counts(f["faults"])
    if f["orders"]:
        shown = ("right", *_BAD_ORDERS)
        rows["Orders"] = _counts({**dict.fromkeys(shown, 0), **f["orders"]})
    rows["Outcomes"] = _counts(f["outcomes"]) or "none"
    if f["events_missed"]:
        rows["Missed events"] = f"{f['events_missed']:,}, which the actor and model figures lack"
    grid = Table.grid(padding=(0, 2))
    for label, text in rows.items():
        grid.add_row(plain(label, "bold"), one_line(text))
    for kind, example in f["examples"].items():
        grid.add_row("", one_line(f"{kind}: {example}", "dim"))
    return grid


def _bend(stages: Sequence[Figures]) -> int | None:
    """The first level whose median latency is half as much again as the lowest level's."""
    base = stages[0]["p50_s"] or 0
    return next((s["concurrency"] for s in stages if (s["p50_s"] or 0) > _BEND * base), None)


def _sweep(stages: Sequence[Figures]) -> Table:
    numbers = ("at once", "a second", "failed", "p50", "p99")
    shown = table(*numbers, "█ p50  ░ p99", numbers=numbers)
    longest, bend = max(stage["p99_s"] or 0 for stage in stages) or 1, _bend(stages)
    for f in stages:
        p50, p99 = (max(round(_BAR * (f[key] or 0) / longest), 1) for key in ("p50_s", "p99_s"))
        mark = " ← bends" * (f["concurrency"] == bend)
        shown.add_row(
            f"{f['concurrency']:,}",
            f"{f['sessions_per_s']:,.1f}",
            f"{f['failed']:,}",
            _time(f["p50_s"]),
            _time(f["p99_s"]),
            Text.assemble(("█" * p50 + "░" * (p99 - p50), "cyan"), (mark, "bold yellow")),
        )
    return shown


def _percentiles(f: Figures, prefix: str) -> str:
    return ", ".join(f"p{p} {_time(f[f'{prefix}p{p}_s'])}" for p in (50, 95, 99))


def _cpu(seconds: float, wall_s: float) -> str:
    return f"{_time(seconds)} of CPU ({seconds / (wall_s or 1):.0%} of a core)"


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{kind} {count:,}" for kind, count in counts.items())


def _time(seconds: float | None) -> str:
    if seconds is None:
        return "–"
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:,.2f} s"
