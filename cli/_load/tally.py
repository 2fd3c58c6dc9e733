"""The figures of one stage, in memory that does not grow with the number of sessions."""

import math
import operator
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import reduce
from typing import Any, Self

from weir.actors.events import ModelCall, ToolCall
from weir.bus.events import Crossing, Event, Handled, Missed

from .._wire import Figures
from .plan import Stage

_STEP, _FLOOR_S = 1.01, 1e-6
_THROTTLED = "ModelThrottledException"


class Histogram:
    """Durations, to within one percent."""

    def __init__(self) -> None:
        self.max = 0.0
        self._counts: Counter[int] = Counter()

    def add(self, seconds: float) -> None:
        self.max = max(self.max, seconds)
        self._counts[math.ceil(math.log(max(seconds / _FLOOR_S, 1), _STEP))] += 1

    def __add__(self, other: "Histogram") -> "Histogram":
        both = Histogram()
        both.max, both._counts = max(self.max, other.max), self._counts + other._counts
        return both

    def __len__(self) -> int:
        return self._counts.total()

    def percentile(self, percent: int) -> float | None:
        rank = math.ceil(len(self) * percent / 100)
        for bucket in sorted(self._counts):
            if (rank := rank - self._counts[bucket]) <= 0:
                return min(_FLOOR_S * _STEP**bucket, self.max)
        return None


@dataclass
class Load:
    """The load on one actor. `own_s` leaves out the time of the actors that it asked."""

    messages: int = 0
    queued_s: float = 0.0
    own_s: float = 0.0

    def __add__(self, other: "Load") -> "Load":
        return Load(
            self.messages + other.messages, self.queued_s + other.queued_s, self.own_s + other.own_s
        )


@dataclass
class Tally:
    """One stage's figures. `expected` is how many sessions it holds once the stage has finished."""

    stage: Stage
    expected: int
    outcomes: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    orders: Counter[str] = field(default_factory=Counter)
    faults: Counter[str] = field(default_factory=Counter)
    approvals: Counter[str] = field(default_factory=Counter)
    models: Counter[str] = field(default_factory=Counter)
    shed: int = 0
    tool_calls: int = 0
    tool_errors: int = 0
    tool_repeats: int = 0
    throttled: int = 0
    tokens: int = 0
    dollars: float = 0.0
    unpriced_calls: int = 0
    streamed_turns: int = 0
    slowest: float = 0.0
    first_success_s: float = math.inf
    last_success_s: float = 0.0
    open: int = 0
    peak_open: int = 0
    latency: Histogram = field(default_factory=Histogram)
    turns: Histogram = field(default_factory=Histogram)
    first_token: Histogram = field(default_factory=Histogram)
    queued: Histogram = field(default_factory=Histogram)
    lag: Histogram = field(default_factory=Histogram)
    actors: defaultdict[str, Load] = field(default_factory=lambda: defaultdict(Load))
    events_missed: int = 0
    rss_by_tenth: list[float | None] = field(default_factory=list)
    wall_s: float = 0.0
    cpu_s: float = 0.0
    busiest_cpu: float = 0.0
    """The share of a core that the busiest process used."""
    peak_rss_mb: float | None = None
    server: Figures | None = None
    _began: tuple[float, float] = field(default_factory=lambda: _clocks())

    @classmethod
    def merged(cls, stage: Stage, parts: Sequence[Self]) -> Self:
        """Merge the tallies of generators that began the stage together. Most figures add up."""
        whole = cls(stage, stage.sessions)
        for name in (each.name for each in fields(cls) if each.name not in _NOT_COMBINED):
            for part in parts:
                combine = _COMBINED.get(name, operator.add)
                setattr(whole, name, combine(getattr(whole, name), getattr(part, name)))
        tenths = zip(*(part.rss_by_tenth for part in parts if part.expected), strict=False)
        whole.rss_by_tenth = [reduce(_add_known, tenth) for tenth in tenths]
        return whole

    @property
    def ended(self) -> int:
        return self.outcomes.total() + self.shed

    @property
    def failed(self) -> int:
        return self.outcomes.total() - self.outcomes["done"] - self.outcomes["waiting"]

    @property
    def throughput(self) -> float:
        """Successful sessions a second.

        An open loop is measured from its first success, because the wait for that one says nothing
        about whether the app keeps up.
        """
        seconds = self.wall_s
        if (rate := self.stage.rate) and self.outcomes["done"]:
            seconds = max(self.last_success_s - self.first_success_s + 1 / rate, self.ended / rate)
        return self.outcomes["done"] / seconds if seconds else 0.0

    def open_session(self) -> None:
        self.open += 1
        self.peak_open = max(self.peak_open, self.open)

    def shed_session(self, why: str) -> None:
        self.shed += 1
        self.examples.setdefault("shed", f"Overloaded: {why}")

    def end_session(self, kind: str, text: str, seconds: float) -> None:
        self.open -= 1
        self.outcomes[kind] += 1
        self.slowest = max(self.slowest, seconds)
        if kind == "done":  # quick failures would flatter the percentiles
            self.latency.add(seconds)
            self.last_success_s = time.perf_counter() - self._began[0]
            self.first_success_s = min(self.first_success_s, self.last_success_s)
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
            case ToolCall(tool, _, result, ok, repeat_of):
                self.tool_calls += 1
                self.tool_repeats += bool(repeat_of)
                if not ok:
                    self.tool_errors += 1
                    self.examples.setdefault("tool error", f"{tool}: {result}")
            case ModelCall():
                used = event.input_tokens + event.output_tokens
                self.models[event.model] += 1
                self.throttled += event.stop == _THROTTLED
                self.tokens += used
                self.dollars += event.dollars or 0
                self.unpriced_calls += bool(used) and event.dollars is None
            case Missed(count):
                self.events_missed += count

    def read_gauges(self) -> None:
        self.wall_s, self.cpu_s = (
            now - then for now, then in zip(_clocks(), self._began, strict=True)
        )
        self.busiest_cpu = self.cpu_s / self.wall_s if self.wall_s else 0.0
        self.peak_rss_mb = _peak_rss_mb()
        tenths = 10 * self.ended // max(self.expected, 1)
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
            "interrupted": self.ended < self.expected,
            "outcomes": dict(self.outcomes.most_common()),
            "examples": self.examples,
            "sessions_per_s": self.throughput,
            **{f"p{p}_s": self.latency.percentile(p) for p in (50, 95, 99)},
            "max_s": self.slowest,
            "turns": len(self.turns),
            "streamed_turns": self.streamed_turns,
            **{f"turn_p{p}_s": self.turns.percentile(p) for p in (50, 95, 99)},
            **{f"first_token_p{p}_s": self.first_token.percentile(p) for p in (50, 95, 99)},
            "approvals": dict(self.approvals),
            **{f"queue_p{p}_s": self.queued.percentile(p) for p in (50, 99)},
            "busiest_actor": max(burden, key=burden.__getitem__, default=None),
            "actors": {name: vars(load) for name, load in self.actors.items()},
            "loop_lag_p99_s": self.lag.percentile(99),
            "loop_lag_max_s": self.lag.max,
            "peak_sessions": self.peak_open,
            "wall_s": self.wall_s,
            "cpu_s": self.cpu_s,
            "busiest_cpu": self.busiest_cpu,
            "peak_rss_mb": self.peak_rss_mb,
            "peak_rss_mb_by_tenth": self.rss_by_tenth,
            "model_calls": self.models.total(),
            "throttled": self.throttled,
            "tool_calls": self.tool_calls,
            "tool_errors": self.tool_errors,
            "tool_repeats": self.tool_repeats,
            "tokens": self.tokens,
            "dollars": None if self.unpriced_calls else self.dollars,
            "faults": dict(self.server.faults if self.server else self.faults),
            "wire_server": self.server and _of_server(self.server),
            "orders": dict(self.orders),
            "events_missed": self.events_missed,
        }


def _of_server(server: Figures) -> dict[str, float]:
    return {
        "cpu_s": server.cpu_s,
        "requests": server.requests,
        "status_429": server.status_429,
        "peak_streams": server.peak_streams,
        "late_s": server.late_s / max(server.streams, 1),
    }


def _add_known(one: float | None, other: float | None) -> float | None:
    return one if other is None else round((one or 0) + other, 1)


def _add_loads(one: Mapping[str, Load], other: Mapping[str, Load]) -> dict[str, Load]:
    return {name: one.get(name, Load()) + other.get(name, Load()) for name in {**one, **other}}


_NOT_COMBINED = ("stage", "expected", "rss_by_tenth", "server", "_began")
_COMBINED: dict[str, Callable[[Any, Any], Any]] = {
    **dict.fromkeys(("slowest", "last_success_s", "wall_s", "busiest_cpu"), max),
    "first_success_s": min,
    "examples": operator.or_,
    "actors": _add_loads,
    "peak_rss_mb": _add_known,
}


def _clocks() -> tuple[float, float]:
    return time.perf_counter(), time.process_time()


def _peak_rss_mb() -> float | None:
    if sys.platform == "win32":
        return None
    import resource

    unit = 2**20 if sys.platform == "darwin" else 2**10
    return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit, 1)
