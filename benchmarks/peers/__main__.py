"""Weir against its peers: `make bench`. Rounds are interleaved, and each figure is their median."""

import json
import platform
import statistics
import subprocess
import sys
from collections import defaultdict

ROUNDS = 5

# Each table's first row is its yardstick.
TABLES = {
    "One ask, 300 characters each way": {
        "autogen-core": ["autogen", "ask"],
        "asyncio.Queue with msgspec": ["queue", "ask"],
        "Weir, stateless": ["weir", "ask"],
        "Weir, stateful": ["weir", "ask", True],
    },
    "The purchase: 11 instant model calls, 6 pages": {
        "Bare Strands": ["strands", "purchase"],
        "LangGraph": ["langgraph", "purchase"],
        "Pydantic AI": ["pydantic_ai", "purchase"],
        "Weir": ["weir", "purchase"],
    },
    "Tracing the purchase: Weir": {
        "off": ["weir", "purchase"],
        "on": ["weir", "purchase", True],
    },
    "Tracing the purchase: bare Strands": {
        "off": ["strands", "purchase"],
        "on": ["strands", "purchase", True],
    },
    "One loop: Weir": {f"{n} turns": ["weir", "loop", n] for n in (20, 200)},
    "One loop: bare Strands": {f"{n} turns": ["strands", "loop", n] for n in (20, 200)},
    "1,000 purchases at once, 0.5 s a model call": {
        "Bare Strands": ["strands", "crowd"],
        "LangGraph": ["langgraph", "crowd"],
        "Weir": ["weir", "crowd"],
    },
}


def measure(what: list[object]) -> dict[str, float]:
    command = [sys.executable, "-m", f"{__package__}.measure", json.dumps(what)]
    figures: dict[str, float] = json.loads(subprocess.check_output(command))
    return figures


def main() -> None:
    print(f"Python {platform.python_version()} on {platform.machine()}. The models are simulated.")
    for title, rows in TABLES.items():
        if not all(word.lower() in title.lower() for word in sys.argv[1:]):
            continue
        samples: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
        for _ in range(3 if "at once" in title else ROUNDS):
            for label, what in rows.items():
                for name, figure in measure(what).items():
                    samples[label, name].append(figure)
        median = {key: statistics.median(figures) for key, figures in samples.items()}
        print(f"\n{title}")
        for label in rows:
            cpu, yardstick = median[label, "cpu_s"], median[next(iter(rows)), "cpu_s"]
            line = f"  {label:28}{cpu * 1000:12,.3f} ms CPU  ratio {cpu / yardstick:6.2f}"
            if (label, "wall_s") in median:
                line += (
                    f"  {median[label, 'wall_s']:5.1f} s  {median[label, 'kib']:4.0f} KiB a session"
                )
            print(line, flush=True)


main()
