"""The way from an ended span to an exporter. No session ever waits on it."""

import logging
import threading
from collections.abc import Iterator, Sequence

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

logger = logging.getLogger("weir.telemetry")

_SUCCESS = SpanExportResult.SUCCESS
_REQUEST_CHARS = 900_000  # at four bytes each, still within the 4 MiB that gRPC servers take


class WithoutStrandsSpans(SpanProcessor):
    """A span processor that passes every span on unchanged.

    It is kept for programs written for release 0.1.0, whose agents ran inside Strands. Weir's
    agents make none of Strands' spans, so there is nothing to filter.

    Args:
        processor: The processor that gets the spans.
    """

    def __init__(self, processor: SpanProcessor) -> None:
        self._processor = processor

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        """Pass on a span that has started."""
        self._processor.on_start(span, parent_context)

    def on_end(self, span: ReadableSpan) -> None:
        """Pass on a span that has ended."""
        self._processor.on_end(span)

    def shutdown(self) -> None:
        """Shut down the wrapped processor."""
        self._processor.shutdown()

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """Flush the wrapped processor, and return whether it finished in time.

        Args:
            timeout_millis: How long to wait, in milliseconds.
        """
        return self._processor.force_flush(timeout_millis)


class Outlet(SpanProcessor):
    """A batching processor that counts what it loses, which the SDK's own does not."""

    def __init__(self, name: str, exporter: SpanExporter, max_queued: int) -> None:
        self.name = name
        self._max_queued = max_queued
        self._lock = threading.Lock()
        self._queued = self._lost = 0
        self._abandoned = False
        self._exporter = exporter
        self._batches = BatchSpanProcessor(
            _Counted(self),
            max_queue_size=max_queued + 1,
            max_export_batch_size=min(512, max_queued),
        )

    @property
    def lost(self) -> int:
        with self._lock:
            return self._lost + self._queued * self._abandoned

    def on_end(self, span: ReadableSpan) -> None:
        if not span.context.trace_flags.sampled:
            return
        with self._lock:
            room = self._queued < self._max_queued
            self._queued += room
        if room:
            self._batches.on_end(span)
        else:
            self._lose(1, "it is too slow, and its queue is full")

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return self._batches.force_flush(timeout_millis)

    def shutdown(self) -> None:
        self._batches.shutdown()  # type: ignore[no-untyped-call]
        self._exporter.shutdown()

    def abandon(self) -> None:
        """Count what is still queued as lost, and send no more."""
        self._abandoned = True

    def _send(self, spans: Sequence[ReadableSpan]) -> None:
        for part in _parts(spans):
            sent, why = False, "it did not take them"
            try:
                sent = not self._abandoned and self._exporter.export(part) is _SUCCESS
            except Exception as error:
                why = f"{type(error).__name__}: {error}"
            if not sent:
                self._lose(len(part), why, were_queued=True)
            else:
                with self._lock:
                    self._queued -= len(part)

    def _lose(self, count: int, why: str, *, were_queued: bool = False) -> None:
        with self._lock:
            first = not (self._lost or self._abandoned)
            self._lost += count
            self._queued -= count * were_queued
        if first:
            logger.warning("Spans for %s are being lost: %s.", self.name, why)


class _Counted(SpanExporter):
    def __init__(self, outlet: Outlet) -> None:
        self._outlet = outlet

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        self._outlet._send(spans)
        return _SUCCESS


def _parts(spans: Sequence[ReadableSpan]) -> Iterator[list[ReadableSpan]]:
    """Split a batch by size. The SDK goes by count, and a collector refuses too large a request."""
    part: list[ReadableSpan] = []
    chars = 0
    for span in spans:
        size = sum(len(v) for v in (span.attributes or {}).values() if isinstance(v, str))
        if part and chars + size > _REQUEST_CHARS:
            yield part
            part, chars = [], 0
        part.append(span)
        chars += size
    if part:
        yield part
