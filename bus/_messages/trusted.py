"""The values that a type marks as `Trusted`, and the texts and numbers in any data."""

import dataclasses
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from types import NoneType, UnionType
from typing import Annotated, Any, TypeVar, get_args, get_origin

import msgspec

from ..errors import ConfigError
from .foreign import encode
from .marks import Either, fields_of, hints_in, mark, marks_in, options_of
from .whole import Value

TRUSTED = mark("trust")

_MAX_DEPTH = 200
_NO_TEXT = (bool, int, float, NoneType, UnionType, Annotated, msgspec.UnsetType)
_CONTAINERS = (list, tuple, set, frozenset, dict)


def trusted_in(value: object, declared: Any = None) -> dict[str, Any]:
    """Return the parts of a value that are marked `Trusted`, by their places, as in `to.iban`.

    A field that has its default is left out, since that is the code's own value.

    Args:
        value: A message or other data.
        declared: The type that is declared for it. With `None`, marks are found only by the classes
            in `value`.
    """
    return dict(_marked_in(value, declared, ""))


def _marked_in(value: Any, hint: Any, place: str) -> Iterator[tuple[str, Any]]:
    options = options_of(hint)
    if TRUSTED in options:
        yield place, value
        return
    generics = [get_args(o) for o in options if get_args(o) and not fields_of(o)]
    if isinstance(value, Mapping):
        typed = [fields_of(option) for option in options]
        keys, values = (Either(args[n] for args in generics if len(args) == 2) for n in (0, 1))
        for number, (key, item) in enumerate(value.items()):
            yield from _marked_in(key, keys, f"{place}[key {number}]")
            own = [fields[key] for fields in typed if key in fields]
            yield from _marked_in(item, Either(own + values), f"{place}.{key}".lstrip("."))
    elif fields := fields_of(cls := type(value)):
        fields = next((fields_of(o) for o in options if get_origin(o) is cls), fields)
        for name, declared in fields.items():
            item = getattr(value, name, None)
            if _may_be_marked(declared) and item != _default_of(cls, name):
                yield from _marked_in(item, declared, f"{place}.{name}".lstrip("."))
    elif isinstance(value, list | tuple | set | frozenset):
        shapes = [[arg for arg in args if arg is not ...] for args in generics]
        items = value if isinstance(value, list | tuple) else sorted(value, key=encode)
        for index, item in enumerate(items):
            declared = Either(shape[index % len(shape)] for shape in shapes if shape)
            yield from _marked_in(item, declared, f"{place}[{index}]")


def values_in(data: Any, above: tuple[int, ...] = ()) -> Iterator[Value]:
    """Yield the texts and numbers in any data. A mapping's keys count, and field names do not."""
    if isinstance(data, str | Decimal):
        yield str.__str__(data) if isinstance(data, str) else data
    elif isinstance(data, bool) or data is None or data is msgspec.UNSET:
        return
    elif type(data) in (int, float):
        yield Decimal(data if isinstance(data, int) else repr(data))
    elif len(above) < _MAX_DEPTH and id(data) not in above:  # data may hold itself
        above = (*above, id(data))
        for part in _parts_of(data):
            yield from values_in(part, above)


def check_marks(annotation: Any) -> None:
    """Refuse a mark that could check nothing."""
    for hint in hints_in(annotation):
        if TRUSTED in getattr(hint, "__metadata__", ()):
            kinds = {option for option in options_of(get_args(hint)[0]) if isinstance(option, type)}
            if bool in kinds and kinds <= {bool, type(None)}:
                raise ConfigError(
                    "A bool cannot be Trusted, since it cannot be traced to where it was read. "
                    "Give the call approval=Approval(influenced) instead."
                )


def free_text_in(annotation: Any) -> str:
    """Name a type within `annotation` that can hold free text, or return "" if none can."""
    for hint in hints_in(annotation):
        cls = get_origin(hint) or hint
        if isinstance(hint, TypeVar):
            return "anything"
        # A Literal's members are values, and not types, so they are passed over here.
        if not isinstance(cls, type) or cls in _NO_TEXT or issubclass(cls, Enum):
            continue
        is_record = issubclass(cls, msgspec.Struct) or fields_of(cls)
        takes_extras = getattr(cls, "model_config", {}).get("extra") == "allow"
        if takes_extras or not (is_record or (cls in _CONTAINERS and get_args(hint))):
            return "anything" if hint is Any else f"a {cls.__name__}"
    return ""


def _parts_of(data: Any) -> Collection[Any]:
    if isinstance(data, Mapping):
        return [part for pair in data.items() for part in pair]
    if isinstance(data, list | tuple):
        return data
    if isinstance(data, set | frozenset):
        return sorted(data, key=repr)
    if fields := fields_of(type(data)):
        return [getattr(data, name, None) for name in fields]
    with suppress(
        TypeError, ValueError, RecursionError
    ):  # a date, an enum or a URL, as it would cross
        return [msgspec.json.decode(data if isinstance(data, msgspec.Raw) else encode(data))]
    with suppress(Exception):
        return [str(data)]
    return []


def _may_be_marked(hint: Any) -> bool:
    try:
        return _is_marked(hint)
    except TypeError:  # it has an annotation that cannot be hashed
        return _is_marked.__wrapped__(hint)


@lru_cache(maxsize=1_024)
def _is_marked(hint: Any) -> bool:
    return "trust" in marks_in(hint)


def _default_of(cls: Any, name: str) -> object:
    if issubclass(cls, msgspec.Struct):
        defaults = dict(
            zip(reversed(cls.__struct_fields__), reversed(cls.__struct_defaults__), strict=False)
        )
        return defaults.get(name, msgspec.NODEFAULT)
    fields = getattr(cls, "__pydantic_fields__", None) or getattr(cls, "__dataclass_fields__", {})
    return getattr(fields.get(name), "default", dataclasses.MISSING)
