"""Where OTLP goes, from a URL or the standard variables. Each transport is imported when used."""

import os
import re
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from weir.bus.errors import ConfigError

Signal = Literal["traces", "metrics"]

_GRPC_PORT = 4317
_EXPORTERS = {
    "traces": ("trace_exporter", "OTLPSpanExporter"),
    "metrics": ("metric_exporter", "OTLPMetricExporter"),
}


@dataclass(frozen=True)
class Endpoint:
    signal: Signal
    url: str
    grpc: bool

    @classmethod
    def find(cls, signal: Signal, url: str | None) -> Self | None:
        """`None` if nothing asks for this signal to be sent."""
        own = f"OTEL_EXPORTER_OTLP_{signal.upper()}"
        exporters = setting(f"OTEL_{signal.upper()}_EXPORTER") or ""
        wanted = "otlp" in exporters.lower()
        if exporters and not wanted and (url is None or signal == "metrics"):
            return None
        protocol = setting(f"{own}_PROTOCOL") or setting("OTEL_EXPORTER_OTLP_PROTOCOL")
        exact = setting(f"{own}_ENDPOINT") if url is None else None
        if url is None:
            url = exact or setting("OTEL_EXPORTER_OTLP_ENDPOINT")
        if url is None and not wanted:
            return None
        if protocol not in (None, "grpc", "http/protobuf"):
            raise ConfigError(f"The OTLP protocol is {protocol!r}. Use grpc or http/protobuf.")
        if url is None:
            url = f"http://localhost:{_GRPC_PORT if protocol == 'grpc' else 4318}"
        if protocol == "grpc" and re.fullmatch(r"[\w.-]+:\d{1,5}", url):
            secure = (setting("OTEL_EXPORTER_OTLP_INSECURE") or "").lower() != "true"
            url = f"{'https' if secure else 'http'}://{url}"
        port = _port_of(url)
        grpc = protocol == "grpc" if protocol else port == _GRPC_PORT
        if not (grpc or exact):
            url = f"{url.rstrip('/').removesuffix('/v1/traces')}/v1/{signal}"
        return cls(signal, url, grpc)

    @property
    def host(self) -> str:
        host = urlsplit(self.url).hostname or ""
        return f"[{host}]" if ":" in host else host

    def __str__(self) -> str:
        """The host and port, without any password or token that the URL holds."""
        return urlsplit(self.url).netloc.rpartition("@")[2]

    def exporter(self) -> Any:
        """Make the SDK's exporter, which reads headers, certificates and timeouts by itself."""
        module, name = _EXPORTERS[self.signal]
        package = f"opentelemetry.exporter.otlp.proto.{'grpc' if self.grpc else 'http'}"
        try:
            return getattr(import_module(f"{package}.{module}"), name)(endpoint=self.url)
        except Exception as error:
            raise ConfigError(f"Correct the OTEL_EXPORTER_OTLP_* settings: {error}") from None


def setting(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None


def _port_of(url: str) -> int | None:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname:
            return parts.port
    except ValueError:
        pass
    raise ConfigError(
        f"{url!r} is not an OTLP address. Write http://127.0.0.1:4318 for HTTP, "
        "or http://127.0.0.1:4317 for gRPC."
    )
