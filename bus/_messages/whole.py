"""What it means for a value to stand whole in a text."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Literal, NamedTuple, TypeAlias

Value: TypeAlias = str | Decimal

SEPARATOR = "\x1f"
"""It stands around each value of structured data. Like all white space, no value holds one."""

_CONTEXT_CHARS = 200
_SURELY_NO_CHANCE = 6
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
    re.compile(r"(?<![\w.,])(?:\+\d+|\(\d+\)|\d[\d-]+\d|\d+(?= \d{3}\b))(?: \d[\d-]*\d\b)+"),
    re.compile(rf"(?<!\w)\d+\w?(?: {_NAME})+(?:,(?: (?:{_NAME}|\d\w*))+)+"),  # a postal address
    re.compile(rf"(?<!\w)\d+\w?(?: {_NAME}){{1,3}} (?:St|Street|Rd|Road|Ave|Avenue|Lane|Drive)\b"),
    re.compile(f"[{_UNSPACED}]+"),
)
_NUMBER = re.compile(
    r"(?P<sign>[-+−]?)[$€£¥₹]?(?P<digits>(0|[1-9]\d*|[1-9]\d{0,2}(,\d{3})+)?(\.\d+)?)", re.ASCII
)


class Place(NamedTuple):
    """A value is a `part` if its edges are those of words, but it may belong to a longer value."""

    start: int
    end: int
    standing: Literal["whole", "part", "inside"]


def squeezed(text: str) -> str:
    return " ".join(text.split())


def text_of_value(value: Value) -> str:
    """A number has one spelling, in which 250.0 is 250."""
    if isinstance(value, str):
        return squeezed(value)
    if not value.is_finite() or abs(value.adjusted()) > 100:
        return str(value)
    text = f"{value:f}"
    return text.rstrip("0").removesuffix(".") if "." in text else text


def number_in(text: str) -> Decimal | None:
    """If that is all that the text says, apart from a currency's sign."""
    found = _NUMBER.fullmatch(text.rstrip("$€£¥₹ "))
    if not (found and found["digits"]):
        return None
    return Decimal(("-" if found["sign"] in ("-", "−") else "") + found["digits"].replace(",", ""))


def places_of(value: Value, text: str) -> Iterator[Place]:
    """Each place at which it is spelt in `text`, which is squeezed prose, or separated values."""
    spelling = text_of_value(value)
    spellings = [spelling]
    if isinstance(value, Decimal):
        digits = spelling.lstrip("-")
        whole, point, fraction = digits.partition(".")
        grouped = f"{int(whole):,}" if whole.isdecimal() else whole
        spellings = list(dict.fromkeys([digits, grouped + point + fraction]))
    for each in spellings:
        start = -1
        while (start := text.find(each, start + 1)) >= 0:
            yield _place(value, text, start, start + len(each))


def _place(value: Value, text: str, start: int, end: int) -> Place:
    offset = max(start - _CONTEXT_CHARS, 0)
    near, (first, last) = text[offset : end + _CONTEXT_CHARS], (start - offset, end - offset)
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
    """Its letters and digits in one case, with a space for whatever else is between them."""
    if (number := number_in(text)) is not None:
        text = text_of_value(number)
    return " ".join(re.findall(r"\d+|[^\W\d_]+", text.casefold()))


def repeats(value: str, said: str) -> bool:
    """Whether `value` could be made of `said` by changing only its case and its punctuation.

    Both are `pieces_of` a text. A short value has to begin and end with a piece, or it would match
    by chance.
    """
    letters = value.replace(" ", "")
    if len(letters) >= _SURELY_NO_CHANCE:
        return letters in said.replace(" ", "")
    return bool(letters and re.search(rf"\b{' ?'.join(letters)}\b", said))
