"""Holding values to a JSON Schema of draft 2020-12, whose patterns may be JavaScript's."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators
from jsonschema.exceptions import best_match
from jsonschema.protocols import Validator
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012
from regress import Regex, RegressError

from weir.bus.lowlevel import clip

from .drafts import Json, subschemas

Errors = Iterator[ValidationError]

_STANDARD: dict[str, Any] = dict(Draft202012Validator.VALIDATORS)
_OF_SCHEMAS = Draft202012Validator(Draft202012Validator.META_SCHEMA)


def validator_for(schema: Json) -> Validator:
    validator: Validator = _Validator(schema, registry=Registry())  # which fetches no remote $ref
    return validator


def flaw_in(schema: Json) -> str | None:
    """Why `schema` cannot be used to validate values, or `None` if it can."""
    if error := best_match(_OF_SCHEMAS.iter_errors(schema)):
        return f"{clip(error.message, 200)} at `{clip(error.json_path, 200)}`"
    for part in subschemas(schema):
        for pattern in (part.get("pattern", ""), *part.get("patternProperties", ())):
            if not (_in_javascript(pattern) or _in_python(pattern)):
                return f"{clip(pattern, 200)!r} is not a regular expression"
    root = DRAFT202012.create_resource(schema)
    return _loose_reference(root, Registry().resolver_with_root(root))


def _loose_reference(part: Any, resolver: Any) -> str | None:
    if isinstance(part.contents, dict) and (target := part.contents.get("$ref")):
        try:
            resolver.lookup(target)
        except (Unresolvable, ValueError):
            return f"the reference {clip(target, 200)!r} leads nowhere inside it"
    found = (_loose_reference(each, resolver.in_subresource(each)) for each in part.subresources())
    return next(filter(None, found), None)


def _matches(pattern: str, text: str) -> bool:
    """A schema does not say which language it was written in, so a match in either one counts.

    The standard means JavaScript, but to a tool in Python a letter or a digit is one of any script.
    """
    readings = (read(pattern) for read in (_in_javascript, _in_python))
    return any(search and search(text) is not None for search in readings)


@lru_cache(maxsize=1_024)
def _in_javascript(pattern: str) -> Callable[[str], object] | None:
    for flags in ("u", ""):  # `\p{L}` needs the flag, and a needless escape such as `\_` forbids it
        with suppress(RegressError):
            return Regex(pattern, flags).find
    return None


@lru_cache(maxsize=1_024)
def _in_python(pattern: str) -> Callable[[str], object] | None:
    try:
        return re.compile(pattern).search
    except (re.error, OverflowError, Warning):
        return None


def _pattern(validator: Validator, pattern: str, value: object, schema: Json) -> Errors:
    if isinstance(value, str) and not _matches(pattern, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _pattern_properties(validator: Any, patterns: Json, value: object, schema: Json) -> Errors:
    for name, member in value.items() if isinstance(value, dict) else ():
        for pattern, form in patterns.items():
            if _matches(pattern, name):
                yield from validator.descend(member, form, path=name, schema_path=pattern)


def _for_the_rest(keyword: str) -> Callable[..., Errors]:
    """The standard check of the other properties, told which names the patterns have covered."""

    def check(validator: Validator, form: object, value: object, schema: Json) -> Errors:
        if isinstance(value, dict) and (patterns := schema.get("patternProperties")):
            covered = {name: True for name in value if any(_matches(p, name) for p in patterns)}
            schema = {**schema, "properties": covered | schema.get("properties", {})}
            del schema["patternProperties"]
        # Patterns under an `allOf` and the like are out of reach, and are left to the tool.
        with suppress(re.error):
            yield from _STANDARD[keyword](validator, form, value, schema)

    return check


_Validator: Any = validators.extend(  # type: ignore[no-untyped-call]
    Draft202012Validator,
    {
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": _for_the_rest("additionalProperties"),
        "unevaluatedProperties": _for_the_rest("unevaluatedProperties"),
    },
)
