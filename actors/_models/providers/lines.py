"""The JSON objects in a stream of server-sent events, or of lines.

The SDKs build a validated model of every chunk, which costs more than all the rest of a call.
"""

import json

import msgspec

from ..failures import StreamError
from .request import Json

MAX_LINE_BYTES = 16 * 2**20
MAX_STREAM_BYTES = 128 * 2**20
DONE: Json = {"type": "[DONE]"}

_decode = msgspec.json.Decoder(Json).decode


class Lines:
    """Splits bytes, not text, since a text splitter also breaks at U+2028 inside a string."""

    def __init__(self) -> None:
        self._partial = bytearray()
        self._total = 0

    def feed(self, chunk: bytes) -> list[Json]:
        """The objects that `chunk` completes. Comments and events' names are passed over."""
        self._total += len(chunk)
        whole, newline, rest = chunk.rpartition(b"\n")
        lines = (bytes(self._partial) + whole).splitlines() if newline else []
        if newline:
            self._partial.clear()
        self._partial += rest
        if len(self._partial) > MAX_LINE_BYTES or self._total > MAX_STREAM_BYTES:
            raise StreamError(
                f"the response ran past {MAX_LINE_BYTES:,} bytes in one line, "
                f"or {MAX_STREAM_BYTES:,} in all"
            )
        objects = []
        for line in lines:
            if line.startswith(b"data:"):
                if data := line[5:].strip():
                    objects.append(_parse(data))
            elif line.startswith(b"{"):
                objects.append(_parse(line))
        return objects

    def end(self) -> list[Json]:
        """Parse a last line that has no newline. If it is not valid JSON, the stream was cut."""
        try:
            return self.feed(b"\n")
        except StreamError:
            return []


def _parse(data: bytes) -> Json:
    try:
        return _decode(data)
    except (ValueError, RecursionError):
        return DONE if data == b"[DONE]" else _parse_leniently(data)


def _parse_leniently(data: bytes) -> Json:
    """Parse JSON that holds NaN or half a character, and replace those so it can be sent back."""
    try:
        value = json.loads(data.decode(errors="replace"), parse_constant=lambda _: None)
        return _decode(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    except (ValueError, RecursionError):
        raise StreamError(f"the stream holds {data[:80]!r}, not JSON", "server_error") from None
