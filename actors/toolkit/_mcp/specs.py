"""A server's own descriptions of its tools.

The SDK refuses a whole list for one odd schema, and fails a call that has already taken effect if
it cannot read the schema of the result. So the schemas are hidden from the SDK, and checked here
one by one.
"""

from typing import Any, Literal

import msgspec
from mcp import types

from ..._tools.drafts import Json, in_latest_draft
from ..._tools.validation import flaw_in

_AS_SENT = "weir/schemas"


class _WhatTheSdkTakes(msgspec.Struct):
    type: Literal["object"]
    properties: dict[str, Json | bool] = {}
    required: list[str] = []


def set_schemas_aside(result: Json) -> None:
    """Move the schemas in a list of tools into each tool's `_meta`, before the SDK reads it."""
    listed = result.get("tools") if "content" not in result else None
    for spec in listed if isinstance(listed, list) else ():
        if not isinstance(spec, dict):
            continue
        spec["_meta"] = {_AS_SENT: [spec.get("inputSchema"), spec.pop("outputSchema", None)]}
        # The SDK keeps a schema that it accepts, to find the arguments that go in HTTP headers.
        try:
            msgspec.convert(spec.get("inputSchema"), _WhatTheSdkTakes)
        except msgspec.ValidationError:
            spec["inputSchema"] = {"type": "object"}


def input_schema(spec: types.Tool) -> Json:
    """Raises `ValueError` with the reason if it cannot be used."""
    sent = (spec.meta or {})[_AS_SENT][0]
    schema = usable({} if sent is None else sent)
    if schema.setdefault("type", "object") != "object":
        raise ValueError(f"its type is {schema['type']!r:.80}, and arguments are an object")
    return schema


def output_schema(spec: types.Tool) -> Json | None:
    """The schema of the tool's result, or `None` if it has none that can be used."""
    try:
        return usable((spec.meta or {})[_AS_SENT][1])
    except ValueError:
        return None


def usable(sent: Any) -> Json:
    """Convert a schema to the latest draft, or raise `ValueError` with why it is not valid."""
    if not isinstance(sent, dict):
        raise ValueError("it is not a JSON object")
    try:
        flaw = flaw_in(schema := in_latest_draft(sent))
    except RecursionError:
        flaw = "it is nested too deeply"
    if flaw:
        raise ValueError(flaw)
    return schema
