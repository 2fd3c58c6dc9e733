"""The JSON Schema of a type, put together from msgspec's part of it and pydantic's."""

from collections.abc import Sequence
from typing import Any

import msgspec

from .fields import FieldPlan
from .foreign import describe


def json_schema(parts: Sequence[tuple[Any, FieldPlan]], *, with_pins: bool) -> dict[str, Any]:
    """The JSON Schema of the union of these types. It shows no default that holds a secret."""
    plans = [plan for _, plan in parts]
    pinned = {cls: keys for plan in plans for cls, keys in plan.pinned_keys.items()}
    secret = {cls: keys for plan in plans for cls, keys in plan.secret_defaults.items()}
    checked = {cls: fields for plan in plans for cls, fields in plan.constraints.items()}
    classes = list(pinned | secret | checked)
    foreign = [cls for plan in plans for cls in plan.foreign]
    schemas, definitions = _components([*(hint for hint, _ in parts), *classes], foreign)
    roots, refs = schemas[: len(parts)], schemas[len(parts) :]
    for cls, ref in zip(classes, refs, strict=True):
        definition = definitions[ref["$ref"].rpartition("/")[2]]
        properties = definition["properties"]
        for key, constraints in checked.get(cls, {}).items():
            _add_keywords(properties[key], constraints.json_schema())
        for key in secret.get(cls, ()):
            if properties[key].get("default"):
                del properties[key]["default"]
        for key in () if with_pins else pinned.get(cls, ()):
            del properties[key]
        definition["required"] = [k for k in definition.get("required", ()) if k in properties]
    root = roots[0] if len(roots) == 1 else {"anyOf": list(roots)}
    return {**root, "$defs": definitions} if definitions else root


def _components(hints: list[Any], foreign: list[Any]) -> tuple[Sequence[Any], dict[str, Any]]:
    for suffix in ("", "Model"):  # both libraries may have a class of one name
        known, theirs = describe(foreign, suffix)
        hook = lambda cls: dict(known[cls])  # noqa: B023, E731
        schemas, ours = msgspec.json.schema_components(hints, schema_hook=hook)
        if ours.keys().isdisjoint(theirs):
            break
    return schemas, ours | theirs


def _add_keywords(ours: dict[str, Any], theirs: dict[str, Any]) -> None:
    """Add what pydantic says of a field, such as a maximum, to msgspec's account of its type."""
    for key, value in theirs.items():
        if key in ("items", "additionalProperties") and isinstance(ours.get(key), dict):
            _add_keywords(ours[key], value if isinstance(value, dict) else {})
        elif key == "anyOf":
            by_type = {option.get("type"): option for option in value}
            for option in ours.get(key, ()):
                _add_keywords(option, by_type.get(option.get("type"), {}))
        elif "'$ref'" not in repr({key: value}):  # msgspec has described the classes already
            ours.setdefault(key, value)
