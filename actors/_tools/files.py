"""Stores the images and documents in a tool's result, and puts references in their place."""

import dataclasses
from base64 import b64encode
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from typing import Any

import msgspec

from weir.bus import Artifact, CapExceeded, Context, File, SchemaViolation

from .._replies import as_text

_MAX_DEPTH = 3
_FIRST_ITEMS = 32  # so that a result of many rows is not walked


def holds_file(value: object, depth: int = _MAX_DEPTH) -> bool:
    if isinstance(value, File | str):
        return isinstance(value, File)
    inside = islice(_members(value), _FIRST_ITEMS) if depth else ()
    return any(holds_file(member, depth - 1) for member in inside)


def with_references(value: Any, ctx: Context, depth: int = _MAX_DEPTH) -> Any:
    """Store each file in `value`. One that cannot be stored becomes a note, and not an error."""
    if isinstance(value, File):
        try:
            return ctx.artifacts.put(value, evictable=True)
        except (CapExceeded, SchemaViolation) as refusal:
            return f"[A file is left out. {refusal}]"
    if not holds_file(value, depth):
        return value
    if isinstance(value, list | tuple):
        return [with_references(item, ctx, depth - 1) for item in value]
    return {key: with_references(item, ctx, depth - 1) for key, item in _fields(value).items()}


def text_of_image(kind: str, data: bytes, ctx: Context) -> str:
    """Store an image from a Strands or MCP tool, and return the text that refers to it.

    Code can read the artifact as a data URL, even if no model can see the image.
    """
    image, header = f"a {kind} image of {len(data):,} bytes", f"data:image/{kind};base64,"
    try:
        stored = ctx.artifacts.put(File(data), evictable=True)
    except (CapExceeded, SchemaViolation) as refusal:
        with suppress(CapExceeded):
            url = ctx.artifacts.put(header + b64encode(data).decode(), evictable=True)
            return f"[{image}, which you cannot see ({refusal}): artifact {as_text(url)}]"
        return f"[image left out. {refusal}]"
    url = Artifact(stored.id, len(header) + (len(data) + 2) // 3 * 4)
    return f"[{image}: artifact {as_text(url)}]"


def _members(value: object) -> Iterable[object]:
    return value if isinstance(value, list | tuple) else _fields(value).values()


def _fields(value: Any) -> dict[Any, Any]:
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.asdict(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    return value if isinstance(value, dict) else {}
