"""Unions with pydantic models in them, which have no tag to be told apart by."""

from functools import reduce
from itertools import combinations
from operator import or_
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

from ..errors import ConfigError
from .foreign import is_model


def split(annotation: Any) -> list[Any]:
    """Split a union into the members that msgspec can tell apart, as one type, and then each model.

    Models with fewer fields come first. A model is written with all of its fields, and an unknown
    field is refused, so the first model to accept some JSON is the one that wrote it.
    """
    members = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else ()
    models = sorted(filter(is_model, members), key=lambda model: len(model.__pydantic_fields__))
    if not models:
        return [annotation]
    for one, other in combinations(models, 2):
        if _look_alike(one.__pydantic_fields__, other.__pydantic_fields__):
            raise ConfigError(
                f"{one.__name__} and {other.__name__} have the same fields, so their JSON cannot "
                f"be told apart. Give each a field such as kind: Literal[{one.__name__!r}]."
            )
    rest = [member for member in members if member not in models]
    return [reduce(or_, rest), *models] if rest else models


def _look_alike(one: dict[str, Any], other: dict[str, Any]) -> bool:
    def differ(*hints: Any) -> bool:
        first, second = (set(get_args(h)) if get_origin(h) is Literal else set() for h in hints)
        return bool(first and second) and first.isdisjoint(second)

    same_names = one.keys() == other.keys()
    return same_names and not any(differ(one[n].annotation, other[n].annotation) for n in one)
