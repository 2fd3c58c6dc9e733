"""What a JSON Schema allows at each place of a value, for code that walks the two together."""

from collections.abc import Iterable, Mapping
from typing import Any

JSON_TYPES: dict[type, set[str]] = {
    dict: {"object"},
    list: {"array"},
    bool: {"boolean"},
    int: {"integer", "number"},
    float: {"number"},
}

JsonSchema = Mapping[str, Any]


def options_of(schemas: Iterable[object], root: JsonSchema) -> list[JsonSchema]:
    """The plain schemas behind references and unions, each once."""
    waiting, seen = list(schemas), set()
    options: list[JsonSchema] = []
    while waiting:
        schema = waiting.pop()
        if id(schema) in seen or schema is False:
            continue
        seen.add(id(schema))
        if not isinstance(schema, Mapping):
            options.append({})
        elif isinstance(reference := schema.get("$ref"), str):
            waiting.append(_target(reference, root))
        elif "type" not in schema and (members := schema.get("anyOf") or schema.get("oneOf")):
            waiting += members
        else:
            options.append(schema)
    return options


def _target(reference: str, root: JsonSchema) -> object:
    found: Any = root
    for key in reference.split("/")[1:]:
        found = found.get(key) if isinstance(found, Mapping) else None
    return found


def types_of(schema: JsonSchema) -> list[str]:
    """The JSON types that a schema allows. One with no type allows text, so nothing is decoded."""
    if "type" not in schema and "enum" in schema:
        values = (JSON_TYPES.get(type(value), {"string"}) for value in schema["enum"])
        return [kind for kinds in values for kind in kinds]
    kinds = schema.get("type", ["string", "object", "array"])
    return [kinds] if isinstance(kinds, str) else kinds


def members_of(objects: list[JsonSchema], key: str) -> list[object]:
    named = [o["properties"][key] for o in objects if key in o.get("properties", ())]
    others = (o for o in objects if "properties" not in o or not named)
    return named + [o.get("additionalProperties", True) for o in others]


def items_of(arrays: list[JsonSchema], index: int) -> list[object]:
    return [
        fixed[index] if index < len(fixed := array.get("prefixItems", ())) else array.get("items")
        for array in arrays
    ]
