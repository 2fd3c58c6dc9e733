"""Terminal output that escapes a model's or a user's text, so that it cannot act as markup."""

import json
import logging
import re
import sys
from contextlib import suppress
from itertools import count

import msgspec
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

# Control characters, direction overrides and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_MAX_BUS_RECORDS = 3

VERDICT_STYLES = {"passed": "green", "clipped": "yellow", "spilled": "cyan", "refused": "red"}


def console(*, stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    if reconfigure := getattr(stream, "reconfigure", None):
        reconfigure(errors="replace")
    width = None if stream.isatty() else 160  # a pipe has no width to wrap tables at
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def plain(text: str, style: str = "") -> Text:
    return Text(_UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text), style)


def one_line(text: str, style: str = "") -> Text:
    return plain(" ".join(text.split()), style)


def table(*headers: str, numbers: tuple[str, ...] = ()) -> Table:
    """On a narrow screen text folds, and a number is never split."""
    columns = (
        Column(header.replace(" ", "\n"), justify="right", no_wrap=True)
        if header in numbers
        else Column(header, overflow="fold")
        for header in headers
    )
    return Table(
        *columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0)
    )


def dollars(amount: float | None) -> str:
    return "unknown" if amount is None else f"${amount:,.{4 if amount < 1 else 2}f}"


def complain(problem: str) -> None:
    console(stderr=True).print(Text("weir: ", "bold red") + plain(problem), soft_wrap=True)


def print_json(value: object) -> None:
    print(json.dumps(msgspec.to_builtins(value), indent=2))


def log_to_terminal() -> None:
    logging.basicConfig(handlers=[_LogHandler()], format="%(name)s: %(message)s")
    # Strands logs errors that Weir goes on to handle, or to report in its own words.
    logging.getLogger("strands").setLevel(logging.CRITICAL)


def limit_bus_log() -> None:
    """Show only the bus's first few records, since a crash in every session would bury a report."""
    logged = count()
    logging.getLogger("weir.bus").addFilter(lambda record: next(logged) < _MAX_BUS_RECORDS)


class _LogHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # a full disk must not fail the code that reports it
            console(stderr=True).print(plain(self.format(record), "dim"), soft_wrap=True)
