"""Users' values on their way into a journal and back: results, answers and saved state."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, get_type_hints

import msgspec
from msgspec import Raw

from .._messages.failures import text_of
from .._messages.foreign import encode, from_plain
from .._messages.schema import Schema
from .._messages.text import shorten
from .._messages.unions import split
from .._messages.values import check_models
from ..errors import ConfigError

MAX_VALUE_BYTES = 16_000_000


@dataclass(frozen=True, slots=True)
class Codec:
    """Encodes and decodes values of one type. Its errors name the `subject` and the `remedy`."""

    type: Any
    subject: str
    remedy: str = "Use a Message or plain data"

    def encode(self, value: object) -> Raw:
        try:
            data = encode(value)
        except (TypeError, ValueError, RecursionError) as error:
            raise self._error("cannot be written as JSON", error) from None
        if len(data) > MAX_VALUE_BYTES:
            raise ConfigError(
                f"{self.subject} is {len(data):,} bytes, and a journal takes at most "
                f"{MAX_VALUE_BYTES:,}. Keep the bulk elsewhere, and refer to it."
            )
        return Raw(data)

    def decode(self, data: Raw) -> Any:
        try:
            if len(split(self.type)) > 1:
                return Schema(self.type)._decode(data)
            return msgspec.json.decode(data, type=self.type, dec_hook=from_plain)
        except (TypeError, ValueError, RecursionError) as error:
            raise self._error("cannot be read back", error) from None

    def round_trip(self, value: object) -> tuple[Raw, Any]:
        data = self.encode(value)
        again = self.decode(data)
        if self.type is Any and again != value:
            kind = type(value).__name__
            raise self._error("would come back changed", TypeError(f"it is a {kind}"))
        if again != value:
            try:
                check_models(value)
            except ValueError as error:
                raise self._error("would come back changed", error) from None
        return data, again

    def _error(self, what: str, cause: Exception) -> ConfigError:
        return ConfigError(f"{self.subject} {what}: {shorten(text_of(cause), 160)}. {self.remedy}.")


def result_type(work: Callable[..., Any]) -> Any:
    while isinstance(work, partial):
        work = work.func
    return hints_of(work if inspect.isroutine(work) else type(work).__call__).get("return", Any)


def hints_of(function: Callable[..., Any]) -> dict[str, Any]:
    try:
        return get_type_hints(function, include_extras=True)
    except Exception:  # an annotation that is only for type checkers can raise anything
        return {}
