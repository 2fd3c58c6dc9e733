"""What a tool declares about trust: which arguments must be trusted, and how far its result is."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from weir.bus.errors import ConfigError

_PATH = re.compile(r"[^.\s]+(\.[^.\s]+)*")


def check_paths(tool: str, option: str, paths: object, example: str) -> None:
    listed = isinstance(paths, list | tuple)
    if not (listed and all(isinstance(p, str) and _PATH.fullmatch(p) for p in paths)):  # type: ignore[attr-defined]
        raise ConfigError(f"{tool}: {option} is {paths!r}. Write {option}={example}.")


def require_in_schema(tool: str, option: str, path: str, schema: dict[str, Any]) -> None:
    """Refuse a path that the schema lacks, since a misspelt one would guard nothing.

    An object that declares no properties can hold any name, so a path into one is accepted.
    """
    places = [schema]
    for name in path.split("."):
        objects = [each for place in places for each in _objects(place, schema, 0)]
        known = {
            key: inner for each in objects for key, inner in each.get("properties", {}).items()
        }
        if name not in known and any("properties" not in each for each in objects):
            return
        if name not in known:
            raise ConfigError(
                f"{tool}: {option} names {path!r}, but there is no {name!r} at that place. "
                f"It has: {', '.join(known) or 'nothing'}."
            )
        places = [
            each["properties"][name] for each in objects if name in each.get("properties", {})
        ]


def parts_at(data: Any, paths: Sequence[str]) -> dict[str, Any]:
    """The values at these dotted paths, by where each was found. A path enters every list item."""
    return dict(part for path in paths for part in _at(data, path.split("."), ""))


def without(data: Any, paths: Sequence[str]) -> Any:
    """A copy with nothing at these paths."""
    if isinstance(data, list):
        return [without(item, paths) for item in data]
    if not (isinstance(data, dict) and paths):
        return data
    split = [path.partition(".") for path in paths]
    return {
        key: without(value, [rest for name, _, rest in split if name in (key, "*")])
        for key, value in data.items()
        if key not in paths and "*" not in paths
    }


def as_tree(result: Any) -> Any:
    """Decode a result that is JSON in a string, as many tools give. Return any other as it is."""
    if isinstance(result, str):
        with suppress(ValueError, RecursionError):
            return msgspec.json.decode(result)
    return result


def _at(data: Any, names: Sequence[str], place: str) -> Iterator[tuple[str, Any]]:
    if not names:
        yield place.lstrip("."), data
    elif isinstance(data, list):
        for index, item in enumerate(data):
            yield from _at(item, names, f"{place}[{index}]")
    elif isinstance(data, dict):
        for key in data if names[0] == "*" else data.keys() & {names[0]}:
            yield from _at(data[key], names[1:], f"{place}.{key}")


def _objects(place: Any, root: dict[str, Any], depth: int) -> Iterator[dict[str, Any]]:
    """The schemas of the objects that `place` can hold, through references, unions and lists."""
    if not isinstance(place, dict) or depth > 20:
        return
    inner = [*place.get("anyOf", ()), *place.get("oneOf", ()), *place.get("allOf", ())]
    inner += [place["items"]] if "items" in place else []
    if "$ref" in place:
        inner.append(root.get("$defs", {}).get(place["$ref"].rpartition("/")[2], {}))
    for each in inner:
        yield from _objects(each, root, depth + 1)
    if "properties" in place or (not inner and place.get("type", "object") in ("object", "array")):
        yield place
