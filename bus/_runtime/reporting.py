"""The event, metrics and span that report each crossing."""

from __future__ import annotations

import hashlib
from typing import TYPE_CHECKING, Literal, NamedTuple

from opentelemetry.trace import Span, SpanKind

from .._app.topology import Gate
from .._messages.failures import text_of
from .._messages.message import gave_up
from .._messages.schema import Delivery
from ..errors import CapExceeded, UndeclaredCall
from ..events import Crossing
from . import tracing
from .frame import Frame

if TYPE_CHECKING:
    from .call import ActorCall

_REASON_CHARS = 1_000


class Way(NamedTuple):
    """Where a message was going. `gate` is `None` if the call was not declared."""

    operation: Literal["ask", "tell", "publish", "reply"]
    sender: str
    receiver: str
    gate: Gate | None


def report_request(call: ActorCall, outcome: Delivery | BaseException) -> None:
    if _is_watched(frame := call.frame):
        way = Way(call.verb, call.caller.name, call.actor.name, call.request_gate)
        size, waited = len(call.payload), frame.session.loop.time() - call.sent_at
        report(frame, frame.span, way, call.type, outcome, crossed=size, queued_s=waited)


def report_reply(call: ActorCall, sent: object, outcome: Delivery | BaseException) -> None:
    if _is_watched(frame := call.frame):
        way = Way("reply", call.actor.name, call.caller.name, call.route.reply)
        span = tracing.start_span(frame, f"reply to {way.receiver}", SpanKind.PRODUCER)
        report(frame, span, way, type(sent).__name__, outcome)
        span.end()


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
    """Emit the `Crossing` event, count it in the metrics, and describe it on the span.

    `crossed` is the size of a message that passed the gate, and then was not delivered.
    """
    if isinstance(outcome, Delivery):
        size, verdict, before, reason = len(outcome.payload), *outcome[2:], ""
    else:
        size = before = outcome.size if isinstance(outcome, CapExceeded) else crossed
        verdict, reason = "refused", reason_for(frame, outcome)
    operation, sender, receiver, gate = way
    kind: Literal["request", "reply"] = "reply" if operation == "reply" else "request"
    cap, observer = gate.cap.bytes if gate else 0, frame.session.bus.observer
    crossing = Crossing(kind, sender, receiver, type, size, cap, verdict, before, reason, queued_s)
    frame.emit(crossing)
    if observer.metrics:
        # An undeclared receiver can have any name, and a metric's labels must be bounded.
        declared = not isinstance(outcome, UndeclaredCall)
        observer.metrics.crossed(crossing, receiver if declared else "(undeclared)")
    if not span.is_recording():
        return
    span.set_attributes(
        {
            "messaging.system": "weir",
            "messaging.operation.name": operation,
            "messaging.operation.type": "process" if operation in ("ask", "tell") else "send",
            "messaging.destination.name": receiver,
            "messaging.message.conversation_id": frame.session.id,
            "messaging.message.body.size": size,
            "weir.sender": sender,
            "weir.type": type,
            "weir.cap": cap,
            "weir.verdict": verdict,
            "weir.bytes_before": before,
            "weir.queued_s": queued_s,
        }
    )
    if kind == "request" and frame.attachments:
        span.set_attribute("weir.attachments", [each.sha256 for each in frame.attachments])
    if kind == "reply" and isinstance(outcome, Delivery) and gave_up(outcome.value):
        span.set_attribute("weir.gave_up", True)
    if not isinstance(outcome, Delivery):
        span.set_attribute("weir.reason", tracing.text_for_span(frame, outcome))
        tracing.mark_failed(frame, span, outcome)
    elif observer.record == "digests":
        # Redacted first, or a guess at a secret could be tested against the digest.
        shown = frame.session.secrets.redact_text(outcome.payload.decode())
        span.set_attribute("weir.digest", hashlib.sha256(shown.encode()).hexdigest())
    else:
        tracing.annotate(frame, span, {"weir.payload": outcome.payload.decode()})


def _is_watched(frame: Frame) -> bool:
    session = frame.session
    return bool(
        session.readers.streams or session.bus.observer.metrics or frame.span.is_recording()
    )


def reason_for(frame: Frame, error: BaseException) -> str:
    if isinstance(error, Exception):
        return frame.session.secrets.redact_text(text_of(error))[:_REASON_CHARS]
    return "The sender was cancelled."
