"""Deciding whether a step needs a person's approval, and what that person is shown."""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING

from .._messages.failures import text_of
from ..errors import ActorFailed, WeirError
from ..events import Question
from .duplicates import unconfirmed_effects
from .questions import Asking
from .trust import doubts_about

if TYPE_CHECKING:
    from .step import StepRun


async def approval_question(step: StepRun, asking: Asking) -> Question | None:
    """The approval that the step needs at this moment, or `None` if it can run without one."""
    said: object = step.approval is not None
    if step.approval and step.approval.rule:
        try:
            said = step.approval.rule(step.input, step.ctx)
            said = await said if inspect.isawaitable(said) else said
        except WeirError:
            raise
        except Exception as error:
            why = f"{type(error).__name__}: {text_of(error)}"
            raise ActorFailed(f"Not run: the approval rule raised {why}") from error
    lines = [f"Already done, unknown to the caller: {r.line}" for r in unconfirmed_effects(step)]
    lines += doubts_about(step.trusted, step.subject, step.frame) if step.trusted else []
    warning = fork_warning(step)
    # Those lines quote other calls and their results, and only staff can judge them.
    to_user = bool(step.approval and step.approval.to_user and not (lines or warning))
    if not (said or lines or warning):
        if not asking.was_asked:
            return None
        lines.append("Things have changed since this was last shown.")
    details = "\n".join([*lines, *([said] if isinstance(said, str) else []), *warning]).strip()
    expires = step.approval.expires if step.approval else None
    return asking.compose("approval", step.subject, step.input, details, expires, to_user=to_user)


def fork_warning(step: StepRun) -> list[str]:
    """The lines to show a person before a fork's step changes anything outside.

    A fork acts on the same outside systems as its parent, so each such step needs an approval.
    """
    lineage = step.frame.session.lineage
    if not (lineage and Asking(step.frame, step.ledger).can_wait):
        return []
    if step.guarded or (step.effect == "idempotent" and not key_of_parent(step)):
        return lineage.warning(step.subject, step.effect, step.frame.digest)
    return []


def key_of_parent(step: StepRun) -> str:
    """The idempotency key with which a fork's ancestor made this same call, or empty."""
    frame, lineage = step.frame, step.frame.session.lineage
    path = frame.origin or frame.path
    return lineage.key_for(path, frame.digest, step.pins_digest) if lineage else ""
