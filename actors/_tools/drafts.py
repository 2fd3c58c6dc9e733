"""A JSON Schema of any draft, rewritten in draft 2020-12.

Some providers refuse the whole request if one tool's schema is not valid in that draft. Many
schemas declare no draft, or not the one that they use, so most rules here go by a keyword's shape.
"""

import re
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]

_ONE_SCHEMA = (
    *("items", "contains", "unevaluatedItems", "contentSchema", "not", "if", "then", "else"),
    *("additionalProperties", "propertyNames", "unevaluatedProperties"),
)
_LIST_OF_SCHEMAS = ("allOf", "anyOf", "oneOf", "prefixItems")
_SCHEMAS_BY_NAME = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_NOTES = {"title": str, "description": str, "format": str, "examples": list, "deprecated": bool}
_KEPT_BESIDE_A_REFERENCE = {"$ref", "$defs", "definitions", "default", *_NOTES}
_EARLY_DRAFT = re.compile(r"draft-0[3-7]")


def in_latest_draft(schema: Json) -> Json:
    """A copy that accepts the same values. What is invalid in every draft stays invalid."""
    copy: Json = _unshared(schema)
    early = bool(_EARLY_DRAFT.search(str(copy.get("$schema"))))
    for part in subschemas(copy):
        _upgrade_references(part, alone=early and part is not copy)
        _upgrade_arrays(part)
        _upgrade_bounds(part)
        _upgrade_objects(part)
        _upgrade_types(part)
        for key in [*part]:
            if key == "$schema" or not isinstance(part[key], _NOTES.get(key, object)):
                del part[key]  # such as a description of null, which constrains nothing
    return copy


def subschemas(schema: object) -> Iterator[Json]:
    """It and every schema inside it. Each can be changed before the walk looks into it."""
    if not isinstance(schema, dict):
        return
    yield schema
    for key, value in schema.items():
        if key in _ONE_SCHEMA:
            yield from subschemas(value)
        elif key in _LIST_OF_SCHEMAS and isinstance(value, list):
            for each in value:
                yield from subschemas(each)
        elif key in _SCHEMAS_BY_NAME and isinstance(value, dict):
            for each in value.values():
                yield from subschemas(each)


def _unshared(value: Any) -> Any:
    """Unlike `deepcopy`, this separates two uses of one object, so that each is upgraded once."""
    if isinstance(value, dict):
        return {key: _unshared(each) for key, each in value.items()}
    return [_unshared(each) for each in value] if isinstance(value, list | tuple) else value


def _upgrade_references(schema: Json, *, alone: bool) -> None:
    """Up to draft 7 a `$ref` stands `alone`: the constraints beside it mean nothing."""
    if isinstance(name := schema.get("$id", schema.get("id")), str) and name.startswith("#"):
        schema.pop("$id" if "$id" in schema else "id")
        if re.fullmatch(r"#[A-Za-z_][\w.-]*", name):
            schema["$anchor"] = name[1:]
    if schema.pop("$recursiveAnchor", False):
        schema["$dynamicAnchor"] = "recursive"
    if "$recursiveRef" in schema:
        schema["$dynamicRef"] = schema.pop("$recursiveRef")
    if isinstance(target := schema.get("$ref"), str):
        # A pointer into a tuple follows it to its new keyword, unless `items` names a property.
        schema["$ref"] = re.sub(r"(?<!/properties)/items(?=/\d+(/|$))", "/prefixItems", target)
        for key in schema.keys() - _KEPT_BESIDE_A_REFERENCE if alone else ():
            del schema[key]


def _upgrade_arrays(schema: Json) -> None:
    if isinstance(schema.get("items"), list):
        if positions := schema.pop("items"):
            schema["prefixItems"] = positions
        if "additionalItems" in schema:
            schema["items"] = schema.pop("additionalItems")


def _upgrade_bounds(schema: Json) -> None:
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)
    if "divisibleBy" in schema:
        schema["multipleOf"] = schema.pop("divisibleBy")


def _upgrade_objects(schema: Json) -> None:
    if isinstance(schema.get("dependencies"), dict):
        for name, needs in schema.pop("dependencies").items():
            needs = [needs] if isinstance(needs, str) else needs
            keyword = "dependentRequired" if isinstance(needs, list) else "dependentSchemas"
            schema.setdefault(keyword, {})[name] = needs
    # In draft 3 it is the property that says it is required, and its parent has read that by now.
    if not isinstance(schema.get("required", []), list | str):
        del schema["required"]
    members = schema["properties"] if isinstance(schema.get("properties"), dict) else {}
    marked = [n for n, m in members.items() if isinstance(m, dict) and m.get("required") is True]
    if isinstance(listed := schema.get("required", []), list) and (listed or marked):
        names = [*listed, *marked]
        schema["required"] = [name for i, name in enumerate(names) if name not in names[:i]]


def _upgrade_types(schema: Json) -> None:
    """Draft 3 combined schemas with `extends`, `disallow` and a `type` that lists them."""
    also = _listed(schema.pop("extends", []))
    if "disallow" in schema:
        also.append({"not": _any_of(schema.pop("disallow"))})
    if any(kind == "any" or isinstance(kind, dict) for kind in _listed(schema.get("type"))):
        also.append(_any_of(schema.pop("type")))
    if also:
        schema["allOf"] = [*_listed(schema.get("allOf", [])), *also]


def _any_of(kinds: object) -> Json:
    if "any" in _listed(kinds):
        return {}
    return {"anyOf": [k if isinstance(k, dict) else {"type": k} for k in _listed(kinds)]}


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]
