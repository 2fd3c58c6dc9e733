"""Weir against its peers: `make bench`. Rounds are interleaved, and each figure is their median."""

import json
import platform
import sys
from contextlib import ExitStack
from statistics import median
from subprocess import PIPE, Popen

from weir.cli._wire import wire_process

from .. import released
from .tables import RELEASE, TABLES, Table

Samples = dict[str, list[dict[str, float]]]


def measure(table: Table) -> Samples:
    """The sides take short turns, so that a machine whose speed drifts treats them alike."""
    with ExitStack() as stack:
        server = table.server and stack.enter_context(wire_process("stand-in", table.server))
        sides = {
            label: stack.enter_context(start(label, [*what, server.url] if server else what))
            for label, what in table.rows.items()
        }
        samples: Samples = {label: [] for label in sides}
        for _ in range(1 + table.rounds):
            for label, side in sides.items():
                side.stdin.write(b"\n")
                samples[label].append(json.loads(side.stdout.readline()))
    return {label: figures[1:] for label, figures in samples.items()}  # the first warms up


def start(label: str, what: list[object]) -> Popen[bytes]:
    command = [sys.executable, "-m", f"{__package__}.measure", json.dumps(what)]
    old = label.startswith(RELEASE)
    where = {"cwd": released.checkout(), "env": released.environment()} if old else {}
    return Popen(command, stdin=PIPE, stdout=PIPE, bufsize=0, **where)


def ratios(table: Table, samples: Samples) -> dict[str, float]:
    cpu = {label: [each["cpu_s"] for each in rounds] for label, rounds in samples.items()}
    if table.against == "added":
        labels = list(cpu)
        added = {
            second: median(b - a for a, b in zip(cpu[first], cpu[second], strict=True))
            for first, second in zip(labels[::2], labels[1::2], strict=True)
        }
        return {label: seconds / added[labels[1]] for label, seconds in added.items()}
    yardstick = next(iter(cpu.values()))
    if table.against == "fastest peer":
        yardstick = min((times for label, times in cpu.items() if label != "Weir"), key=median)
    return {
        label: median(a / b for a, b in zip(times, yardstick, strict=True))
        for label, times in cpu.items()
    }


def show(table: Table, samples: Samples) -> None:
    ratio_of, name = ratios(table, samples), "added" if table.against == "added" else "ratio"
    for label, rounds in samples.items():
        typical = {figure: median(each[figure] for each in rounds) for figure in rounds[0]}
        line = f"  {label:28}{typical['cpu_s'] * 1000:12,.3f} ms CPU"
        if label in ratio_of:
            line += f"  {name} {ratio_of[label]:6.2f}"
        if "wall_s" in typical:
            line += f"  {typical['wall_s']:5.1f} s  {typical['kib']:4.0f} KiB a session"
        print(line, flush=True)


def main() -> None:
    print(f"Python {platform.python_version()} on {platform.machine()}. The models are simulated.")
    for table in TABLES:
        if all(word.lower() in table.title.lower() for word in sys.argv[1:]):
            print(f"\n{table.title}", flush=True)
            show(table, measure(table))


main()
