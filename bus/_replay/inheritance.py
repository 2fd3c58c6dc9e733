"""What a fork is told of its parent's effects, from before and after the point where they part."""

import time
from collections.abc import Iterator, Sequence
from itertools import islice

from msgspec.structs import replace

from .._app.fork import EarlierEffect
from .._effects.ledger import MAX_EFFECTS, EffectRecord, SavedLedger, effect_id, idempotency_key
from .format import Ended, Intent, Parts, Snapshot, TurnEntry

_MAX_LINES = 20  # of one subject, since the snapshot holds them and is written often


class Inheritance:
    def __init__(self, id: str, parts: Parts, turn: int, copied: Sequence[TurnEntry]) -> None:
        """The fork goes on in `turn`, of which it has `copied` these entries."""
        self._id, self._parts, self._turn = id, parts, turn
        self._passed = {entry.path for entry in copied if isinstance(entry, Ended)}
        self._calls = [
            (number, intent, ended)
            for number, (_, entries) in parts.turns().items()
            for intent, ended in _calls_in(entries)
        ]

    def with_key(self, entry: TurnEntry) -> TurnEntry:
        """In the fork's journal, the key no longer follows from the session's id."""
        if isinstance(entry, Intent) and entry.effect == "idempotent":
            return replace(entry, key=self._key_of(entry))
        return entry

    def effects(self) -> tuple[EarlierEffect, ...]:
        """The latest of each kind."""
        lineage = self._parts.value("standing", Snapshot).lineage
        own = (EarlierEffect(i.subject, i.effect, _line(i, ended)) for _, i, ended in self._calls)
        kinds: dict[tuple[str, str | None], list[EarlierEffect]] = {}
        for each in (*(lineage.effects if lineage else ()), *own):
            kinds.setdefault((each.subject, each.effect), []).append(each)
        return tuple(each for alike in kinds.values() for each in alike[-_MAX_LINES:])

    def records(self, *, reuse: bool) -> list[EffectRecord]:
        """The `once` keys that are taken, and with `reuse` the idempotency keys to use again."""
        stored = self._parts.values("effects", EffectRecord | None)
        stored += self._parts.value("ledger", SavedLedger).effects.values()
        done = (each for each in stored if each and each.state in ("done", "unclaimed"))
        taken = [
            replace(each, state="done", unconfirmed=False, hold=None)
            for each in done
            if each.once is not None
        ]
        room = (MAX_EFFECTS - len(taken)) // 2
        return [*taken, *islice(self._repeatable(), room if reuse else 0)]

    def _repeatable(self) -> Iterator[EffectRecord]:
        """No result is handed on, since a call such as a click can mean another act by now."""
        for number, intent, _ in self._calls:
            ahead = number == self._turn and intent.path not in self._passed
            if ahead and intent.effect == "idempotent":
                yield EffectRecord(
                    effect_id(self._id, intent.path, intent.digest), "unclaimed", number,
                    intent.actor, intent.path, "", intent.subject, intent.digest, intent.subject,
                    time.time(), key=self._key_of(intent),
                )  # fmt: skip

    def _key_of(self, intent: Intent) -> str:
        return intent.key or idempotency_key(self._id, intent.path, intent.digest)


def _calls_in(entries: Sequence[TurnEntry]) -> list[tuple[Intent, Ended | None]]:
    """Those from before a restart too, since they were made all the same."""
    calls: list[tuple[Intent, Ended | None]] = []
    unended: dict[str, int] = {}
    for entry in entries:
        if isinstance(entry, Intent):
            unended[entry.path] = len(calls)
            calls.append((entry, None))
        elif isinstance(entry, Ended) and (index := unended.pop(entry.path, None)) is not None:
            calls[index] = calls[index][0], entry
    return calls


def _line(intent: Intent, ended: Ended | None) -> str:
    if ended is None:
        return f"{intent.subject} began at {intent.path}, and may have taken effect"
    line = ended.irreversible.get(intent.path, intent.subject)
    return f"{line} ({'failed' if ended.failure else 'done'} at {intent.path})"
