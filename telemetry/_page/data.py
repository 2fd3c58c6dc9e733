"""What the views are given, as plain JSON values."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from .._cost import cost_by_role
from .._influence import Influence, influences_of
from .._span import Span, all_spans
from .clock import Clock, waited, waits_itself
from .trouble import Trouble, cut_in, failure_of
from .turns import PARKED, Turn, turns_in


def turns_of(roots: Sequence[Span]) -> list[dict[str, Any]]:
    """One item for each turn, for `TraceView.show`. The spans can be any part of a growing trace.

    A turn that waited for a person and ran again is one item, which has each piece of work once.
    `session` and `turn` are `None` for an item whose spans are not Weir's.
    """
    return [_turn(turn) for turn in turns_in(roots)]


def _turn(turn: Turn) -> dict[str, Any]:
    clock, influence = Clock(turn), Influence(turn.roots)
    walked = [item for root in turn.roots for item in root.walk()]
    parents = {child: span for _, span in walked for child in span.children}
    untimed = any(span.attributes.get("weir.untimed") for _, span in walked)
    places = _places_by_order(turn) if untimed else _places_by_time(turn, clock)
    spans = [
        {
            "id": turn.history[span].id,
            "name": span.name,
            "kind": span.kind,
            "depth": depth,
            "start": (span.start - clock.start) / 1e9,
            "seconds": span.seconds,
            "at": places[span][0],
            "until": places[span][1],
            "error": span.error,
            "facts": span.attributes,
            **_marks(span, parents.get(span), turn, influence),
        }
        for depth, span in walked
    ]
    folds = [
        {"at": at / 1e9, "until": until / 1e9, "seconds": (end - start) / 1e9, "certain": certain}
        for start, end, at, until, certain in clock.folds
    ]
    return {
        "id": turn.id,
        "session": turn.session,
        "turn": turn.number,
        "trace_id": turn.roots[0].trace_id,
        "untimed": untimed,
        "seconds": (clock.end - clock.start) / 1e9,
        "folds": [] if untimed else folds,
        "costs": [asdict(cost) for cost in cost_by_role(turn.roots)],
        "spans": spans,
        **_ending(turn),
    }


def _places_by_time(turn: Turn, clock: Clock) -> dict[Span, tuple[float, float]]:
    return {
        span: (clock.place(span.start) / 1e9, clock.place(max(span.start, span.end)) / 1e9)
        for span in all_spans(turn.roots)
    }


def _places_by_order(turn: Turn) -> dict[Span, tuple[float, float]]:
    places: dict[Span, tuple[float, float]] = {}
    for index, span in reversed(list(enumerate(all_spans(turn.roots)))):
        places[span] = index, places[span.children[-1]][1] if span.children else index + 1
    return places


def _marks(span: Span, parent: Span | None, turn: Turn, influence: Influence) -> dict[str, Any]:
    """The span's marks that are not empty. `echoed` means that its reply shows the same failure."""
    unguarded, failure = influence.unguarded(span), failure_of(span, parent)
    replies = (child for child in span.children if child.kind == "reply")
    marks = {
        "trouble": failure or (Trouble("no guard") if unguarded else cut_in(span)),
        "echoed": failure and any(failure_of(reply, span) for reply in replies),
        "waiting": waits_itself(span),
        "waited": waited(span, turn),
        "replays": turn.history[span].replays,
        "read": influences_of(span),
        "carries": influence.carried_by(span),
        "unguarded": unguarded,
    }
    return {
        key: list(value) if isinstance(value, Trouble) else value
        for key, value in marks.items()
        if value
    }


def _ending(turn: Turn) -> dict[str, str | None]:
    """The turn's `status` and `failure`. `status` is `None` if the turn's request is missing."""
    spans = list(all_spans(turn.roots))
    top = next((span for span in spans if span.text("weir.path").count("/") == 1), None)
    failure = top and failure_of(top, None)
    if any(span.attributes.get(PARKED) for span in spans):
        status = "waiting"
    elif any(span.attributes.get("weir.running") for span in spans):
        status = "running"
    else:
        status = "failed" if failure else "done" if top else ""
    return {"status": status or None, "failure": failure.word if failure else None}
