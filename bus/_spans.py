"""How a crossing is reported: as attributes on a span, and as an event."""

from opentelemetry.trace import Span, SpanKind, StatusCode

from ._errors import WeirError, text_of
from ._events import Crossing
from ._state import Frame


def start_span(frame: Frame, name: str, kind: SpanKind = SpanKind.INTERNAL) -> Span:
    span = frame.session.bus.tracer.start_span(name, kind=kind)
    if span.is_recording():
        span.set_attributes({"weir.session": frame.session.id, "weir.path": frame.path})
    return span


def report(crossing: Crossing, payload: bytes | None, frame: Frame, span: Span) -> None:
    frame.emit(crossing)
    if not span.is_recording():
        return
    span.set_attributes(
        {
            "messaging.system": "weir",
            "messaging.destination.name": crossing.receiver,
            "messaging.message.body.size": crossing.bytes,
            "weir.kind": crossing.kind,
            "weir.sender": crossing.sender,
            "weir.type": crossing.type,
            "weir.cap": crossing.cap,
            "weir.verdict": crossing.verdict,
            "weir.bytes_before": crossing.bytes_before,
            "weir.queued_s": crossing.queued_s,
        }
    )
    if payload is not None:
        span.set_attribute("weir.payload", payload.decode())
    if crossing.verdict == "refused":
        span.set_attribute("weir.reason", crossing.reason)
        span.set_status(StatusCode.ERROR, crossing.reason)


def mark_failed(span: Span, error: BaseException) -> None:
    """Only Weir's own errors give their text: any other can hold anything, at any length."""
    if span.is_recording():
        span.set_attribute("error.type", type(error).__name__)
        text = text_of(error) if isinstance(error, WeirError) else type(error).__name__
        span.set_status(StatusCode.ERROR, text)
