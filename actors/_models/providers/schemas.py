"""Tools' JSON Schemas, rewritten for the providers that cannot take them as they are."""

import json
from collections.abc import Callable
from typing import Any

from strands.types.tools import ToolSpec

from .request import Json

_COMBINATORS = ("anyOf", "oneOf", "allOf")
_NOT_AT_THE_ROOT = (*_COMBINATORS, "$ref", "not", "enum", "const")
_DEFINITIONS = ("$defs", "definitions")
_MAX_INLINED = 1_000  # definitions that share definitions can grow exponentially


def rewritten(tools: list[ToolSpec] | None, rewrite: Callable[[Json], Json]) -> list[ToolSpec]:
    return [{**t, "inputSchema": {"json": rewrite(t["inputSchema"]["json"])}} for t in tools or ()]


def inlined(schema: Json) -> Json:
    """`schema` with each `$ref` replaced by what it names. A recursive one has to stay."""
    definitions = _definitions(schema)
    if not definitions:
        return schema
    budget, dangling = _MAX_INLINED, False

    def expand(node: Any, inside: tuple[str, ...]) -> Any:
        nonlocal budget, dangling
        if isinstance(node, list):
            return [expand(item, inside) for item in node]
        if not isinstance(node, dict):
            return node
        if isinstance(name := node.get("$ref"), str):
            if isinstance(definitions.get(name), dict) and name not in inside and budget:
                budget -= 1
                beside = {key: value for key, value in node.items() if key != "$ref"}
                # A root schema has empty `properties`, which would override the definition's.
                if not beside.get("properties", True):
                    del beside["properties"]
                return expand(definitions[name] | beside, (*inside, name))
            dangling = True
        return {key: expand(value, inside) for key, value in node.items()}

    whole: Json = expand({k: v for k, v in schema.items() if k not in _DEFINITIONS}, ())
    return whole | {key: schema[key] for key in _DEFINITIONS if dangling and key in schema}


def plain_root(schema: Json) -> Json:
    """One object with the properties of every branch of a root `anyOf`, `oneOf` or `allOf`.

    That accepts more than the original, so the model is told the original in words. The tool
    still checks its own arguments.
    """
    rules = {key: schema[key] for key in _NOT_AT_THE_ROOT if key in schema}
    if not rules:
        return schema
    definitions, budget = _definitions(schema), _MAX_INLINED
    forms: dict[str, list[Any]] = {}

    def gather(part: Any, inside: tuple[str, ...]) -> list[str]:
        """Add its properties to `forms`, and return those that it requires in every branch."""
        nonlocal budget
        if not isinstance(part, dict):
            return []
        for name, form in part.get("properties", {}).items():
            if form not in forms.setdefault(name, []):
                forms[name].append(form)
        required = list(part.get("required", ()))
        if (target := part.get("$ref", "")) in definitions and target not in inside and budget:
            budget -= 1
            required += gather(definitions[target], (*inside, target))
        for key in _COMBINATORS:
            needs = [gather(branch, inside) for branch in part.get(key, ())]
            every = [name for names in needs for name in names]
            required += (n for n in every if key == "allOf" or all(n in names for names in needs))
        return required

    required = gather(schema, ())
    properties = {name: f[0] if len(f) == 1 else {"anyOf": f} for name, f in forms.items()}
    note = f"The arguments must also satisfy: {json.dumps(rules)}"
    return {key: value for key, value in schema.items() if key not in rules} | {
        "type": "object",
        "description": f"{schema.get('description', '')} {note}".strip(),
        "properties": properties | schema.get("properties", {}),
        "required": list(dict.fromkeys(required)),
    }


def _definitions(schema: Json) -> dict[Any, Any]:
    return {f"#/{key}/{name}": d for key in _DEFINITIONS for name, d in schema.get(key, {}).items()}
