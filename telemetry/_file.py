"""A trace file: one OTLP JSON object, which is valid JSON again after every batch."""

import os
from collections.abc import Sequence
from pathlib import Path

import msgspec
from opentelemetry.exporter.otlp.json.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from weir.bus.errors import ConfigError

_OPENING, _CLOSING = b'{"resourceSpans":[', b"]}\n"


class FileExporter(SpanExporter):
    """Writes spans to `path`. An earlier trace there stays until there is a span to replace it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._end = 0  # the offset at which the spans written so far end
        try:
            if path.exists() and not path.is_file():
                raise ConfigError(f"{path} is not a regular file. Name one, such as trace.json.")
            self._is_new = not path.exists()
            self._file = open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b", 0)  # noqa: SIM115
        except OSError as error:
            raise ConfigError(f"The trace cannot be written to {path}: {error.strerror}.") from None
        if (start := self._file.read(100)) and b"resourceSpans" not in start:
            self._file.close()
            raise ConfigError(
                f"{path} exists, and is not a trace. Name another file, or remove it."
            )

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        resources = msgspec.json.encode(encode_spans(spans).to_dict()["resourceSpans"])[1:-1]
        data = (b"," if self._end else _OPENING) + resources
        if not (self._end or self._is_new):
            self._path.chmod(0o600)
        self._file.seek(self._end)
        if self._file.write(data + _CLOSING) < len(data + _CLOSING):
            self._file.seek(self._end)
            self._file.write(_CLOSING if self._end else _OPENING + _CLOSING)
            self._file.truncate()
            raise OSError("the disk is full")
        self._file.truncate()
        self._end += len(data)
        return SpanExportResult.SUCCESS

    def shutdown(self) -> None:
        self._file.close()
        if self._is_new and not self._end:
            self._path.unlink(missing_ok=True)
