"""A stored session's spans, made again by a replay, with the times that its journal holds."""

import time
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import anyio

from weir.bus import Bus, WeirError, _internal
from weir.bus._internal import StoredTurn
from weir.bus.errors import (
    Cancelled,
    Closed,
    ConfigError,
    DeadlineExceeded,
    Diverged,
    JournalError,
    NotFound,
    Overloaded,
)

from ._memory import SpansInMemory
from ._span import Span, all_spans

TIMEOUT_S = 30.0

_OF_THE_REPLAY = ("weir.replayed", "weir.queued_s", "weir.not_as_sent")
_ERRORS_OF_A_CUT = ("CancelledError", "DeadlineExceeded")
_CHANGE = "The code has changed since, or a secret has been hidden that was not yet known."
_OVERTAKEN = "Later turns ran while this one waited, and a replay can only run it after them."
_COPIED = "The parent of this fork made the call, under its own instructions."
_NANOS = 1_000_000_000


class Rebuilt(NamedTuple):
    """`roots` hold all content, prompts included. `notice` says what is wrong with them."""

    roots: list[Span]
    notice: str | None


async def rebuild(bus: Bus, id: str, turns: Sequence[StoredTurn]) -> Rebuilt:
    (memory := SpansInMemory()).watch(id)
    notice: str | None = f"Its replay was stopped after {TIMEOUT_S:g} s, so only a part is shown."
    try:
        with anyio.move_on_after(TIMEOUT_S):
            await _internal.replay_to(bus, id, memory.own_provider())
            notice = None
    except (Diverged, ConfigError) as error:
        notice = f"The code has changed since this ran, so only a part can be rebuilt. {error}"
    except (Closed, JournalError, NotFound, Overloaded):
        raise
    except WeirError as error:  # as when its dependencies do not open
        notice = f"Its replay failed, so only a part is shown. {error}"
    by_number = {turn.number: turn for turn in turns}
    roots = [root for root in memory.roots(id) if turn_of(root) in by_number]
    overtaken = {turn.number for turn, later in pairwise(turns) if _overtook(later, turn)}
    for root in roots:
        _restore(root, by_number[turn_of(root)], turn_of(root) in overtaken)
    own = (span for span in all_spans(roots) if "weir.inherited" not in span.attributes)
    if changed := [turn_of(span) for span in own if "weir.changed" in span.attributes]:
        calls = "One model call is" if len(changed) == 1 else f"{len(changed):,} model calls are"
        why = _OVERTAKEN if overtaken.issuperset(changed) else _CHANGE
        notice = notice or f"{calls} not rebuilt as sent. {why}"
    return Rebuilt(roots, notice)


def turn_of(span: Span) -> int:
    return int(span.text("weir.path").partition("/")[0])


def _overtook(later: StoredTurn, earlier: StoredTurn) -> bool:
    """Whether the `later` turn began while the `earlier` one waited for a person."""
    answered = any(each.at > (later.began_at or 0) for each in earlier.answers)
    return answered or earlier.status in ("waiting", "in_doubt")


def _restore(root: Span, turn: StoredTurn, overtaken: bool) -> None:
    for _, span in root.walk():
        span.attributes = _facts(span, turn, overtaken)
    if isinstance(turn.error, Cancelled | DeadlineExceeded):
        _restore_error(root, turn)
    if turn.began_at:
        ends = [time for timing in turn.timings.values() for time in timing if time]
        latest = time.time() if turn.status == "running" else max(ends, default=turn.began_at)
        _retime(root, turn, int(turn.began_at * _NANOS), int(latest * _NANOS))


def _restore_error(root: Span, turn: StoredTurn) -> None:
    """Give a turn that was cancelled or timed out its recorded error.

    A replay ends such a turn with an error of its own, or parks it if it was waiting for a person.
    """
    if root.text("weir.path") == f"{turn.number}/{turn.actor}":
        root.error = str(turn.error)
        root.attributes = {**root.attributes, "error.type": type(turn.error).__name__}
        for _, span in root.walk():
            span.children = [child for child in span.children if not _reports_parking(child)]


def _reports_parking(span: Span) -> bool:
    return span.kind == "reply" and span.text("weir.type") == "Waiting"


def _is_cut_too_early(span: Span, turn: StoredTurn) -> bool:
    """Whether the replay stopped a request before delivery, although its receiver had begun work.

    A replay cuts a call short as soon as the record has no further result for it. The journal does
    not note a delivery, so one is assumed in a cancelled turn, or if a step began below the call.
    """
    if span.verdict != "refused" or span.text("error.type") not in _ERRORS_OF_A_CUT:
        return False
    below = f"{span.text('weir.path')}/"
    return isinstance(turn.error, Cancelled) or any(p.startswith(below) for p in turn.timings)


def _facts(span: Span, turn: StoredTurn, overtaken: bool) -> dict[str, Any]:
    facts = {key: value for key, value in span.attributes.items() if key not in _OF_THE_REPLAY}
    path = span.text("weir.path")
    # A replay parks wherever the record ends, whatever ended it.
    if turn.status not in ("waiting", "in_doubt") and facts.pop("weir.parked", False):
        facts |= {"weir.running": True} if turn.status == "running" else {}
    if _is_cut_too_early(span, turn):
        facts["weir.verdict"] = "passed"
        facts.pop("weir.reason", None)
    if path in turn.inherited:
        facts["weir.inherited"] = True
    if differing := span.attributes.get("weir.not_as_sent"):
        parts = " and ".join(differing)
        why = _COPIED if path in turn.inherited else _OVERTAKEN if overtaken else _CHANGE
        facts["weir.changed"] = f"This is not what the model was sent: its {parts} differed. {why}"
    if answers := [each for each in turn.answers if each.question.path == path]:
        facts["weir.waited_s"] = answers[-1].at - answers[0].question.asked_at
        facts |= {"weir.answered_by": by} if (by := answers[-1].answer.by) else {}
    return facts | ({} if turn.began_at else {"weir.untimed": True})


def _retime(span: Span, turn: StoredTurn, earliest: int, latest: int) -> None:
    """Give the span and those below it the times that the journal recorded.

    One that has no recorded times, such as a reply, follows its sibling and lasts no time.
    """
    own = None if span.kind == "reply" else turn.timings.get(span.text("weir.path"))
    span.start = at = int(own.start * _NANOS) if own else earliest
    span.start -= int((span.amount("weir.waited_s") or 0) * _NANOS)
    for child in span.children:
        _retime(child, turn, at, latest)
        at = max(at, child.end)
    unended = span.attributes.keys() & {"weir.parked", "weir.running"}
    span.end = max(int(own.end * _NANOS), at) if own and own.end else latest if unended else at
    span.start = min([span.start, *(child.start for child in span.children)])
