"""Finding marks, such as `Pinned` and `Secret`, in any annotation, even one that cannot cross."""

from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from types import UnionType
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

import msgspec
from typing_extensions import get_type_hints, is_typeddict

Mark = Literal["pin", "hide", "clip", "spill", "secret", "trust"]

# Each mark has a key of its own, since msgspec merges the annotations of one type into one dict.
MARK_KEYS: Mapping[str, Mark] = {f"weir.{mark}": mark for mark in get_args(Mark)}

_MAX_UNKNOWN_NAMES = 50
_FIELD_LISTS = ("__struct_fields__", "__dataclass_fields__", "__pydantic_fields__")


def mark(name: Mark) -> msgspec.Meta:
    return msgspec.Meta(extra={f"weir.{name}": True})


SECRET = mark("secret")


def marks_in(annotation: Any) -> set[Mark]:
    """Return the marks at any depth of a type, including the fields of the classes in it.

    The marks are `"pin"`, `"hide"`, `"clip"`, `"spill"`, `"secret"` and `"trust"`.
    """
    metas = (hint for hint in hints_in(annotation) if isinstance(hint, msgspec.Meta))
    return {MARK_KEYS[key] for meta in metas for key in meta.extra or () if key in MARK_KEYS}


def hints_in(annotation: Any, *, into_classes: bool = True) -> Iterator[Any]:
    """A type, and every type and annotation at any depth of it."""
    pending, seen = [annotation], []
    while pending:
        if (hint := pending.pop()) not in seen:
            seen.append(hint)
            yield hint
            named = get_origin(hint) or hint
            pending += (*get_args(hint), *_meanings(named))
            if into_classes and isinstance(named, type):
                pending += fields_of(named).values()
                # pydantic makes a new class of Box[int], and keeps the arguments on it.
                pending += getattr(named, "__pydantic_generic_metadata__", {}).get("args", ())


def fields_of(hint: Any) -> dict[str, Any]:
    """The type of each field of a struct, dataclass, named tuple, TypedDict or pydantic model."""
    cls = get_origin(hint) or hint
    if not isinstance(cls, type):
        return {}
    fields = declared_fields(cls)
    bases = (base for parent in cls.__mro__ for base in vars(parent).get("__orig_bases__", ()))
    for generic in reversed([hint, *bases]):
        fields = {name: _with_arguments(field, generic) for name, field in fields.items()}
    return fields


@lru_cache(maxsize=1_024)
def declared_fields(cls: type) -> dict[str, Any]:
    """The types of a class's fields as written, with any type variables left in.

    It never raises, because `Message.__repr__` uses it.
    """
    names, hints = list(_field_names(cls)), {}
    if getattr(cls, "__pydantic_complete__", False):  # pydantic has resolved its local names too
        fields = cls.__pydantic_fields__  # type: ignore[attr-defined]
        return {name: field.rebuild_annotation() for name, field in fields.items()}
    unknown: dict[str, Any] = {}
    for _ in range(_MAX_UNKNOWN_NAMES if names else 0):
        try:
            hints = get_type_hints(cls, localns=unknown or None, include_extras=True)
        except NameError as error:  # a name for type checkers only must not hide the other marks
            unknown[error.name or ""] = Any
            continue
        except (TypeError, AttributeError, SyntaxError):
            pass
        break
    return {name: hints.get(name) for name in names}


def if_secret(hint: Any) -> Any:
    """Return `hint` if it has a secret anywhere in it, or else `None`, which is quicker to walk."""
    try:
        return _if_secret(hint)
    except TypeError:  # it has an annotation that cannot be hashed
        return _if_secret.__wrapped__(hint)


class Either(list[Any]):
    """A union that, unlike typing's own, can be empty."""


def options_of(hint: Any) -> list[Any]:
    """The members of a union and their annotations, with aliases looked through."""
    origin = get_origin(hint)
    if meanings := _meanings(origin or hint):
        inner = [_with_arguments(meaning, hint) for meaning in meanings]
    elif origin in (Annotated, UnionType) or (origin and not isinstance(origin, type)):
        inner = list(get_args(hint))
    elif isinstance(hint, Either):
        inner = hint
    else:
        return [hint]
    return [option for part in inner for option in options_of(part)]


def _meanings(name: Any) -> list[Any]:
    """What an alias, a `NewType` or a bounded type variable stands for."""
    found = (getattr(name, key, None) for key in ("__value__", "__supertype__", "__bound__"))
    return [meaning for meaning in found if meaning is not None]


def _with_arguments(hint: Any, generic: Any) -> Any:
    """`list[T]` within `Box[int]` is `list[int]`."""
    parameters = getattr(get_origin(generic), "__parameters__", ())
    given = dict(zip(parameters, get_args(generic), strict=False))
    if isinstance(hint, TypeVar):
        return given.get(hint, hint)
    free = getattr(hint, "__parameters__", ()) if given and get_origin(hint) else ()
    return hint[tuple(given.get(variable, variable) for variable in free)] if free else hint


@lru_cache(maxsize=1_024)
def _if_secret(hint: Any) -> Any:
    return hint if "secret" in marks_in(hint) else None


def _field_names(cls: type) -> Iterable[str]:
    if is_typeddict(cls):
        return cls.__annotations__
    if issubclass(cls, tuple) and isinstance(names := getattr(cls, "_fields", None), tuple):
        return names
    attrs = [attribute.name for attribute in getattr(cls, "__attrs_attrs__", ())]
    return next((getattr(cls, key) for key in _FIELD_LISTS if hasattr(cls, key)), attrs)
