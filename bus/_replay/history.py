"""A stored session's turns as people read them, with no need to run it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from dataclasses import replace as replace_field
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from .._app.fork import Lineage
from .._messages.attachments import Attachment
from .._messages.secrets import Secrets
from ..errors import WeirError
from .format import (
    Answered,
    Began,
    Ended,
    Parts,
    Pins,
    Placed,
    Snapshot,
    TurnEntry,
    ending_of,
    since_restart,
)
from .reading import secrets_in
from .store import SessionStatus, Store


class Timing(NamedTuple):
    """Seconds since the epoch. A call or a step that has not ended has no `end`."""

    start: float
    end: float | None


@dataclass(frozen=True)
class StoredTurn:
    """One stored turn, with placeholders for secrets.

    If its reply gave up, its status is `failed` and it has no `error`. `pins` are those that code
    had set when it began. `timings` are by path, and a journal of format 1 has none. `inherited`
    are the paths that a fork has copied.
    """

    number: int
    actor: str
    request: Any
    attachments: tuple[Attachment, ...]
    pins: dict[str, Any]
    status: SessionStatus
    reply: Any
    error: WeirError | None
    began_at: float | None
    answers: list[Answered]
    timings: dict[str, Timing]
    inherited: frozenset[str]


@dataclass(frozen=True)
class StoredSession:
    turns: list[StoredTurn]
    pins: dict[str, Any]
    spent: dict[str, float]
    lineage: Lineage | None
    secrets: int
    """How many secrets the session had when it was read."""


async def stored_session(store: Store, id: str, read: StoredSession | None = None) -> StoredSession:
    """Read a session's turns.

    Given an earlier `read`, its ended turns are not read again, unless the session has since learnt
    a secret that they may have to hide.
    """
    first = Parts(id, await store.read(id, ["standing", "secrets", *["lineage"] * (not read)]))
    if lineage := read.lineage if read else first.lineage():
        # The ancestors' calls can be many, and only a running step needs them.
        lineage = replace(lineage, calls=())
    earlier = read.turns if read and read.secrets == len(secrets_in(first).values) else []
    ended = {t.number: t for t in earlier if t.status in ("done", "failed")}
    numbers = range(1, first.value("standing", Snapshot).turns + 1)
    names = ["standing", "secrets", "answers", *(f"turn {n}" for n in numbers if n not in ended)]
    parts = Parts(id, await store.read(id, names))
    snapshot, secrets = parts.value("standing", Snapshot), secrets_in(parts)
    answers = defaultdict[int, list[Answered]](list)
    for answered in parts.values("answers", Answered):
        answers[answered.question.turn].append(answered.redacted(secrets))
    turns = {n: replace_field(turn, answers=answers[n]) for n, turn in ended.items()} | {
        number: _turn(number, began, entries, snapshot, lineage, answers[number], secrets)
        for number, (began, entries) in parts.turns().items()
    }
    pins = secrets.redact(snapshot.default_pins | snapshot.pins)
    in_order, lineage = [turns[n] for n in sorted(turns)], secrets.redact(lineage)
    return StoredSession(in_order, pins, snapshot.spent, lineage, len(secrets.values))


async def stored_turns(store: Store, id: str) -> list[StoredTurn]:
    return (await stored_session(store, id)).turns


def _turn(
    number: int,
    began: Began,
    entries: Sequence[TurnEntry],
    snapshot: Snapshot,
    lineage: Lineage | None,
    answers: list[Answered],
    secrets: Secrets,
) -> StoredTurn:
    ending, left = ending_of(entries), snapshot.open.get(number)
    error = secrets.redact(ending.failure).as_weir_error() if ending and ending.failure else None
    pins = entries[0].pins if entries and isinstance(entries[0], Pins) else {}
    copied = len(entries) if lineage and number in lineage.copied else 0
    if lineage and number == lineage.fork.turn:
        copied = lineage.entries
    return StoredTurn(
        number,
        began.actor,
        secrets.redact(msgspec.json.decode(began.request)),
        secrets.redact(began.attachments),
        secrets.redact(pins | began.pins),
        left.status if left else "failed" if error or (ending and ending.gave_up) else "done",
        secrets.redact(msgspec.json.decode(ending.reply)) if ending else None,
        error,
        began.at,
        answers,
        dict(_timings(began.at, since_restart(entries))) if began.at else {},
        frozenset(entry.path for entry in entries[:copied] if isinstance(entry, Ended)),
    )


def _timings(began_at: float, entries: Sequence[TurnEntry]) -> Iterator[tuple[str, Timing]]:
    starts: dict[str, float] = {}
    for entry in entries:
        if isinstance(entry, Ended):
            start = starts.get(entry.path, began_at) if not entry.subject else None
            end = began_at + entry.t
            yield entry.path, Timing(start or end - entry.took, end)
        elif isinstance(entry, Placed) and entry.path not in starts:
            starts[entry.path] = began_at + entry.t
            yield entry.path, Timing(starts[entry.path], None)
