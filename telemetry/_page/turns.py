"""Spans as turns, in which work that a journal ran again appears once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from .._span import Span, all_spans
from .._tree import place_of

PARKED = "weir.parked"
REPLAYED = "weir.replayed"
WAITED = "weir.waited_s"

_Key = tuple[str, int]
_Found = list[tuple[Span, Span | None]]  # each with its parent in the file


@dataclass(eq=False, slots=True)
class History:
    """What the recorded copies of one span say. `pauses` are the waits between its runs."""

    id: str
    pauses: list[tuple[int, int]] = field(default_factory=list)
    replays: int = 0


@dataclass(eq=False, slots=True)
class Turn:
    """One turn's spans, merged into new `Span` objects so that the given ones stay unchanged.

    `session` and `number` are `None` for a trace's spans that belong to no single turn.
    """

    id: str
    session: str | None
    number: int | None
    roots: list[Span]
    history: dict[Span, History]


def turns_in(roots: Sequence[Span]) -> list[Turn]:
    """Group spans into turns, by session, oldest first, and then by number.

    Any span may be missing from `roots`.
    """
    groups: dict[str, tuple[_Key | None, _Found]] = {}
    latest: dict[_Key, str] = {}
    for (trace_id, key), found in _by_trace_and_turn(roots).items():
        if key is None:
            id = trace_id
        elif key not in latest:
            id = latest[key] = f"{key[0]}/{key[1]}"
        elif _continues(groups[latest[key]][1], found):
            id = latest[key]
        else:  # with no journal, a later session can have the same id
            id = latest[key] = f"{key[0]}/{key[1]}/{trace_id}"
        groups.setdefault(id, (key, []))[1].extend(found)
    turns = []
    for id, (key, found) in groups.items():
        session, number = key or (None, None)
        turns.append(Turn(id, session, number, *_merge(found)))
    turns.sort(key=lambda turn: turn.roots[0].start)
    rank: dict[str, int] = {}
    for turn in turns:
        rank.setdefault(turn.session or turn.id, len(rank))
    return sorted(turns, key=lambda turn: (rank[turn.session or turn.id], turn.number or 0))


def _by_trace_and_turn(roots: Sequence[Span]) -> dict[tuple[str, _Key | None], _Found]:
    """Group spans by trace and turn. The host's own join the turn if their trace has only one."""
    owners: dict[Span, _Key | None] = {}
    parents: dict[Span, Span] = {}
    keys: defaultdict[str, set[_Key]] = defaultdict(set)
    for span in all_spans(sorted(roots, key=lambda root: root.start)):
        parents.update(dict.fromkeys(span.children, span))
        above = owners[parents[span]] if span in parents else None
        owners[span] = key = _key_of(span) or above
        if key:
            keys[span.trace_id].add(key)
    groups: defaultdict[tuple[str, _Key | None], _Found] = defaultdict(list)
    for span, key in owners.items():
        known = keys[span.trace_id]
        owner = key or (next(iter(known)) if len(known) == 1 else None)
        groups[span.trace_id, owner].append((span, parents.get(span)))
    return groups


def _key_of(span: Span) -> _Key | None:
    session, path = place_of(span)
    number = path.partition("/")[0]
    return (session, int(number)) if number.isdecimal() and len(number) < 16 else None


def _continues(earlier: _Found, later: _Found) -> bool:
    """Whether `later`, from another trace, resumes the same turn and does not just reuse its id.

    A resumed turn gets a trace of its own if its first part was not traced.
    """
    ended = any(s.kind == "reply" and s.text("weir.path").count("/") == 1 for s, _ in earlier)
    return not ended or any(span.attributes.get(REPLAYED) for span, _ in later)


def _merge(found: _Found) -> tuple[list[Span], dict[Span, History]]:
    history: dict[Span, History] = {}
    merged: dict[Span, Span] = {}
    for id, copies in _copies(sorted((span for span, _ in found), key=lambda span: span.start)):
        span, history[span] = _as_one(id, copies)
        merged.update(dict.fromkeys(copies, span))
    by_id = {past.id: span for span, past in history.items()}
    roots: list[Span] = []
    placed: set[Span] = set()
    for copy, above in found:
        if (span := merged[copy]) not in placed:
            placed.add(span)
            parent = merged.get(above) if above else None
            if _key_of(span):
                parent = _parent_by_path(span, parent, by_id)
            (parent.children if parent else roots).append(span)
    # Only a damaged file can make a span its own ancestor. It is then shown at the top.
    for span in history.keys() - set(all_spans(roots)):
        span.children = []
        roots.append(span)
    for span in reversed(list(all_spans(roots))):
        _cover_children(span)
    for span in all_spans(roots):
        for child in span.children:
            _name_actor(child, span)
    return sorted(roots, key=lambda span: span.start), history


def _copies(spans: Sequence[Span]) -> Iterator[tuple[str, list[Span]]]:
    """The spans of each piece of work, under an id that stays the same as the turn grows."""
    places: defaultdict[str, list[list[Span]]] = defaultdict(list)
    for span in spans:
        if not _key_of(span):
            places[f"{span.name} at {span.start}"].append([span])
            continue
        times = places[span.text("weir.path") + " (reply)" * (span.kind == "reply")]
        if not times or any(_is_done_again(earlier, span) for earlier in times[-1]):
            times.append([])
        times[-1].append(span)
    for place, times in places.items():
        for count, copies in enumerate(times, 1):
            yield (place if count == 1 else f"{place} ({count})"), copies


def _is_done_again(earlier: Span, later: Span) -> bool:
    """After a crash or a restart, work can really be done twice, and then both times are shown."""
    if not (_really_ran(earlier) and _really_ran(later)) or later.text("weir.result_of"):
        return False
    if earlier.kind in ("request", "reply"):
        return earlier.kind == later.kind == "reply" and _differ(earlier, later)
    paid = earlier.count("weir.attempts") > 0
    return paid or (earlier.error is None and bool(earlier.text("weir.effect")))


def _differ(one: Span, other: Span) -> bool:
    """Whether two replies differ, in what both have. They may be recorded at different levels."""
    pairs = ((one.text(key), other.text(key)) for key in ("weir.type", "weir.payload"))
    return any(first and second and first != second for first, second in pairs)


def _really_ran(span: Span) -> bool:
    return not (span.attributes.get(PARKED) or span.attributes.get(REPLAYED))


def _as_one(id: str, copies: Sequence[Span]) -> tuple[Span, History]:
    """Merge the copies of a span. It starts with the first, and has the facts of the real run."""
    ended = [copy for copy in copies if not copy.attributes.get(PARKED)]
    real = [copy for copy in ended if _really_ran(copy)]
    # A copy that was cut short, by a shutdown for example, gives way to the one that finished.
    finished = [copy for copy in real if copy.error == real[-1].error]
    chosen = (finished or ended or copies[-1:])[0]
    runs = copies[: copies.index(chosen) + 1]
    facts: dict[str, Any] = {}
    for copy in runs[:-1]:
        facts |= copy.attributes
    for passing in (PARKED, REPLAYED, "error.type", "weir.running", "weir.stop"):
        facts.pop(passing, None)
    facts |= chosen.attributes
    if "weir.queued_s" in runs[0].attributes:
        facts["weir.queued_s"] = runs[0].attributes["weir.queued_s"]
    _name_operation(chosen.name, facts)
    pauses = [
        (before.end, after.start)
        for before, after in pairwise(runs)
        if before.attributes.get(PARKED) and before.end < after.start
    ]
    replays = sum(bool(copy.attributes.get(REPLAYED)) for copy in copies if copy is not chosen)
    span = Span(chosen.trace_id, chosen.name, runs[0].start, chosen.end, facts, chosen.error)
    return span, History(id, pauses, replays)


def _name_operation(name: str, facts: dict[str, Any]) -> None:
    """Fill in a call's attributes from its name, since a replayed or unfinished call lacks them."""
    operation, _, subject = name.partition(" ")
    key = {"chat": "gen_ai.request.model", "execute_tool": "gen_ai.tool.name"}.get(operation)
    if key and "weir.path" in facts:
        facts.setdefault("gen_ai.operation.name", operation)
        facts.setdefault(key, subject)


def _name_actor(span: Span, parent: Span) -> None:
    if span.kind in ("model", "tool") and not span.agent:
        actor = parent.receiver or parent.agent
        span.attributes = {**span.attributes, **({"gen_ai.agent.name": actor} if actor else {})}


def _parent_by_path(span: Span, parent: Span | None, by_id: dict[str, Span]) -> Span | None:
    """The span's parent, or if that is missing the nearest span above it by path.

    A span is exported when it ends, so a growing trace often lacks the parent.
    """
    if parent and parent is not span:
        return parent
    path = span.text("weir.path")
    if span.kind != "reply":
        path = path.rpartition("/")[0]
    while path and path not in by_id:
        path = path.rpartition("/")[0]
    return by_id.get(path)


def _cover_children(span: Span) -> None:
    """Stretch a span over its children, since one of its own runs can be missing from the trace."""
    if not span.children:
        return
    span.children.sort(key=lambda child: child.start)
    span.start = min(span.start, span.children[0].start)
    end = max(child.end for child in span.children)
    if span.attributes.get(PARKED) and end > span.end:
        waits = any(child.attributes.get(PARKED) for child in span.children)
        if not waits:
            span.attributes = {key: v for key, v in span.attributes.items() if key != PARKED}
        span.end = end
