"""A stored session's spans, made again by a replay, with the times that its journal holds."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import anyio

from weir.bus import Bus, _internal
from weir.bus._internal import StoredTurn
from weir.bus.errors import ConfigError, Diverged

from ._memory import SpansInMemory
from ._span import Span, all_spans

TIMEOUT_S = 30.0

_OF_THE_REPLAY = ("weir.replayed", "weir.queued_s", "weir.not_as_sent")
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
    by_number = {turn.number: turn for turn in turns}
    roots = [root for root in memory.roots(id) if turn_of(root) in by_number]
    for root in roots:
        _restore(root, by_number[turn_of(root)])
    if changed := sum("weir.changed" in span.attributes for span in all_spans(roots)):
        calls = "one model call is" if changed == 1 else f"{changed:,} model calls are"
        notice = notice or f"The code has changed since this ran: {calls} not rebuilt as sent."
    return Rebuilt(roots, notice)


def turn_of(span: Span) -> int:
    return int(span.text("weir.path").partition("/")[0])


def _restore(root: Span, turn: StoredTurn) -> None:
    for _, span in root.walk():
        span.attributes = _facts(span, turn)
    if turn.began_at:
        ends = [time for timing in turn.timings.values() for time in timing if time]
        latest = time.time() if turn.status == "running" else max(ends, default=turn.began_at)
        _retime(root, turn, int(turn.began_at * _NANOS), int(latest * _NANOS))


def _facts(span: Span, turn: StoredTurn) -> dict[str, Any]:
    facts = {key: value for key, value in span.attributes.items() if key not in _OF_THE_REPLAY}
    path = span.text("weir.path")
    # A replay parks wherever the record ends, whatever ended it.
    if turn.status not in ("waiting", "in_doubt") and facts.pop("weir.parked", False):
        facts |= {"weir.running": True} if turn.status == "running" else {}
    if path in turn.inherited:
        facts["weir.inherited"] = True
    elif differing := span.attributes.get("weir.not_as_sent"):
        facts["weir.changed"] = (
            f"This is not what the model was sent: its {' and '.join(differing)} were different. "
            "The code has changed since, or a secret in them has been hidden."
        )
    if answers := [each for each in turn.answers if each.question.path == path]:
        facts["weir.waited_s"] = answers[-1].at - answers[0].question.asked_at
        facts |= {"weir.answered_by": by} if (by := answers[-1].answer.by) else {}
    return facts | ({} if turn.began_at else {"weir.untimed": True})


def _retime(span: Span, turn: StoredTurn, earliest: int, latest: int) -> None:
    """What the journal has no times for, such as a reply, follows its sibling and takes none."""
    own = None if span.kind == "reply" else turn.timings.get(span.text("weir.path"))
    span.start = at = int(own.start * _NANOS) if own else earliest
    span.start -= int((span.amount("weir.waited_s") or 0) * _NANOS)
    for child in span.children:
        _retime(child, turn, at, latest)
        at = max(at, child.end)
    unended = span.attributes.keys() & {"weir.parked", "weir.running"}
    span.end = max(int(own.end * _NANOS), at) if own and own.end else latest if unended else at
    span.start = min([span.start, *(child.start for child in span.children)])
