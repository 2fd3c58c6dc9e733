"""Spans. All text on its way to one passes through `annotate` or `mark_failed`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Literal, get_args

from opentelemetry import metrics, trace
from opentelemetry.context import attach, detach
from opentelemetry.trace import INVALID_SPAN, Span, SpanKind, StatusCode, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from opentelemetry.util.types import AttributeValue

from .._messages.failures import text_of
from ..errors import ConfigError, Waiting, WeirError
from .metrics import Metrics

if TYPE_CHECKING:
    from .frame import Frame

Recording = Literal["digests", "payloads", "prompts"]

_W3C = TraceContextTextMapPropagator()


class Observer:
    """`tracer` and `metrics` are `None` while nobody listens, since even a no-op span is costly."""

    def __init__(
        self,
        tracer_provider: trace.TracerProvider | None = None,
        meter_provider: metrics.MeterProvider | None = None,
        record: Recording = "payloads",
    ) -> None:
        if record not in get_args(Recording):
            raise ConfigError(f"record is {record!r}. Use one of {get_args(Recording)}.")
        if tracer_provider and not hasattr(tracer_provider, "get_tracer"):
            raise ConfigError("observe takes providers, such as telemetry.tracer_provider.")
        self.record = record
        self.tracer = tracer_provider.get_tracer("weir") if tracer_provider else None
        self.metrics = Metrics(meter_provider.get_meter("weir")) if meter_provider else None

    def find_global_providers(self) -> None:
        """Look for OpenTelemetry's global providers, which the host may set at any time."""
        if not self.tracer and _listens(type(tracers := trace.get_tracer_provider())):
            self.tracer = tracers.get_tracer("weir")
        if not self.metrics and _listens(type(meters := metrics.get_meter_provider())):
            self.metrics = Metrics(meters.get_meter("weir"))


def silent_observer(tracers: trace.TracerProvider | None = None) -> Observer:
    """An observer that reports all content to `tracers`, if any, and nothing to the host."""
    return Observer(tracers or trace.NoOpTracerProvider(), metrics.NoOpMeterProvider(), "prompts")


@cache
def _listens(provider: type) -> bool:
    """Whether a provider is a real one. Those in OpenTelemetry's API package are placeholders."""
    return not provider.__module__.startswith(("opentelemetry.tr", "opentelemetry.metrics"))


def start_span(frame: Frame, name: str, kind: SpanKind) -> Span:
    session = frame.session
    if tracer := session.bus.observer.tracer:
        place = {"weir.session": session.id, "weir.path": frame.path}
        return tracer.start_span(name, kind=kind, attributes=place)
    return INVALID_SPAN


class in_span:
    """Give `frame` a span of its own, which is the current one for the `with` block."""

    __slots__ = ("_frame", "_token")

    def __init__(self, frame: Frame, name: str, kind: SpanKind) -> None:
        self._frame = frame
        frame.span = start_span(frame, name, kind)

    def __enter__(self) -> None:
        span = self._frame.span
        self._token = None if span is INVALID_SPAN else attach(set_span_in_context(span))

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._token:
            detach(self._token)
            if error:
                mark_failed(self._frame, self._frame.span, error)
            self._frame.span.end()


def traceparent(otherwise: Span = INVALID_SPAN) -> str:
    """The current span as a W3C `traceparent`, for work that goes on in another process."""
    carrier: dict[str, str] = {}
    current = trace.get_current_span()
    span = current if current.get_span_context().is_valid else otherwise
    _W3C.inject(carrier, set_span_in_context(span))
    return carrier.get("traceparent", "")


@contextmanager
def under(parent: str) -> Iterator[None]:
    token = attach(_W3C.extract({"traceparent": parent})) if parent else None
    try:
        yield
    finally:
        if token:
            detach(token)


def annotate(frame: Frame, span: Span, attributes: Mapping[str, AttributeValue | None]) -> None:
    if span.is_recording():
        secrets = frame.session.secrets
        if known := {key: value for key, value in attributes.items() if value is not None}:
            span.set_attributes(secrets.redact(known) if secrets.values else known)


def mark_failed(frame: Frame, span: Span, error: BaseException) -> None:
    if isinstance(frame.recorder.suspended, Waiting):
        span.set_attribute("weir.parked", True)
    elif span.is_recording():
        span.set_attribute("error.type", type(error).__name__)
        span.set_status(StatusCode.ERROR, text_for_span(frame, error))


def text_for_span(frame: Frame, error: BaseException) -> str:
    """What a span says of an error.

    Only a `WeirError` gives its text, since others are unchecked.
    """
    if isinstance(error, WeirError) and frame.session.bus.observer.record != "digests":
        return frame.session.secrets.redact_text(text_of(error))[:1_000]
    return type(error).__name__ if isinstance(error, Exception) else "Cancelled"
