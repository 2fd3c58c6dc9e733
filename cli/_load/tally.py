"""The figures of one stage, in memory that does not grow with the number of sessions."""

import math
import sys
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from weir.actors.events import ModelCall, ToolCall
from weir.bus.events import Crossing, Event, Handled, Missed
from weir.shopsite import Shop
from weir.shopsite._orders import judge_orders

from .._record import Usage
from .plan import Stage

_STEP, _FLOOR_S = 1.01, 1e-6


class Histogram:
    """Durations, to within one percent."""

    def __init__(self) -> None:
        self.max = 0.0
        self._counts: Counter[int] = Counter()

    def add(self, seconds: float) -> None:
        self.max = max(self.max, seconds)
        self._counts[math.ceil(math.log(max(seconds / _FLOOR_S, 1), _STEP))] += 1

    def percentile(self, percent: int) -> float | None:
        rank = math.ceil(self._counts.total() * percent / 100)
        for bucket in sorted(self._counts):
            if (rank := rank - self._counts[bucket]) <= 0:
                return min(_FLOOR_S * _STEP**bucket, self.max)
        return None


@dataclass
class Load:
    """What one actor bore. `own_s` leaves out the time of the actors that it asked."""

    messages: int = 0
    queued_s: float = 0.0
    own_s: float = 0.0


@dataclass
class Tally:
    stage: Stage
    outcomes: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    orders: Counter[str] = field(default_factory=Counter)
    faults: Counter[str] = field(default_factory=Counter)
    shed: int = 0
    tool_calls: int = 0
    tool_errors: int = 0
    slowest: float = 0.0
    successes_between: tuple[float, float] | None = None
    open: int = 0
    peak_open: int = 0
    latency: Histogram = field(default_factory=Histogram)
    queued: Histogram = field(default_factory=Histogram)
    lag: Histogram = field(default_factory=Histogram)
    actors: defaultdict[str, Load] = field(default_factory=lambda: defaultdict(Load))
    usage: Usage = field(default_factory=Usage)
    events_missed: int = 0
    rss_by_tenth: list[float | None] = field(default_factory=list)
    wall_s: float = 0.0
    cpu_s: float = 0.0
    peak_rss_mb: float | None = None
    _began: tuple[float, float] = field(default_factory=lambda: _clocks())

    @property
    def ended(self) -> int:
        return self.outcomes.total() + self.shed

    @property
    def failed(self) -> int:
        return self.outcomes.total() - self.outcomes["done"] - self.outcomes["waiting"]

    @property
    def throughput(self) -> float:
        """In an open loop, the wait for the first reply says nothing about keeping up."""
        seconds = self.wall_s
        if (rate := self.stage.rate) and self.successes_between:
            first, last = self.successes_between
            seconds = max(last - first + 1 / rate, self.ended / rate)
        return self.outcomes["done"] / seconds if seconds else 0.0

    def open_session(self) -> None:
        self.open += 1
        self.peak_open = max(self.peak_open, self.open)

    def shed_session(self, why: str) -> None:
        self.shed += 1
        self.examples.setdefault("shed", f"Overloaded: {why}")

    def judge(self, task: str, shop: Shop, kind: str) -> None:
        self.orders[judge_orders(task, shop, kind in ("done", "failed_verification"))] += 1

    def end_session(self, kind: str, text: str, seconds: float) -> None:
        self.open -= 1
        self.outcomes[kind] += 1
        self.slowest = max(self.slowest, seconds)
        if kind == "done":  # quick failures would flatter the percentiles
            now = time.perf_counter()
            self.latency.add(seconds)
            self.successes_between = ((self.successes_between or (now, now))[0], now)
        else:
            self.examples.setdefault(kind, text[:300])

    def add(self, event: Event) -> None:
        match event:
            case Crossing(kind="request"):
                self.queued.add(event.queued_s)
                self.actors[event.receiver].messages += 1
                self.actors[event.receiver].queued_s += event.queued_s
            case Handled(own_s):
                self.actors[event.actor].own_s += own_s
            case ToolCall(tool, _, result, ok):
                self.tool_calls += 1
                if not ok:
                    self.tool_errors += 1
                    self.examples.setdefault("tool error", f"{tool}: {result}")
            case ModelCall():
                self.usage.add(event)
            case Missed(count):
                self.events_missed += count

    def read_gauges(self) -> None:
        self.wall_s, self.cpu_s = (
            now - then for now, then in zip(_clocks(), self._began, strict=True)
        )
        self.peak_rss_mb = _peak_rss_mb()
        tenths = 10 * self.ended // self.stage.sessions
        self.rss_by_tenth += [self.peak_rss_mb] * (tenths - len(self.rss_by_tenth))

    def figures(self) -> dict[str, Any]:
        burden = {name: load.queued_s + load.own_s for name, load in self.actors.items()}
        return {
            "concurrency": self.stage.concurrency,
            "rate": self.stage.rate,
            "sessions": self.ended,
            "succeeded": self.outcomes["done"],
            "failed": self.failed,
            "waiting": self.outcomes["waiting"],
            "shed": self.shed,
            "interrupted": self.ended < self.stage.sessions,
            "outcomes": dict(self.outcomes.most_common()),
            "examples": self.examples,
            "sessions_per_s": self.throughput,
            **{f"p{p}_s": self.latency.percentile(p) for p in (50, 95, 99)},
            "max_s": self.slowest,
            **{f"queue_p{p}_s": self.queued.percentile(p) for p in (50, 99)},
            "busiest_actor": max(burden, key=burden.__getitem__, default=None),
            "actors": {name: vars(load) for name, load in self.actors.items()},
            "loop_lag_p99_s": self.lag.percentile(99),
            "loop_lag_max_s": self.lag.max,
            "peak_sessions": self.peak_open,
            "wall_s": self.wall_s,
            "cpu_s": self.cpu_s,
            "peak_rss_mb": self.peak_rss_mb,
            "peak_rss_mb_by_tenth": self.rss_by_tenth,
            "model_calls": self.usage.model_calls,
            "tool_calls": self.tool_calls,
            "tool_errors": self.tool_errors,
            "tokens": self.usage.tokens,
            "dollars": self.usage.dollars,
            "faults": dict(self.faults),
            "orders": dict(self.orders),
            "events_missed": self.events_missed,
        }


def _clocks() -> tuple[float, float]:
    return time.perf_counter(), time.process_time()


def _peak_rss_mb() -> float | None:
    if sys.platform == "win32":
        return None
    import resource

    unit = 2**20 if sys.platform == "darwin" else 2**10
    return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit, 1)
