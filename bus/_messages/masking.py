"""Finding and replacing the secrets in a live value, by its classes and by its declared type."""

from collections.abc import Callable, Collection, Iterator, Mapping
from copy import copy
from functools import lru_cache
from typing import Any, get_args, get_origin

import msgspec

from .marks import SECRET, Either, declared_fields, fields_of, if_secret, mark, options_of

MASK = "<secret>"
HIDDEN = "<hidden>"

COLLECTIONS = (list, tuple, set, frozenset)
LEAVES = (str, bytes, int, float, type(None))
_LEAF_TYPES = frozenset({*LEAVES, bool})


def is_secret(hint: Any) -> bool:
    """Whether a text of this type is secret."""
    return bool(hint) and SECRET in options_of(hint)


def is_flat(value: Any) -> bool:
    """Whether a value has no nested data and no secret field, as is so for most events."""
    if type(value) is dict:
        return _LEAF_TYPES.issuperset(map(type, (*value, *value.values())))
    if not isinstance(value, msgspec.Struct) or if_secret(type(value)):
        return False
    return _LEAF_TYPES.issuperset(map(type, msgspec.structs.astuple(value)))


def secrets_in(value: Any, hint: Any, name: str, seen: dict[int, Any]) -> Iterator[tuple[str, str]]:
    """Yield the field name and the text of each secret that `hint` or a class in `value` declares.

    `seen` holds the untyped parts that have been walked, so that a shared one is walked once.
    """
    if isinstance(value, str) and is_secret(hint):
        yield name, value
    elif not hint and id(value) in seen:
        return
    seen[id(value)] = value
    # This is a fast path for bulky plain data, most of which is leaves.
    if not hint and type(value) in (dict, list):
        for part in value.values() if isinstance(value, dict) else value:
            if not isinstance(part, LEAVES):
                yield from secrets_in(part, None, name, seen)
        return
    for field, part, declared in _parts(value, hint):
        if declared or not isinstance(part, LEAVES):
            # As in a crossing, what is nested in the field of a TypedDict does not take its name.
            nested = field and isinstance(value, Mapping) and not isinstance(part, str)
            yield from secrets_in(part, declared, "value" if nested else field or name, seen)


def masked(value: Any, hint: Any = None) -> Any:
    """A copy without the texts that `hint`, or the class of `value`, declares secret."""
    if isinstance(value, str):
        return MASK if is_secret(hint) else value

    def mask(field: str, part: Any, declared: Any) -> Any:
        if not declared:
            return part
        return MASK if is_masked_whole(value, field) else masked(part, declared)

    return rewritten(value, hint, mask)


def is_masked_whole(value: object, field: str) -> bool:
    """Whether this is a field of a struct whose annotation itself spells out `Secret`."""
    cls: type = type(value)
    return isinstance(value, msgspec.Struct) and _spells_secret(declared_fields(cls)[field])


def rewritten(value: Any, hint: Any, change: Callable[[str, Any, Any], Any]) -> Any:
    """A copy in which each direct part is `change(field, part, hint)`. An opaque value stays."""
    parts = list(_parts(value, hint))
    new = [change(*part) for part in parts]
    if type(value) in COLLECTIONS:
        return type(value)(new)
    changed = {name: now for (name, was, _), now in zip(parts, new, strict=True) if now is not was}
    if isinstance(value, dict) or (changed and isinstance(value, Mapping)):
        return dict(zip(new[::2], new[1::2], strict=True))
    if changed and isinstance(value, Collection) and ("" in changed or isinstance(value, tuple)):
        return getattr(value, "_make", list)(new)
    struct = isinstance(value, msgspec.Struct)
    value = copy(value) if changed or struct else value
    for name, now in changed.items():
        (msgspec.structs.force_setattr if struct else object.__setattr__)(value, name, now)
    return value


def _parts(value: Any, hint: Any) -> Iterator[tuple[str, Any, Any]]:
    """The name, value and hint of each field or item. A key comes before its value.

    A part has no hint if its type holds no secret, which is the usual case and the quick one.
    """
    cls: type = type(value)
    options = options_of(hint) if hint else []
    generics = [get_args(o) for o in options if get_args(o) and not fields_of(o)]
    # Only a declared type justifies walking what may be lazy or huge, such as a data frame.
    mappings, collections = (Mapping, Collection) if options else (dict, COLLECTIONS)
    if isinstance(value, mappings):
        typed = [fields_of(option) for option in options]
        keys = Either(args[0] for args in generics if len(args) == 2)
        values = Either(args[1] for args in generics if len(args) == 2)
        for key, item in value.items():
            own = typed and [fields[key] for fields in typed if key in fields]
            yield "", key, keys
            yield (key, item, Either(own + values)) if own else ("", item, values)
    elif fields := _secret_fields(cls):
        fields = next((fields_of(o) for o in options if get_origin(o) is cls), fields)
        yield from ((name, getattr(value, name, None), fields[name]) for name in fields)
        if extra := getattr(value, "__pydantic_extra__", None):
            yield "__pydantic_extra__", extra, None
    elif isinstance(value, collections) and not isinstance(value, LEAVES):
        shapes = [[arg for arg in args if arg is not ...] for args in generics]
        for index, item in enumerate(value):
            yield "", item, shapes and Either(shape[index % len(shape)] for shape in shapes)


def _spells_secret(hint: Any) -> bool:
    return hint is SECRET or any(map(_spells_secret, get_args(hint)))


@lru_cache(maxsize=1_024)
def _secret_fields(cls: type) -> Mapping[str, Any]:
    return {name: if_secret(hint) for name, hint in fields_of(cls).items()}


def without_pins(value: Any, names: Collection[str]) -> Any:
    """A copy with a mask for each pinned field, and each item of a dict, of these names."""
    if not names or isinstance(value, LEAVES):
        return value
    if isinstance(value, dict):
        return {k: HIDDEN if k in names else without_pins(v, names) for k, v in value.items()}

    def hide(field: str, part: Any, _: Any) -> Any:
        pinned = field in names and mark("pin") in options_of(fields_of(type(value))[field])
        return HIDDEN if pinned else without_pins(part, names)

    return rewritten(value, None, hide)
