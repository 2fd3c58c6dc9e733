"""What a fork is told of its parent's effects, from before and after the point where they part."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from .._app.fork import EarlierCall
from .._effects.ledger import EffectRecord, SavedLedger, idempotency_key
from .format import Answered, Ended, Intent, Parts, TurnEntry


def calls_of(
    id: str, turns: Iterable[Sequence[TurnEntry]], answers: Sequence[Answered]
) -> Iterator[EarlierCall]:
    settled = {a.question.path: a.answer.granted for a in answers if a.question.kind == "doubt"}
    for entries in turns:
        for intent, ended in _calls_in(entries):
            subject, path, digest = intent.subject, intent.path, intent.digest
            key = intent.key or idempotency_key(id, path, digest)
            what = ended.irreversible.get(path, subject) if ended else subject
            line = f"{what} (at {path}, {_outcome(ended, settled.get(path))})"
            yield EarlierCall(subject, intent.effect, path, digest, intent.pins, key, line)


def taken_keys(parts: Parts) -> Iterator[EffectRecord]:
    """The `once` keys that the parent has used. Scoped keys are left out, as the scope has them."""
    stored = parts.values("effects", EffectRecord | None)
    for record in (*stored, *parts.value("ledger", SavedLedger).effects.values()):
        took_effect = record and record.state in ("done", "unclaimed")
        if took_effect and record.once is not None and not record.hold:
            yield replace(record, state="done", unconfirmed=False)


def _calls_in(entries: Sequence[TurnEntry]) -> list[tuple[Intent, Ended | None]]:
    """Pair each intent with its ending.

    Calls from before a restart count, as they were made too.
    """
    calls: list[tuple[Intent, Ended | None]] = []
    unended: dict[str, int] = {}
    for entry in entries:
        if isinstance(entry, Intent):
            unended[entry.path] = len(calls)
            calls.append((entry, None))
        elif isinstance(entry, Ended) and (index := unended.pop(entry.path, None)) is not None:
            calls[index] = calls[index][0], entry
    return calls


def _outcome(ended: Ended | None, happened: bool | None) -> str:
    """Say how a call ended. An error, such as a timeout, does not show that it had no effect."""
    if ended and not ended.failure:
        return "done"
    if happened is None:
        return "with no result, so it may have taken effect"
    return f"which a person says {'took' if happened else 'had no'} effect"
