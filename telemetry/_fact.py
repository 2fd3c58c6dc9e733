"""Whether a recorded message contains a fact."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TypeAlias

from weir.bus.errors import ConfigError

Fact: TypeAlias = str | re.Pattern[str] | Callable[[str], object]

_MAX_DEPTH = 50


def finder_of(fact: Fact) -> Callable[[str], bool]:
    """Make a function that looks for `fact` in a span's recorded JSON or plain text."""
    test: Callable[[str], object]
    if isinstance(fact, str) and fact.strip():
        words = r"\s+".join(map(re.escape, fact.split()))
        before, after = (_is_word(fact.strip()[end]) for end in (0, -1))
        test = re.compile("(?i)" + "(?<![a-z0-9])" * before + words + "(?![a-z0-9])" * after).search
    elif isinstance(fact, re.Pattern):
        test = fact.search
    elif callable(fact):
        test = fact
    else:
        raise ConfigError(
            f"The fact is {fact!r}. Give some text, a compiled pattern or a function of a text."
        )
    return lambda recorded: bool(recorded and test("\n".join(_lines(recorded, "", 0))))


def name_of(fact: Fact) -> str:
    if isinstance(fact, str | re.Pattern):
        return f"The fact {fact if isinstance(fact, str) else fact.pattern!r}"
    return "The fact"


def _is_word(char: str) -> bool:
    return char.isascii() and char.isalnum()


def _lines(data: object, field: str, depth: int) -> Iterator[str]:
    """A line for each value, after its field's name. JSON inside a string is unpacked too."""
    if isinstance(data, str) and data.startswith(("{", "[", '"')) and depth < _MAX_DEPTH:
        with suppress(ValueError, RecursionError):
            data = json.loads(data, parse_int=str, parse_float=str)
    if isinstance(data, dict) and depth < _MAX_DEPTH:
        for key, value in data.items():
            yield from _lines(value, f"{key}: ", depth + 1)
    elif isinstance(data, list) and depth < _MAX_DEPTH:
        for item in data:
            yield from _lines(item, field, depth + 1)
    else:
        yield field + (data if isinstance(data, str) else json.dumps(data))
