"""One message at one gate, in a session: what asks, tells and topics have in common."""

from typing import Literal, NamedTuple

from opentelemetry.trace import Span

from . import _observer
from ._containment import text_of
from ._frame import Frame
from ._schema import Delivery
from ._topology import Gate
from .errors import CapExceeded
from .events import Crossing

_REASON_CHARS = 1_000


class Way(NamedTuple):
    """Where a message was going. It has no `gate` if that way is not declared."""

    operation: Literal["ask", "tell", "publish", "reply"]
    sender: str
    receiver: str
    gate: Gate | None


def cross(
    frame: Frame, gate: Gate, message: object, subject: str, *, may_spill: bool = True
) -> Delivery:
    session = frame.session
    pins = frame.all_pins() if gate.schema.pins else {}
    spill = session.artifacts.put if may_spill else None
    return gate.schema._cross(message, gate.cap, pins, session.secrets, spill, subject)


def report(
    frame: Frame,
    span: Span,
    way: Way,
    type: str,
    outcome: Delivery | BaseException,
    *,
    crossed: int = 0,
    queued_s: float = 0.0,
) -> None:
    """`crossed` is the size of a message that passed the gate, and then was not delivered."""
    result: bytes | BaseException
    if isinstance(outcome, Delivery):
        _, result, verdict, before = outcome
        size, reason = len(result), ""
    else:
        size = before = outcome.size if isinstance(outcome, CapExceeded) else crossed
        result, verdict, reason = outcome, "refused", reason_for(frame, outcome)
    operation, sender, receiver, gate = way
    kind: Literal["request", "reply"] = "reply" if operation == "reply" else "request"
    cap = gate.cap.bytes if gate else 0
    crossing = Crossing(kind, sender, receiver, type, size, cap, verdict, before, reason, queued_s)
    _observer.report(crossing, result, operation, frame, span)


def reason_for(frame: Frame, error: BaseException) -> str:
    if isinstance(error, Exception):
        return frame.session.secrets.redact_text(text_of(error))[:_REASON_CHARS]
    return "The sender was cancelled."
