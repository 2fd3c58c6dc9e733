"""Checks on values that a trip through JSON would silently change."""

import math
import re
from decimal import Decimal
from typing import Any

import msgspec

from .failures import text_of
from .foreign import encode, from_plain, is_model, to_plain

MAX_NESTING = 64


class BadValue(ValueError):
    """An error worded like msgspec's own, which also has its problem and its path as attributes."""

    def __init__(self, problem: str, path: str) -> None:
        super().__init__(f"{problem} - at `{path}`")
        self.problem, self.path = problem, path


def problem_and_path(error: Exception) -> tuple[str, str]:
    """Split an error into its problem and its path, which msgspec gives only inside its text."""
    if isinstance(error, BadValue):
        return error.problem, error.path
    problem, path = text_of(error), "$"
    if isinstance(error, msgspec.ValidationError):
        if at := re.search(r" - at (?:`key` in )?`(\$[^`]*)`$", problem):
            problem, path = problem[: at.start()], at[1]
        if field := re.fullmatch(
            r"Object (?:missing required|contains unknown) field `(.*)`", problem
        ):
            path += f".{field[1]}"
    return problem, path


def check_values(message: object) -> None:
    """Raise `ValueError` for NaN or infinity, and `RecursionError` for deep nesting."""
    pending = [(msgspec.to_builtins(message, builtin_types=(Decimal,), enc_hook=_fields), "$", 1)]
    while pending:
        value, path, depth = pending.pop()
        if isinstance(value, float | Decimal):
            if not (value.is_finite() if isinstance(value, Decimal) else math.isfinite(value)):
                raise BadValue(f"Expected a finite number, got {value}", path)
        elif isinstance(value, dict | list | tuple):
            if depth > MAX_NESTING:
                raise RecursionError
            if isinstance(value, dict):
                pending += ((key, path, depth) for key in value if not isinstance(key, str))
                pending += ((v, f"{path}.{key}", depth + 1) for key, v in value.items())
            else:
                pending += ((v, f"{path}[{i}]", depth + 1) for i, v in enumerate(value))


def _fields(value: Any) -> Any:
    """A pydantic model's fields, since its own JSON has null for NaN. Other objects are skipped."""
    return dict(value) if is_model(type(value)) else None


def check_classes(sent: object, got: object, path: str) -> None:
    """Refuse a value whose class changed in JSON, as a lookalike struct's or that of bytes can."""
    lookalike = _is_record(sent) and _is_record(got)
    if (lookalike and not isinstance(sent, type(got))) or (
        isinstance(sent, bytes | bytearray) and isinstance(got, str)
    ):
        raise BadValue(f"Expected `{type(got).__name__}`, got `{type(sent).__name__}`", path)
    if isinstance(got, msgspec.Struct) and lookalike:
        for name in got.__struct_fields__:
            check_classes(getattr(sent, name), getattr(got, name), f"{path}.{name}")
    elif isinstance(sent, list | tuple) and isinstance(got, list | tuple):
        for index, (before, after) in enumerate(zip(sent, got, strict=False)):
            check_classes(before, after, f"{path}[{index}]")
    elif isinstance(sent, dict) and isinstance(got, dict):
        for key in sent.keys() & got.keys():
            check_classes(sent[key], got[key], f"{path}.{key}")


def _is_record(value: object) -> bool:
    return isinstance(value, msgspec.Struct) or is_model(type(value))


def check_models(value: object) -> None:
    """A pydantic model is validated anew from its JSON, which must leave it as it was."""

    def check(part: object) -> None:
        if is_model(cls := type(part)):
            _check_model(part, from_plain(cls, to_plain(part)), cls.__name__)

    msgspec.json.encode(value, enc_hook=check)


def _check_model(sent: Any, again: Any, path: str) -> None:
    if is_model(type(sent)) and type(again) is type(sent):
        for name in sent.__pydantic_fields__:
            _check_model(getattr(sent, name), getattr(again, name), f"{path}.{name}")
    elif isinstance(sent, list | tuple) and isinstance(again, list | tuple):
        _check_model(dict(enumerate(sent)), dict(enumerate(again)), path)
    elif isinstance(sent, dict) and isinstance(again, dict) and sent.keys() == again.keys():
        for key in sent:
            _check_model(sent[key], again[key], f"{path}.{key}")
    elif sent != again and (is_model(type(sent)) or encode(sent) != encode(again)):
        raise ValueError(f"`{path}` changes when it is written as JSON and validated again")
