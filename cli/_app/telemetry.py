"""Tracing for the commands that run an app."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager

from opentelemetry import trace

from weir.bus import Bus
from weir.bus._internal import recording_of
from weir.telemetry import Telemetry

from .._options import TraceOptions


@contextmanager
def observed(bus: Bus, options: TraceOptions) -> Iterator[Telemetry]:
    """An app that has set up its own tracing keeps it, unless the user asks for some here."""
    logging.getLogger("opentelemetry").setLevel(logging.ERROR)
    # Jaeger refuses metrics. Hide the errors about that, unless the user has asked for metrics.
    for handler in [] if "OTEL_METRICS_EXPORTER" in os.environ else logging.root.handlers:
        handler.addFilter(_not_about_metrics)
    with Telemetry(otlp=options.otlp, file=options.trace) as telemetry:
        tracers, meters = telemetry.tracer_provider, telemetry.meter_provider
        if tracers or meters or options.record:
            bus.observe(tracers, meters, record=options.record or recording_of(bus))
        if tracers and isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
            trace.set_tracer_provider(tracers)  # so that the app's own spans join the trace
        yield telemetry


def _not_about_metrics(record: logging.LogRecord) -> bool:
    return not (record.name.startswith("opentelemetry") and "metric" in record.getMessage())
