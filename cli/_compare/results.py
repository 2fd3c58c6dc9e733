"""What came of each run, and the figures and differences that follow from them."""

import json
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from .purse import Spending
from .sides import Side

Status = Literal[
    "passed",
    "failed",
    "gave_up",
    "error",
    "waiting",
    "unchecked",
    "evaluator_failed",
    "stopped",
    "not_run",
]


@dataclass
class Run:
    side: str
    case: str
    repeat: int
    status: Status = "not_run"
    reasons: list[str] = field(default_factory=list)
    output: Any = None
    checks: dict[str, bool] = field(default_factory=dict)
    scores: dict[str, float] = field(default_factory=dict)
    tools: list[str] = field(default_factory=list)
    seconds: float = 0.0
    spending: Spending = field(default_factory=Spending)

    @property
    def finished(self) -> bool:
        """False if the comparison stopped during it, or before it."""
        return self.status not in ("stopped", "not_run")


@dataclass(frozen=True)
class Variant:
    value: Any
    runs: dict[str, int]
    """How many runs of each side had this value."""


@dataclass(frozen=True)
class Difference:
    case: str
    what: str
    variants: list[Variant]


_ASPECTS: dict[str, Callable[[Run], Any]] = {
    "status": lambda run: run.status,
    "output": lambda run: run.output,
    # Counted and not listed, since parallel calls end in any order.
    "tools": lambda run: dict(Counter(run.tools)),
}


@dataclass
class Results:
    """Every run is here from the start, so one that is never reached counts as not passed."""

    sides: Sequence[Side]
    cases: Sequence[str]
    repeat: int
    min_pass: float
    stopped: str = ""
    judges: dict[str, Spending] = field(default_factory=dict)
    analyses: dict[str, list[Any]] = field(default_factory=dict)
    failed_analyses: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._runs = {
            (side.letter, case): [Run(side.letter, case, n + 1) for n in range(self.repeat)]
            for side in self.sides
            for case in self.cases
        }

    def runs(self, side: Side | None = None, case: str | None = None) -> list[Run]:
        sides = self.sides if side is None else [side]
        cases = self.cases if case is None else [case]
        return [run for each in sides for name in cases for run in self._runs[each.letter, name]]

    def summary(self, side: Side) -> dict[str, Any]:
        runs, total, scores = self.runs(side), Spending(), defaultdict(list)
        for run in runs:
            total.add(run.spending)
            for name, score in run.scores.items():
                scores[name].append(score)
        seconds = [run.seconds for run in runs if run.finished]
        return {
            "side": side.letter,
            "app": side.app,
            "model": side.target.model,
            "simulated": side.simulated,
            "runs": len(runs),
            "passed": passes(runs),
            "pass_rate": passes(runs) / len(runs),
            **vars(total),
            "median_s": statistics.median(seconds) if seconds else None,
            "max_s": max(seconds, default=None),
            "scores": {name: statistics.fmean(values) for name, values in scores.items()},
            "analyses": self.analyses.get(side.letter, []),
        }

    def differences(self) -> Iterator[Difference]:
        """Between the sides, and between the repeats on one side."""
        for case in self.cases:
            runs = [run for run in self.runs(case=case) if run.finished]
            for what, read in _ASPECTS.items():
                variants: dict[str, Variant] = {}
                for run in runs:
                    key = json.dumps(value := read(run), sort_keys=True)
                    counts = variants.setdefault(key, Variant(value, {})).runs
                    counts[run.side] = counts.get(run.side, 0) + 1
                if len(variants) > 1:
                    yield Difference(case, what, list(variants.values()))

    def problems(self) -> list[str]:
        """Why the exit status is not 0. A comparison that was cut short fails at any threshold."""
        if self.stopped:
            return [self.stopped]
        below = [
            f"{side.letter} ({side.app}) passed {passes(runs):,} of {len(runs):,} runs"
            + (f", under --min-pass {self.min_pass:g}." if self.min_pass < 1 else ".")
            for side in self.sides
            if passes(runs := self.runs(side)) / len(runs) < self.min_pass
        ]
        return below + self.failed_analyses


def passes(runs: Sequence[Run]) -> int:
    return sum(run.status == "passed" for run in runs)
