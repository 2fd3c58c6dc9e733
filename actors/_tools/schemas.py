"""msgspec's JSON Schema, in the shape that providers take for a tool."""

from typing import Any

from msgspec import inspect as types
from msgspec import json
from strands.types.tools import ToolSpec

from weir.bus.errors import ConfigError
from weir.bus.lowlevel import Schema

from .._replies import tag_of

_JSON_TYPES = {
    str: "string",
    int: "integer",
    bool: "boolean",
    type(None): "null",
    list: "array",
    dict: "object",
}
_FORMATS: dict[type, str] = {types.DateTimeType: "date-time", types.TimeType: "time"}
_TYPING_KEYS = ("type", "$ref", "anyOf", "oneOf", "allOf")
_ANYTHING = [{"type": t} for t in ("string", "number", "boolean", "object", "array", "null")]


def tool_spec(name: str, description: str, schema: dict[str, Any]) -> ToolSpec:
    """A default can be a tuple or a set, and Bedrock's client takes only what JSON decodes to."""
    whole = json.decode(json.encode({"type": "object", "properties": {}, **schema}))
    return {"name": name, "description": description, "inputSchema": {"json": whole}}


def tool_schema(schema: Schema[Any]) -> dict[str, Any]:
    """The arguments of a tool that takes one struct. The tool's name implies its tag."""
    whole = schema.json_schema()
    definitions, reference = whole["$defs"], whole["$ref"]
    for definition in definitions.values():
        definition.pop("title", None)
        spell_out_types(definition)
    # Providers want an object at the root, and not a $ref.
    name = reference.rpartition("/")[2]
    root = definitions[name] if repr(reference) in repr(definitions) else definitions.pop(name)
    if "properties" not in root:
        raise ConfigError(
            f"A model fills in fields, and {schema.name} has none. Put it in a field."
        )
    tag = tag_of(schema.classes[0])
    root = {
        **root,
        "properties": {key: value for key, value in root["properties"].items() if key not in tag},
        "required": [key for key in root.get("required", ()) if key not in tag],
    }
    # msgspec gives no format where a time zone is optional, and then any text seems to do.
    for field in getattr(types.type_info(schema.members[0]), "fields", ()):
        for option in getattr(field.type, "types", [field.type]):
            if (format := _FORMATS.get(type(option))) and field.encode_name in root["properties"]:
                member = root["properties"][field.encode_name]
                member.get("anyOf", [member])[0].setdefault("format", format)
    return {**root, "$defs": definitions} if definitions else root


def tagged(schema: Schema[Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """Put back the tag that `tool_schema` left out."""
    return {**arguments, **tag_of(schema.classes[0])}


def spell_out_types(definition: dict[str, Any]) -> None:
    """Some providers refuse a property with no type, as msgspec writes enums and `Any`."""
    for member in definition.get("properties", {}).values():
        if isinstance(member, dict) and member.keys().isdisjoint(_TYPING_KEYS):
            if "enum" in member:
                kinds = sorted({_JSON_TYPES.get(type(value), "number") for value in member["enum"]})
                member["type"] = kinds[0] if len(kinds) == 1 else kinds
            else:
                member["anyOf"] = _ANYTHING
