"""Writes the defaults that a factory makes, such as an id or the time, into the model's call.

The journal then stores them with the model's response. If they were made again in a replay, the
call would have different arguments from the recorded one.
"""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from pydantic import BaseModel

from weir.bus import Context, SchemaViolation
from weir.bus.lowlevel import Schema, encode

_CONSTANT = (None, msgspec.NODEFAULT, dataclasses.MISSING, list, dict, set, tuple, frozenset)


def may_make_defaults(described: dict[str, Any]) -> bool:
    """Whether a property is optional yet shows no default, as one with a factory does."""
    return any(
        key not in record.get("required", ()) and "default" not in member
        for record in (described, *described.get("$defs", {}).values())
        for key, member in record.get("properties", {}).items()
    )


def with_made_defaults(given: dict[str, Any], schema: Schema[Any], ctx: Context) -> dict[str, Any]:
    """Add the factories' defaults to the arguments that were `given`.

    If the arguments are invalid with or without them, they are returned unchanged. The call's own
    validation then reports the problem.
    """
    try:
        filled: dict[str, Any] = _filled(given, ctx.parse(schema, encode(given)), ctx.redact)
        if filled != given:
            ctx.parse(schema, encode(filled))
    except (SchemaViolation, TypeError):
        return given
    return filled


def _filled(given: Any, parsed: Any, redact: Callable[[Any], Any]) -> Any:
    if isinstance(given, list) and isinstance(parsed, list | tuple) and len(given) == len(parsed):
        return [_filled(*pair, redact) for pair in zip(given, parsed, strict=True)]
    if not isinstance(given, dict):
        return given
    if isinstance(parsed, dict):
        return {key: _filled(part, parsed.get(key), redact) for key, part in given.items()}
    filled = dict(given)
    for name, key, factory in _fields(parsed):
        if (written := key if key in given else name) in given:
            filled[written] = _filled(given[written], getattr(parsed, name), redact)
        elif factory not in _CONSTANT:
            filled[key] = redact(msgspec.json.decode(encode(getattr(parsed, name))))
    return filled


def _fields(record: Any) -> Iterator[tuple[str, str, object]]:
    """For each field of a record: its name, its key in JSON, and its default's factory."""
    if isinstance(record, msgspec.Struct):
        yield from (
            (f.name, f.encode_name, f.default_factory) for f in msgspec.structs.fields(record)
        )
    elif isinstance(record, BaseModel):
        for name, field in type(record).model_fields.items():
            alias = field.validation_alias
            yield name, alias if isinstance(alias, str) else name, field.default_factory
    elif dataclasses.is_dataclass(record):
        yield from ((f.name, f.name, f.default_factory) for f in dataclasses.fields(record))
