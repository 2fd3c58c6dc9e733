"""Cutting text to a size, where a size is what the text takes up inside compact UTF-8 JSON."""

from bisect import bisect_right
from collections.abc import Sequence

import msgspec

CUT = "…[cut]"


def size_of(text: str) -> int:
    # A copy is encoded, because Python caches the UTF-8 form of a string that has been encoded,
    # which would double the memory of a long page.
    return len(msgspec.json.encode(text + " ")) - len('" "')


def clip(text: str, max_bytes: int) -> str:
    """Cut text to fit in `max_bytes`, as a boundary does, and mark the cut with `…[cut]`.

    The size is what the text takes up inside compact UTF-8 JSON. Text that fits is returned as it
    is. If not even the mark fits, the result is empty.
    """
    if len(text) * 6 <= max_bytes or (len(text) <= max_bytes and size_of(text) <= max_bytes):
        return text
    room = max_bytes - size_of(CUT)
    if room < 0:
        return ""
    lengths = range(min(len(text), room) + 1)
    return text[: bisect_right(lengths, room, key=lambda n: size_of(text[:n])) - 1] + CUT


def fair_share(sizes: Sequence[int], room: int) -> int:
    """The most that any one text may keep, so that short ones stay whole and all fit in `room`."""
    for done, size in enumerate(sorted(sizes)):
        share = room // (len(sizes) - done)
        if size > share:
            return share
        room -= size
    return max(sizes, default=0)


def shorten(text: str, max_chars: int) -> str:
    """Drop the middle, which keeps both the complaint and the field path of a msgspec error."""
    half = max_chars // 2
    return text if len(text) <= max_chars else f"{text[:half]}…{text[-half:]}"
