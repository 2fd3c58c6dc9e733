"""`{{step.field.0}}` in a plan's parameters."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from ..._replies import as_text
from ..._tools.results import ToolFailed

INPUT = "input"

# Anything in double braces counts, so that a slip such as {{a[0]}} is refused and not passed on.
_REFERENCE = re.compile(r"\{\{ {0,8}([^{}\s](?:[^{}\n]{0,200}[^{}\s])?) {0,8}\}\}")


class MissingPath(ToolFailed):
    pass


def references(params: object) -> Iterator[str]:
    if isinstance(params, str):
        yield from _REFERENCE.findall(params)
    elif isinstance(params, dict | list):
        for value in params.values() if isinstance(params, dict) else params:
            yield from references(value)


def is_lone(value: object) -> bool:
    """Whether `value` is one reference and nothing else, so that it can stand for any type."""
    return isinstance(value, str) and bool(_REFERENCE.fullmatch(value))


def resolve(params: Any, results: Mapping[str, Any]) -> Any:
    """Replace each reference in `params` with the part of `results` that it names.

    A lone reference keeps its type. What a reference brings in is never expanded again.
    """
    if isinstance(params, dict):
        return {key: resolve(value, results) for key, value in params.items()}
    if isinstance(params, list):
        return [resolve(value, results) for value in params]
    if not isinstance(params, str):
        return params
    if lone := _REFERENCE.fullmatch(params):
        return look_up(lone[1], results)
    return _REFERENCE.sub(lambda match: as_text(look_up(match[1], results)), params)


def look_up(path: str, results: Mapping[str, Any]) -> Any:
    value: Any = results
    parts = path.split(".")
    for depth, part in enumerate(parts):
        if isinstance(value, Mapping) and part in value:
            value = value[part]
        elif (
            isinstance(value, list) and re.fullmatch(r"[0-9]{1,9}", part) and int(part) < len(value)
        ):
            value = value[int(part)]
        else:
            raise MissingPath(
                f"{{{{{path}}}}} is missing: {'.'.join(parts[:depth])} {_holds(value)}."
            )
    return value


def _holds(value: object) -> str:
    if isinstance(value, Mapping):
        return f"has the fields {', '.join(list(value)[:20]) or '(none)'}"
    return f"has {len(value)} items" if isinstance(value, list) else "has no parts"
