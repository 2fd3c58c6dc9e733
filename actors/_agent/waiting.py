"""Tells an agent which requests are waiting for a person, and lets it withdraw a waiting call."""

from collections.abc import Callable
from typing import Any

from weir.bus import Context
from weir.bus.lowlevel import Pending, clip

from .._content import label_of
from .._tools.convert import tool
from .._tools.results import ToolFailed

_MAX_SHOWN = 8
_LINE_BYTES = 1_000

RESUMED = "(This request was made before the later ones above, and has waited for a person.)"


@tool(effect="idempotent")
async def withdraw_waiting_call(id: str, ctx: Context) -> str:
    """Withdraw a call that waits for a person, only if the user no longer wants it."""
    if not await ctx.withdraw(id, "The user no longer wants it. Do not make the call again."):
        raise ToolFailed("No call with that id can be withdrawn. It may have gone ahead already.")
    return "It is withdrawn, and will not be done."


def state_of(pending: Pending) -> str:
    """Describe a waiting call without its question, which may be meant for staff alone."""
    if pending.in_doubt:
        state = f"{pending.call} waits until a person has checked whether an action took effect"
    elif pending.call:
        state = f"{pending.call} has not been done, and waits for a person's approval"
    else:
        state = "it waits for a person's answer"
    return f"{state}. Done so far: {'; '.join(pending.done)}" if pending.done else state


def note_of_waiting(prompt: Callable[[Any], str], ctx: Context) -> str:
    """List the waiting requests. The note stays in the history, so it says when it was true."""
    if not (waiting := ctx.waiting):
        return ""
    lines, turn = ["When this request came, other requests had not ended:"], None
    for pending in waiting[-_MAX_SHOWN:]:
        if turn != (turn := pending.turn):
            lines.append(f"- Request: {prompt(ctx.hide_pins(pending.request))}")
            lines += (f"  {label_of(file)}" for file in pending.attachments)
        lines.append(f"  Call id {pending.path!r}: {state_of(pending)}")
    if unshown := len(waiting[:-_MAX_SHOWN]):
        lines.append(f"- {unshown} older calls wait too.")
    return "\n".join(clip(ctx.redact(line), _LINE_BYTES) for line in lines)
