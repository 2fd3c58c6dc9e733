"""Deciding whether a value appears whole in a text, or only as part of a longer value."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import accumulate
from typing import Literal, NamedTuple, TypeAlias

Value: TypeAlias = str | Decimal

SEPARATOR = "\x1f"
"""It surrounds each value of structured data. No value holds one, as `squeezed` removes it."""

_CONTEXT_CHARS = 200
_SURELY_NO_CHANCE = 6
_SURROGATE = re.compile("[\ud800-\udfff]")
# Scripts that put no spaces between words: Thai, Lao, Myanmar, Khmer, kana and Chinese characters.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_LETTERS = rf"(?:[^\W{_UNSPACED}]|[\u0300-\u036f\u0900-\u0dff\u00ad\u200b-\u200d\u2060])+"
_JOINT = r"(?:[-\u2010-\u2013._/@+~%\\]+|(?<=\d)[,:'’](?=\d))"
_WORD = re.compile(
    rf"""\b[a-zA-Z]+://[^\s"'<>()\[\]{_UNSPACED}]*[\w/]
       | (?:(?<![\w)])(?:[-+−][$€£¥₹]?|/|\.(?=\d)))? {_LETTERS} (?:{_JOINT}{_LETTERS})*""",
    re.VERBOSE,
)
_NAME = r"[^\W\da-zß-ÿ_][\w'’-]+"
_GROUPS = (
    re.compile(r"(?<!\w)(?=[A-Z]*\d|[A-Z]+ \d+ \d)[A-Z\d]{2,5}(?: [A-Z\d]{1,5}\b){2,}"),  # an IBAN
    re.compile(
        r"(?<![\w.,])(?<!\d-)(?:\+\d+|\(\d+\)|\d[\d-]+\d|\d+(?= \d{3}\b))(?: \d[\d-]*\d\b)+"
    ),
    re.compile(rf"(?<!\w)\d+\w?(?: {_NAME})+(?:,(?: (?:{_NAME}|\d\w*))+)+"),  # a postal address
    re.compile(rf"(?<!\w)\d+\w?(?: {_NAME}){{1,3}} (?:St|Street|Rd|Road|Ave|Avenue|Lane|Drive)\b"),
    re.compile(f"[{_UNSPACED}]+"),
)
_NUMBER = re.compile(
    r"(?P<sign>[-+−]?)[$€£¥₹]?(?P<digits>(0|[1-9]\d*|[1-9]\d{0,2}(,\d{3})+)?(\.\d+)?)", re.ASCII
)


class Place(NamedTuple):
    """Where a value appears in a text.

    It is `inside` if it cuts a word or a number. It is a `part` if its edges are those of words,
    but it may belong to a longer value.
    """

    start: int
    end: int
    standing: Literal["whole", "part", "inside"]


def squeezed(text: str) -> str:
    """Fold white space into single spaces, and replace lone surrogates, which JSON cannot hold."""
    text = " ".join(text.split())
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def text_of_value(value: Value) -> str:
    """The text of a value. A number has one spelling, in which 250.0 is 250."""
    if isinstance(value, str):
        return squeezed(value)
    if not value.is_finite() or abs(value.adjusted()) > 100:
        return str(value)
    text = f"{value:f}"
    return text.rstrip("0").removesuffix(".") if "." in text else text


def number_in(text: str) -> Decimal | None:
    """The number that the text spells, if it says nothing else but a currency's sign."""
    found = _NUMBER.fullmatch(text.rstrip("$€£¥₹ "))
    if not (found and found["digits"]):
        return None
    return Decimal(("-" if found["sign"] in ("-", "−") else "") + found["digits"].replace(",", ""))


def pattern_of(value: Value) -> re.Pattern[str]:
    """A pattern for a value's spellings. It searches in linear time, which `str.find` may not."""
    spelling = text_of_value(value)
    if isinstance(value, str):
        return re.compile(re.escape(spelling))
    whole, point, fraction = spelling.lstrip("-").partition(".")
    groups = f"{int(whole):,}".split(",") if whole.isdecimal() else [whole]
    return re.compile(",?".join(map(re.escape, groups)) + re.escape(point + fraction))


def places_of(value: Value, text: str, pattern: re.Pattern[str] | None = None) -> Iterator[Place]:
    """Yield each place of a value in `text`, which is squeezed prose or separated values."""
    pattern, start = pattern or pattern_of(value), 0
    while start < len(text) and (found := pattern.search(text, start)):
        yield _place(value, text, *found.span())
        start = found.start() + 1


def _place(value: Value, text: str, start: int, end: int) -> Place:
    before, spelt = text[max(start - _CONTEXT_CHARS, 0) : start], text[start:end]
    if len(spelt) > _CONTEXT_CHARS:  # only its edges matter, so each place takes a bounded time
        spelt = spelt[: _CONTEXT_CHARS // 2] + spelt[-_CONTEXT_CHARS // 2 :]
    near = before + spelt + text[end : end + _CONTEXT_CHARS]
    first, last = len(before), len(before) + len(spelt)
    words = [m.span() for m in _WORD.finditer(near) if m.start() < last and m.end() > first]
    if isinstance(value, Decimal):
        if len(words) != 1 or number_in(near[slice(*words[0])]) != value:
            return Place(start, end, "inside")
        first, last = words[0]
    elif any(a < first or b > last for a, b in words):
        return Place(start, end, "inside")
    if text.startswith(SEPARATOR):
        before, after = near[:first].rpartition(SEPARATOR)[2], near[last:].partition(SEPARATOR)[0]
        around = (before + after).strip("$€£¥₹ " if isinstance(value, Decimal) else "")
        return Place(start, end, "part" if around else "whole")
    groups = (m.span() for pattern in _GROUPS for m in pattern.finditer(near))
    cuts_one = any(a < first < b or a < last < b for a, b in groups)
    has_letters = any(character.isalnum() for character in near[first:last])
    return Place(start, end, "part" if cuts_one or not has_letters else "whole")


def pieces_of(text: str) -> str:
    """A text's runs of letters and of digits, in lower case, with one space between them."""
    if (number := number_in(text)) is not None:
        text = text_of_value(number)
    return " ".join(re.findall(r"\d+|[^\W\d_]+", text.casefold()))


def letters_of(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.casefold())


class Repeatable:
    """Text that a value could be made of, by changing only its case and its punctuation.

    Each part is `pieces_of` a text, or several of those with "|" between them.
    """

    def __init__(self, parts: Iterable[str]) -> None:
        spaced = [f" {part.replace('|', ' ')} " for part in parts]
        joined = [part.replace(" ", "") for part in spaced]
        self._spaced, self._spaced_ends = "|".join(spaced), _ends(spaced, gap=1)
        self._joined, self._joined_ends = "".join(joined), _ends(joined, gap=0)

    def first_with(self, pieces: str) -> int | None:
        """The index of the first part by whose end these pieces have appeared, or `None`.

        A short value has to begin and end with a piece, or it would match by chance.
        """
        letters = pieces.replace(" ", "")
        if len(letters) >= _SURELY_NO_CHANCE:
            found, ends = re.search(letters, self._joined), self._joined_ends
        else:
            found, ends = re.search(f" {' ?'.join(letters)} ", self._spaced), self._spaced_ends
        return bisect_left(ends, found.end()) if letters and found else None


def _ends(parts: Iterable[str], gap: int) -> list[int]:
    return list(accumulate(len(part) + gap for part in parts))
