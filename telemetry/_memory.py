"""The spans of a few chosen sessions, kept in memory from the moment that each starts."""

import time
from collections.abc import Sequence
from typing import Any

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, SpanLimits, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.sampling import Decision, Sampler, SamplingResult
from opentelemetry.trace import StatusCode

from ._span import Span

MAX_SESSIONS = 32
MAX_SPANS = 50_000


class SpansInMemory(SpanProcessor, Sampler):
    """Keeps the spans of watched sessions. When full, it forgets the one watched longest ago."""

    def __init__(self) -> None:
        self._spans: dict[object, list[ReadableSpan]] = {}

    def own_provider(self) -> TracerProvider:
        """A provider that records only the watched sessions, so that the others stay cheap."""
        uncut = SpanLimits(max_span_attribute_length=SpanLimits.UNSET)
        provider = TracerProvider(self, shutdown_on_exit=False, span_limits=uncut)
        provider.add_span_processor(self)
        return provider

    def watch(self, session: str) -> None:
        self._spans[session] = self._spans.pop(session, [])
        if len(self._spans) > MAX_SESSIONS:
            self.forget(next(iter(self._spans)))

    def forget(self, session: object) -> None:
        self._spans.pop(session, None)

    def roots(self, session: str) -> list[Span]:
        """The session's spans so far, as trees. One that has not ended has `weir.running`."""
        return _trees(self._spans.get(session, ()))

    def on_start(self, span: ReadableSpan, parent_context: Context | None = None) -> None:
        kept = self._spans.get((span.attributes or {}).get("weir.session"))
        if kept is not None and len(kept) < MAX_SPANS:
            kept.append(span)

    def should_sample(self, *arguments: Any, **named: Any) -> SamplingResult:
        attributes = [*arguments[4:], named.get("attributes")][0] or {}
        if attributes.get("weir.session") in self._spans:
            return SamplingResult(Decision.RECORD_AND_SAMPLE, attributes)
        return SamplingResult(Decision.DROP)

    def get_description(self) -> str:
        return "The sessions that Weir's console shows"


def _trees(kept: Sequence[ReadableSpan]) -> list[Span]:
    """Nest spans by their paths, since a parent may be the app's own span, which is not kept."""
    roots: list[Span] = []
    latest: dict[str, Span] = {}
    now = time.time_ns()
    for each in kept:
        span = _convert(each, now)
        above = path = span.text("weir.path")
        if not (is_reply := span.name.startswith("reply to ")):
            above = above.rpartition("/")[0]
        while above and above not in latest:
            above = above.rpartition("/")[0]
        (latest[above].children if above else roots).append(span)
        if not is_reply:
            latest[path] = span
    return roots


def _convert(span: ReadableSpan, now: int) -> Span:
    attributes = dict(span.attributes or {}) | ({} if span.end_time else {"weir.running": True})
    failed = span.status.status_code is StatusCode.ERROR
    return Span(
        f"{span.context.trace_id:032x}",
        span.name,
        span.start_time or now,
        span.end_time or now,
        {key: list(v) if isinstance(v, tuple) else v for key, v in attributes.items()},
        (span.status.description or "") if failed else None,
    )
