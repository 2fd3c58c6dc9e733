"""Checks on settings, each of which names the setting and what it takes."""

import asyncio
import inspect
import math
import re
import unicodedata
from collections.abc import Mapping
from typing import Any

from ..errors import ConfigError

HOST = "user"
"""The sender's name for the code that holds the bus."""


def require_count(setting: str, value: object, *, least: int = 1) -> None:
    if type(value) is not int or value < least:
        raise ConfigError(f"{setting} is {value!r}. Use a whole number, {least} or more.")


def require_amount(setting: str, value: object, *, zero: bool = False) -> None:
    if not (isinstance(value, int | float) and 0 <= value < math.inf and (value or zero)):
        least = "zero or more" if zero else "above zero"
        raise ConfigError(f"{setting} is {value!r}. Use a finite number, {least}.")


def require_name(name: str) -> None:
    letters = "".join(map(_as_letter, name[:81])) if isinstance(name, str) else ""
    if not re.fullmatch(r"\w[\w.-]{0,79}", letters) or name == HOST:
        raise ConfigError(
            f"{name!r} cannot be a name. Use up to 80 letters, digits, '_', '.' or '-'; "
            f"{HOST!r} stands for the code that holds the bus.",
            setting="name",
        )


def _as_letter(char: str) -> str:
    """Count combining marks and joiners as letters, which a regular expression's word class omits.

    Hindi and Thai write vowels as marks, and Persian needs joiners.
    """
    return "a" if unicodedata.category(char) in ("Mn", "Mc") or char in "\u200c\u200d" else char


def is_session_id(id: object) -> bool:
    return isinstance(id, str) and bool(re.fullmatch(r"[!-~]{1,128}", id))


def require_session_id(id: object) -> None:
    if not is_session_id(id):
        raise ConfigError("A session id is 1 to 128 ASCII characters, with no spaces.")


def require_labels(labels: Mapping[str, str]) -> None:
    require_mapping("labels", labels)
    texts = [*labels, *labels.values()]
    if not all(isinstance(text, str) for text in texts) or sum(map(len, texts)) > 8_000:
        raise ConfigError("Labels are names and values of text, up to 8,000 characters in all.")
    if re.search("[\ud800-\udfff]", "".join(texts)):
        raise ConfigError("A label holds a lone surrogate, which is not Unicode text. Remove it.")


def require_loop(loop: asyncio.AbstractEventLoop) -> None:
    if asyncio._get_running_loop() is not loop:
        raise ConfigError(
            "The bus belongs to the event loop that opened it, and this is another thread or "
            "loop. Call it from async code there, or through anyio.from_thread.run."
        )


def require_mapping(setting: str, value: object) -> None:
    if not isinstance(value, Mapping):
        raise ConfigError(f"{setting} is {value!r}. Give names and values, as in {{'name': 5}}.")


def exception_classes(setting: str, given: Any) -> tuple[type[BaseException], ...]:
    classes = tuple(given) if isinstance(given, list | tuple) else (given,)
    if not all(isinstance(cls, type) and issubclass(cls, BaseException) for cls in classes):
        raise ConfigError(f"{setting} is {given!r}. Give exception classes, as in [CardDeclined].")
    return classes


def takes(function: Any, count: int) -> bool:
    """Whether it can be called with this many arguments."""
    try:
        inspect.signature(function, follow_wrapped=False).bind(*range(count))
    except TypeError:
        return False
    except ValueError:  # a built-in that has no signature
        pass
    return True
