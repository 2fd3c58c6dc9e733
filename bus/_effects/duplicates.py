"""Finding the other calls that a step would repeat, or competes with under one `once` key."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .ledger import EffectRecord, digest
from .waiting import WaitingStep

if TYPE_CHECKING:
    from .step import StepRun

_SUPERSEDED = "A later request has corrected it. Do not make the call again."


def duplicate_of(step: StepRun) -> EffectRecord | None:
    """The earlier effect whose result this step should get in place of running, if any."""
    found = [record for record in _unclaimed(step) if is_same_call(step, record)]
    found += (each for each in step.ledger.with_once(step.once) if _shares_once_keys(step, each))
    return min(found, key=lambda record: record.path != step.frame.path, default=None)


def unconfirmed_effects(step: StepRun) -> list[EffectRecord]:
    """The effects that took place unknown to their callers, which a person has yet to be shown.

    Their order has to survive a restart, because a question's id is a digest of what it shows.
    """
    unseen = (record for record in _unclaimed(step) if record.unconfirmed and step.guarded)
    return sorted(unseen, key=lambda record: (record.since, record.id))


def is_same_call(step: StepRun, record: EffectRecord) -> bool:
    """Whether an effect is this same call. At another path, its pins have to be equal too."""
    same = record.path == step.frame.path or record.shown in ("", digest(step.shown))
    return same and record.digest == step.frame.digest and _shares_once_keys(step, record)


def supersede_rivals(step: StepRun) -> None:
    """Of two different calls under one `once` key, withdraw the one from the earlier turn."""
    frame = step.frame
    for path, other in _rivals(step):
        if other.digest != frame.digest:
            older = (path, other.turn) if other.turn < frame.turn else (frame.path, frame.turn)
            step.ledger.withdraw(*older, frame.sender.name, _SUPERSEDED)


def wake_rivals(step: StepRun) -> None:
    """Wake the parked turns that wait under this step's `once` key, so that they get its result."""
    if step.once is not None and step.frame.recorder.durable:
        for path, other in _rivals(step):
            step.ledger.end_wait(path, other.turn)


def _unclaimed(step: StepRun) -> list[EffectRecord]:
    """The unclaimed effects, except those whose own step is running and will claim them."""
    if not (unclaimed := step.ledger.in_state("unclaimed")):
        return []
    others = {(f.path, f.digest) for f in step.frame.session.steps if f is not step.frame}
    return [record for record in unclaimed if (record.path, record.digest) not in others]


def _shares_once_keys(step: StepRun, record: EffectRecord) -> bool:
    topology = step.frame.session.bus.topology
    if step.scoped_key and record.hold and record.hold.scope != step.scoped_key.at.scope:
        return False
    return topology.share_once_keys(step.subject, record.actor, step.frame.sender.name)


def _rivals(step: StepRun) -> list[tuple[str, WaitingStep]]:
    """The steps of other turns that wait under this step's `once` key, with their paths."""
    frame, share_keys = step.frame, step.frame.session.bus.topology.share_once_keys
    return [
        (path, other)
        for path, other in step.ledger.waiting.steps.items()
        if other.once == step.once and other.turn != frame.turn
        if share_keys(step.subject, other.actor, frame.sender.name)
    ]
