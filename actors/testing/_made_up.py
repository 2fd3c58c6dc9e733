"""A small value that a JSON Schema accepts."""

import math
from random import Random
from typing import Any

_MAX_DEPTH = 12
_WORDS = ("amber", "brook", "cedar", "delta", "ember", "fjord", "grove", "heron")
_FORMATS = {
    "date-time": "2030-01-02T03:04:05Z",
    "date": "2030-01-02",
    "time": "03:04:05Z",
    "duration": "PT5S",
    "uuid": "00000000-0000-4000-8000-000000000000",
    "decimal": "1.5",
    "email": "someone@example.invalid",
    "uri": "https://example.invalid/",
}


def made_up(schema: dict[str, Any], random: Random) -> Any:
    """Make up a value for `schema`, from its `examples` if any. Only required keys are set."""

    def value(part: Any, depth: int) -> Any:
        if not isinstance(part, dict) or depth > _MAX_DEPTH:
            return None
        if "const" in part:
            return part["const"]
        if choices := part.get("examples") or part.get("enum"):
            return random.choice(choices)
        if "$ref" in part:
            return value(schema.get("$defs", {}).get(part["$ref"].rpartition("/")[2]), depth + 1)
        if options := part.get("anyOf") or part.get("oneOf") or part.get("allOf"):
            # Further down, the last option is the likeliest to end a recursive type.
            return value(options[0 if depth < _MAX_DEPTH // 2 else -1], depth + 1)
        kind = part.get("type", "object" if "properties" in part else "string")
        match kind[0] if isinstance(kind, list) else kind:
            case "object":
                members = part.get("properties", {})
                keys = part.get("required") or _WORDS[: part.get("minProperties", 0)]
                other = part.get("additionalProperties")
                return {key: value(members.get(key, other), depth + 1) for key in keys}
            case "array":
                count = max(part.get("minItems", 0), min(depth < 4, part.get("maxItems", 1)))
                items = part.get("prefixItems") or [part.get("items", {})] * count
                return [value(item, depth + 1) for item in items]
            case "string":
                return _text(part, random)
            case "integer" | "number" as number:
                return _number(part, whole=number == "integer")
            case "boolean":
                return True
        return None

    return value(schema, 0)


def _text(schema: dict[str, Any], random: Random) -> str:
    least, most = schema.get("minLength", 0), schema.get("maxLength", math.inf)
    if "pattern" in schema:
        from rstr.xeger import Xeger

        tries = [Xeger(random).xeger(schema["pattern"]) for _ in range(20)]
        return min(tries, key=lambda text: (not least <= len(text) <= most, len(text)))
    if schema.get("contentEncoding") == "base64":
        return "AAAA"
    text = _FORMATS.get(schema.get("format", "")) or " ".join(random.sample(_WORDS, 2))
    return text.ljust(least, "s")[: min(most, max(least, len(text)))]


def _number(schema: dict[str, Any], *, whole: bool) -> float:
    least = schema.get("minimum", schema.get("exclusiveMinimum", -math.inf))
    most = schema.get("maximum", schema.get("exclusiveMaximum", math.inf))
    step = schema.get("multipleOf", 1)
    near = round(min(max(1, least), most) / step)
    for number in (near * step, (near + 1) * step, (near - 1) * step):
        excluded = number in (schema.get("exclusiveMinimum"), schema.get("exclusiveMaximum"))
        if least <= number <= most and not excluded:
            return int(number) if whole else float(number)
    return float(least + most) / 2
