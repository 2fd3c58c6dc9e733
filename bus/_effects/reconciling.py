"""Settling a doubt without a person: by the record of a scope, or by asking the call's target."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

import anyio
import msgspec

from .._app.actor import AnyContext
from .._messages.failures import text_of
from .._messages.text import clip
from .._runtime.frame import Frame
from .._runtime.recorder import NO_RECORDER
from .._runtime.tasks import log_failure
from .claims import Claim, Hold, doubted
from .codec import Codec
from .ledger import EffectRecord, Ledger

Reconcile = Callable[[AnyContext], Awaitable[Any]]

_PROBLEM_BYTES = 400


async def try_to_settle(
    record: EffectRecord, frame: Frame, ledger: Ledger, own: Reconcile | None
) -> None:
    """Settle an effect in doubt if a scope's claim or a reconcile function can tell how it ended.

    `own` is the reconcile function of the step at `frame`, if that step is making the same call.
    """
    session = frame.session
    if record.hold:
        await _learn_from_scope(record, record.hold, frame, ledger)
    if not (ledger.in_doubt(record) and (reconcile := ledger.reconcilers.get(record.id, own))):
        return
    where = {"path": record.path, "lane": record.lane, "digest": record.digest, "pins": record.pins}
    try:
        kept = result = await ask_target(reconcile, frame, record.since, **where)
        # Other sessions will read the result, so any secret in it has to be known first.
        if record.hold:
            session.secrets.learn(result)
        if frame.recorder.durable or record.hold:
            kept = Codec(Any, "Its result").encode(result)
    except Exception as error:
        log_failure(f"reconciling {record.path} failed", error, session.secrets)
        why = f"Its reconcile function raised {type(error).__name__}: {text_of(error)}"
        if ledger.in_doubt(record):
            ledger.enter(record, problem=clip(session.secrets.redact(why), _PROBLEM_BYTES))
    else:
        ledger.settle(record, result is not None, kept)


async def ask_target(reconcile: Reconcile, frame: Frame, since: float, **first_call: Any) -> Any:
    """Run a reconcile function, unrecorded, in a frame with these fields of the first call."""
    there = replace(
        frame, parent=frame, recorder=NO_RECORDER, counters=None, irreversible=None, **first_call
    )
    ctx, delay = frame.session.owner.context(there), frame.session.bus.limits.reconcile_delay
    result = await reconcile(ctx)
    # The call may still be on its way, so "no" counts only after a while.
    if result is None and (wait := since + delay - time.time()) > 0:
        await anyio.sleep(min(wait, delay))
        result = await reconcile(ctx)
    return result


async def _learn_from_scope(record: EffectRecord, hold: Hold, frame: Frame, ledger: Ledger) -> None:
    claim = await frame.session.read_record(hold.at, Claim)
    # If the key was never taken, or has been freed, the call did not happen.
    if not claim or claim.token != hold.token:
        ledger.settle(record, False, None)
    elif claim.result:
        ledger.settle(record, True, msgspec.Raw(claim.result))
    # The claim still says "running" because the process that made it has died.
    elif claim.state == "running" and ledger.in_doubt(record):
        ledger.tell_scope(record, doubted)
