"""The timeline's axis, on which a long wait for a person takes little room."""

from bisect import bisect_right
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from .._span import Span, all_spans
from .turns import PARKED, WAITED, Turn

_FOLD_SHARE = 0.08
_LEAST_FOLD_NS = 100_000
_LEAST_LIKELY_WAIT_NS = 1_000_000_000

_Period = tuple[int, int]


class Fold(NamedTuple):
    """A time in which the turn only waited, which the timeline draws as a narrow band.

    `start` and `end` are real times, and `at` and `until` are places on the axis, all in
    nanoseconds. It is not `certain` if it is a long step that could ask a person, and may only have
    been slow.
    """

    start: int
    end: int
    at: int
    until: int
    certain: bool


class Clock:
    def __init__(self, turn: Turn) -> None:
        spans = list(all_spans(turn.roots))
        self.start = min(span.start for span in spans)
        self.end = max(max(span.start, span.end) for span in spans)
        waits = {span: _known_waits(span, turn) for span in spans}
        known = [period for periods in waits.values() for period in periods]
        idle = _idle_times(spans, {span: waits[span] or _likely_waits(span) for span in spans})
        busy = self.end - self.start - sum(end - start for start, end in idle)
        width = max(int(busy * _FOLD_SHARE), _LEAST_FOLD_NS)
        self.folds: list[Fold] = []
        for start, end in idle:
            if end - start > 2 * width:
                at = self.place(start)
                certain = any(began < end and start < ended for began, ended in known)
                self.folds.append(Fold(start, end, at, at + width, certain))

    def place(self, time: int) -> int:
        index = bisect_right(self.folds, time, key=lambda fold: fold.start)
        if not index:
            return time - self.start
        start, end, at, until, _ = self.folds[index - 1]
        if time >= end:
            return until + time - end
        return at + (until - at) * (time - start) // (end - start)


def waited(span: Span, turn: Turn) -> float | None:
    """The seconds that this very span waited, and not one below it, if the trace tells them."""
    if (seconds := span.amount(WAITED)) is not None:
        return seconds
    pauses = turn.history[span].pauses
    if not pauses or any(turn.history[child].pauses for child in span.children):
        return None
    return sum(end - start for start, end in pauses) / 1e9


def waits_itself(span: Span) -> bool:
    """Whether this span waits for a person, and is not merely above one that does."""
    parked = [each.attributes.get(PARKED) for each in (span, *span.children)]
    return bool(parked[0]) and not any(parked[1:])


def _known_waits(span: Span, turn: Turn) -> list[_Period]:
    if pauses := turn.history[span].pauses:
        return pauses
    if (seconds := span.amount(WAITED)) is not None:
        return [(span.start, span.start + int(min(seconds, span.seconds) * 1e9))]
    return [(span.start, span.end)] if waits_itself(span) else []


def _likely_waits(span: Span) -> list[_Period]:
    """Guess at a wait, for a trace of release 0.1.0 with no journal, which did not record it."""
    asked = (
        span.text("weir.guard") == "approval"
        or span.text("error.type") in ("Denied", "Expired")
        or span.name == "step question"
    )
    end = span.children[0].start if span.children else span.end
    return [(span.start, end)] if asked and end - span.start > _LEAST_LIKELY_WAIT_NS else []


def _idle_times(spans: list[Span], waits: dict[Span, list[_Period]]) -> list[_Period]:
    """When something waited for a person, and no other branch worked."""
    waiting: Counter[int] = Counter()
    working: Counter[int] = Counter()
    for span in spans:
        for start, end in waits[span]:
            waiting[start] += 1
            waiting[max(start, end)] -= 1
        if not waits[span] and not span.children:
            working[span.start] += 1
            working[max(span.start, span.end)] -= 1
    idle: list[_Period] = []
    waiters = workers = 0
    for start, end in pairwise(sorted(waiting.keys() | working.keys()) if waiting else ()):
        waiters, workers = waiters + waiting[start], workers + working[start]
        if waiters and not workers:
            joined = idle.pop()[0] if idle and idle[-1][1] == start else start
            idle.append((joined, end))
    return idle
