"""Weir against its peers: `make bench`. Rounds are interleaved, and each figure is their median."""

import json
import platform
import sys
from contextlib import ExitStack
from statistics import median
from subprocess import PIPE, Popen

# The rounds and rows of each table. The first row is its yardstick.
TABLES = {
    "One ask, 300 characters each way": (
        25,
        {
            "autogen-core": ["autogen", "ask"],
            "asyncio.Queue with msgspec": ["queue", "ask"],
            "Weir, stateless": ["weir", "ask"],
            "Weir, stateful": ["weir", "ask", "stateful"],
            "Weir, a turn from outside": ["weir", "ask", "turn"],
        },
    ),
    "The purchase: 11 instant model calls, 6 pages": (
        25,
        {
            "Bare Strands": ["strands", "purchase"],
            "LangGraph": ["langgraph", "purchase"],
            "Pydantic AI": ["pydantic_ai", "purchase"],
            "Weir": ["weir", "purchase"],
        },
    ),
    "Tracing the purchase: Weir": (
        25,
        {
            "off": ["weir", "purchase"],
            "on": ["weir", "purchase", True],
        },
    ),
    "Tracing the purchase: bare Strands": (
        25,
        {
            "off": ["strands", "purchase"],
            "on": ["strands", "purchase", True],
        },
    ),
    "One loop: Weir": (9, {f"{n} turns": ["weir", "loop", n] for n in (20, 200)}),
    "One loop: bare Strands": (3, {f"{n} turns": ["strands", "loop", n] for n in (20, 200)}),
    "1,000 purchases at once, 0.5 s a model call": (
        3,
        {
            "Bare Strands": ["strands", "crowd"],
            "LangGraph": ["langgraph", "crowd"],
            "Weir": ["weir", "crowd"],
        },
    ),
}


def measure(rows: dict[str, list[object]], rounds: int) -> dict[str, list[dict[str, float]]]:
    """The sides take short turns, so that a machine whose speed drifts treats them alike."""
    with ExitStack() as stack:
        sides = {}
        for label, what in rows.items():
            command = [sys.executable, "-m", f"{__package__}.measure", json.dumps(what)]
            sides[label] = stack.enter_context(Popen(command, stdin=PIPE, stdout=PIPE, bufsize=0))
        samples: dict[str, list[dict[str, float]]] = {label: [] for label in rows}
        for _ in range(1 + rounds):
            for label, side in sides.items():
                side.stdin.write(b"\n")
                samples[label].append(json.loads(side.stdout.readline()))
    return {label: figures[1:] for label, figures in samples.items()}  # the first warms up


def main() -> None:
    print(f"Python {platform.python_version()} on {platform.machine()}. The models are simulated.")
    for title, (rounds, rows) in TABLES.items():
        if not all(word.lower() in title.lower() for word in sys.argv[1:]):
            continue
        print(f"\n{title}", flush=True)
        samples = measure(rows, rounds)
        yardstick = next(iter(samples.values()))
        for label, figures in samples.items():
            ratios = [a["cpu_s"] / b["cpu_s"] for a, b in zip(figures, yardstick, strict=True)]
            typical = {name: median(f[name] for f in figures) for name in figures[0]}
            line = (
                f"  {label:28}{typical['cpu_s'] * 1000:12,.3f} ms CPU  ratio {median(ratios):6.2f}"
            )
            if "wall_s" in typical:
                line += f"  {typical['wall_s']:5.1f} s  {typical['kib']:4.0f} KiB a session"
            print(line, flush=True)


main()
