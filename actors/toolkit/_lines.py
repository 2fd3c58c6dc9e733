"""Lines of a file as a model is shown them: numbered, and with every cut marked."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate

import msgspec

from weir.bus.lowlevel import clip

PAGE_BYTES = 12_000

_AROUND = 80
_NUMBER = re.compile(r"^\d+\|", re.MULTILINE)


def plain_page(name: str, lines: Sequence[str], first: int) -> str:
    """A page of the file without line numbers, for code that takes the text as data."""
    page = clip("\n".join(lines[first - 1 :]), PAGE_BYTES)
    last = first + page.count("\n")
    if last < len(lines) and "\n" in page:
        page, last = page.rpartition("\n")[0], last - 1
    return f"{name}, lines {first}-{last} of {len(lines)}:\n{page}"


def numbered_page(name: str, lines: Sequence[str], first: int, redact: Callable[[str], str]) -> str:
    """A page of the file with line numbers, for a model.

    The heading says where to read on, since a tighter cap on the tool would cut off a footer.
    """
    rows: list[str] = []
    room, last, notes = PAGE_BYTES, first, ""
    for number, end, line in _redacted(lines, redact):
        if end < first:
            continue
        row = f"{number}|{line}"
        room -= len(msgspec.json.encode(row))  # its two quotes count for the escaped line break
        if room < 0 and rows:
            break
        rows.append(clip(row, PAGE_BYTES))
        last = end
        if rows[-1] != row:
            notes = f". Line {number} is cut: it has {len(line):,} characters, so search within it"
    if last < len(lines):
        notes += f". Read on with line={last + 1}"
    return "\n".join([f"{name}, lines {first}-{last} of {len(lines)}{notes}:", *rows])


def without_numbers(text: str) -> str:
    return _NUMBER.sub("", text)


def around_match(line: str, wanted: str) -> str | None:
    """The part of `line` around `wanted`, which is in lower case, or `None` if it is not there."""
    if (start := (lowered := line.lower()).find(wanted)) < 0:
        return None
    end = start + len(wanted)
    if len(lowered) != len(line):  # some letters, such as İ, are longer in lower case
        ends = list(accumulate(len(letter.lower()) for letter in line))
        start, end = bisect_right(ends, start), bisect_left(ends, end) + 1
    start, end = max(start - _AROUND, 0), end + _AROUND
    before = "[cut]…" if line[:start].strip() else ""
    after = "…[cut]" if line[end:].strip() else ""
    return f"{before}{line[start:end]}{after}".strip()


def _redacted(lines: Sequence[str], redact: Callable[[str], str]) -> Iterator[tuple[int, int, str]]:
    """Each line to show, after the numbers of the first and last lines that it stands for.

    A secret of several lines, such as a private key, is hidden before a page's end can split it.
    """
    shown = redact("\n".join(lines)).split("\n")
    at, hidden = 0, len(lines) - len(shown)
    for line in shown:
        count = 1
        if hidden and line != lines[at]:
            counts = range(1, hidden + 2)
            count = next((n for n in counts if redact("\n".join(lines[at : at + n])) == line), 1)
        yield at + 1, at + count, line
        at, hidden = at + count, hidden - count + 1
