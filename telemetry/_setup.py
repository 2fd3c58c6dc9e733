"""OpenTelemetry's SDK, set up for Weir."""

import atexit
import logging
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Self

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import TracerProvider

from weir.bus._internal import require_count
from weir.bus.errors import ConfigError

from ._file import FileExporter
from ._otlp import Endpoint, setting
from ._processors import Outlet

logger = logging.getLogger("weir.telemetry")

_FILE_WAIT_S = 60.0


class Telemetry:
    """Sets up OpenTelemetry providers that send to a file or a collector, for `bus.observe`.

    Neither provider is made global. Use it in a `with` block, or call `close`.

    Args:
        otlp: The URL of a collector, for spans and metrics. Port 4317 means gRPC and any other
            HTTP, unless `OTEL_EXPORTER_OTLP_PROTOCOL` says otherwise. With `None`, the standard
            `OTEL_*` variables name the collector, if there is one.
        file: A file to write the spans to, as OTLP JSON. It replaces an earlier trace, but no other
            kind of file. With `None`, no file is written.
        max_queued: The most spans that wait for each destination. Further ones are dropped, and
            counted in `lost_spans`.

    Raises:
        ConfigError: The URL or an `OTEL_*` variable is invalid, or the file cannot be used.
    """

    tracer_provider: TracerProvider | None
    """The provider of spans, or `None` if there is neither a file nor a collector."""
    meter_provider: MeterProvider | None
    """The provider of metrics, or `None` if there is no collector for them."""

    def __init__(
        self,
        *,
        otlp: str | None = None,
        file: str | os.PathLike[str] | None = None,
        max_queued: int = 20_000,
    ) -> None:
        require_count("max_queued", max_queued)
        try:
            self._set_up(otlp, file, max_queued)
        except ValueError as error:
            raise ConfigError(f"Correct the OTEL_* settings: {error}") from None
        atexit.register(self.close)

    def _set_up(
        self, otlp: str | None, file: str | os.PathLike[str] | None, max_queued: int
    ) -> None:
        self._collector, metrics = Endpoint.find("traces", otlp), Endpoint.find("metrics", otlp)
        spans_out = self._collector and self._collector.exporter()
        metrics_out = metrics and metrics.exporter()
        self._file = (
            None if file is None else Outlet(str(file), FileExporter(Path(file)), max_queued)
        )
        self._otlp = Outlet(str(self._collector), spans_out, max_queued) if spans_out else None
        self._outlets = [outlet for outlet in (self._file, self._otlp) if outlet]
        self._closed = False

        resource = Resource.create()
        if str(resource.attributes[SERVICE_NAME]).startswith("unknown_service"):
            resource = Resource.create({SERVICE_NAME: "weir"})
        self.tracer_provider = self.meter_provider = None
        if self._outlets:
            self.tracer_provider = TracerProvider(resource=resource, shutdown_on_exit=False)
            for outlet in self._outlets:
                self.tracer_provider.add_span_processor(outlet)
        if metrics_out:
            readers = [PeriodicExportingMetricReader(metrics_out)]
            self.meter_provider = MeterProvider(readers, resource, shutdown_on_exit=False)

    @property
    def lost_spans(self) -> int:
        """How many spans were dropped or refused. One that two destinations lost counts twice."""
        return sum(outlet.lost for outlet in self._outlets)

    def jaeger_link(self, trace_id: str) -> str | None:
        """The URL of a trace in Jaeger, or `None` if there is no collector.

        Jaeger is assumed to be at `WEIR_JAEGER_URL`, or else on port 16686 of the collector's host.
        """
        if self._collector is None:
            return None
        site = setting("WEIR_JAEGER_URL") or f"http://{self._collector.host}:16686"
        return f"{site.rstrip('/')}/trace/{trace_id}"

    def close(self, timeout: float = 3.0) -> None:
        """Send what is queued, and shut down. This blocks the thread, and also runs at exit.

        Args:
            timeout: Seconds to wait for the collector. What it has not taken by then is lost.
        """
        if self._closed:
            return
        self._closed = True
        atexit.unregister(self.close)
        waits: list[tuple[Callable[[], object], float]] = [
            (outlet.shutdown, _FILE_WAIT_S if outlet is self._file else timeout)
            for outlet in self._outlets
        ]
        if self.meter_provider:
            waits.append((self.meter_provider.shutdown, timeout))
        # The SDK's own shutdown would wait half a minute for a collector that has stalled.
        began = time.monotonic()
        threads = [(threading.Thread(target=stop, daemon=True), wait) for stop, wait in waits]
        for thread, _ in threads:
            thread.start()
        for thread, wait in threads:
            thread.join(max(began + wait - time.monotonic(), 0))
        for outlet in self._outlets:
            outlet.abandon()
            if lost := outlet.lost:
                remedy = "the disk has room" if outlet is self._file else "a collector runs there"
                logger.warning(
                    "%d spans did not reach %s. Check that %s.", lost, outlet.name, remedy
                )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()
