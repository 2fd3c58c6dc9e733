"""The classes that a node's annotations stand for."""

from collections.abc import Sequence
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import msgspec
from pydantic import BaseModel


def classes_of(annotation: Any) -> tuple[type, ...]:
    found = (get_origin(member) or member for member in members_of(annotation))
    return tuple(object if cls is Any or not isinstance(cls, type) else cls for cls in found)


def names_of(classes: Sequence[type]) -> str:
    return " | ".join("None" if cls is NoneType else cls.__name__ for cls in classes)


def declared(annotation: Any) -> Any:
    """The annotation as the user wrote it, if `decodable` has replaced it with a stand-in."""
    return getattr(annotation, "stands_for", annotation)


def field_types(cls: type) -> dict[str, Any]:
    if issubclass(cls, BaseModel):
        return {name: field.annotation for name, field in cls.model_fields.items()}
    fields = msgspec.structs.fields(cls) if issubclass(cls, msgspec.Struct) else ()
    return {field.name: field.type for field in fields}


def members_of(annotation: Any) -> list[Any]:
    annotation = declared(annotation)
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return members_of(arguments[0])
    if origin in (Union, UnionType):
        return [member for argument in arguments for member in members_of(argument)]
    return [NoneType if annotation is None else annotation]


def items_of(annotation: Any) -> tuple[type, ...]:
    [annotation, *others] = members_of(annotation)
    is_list = get_origin(annotation) in (list, tuple, Sequence) and not others
    return classes_of(get_args(annotation)[0]) if is_list else ()


def covers(annotation: Any, given: tuple[type, ...]) -> bool:
    return all(issubclass(cls, classes_of(annotation)) for cls in given)
