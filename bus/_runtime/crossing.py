"""One message at one gate, and the event, metrics and span that tell of it."""

import hashlib
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from opentelemetry.trace import Span

from .._app.actor import Actor
from .._app.topology import Gate
from .._messages.artifacts import Artifacts
from .._messages.attachments import Attachment, File
from .._messages.doubt import may_have_acted, unsure
from .._messages.failures import capped_copy, first_cause, text_of
from .._messages.message import gave_up
from .._messages.schema import Delivery
from .._messages.text import size_of
from ..errors import ActorFailed, CapExceeded, SchemaViolation, UndeclaredCall, WeirError
from ..events import Crossing
from . import tracing
from .frame import Frame
from .tasks import log_failure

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


def attach(
    store: Artifacts, actor: Actor[Any, Any], files: Sequence[File | Attachment]
) -> tuple[Attachment, ...]:
    """Store the files of a request to `actor`, and give the references that go with it."""
    if files and isinstance(actor, Actor) and not actor.boundary.attachments:
        raise SchemaViolation(
            f"{actor.name} takes no attachments. Leave them out, or change its boundary."
        )
    return store._attach(files)


def cross_failure(frame: Frame, gate: Gate, raised: BaseException) -> Delivery:
    """What a handler raises crosses too, or an error would be a way round the cap."""
    whole = as_weir_error(frame, raised)
    error = fitted(frame, gate, whole)
    if may_have_acted(raised) and not may_have_acted(error):
        unsure(error)
    size = size_of(text_of(whole))
    clipped = size > gate.cap.bytes
    return Delivery(error, text_of(error).encode(), "clipped" if clipped else "passed", size)


def as_weir_error(frame: Frame, raised: BaseException) -> WeirError:
    """Any other exception is a crash, whose traceback goes to the log."""
    if isinstance(raised := first_cause(raised), WeirError):
        return raised
    name = frame.sender.name
    log_failure(f"{name} crashed at {frame.path}", raised, frame.session.secrets)
    return ActorFailed(f"{name} raised {type(raised).__name__}: {text_of(raised)}")


def fitted(frame: Frame, gate: Gate, error: WeirError) -> WeirError:
    redact = frame.session.secrets.redact_text
    return capped_copy(error, gate.cap.bytes, redact, frame.irreversible_steps)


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
        declared = not isinstance(outcome, UndeclaredCall)  # any name can be made up at run time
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


def is_watched(frame: Frame) -> bool:
    session = frame.session
    return bool(
        session.readers.streams or session.bus.observer.metrics or frame.span.is_recording()
    )


def reason_for(frame: Frame, error: BaseException) -> str:
    if isinstance(error, Exception):
        return frame.session.secrets.redact_text(text_of(error))[:_REASON_CHARS]
    return "The sender was cancelled."
