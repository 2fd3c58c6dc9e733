"""OTLP JSON, as one object or as a collector's JSON Lines, read into trees."""

import codecs
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import msgspec

from weir.bus.errors import ConfigError

from ._span import Span, all_spans

MAX_FILE_BYTES = 500_000_000

_Nanos = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]


class _Otlp(msgspec.Struct, rename="camel"):
    pass


class _Value(_Otlp):
    string_value: str | None = None
    int_value: Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)] | None = None
    double_value: float | None = None
    bool_value: bool | None = None
    array_value: "_Array | None" = None

    def plain(self) -> Any:
        if self.array_value:
            return [value.plain() for value in self.array_value.values]
        scalars = (self.string_value, self.int_value, self.double_value, self.bool_value)
        value = next((scalar for scalar in scalars if scalar is not None), None)
        return str(value) if isinstance(value, float) and not abs(value) < 1e300 else value


class _Array(_Otlp):
    values: list[_Value] = []


class _Attribute(_Otlp):
    key: str
    value: _Value | None = None


class _Status(_Otlp):
    code: int | str = 0
    message: str = ""


class _Span(_Otlp):
    trace_id: str
    span_id: str
    parent_span_id: str | None = None
    name: str = ""
    start_time_unix_nano: _Nanos = 0
    end_time_unix_nano: _Nanos = 0
    attributes: list[_Attribute] = []
    status: _Status | None = None


class _Scope(_Otlp):
    spans: list[_Span] = []


class _Resource(_Otlp):
    scope_spans: list[_Scope] = []


class _Traces(_Otlp):
    resource_spans: list[_Resource]


_DECODER = msgspec.json.Decoder(_Traces, strict=False)  # OTLP writes large numbers as strings


def read_traces(*paths: str | os.PathLike[str]) -> list[Span]:
    """Read trace files, and return their root spans, oldest first, each with its `children`.

    A root is a span that has no parent in these files. A span that is in several files counts once.

    Args:
        *paths: Files of OTLP JSON, of up to 500 MB each. A file is one object, as `Telemetry`
            writes it, or a collector's JSON Lines.

    Raises:
        ConfigError: A file cannot be read, is not a trace, or holds no spans.
    """
    found = {(s.trace_id, s.span_id): s for path in paths for s in _spans_in(Path(path))}
    ordered = sorted(found.values(), key=lambda span: span.start_time_unix_nano)
    spans = {(span.trace_id, span.span_id): _convert(span) for span in ordered}
    roots: list[Span] = []
    for span in ordered:
        parent = spans.get((span.trace_id, span.parent_span_id or ""))
        (parent.children if parent else roots).append(spans[span.trace_id, span.span_id])
    if sum(1 for _ in all_spans(roots)) < len(spans):
        raise ConfigError("The trace is damaged: a span is its own ancestor. Record it again.")
    return roots


def _convert(span: _Span) -> Span:
    failed = span.status and span.status.code in (2, "2", "STATUS_CODE_ERROR")
    return Span(
        span.trace_id,
        span.name,
        span.start_time_unix_nano,
        span.end_time_unix_nano,
        {a.key: a.value.plain() for a in span.attributes if a.value},
        span.status.message if span.status and failed else None,
    )


def _spans_in(path: Path) -> list[_Span]:
    spans = [
        span
        for traces in _objects(path, _read(path))
        for resource in traces.resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
    ]
    if not spans:
        raise ConfigError(f"{path} holds no spans. Record some with `weir run --trace FILE`.")
    return spans


def _objects(path: Path, data: bytes) -> Iterator[_Traces]:
    lines = data.splitlines()
    first = next((line.strip() for line in lines if line.strip()), b"")
    one_a_line = first.startswith(b"{") and first.endswith(b"}")
    for number, text in enumerate(lines if one_a_line else [data], 1):
        try:
            if text.strip():
                yield _DECODER.decode(text)
        except (ValueError, RecursionError) as error:
            place = f"{path}, line {number}," if number > 1 else path
            raise ConfigError(
                f"{place} is not an OTLP JSON trace: {str(error)[:200]}. "
                "Record one with `weir run --trace FILE`."
            ) from None


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            too_large = os.fstat(file.fileno()).st_size > MAX_FILE_BYTES
            data = b"" if too_large else file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}.") from None
    if too_large or len(data) > MAX_FILE_BYTES:
        raise ConfigError(f"{path} is over {MAX_FILE_BYTES:,} bytes. Record fewer sessions.")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # as PowerShell redirects
        return data.decode("utf-16", errors="replace").encode()
    return data.removeprefix(codecs.BOM_UTF8)
