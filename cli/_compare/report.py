"""How a comparison of cases looks in a terminal, and as JSON."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, takewhile
from typing import Any

from rich.table import Table
from rich.text import Text

from .._output.terminal import console, dollars, one_line, plain, print_json, table
from .results import Difference, Results, Run, passes

_SIMULATED = "A simulated model follows fixed rules, so it measures mechanics and not accuracy."
_MAX_CASES = 20
_MAX_VARIANTS = 8
_MAX_REASON_CHARS, _MAX_VALUE_CHARS, _CONTEXT_CHARS = 400, 140, 30


def report(results: Results, as_json: bool) -> None:
    if as_json:
        print_json(_as_json(results))
        return
    screen = console()
    screen.print(_sides(results))
    screen.print()
    screen.print(_cases(results))
    sections = {"Not passed": list(_failures(results)), "What differed": list(_changes(results))}
    for heading, blocks in sections.items():
        if blocks:
            screen.print(plain(f"\n{heading}", "bold underline"))
        for line in (line for block in blocks[:_MAX_CASES] for line in block):
            screen.print(line, soft_wrap=True)
        if more := len(blocks[_MAX_CASES:]):
            screen.print(plain(f"--json has {more:,} more cases.", "dim"))
    screen.print()
    for note in _notes(results):
        screen.print(one_line(note, "dim"), soft_wrap=True)
    for problem in results.problems():
        screen.print(plain("Failed: ", "bold red") + one_line(problem), soft_wrap=True)
    if not results.problems():
        runs = results.runs()
        screen.print(plain("Passed: ", "bold green") + f"{passes(runs):,} of {len(runs):,} runs.")


def _as_json(results: Results) -> dict[str, Any]:
    return {
        "passed": not results.problems(),
        "problems": results.problems(),
        "sides": [results.summary(side) for side in results.sides],
        "judges": results.judges,
        "differences": list(results.differences()),
        "runs": [
            {key: value for key, value in vars(run).items() if key != "spending"}
            | vars(run.spending)
            for run in results.runs()
        ],
    }


def _sides(results: Results) -> Table:
    numbers = ("passed", "calls", "tokens", "dollars", "median s", "max s")
    rows = table("", "app", "model", *numbers, numbers=numbers)
    for side in results.sides:
        summary = results.summary(side)
        model = (side.target.model or "its own") + " (simulated)" * side.simulated
        seconds = (summary["median_s"], summary["max_s"])
        rows.add_row(
            plain(side.letter, "bold"),
            one_line(side.app),
            one_line(model),
            _share(results.runs(side)),
            f"{summary['model_calls']:,}",
            f"{summary['tokens']:,}",
            dollars(summary["dollars"]),
            *("" if each is None else f"{each:.2f}" for each in seconds),
        )
    return rows


def _cases(results: Results) -> Table:
    rows = table("case", *(side.letter for side in results.sides))
    for case in results.cases:
        cells = (_verdict(results.runs(side, case)) for side in results.sides)
        rows.add_row(one_line(case), *cells)
    return rows


def _share(runs: Sequence[Run]) -> Text:
    style = "green" if passes(runs) == len(runs) else "yellow" if passes(runs) else "red"
    return plain(f"{passes(runs):,}/{len(runs):,}", style)


def _verdict(runs: Sequence[Run]) -> Text:
    if len(runs) > 1 and any(run.finished for run in runs):
        return _share(runs)
    return plain(_words(runs[0].status), "green" if passes(runs) else "red")


def _failures(results: Results) -> Iterator[list[Text]]:
    """A block for each case, in which runs that failed alike share a line."""
    for case in results.cases:
        alike = defaultdict[tuple[str, str], Counter[str]](Counter)
        for run in results.runs(case=case):
            # A broken evaluator's own reason says that it broke. The run's other reasons are real
            # failures.
            status = "failed" if run.status == "evaluator_failed" else run.status
            for reason in run.reasons:
                alike[status, reason][run.side] += 1
        lines = [
            Text.assemble(
                f"  {_who(runs, results.repeat)} ",
                plain(f"{_words(status)}: ", "red"),
                _cut(reason, _MAX_REASON_CHARS),
            )
            for (status, reason), runs in alike.items()
        ]
        if lines:
            yield [one_line(case, "bold"), *_at_most(lines)]


def _changes(results: Results) -> Iterator[list[Text]]:
    """Statuses are left out, since the table of cases shows them."""
    shown = (each for each in results.differences() if each.what != "status")
    for case, differences in groupby(shown, lambda each: each.case):
        lines = (line for each in differences for line in _variants(each, results.repeat))
        yield [one_line(case, "bold"), *lines]


def _variants(difference: Difference, repeat: int) -> list[Text]:
    texts = [_as_text(difference.what, variant.value) for variant in difference.variants]
    # Drop the start that the texts share, so that what differs stays in view.
    if max(map(len, texts)) > _MAX_VALUE_CHARS:
        alike = takewhile(lambda chars: len(set(chars)) == 1, zip(*texts, strict=False))
        agreed = len(list(alike)) - _CONTEXT_CHARS
        texts = [f"…{text[agreed:]}" if agreed > 0 else text for text in texts]
    verb = "called" if difference.what == "tools" else "replied"
    lines = [
        Text.assemble(
            f"  {_who(variant.runs, repeat)} ",
            plain(f"{verb}: ", "dim"),
            _cut(text, _MAX_VALUE_CHARS),
        )
        for variant, text in zip(difference.variants, texts, strict=True)
    ]
    return _at_most(lines)


def _as_text(what: str, value: Any) -> str:
    if what == "tools":
        return ", ".join(f"{tool} ×{count}" for tool, count in sorted(value.items())) or "no tool"
    if value is None:
        return "(no reply)"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _notes(results: Results) -> Iterator[str]:
    for side in results.sides:
        summary = results.summary(side)
        if scores := ", ".join(f"{name} {mean:.2f}" for name, mean in summary["scores"].items()):
            yield f"Mean scores of {side.letter}: {scores}."
    if any(results.analyses.values()):
        yield "--json has the analyses of the report evaluators."
    for spec, spent in results.judges.items():
        figures = f"calls {spent.model_calls:,}, tokens {spent.tokens:,}"
        yield f"The judge {spec}: {figures}, dollars {dollars(spent.dollars)}."
    if len(results.sides) > 1 and not (results.stopped or any(results.differences())):
        yield "Nothing differed: every run of a case had the same reply and called the same tools."
    if any(side.simulated for side in results.sides):
        yield _SIMULATED


def _who(runs: Mapping[str, int], repeat: int) -> str:
    return ", ".join(
        side if count == repeat else f"{side} ({count} of {repeat})" for side, count in runs.items()
    )


def _words(status: str) -> str:
    return status.replace("_", " ")


def _cut(text: str, chars: int) -> Text:
    return one_line(text if len(text) <= chars else f"{text[:chars]}…")


def _at_most(lines: list[Text]) -> list[Text]:
    more = len(lines[_MAX_VARIANTS:])
    return lines[:_MAX_VARIANTS] + [plain(f"  --json has {more:,} more.", "dim")] * bool(more)
