"""Finding any of many texts in another text, however it has been escaped.

The escapes are undone, layer by layer, and each layer is searched. So any mixture of them is found,
with no list of the encoders that might have been used.
"""

import html
import json
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import compress, count
from operator import itemgetter
from typing import NamedTuple

_MAX_LAYERS = 4  # as in a URL that is a parameter of another, in the repr of some JSON
_FEW = 64  # trying this many texts in turn is quicker than walking a text that holds none of them
_BYTE, _HEX = r"(?:%|\\x)", "[0-9a-fA-F]"
_MORE = f"(?:{_BYTE}[89abAB]{_HEX})"  # a byte that continues a character in UTF-8
_UTF_8 = f"(?:[cdCD]{_HEX}{_MORE}|[eE]{_HEX}{_MORE}{{2}}|[fF]{_HEX}{_MORE}{{3}}|{_HEX}{{2}})"
_ESCAPES = (
    f"%{_UTF_8}",
    rf"\\x{_UTF_8}",
    rf"\\u[dD][89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]{_HEX}{{2}}",  # a surrogate pair
    rf"\\(?:u|U000{_HEX}|U0010){_HEX}{{4}}",
    r"""\\[bfnrt"'/\\]""",
    r"&#?\w{1,8};",
    r"\+",
    r"\n\d{1,9}\|",  # a line break in a listing whose lines are numbered
)
_ESCAPE = re.compile("|".join(_ESCAPES))


class Layer(NamedTuple):
    """A text with one more round of escapes undone than the layer `above` it."""

    text: str
    above: "Layer | None" = None
    ends: Sequence[tuple[int, int]] = ()
    """For each escape that was undone, its end in this text and its end in the layer above."""

    def original(self, index: int) -> int:
        """Map an index in this layer to the same place in the text as it was written."""
        if self.above is None:
            return index
        here, above = self.ends[bisect_right(self.ends, index, key=itemgetter(0)) - 1]
        return self.above.original(above + index - here)


def layers(text: str) -> Iterator[Layer]:
    """The text itself, and then what is under each round of escapes."""
    yield (layer := Layer(text))
    for _ in range(_MAX_LAYERS):
        ends = [(0, 0)]

        def undo(escape: re.Match[str], ends: list[tuple[int, int]] = ends) -> str:
            plain, (here, above) = _unescaped(escape[0]), ends[-1]
            ends.append((here + escape.start() - above + len(plain), escape.end()))
            return plain

        if (plain := _ESCAPE.sub(undo, layer.text)) == layer.text:
            return
        yield (layer := Layer(plain, layer, ends))


class Index:
    """Texts to look for. Adding one costs its length, and a search does not try each in turn."""

    __slots__ = ("_labels", "_lengths")

    def __init__(self) -> None:
        self._labels: dict[str, str] = {}
        # The keys are the first 1, 2, 4... characters of each text. A key of n characters has the
        # lengths, from n to under 2n, of the texts that begin with it.
        self._lengths: dict[str, set[int]] = {}

    def add(self, text: str, label: str) -> None:
        self._labels[text] = label
        for power in range(len(text).bit_length()):
            lengths = self._lengths.setdefault(text[: 2**power], set())
        lengths.add(len(text))

    def find(self, text: str) -> Iterator[tuple[int, int, str]]:
        """The start, the end and the label of every match."""
        if len(self._labels) <= _FEW and not any(map(text.__contains__, self._labels)):
            return
        for start in compress(count(), map(self._lengths.__contains__, text)):
            step, room = 1, len(text) - start
            while step <= room and (prefix := text[start : start + step]) in self._lengths:
                for length in self._lengths[prefix]:
                    if length <= room and (label := self._labels.get(text[start : start + length])):
                        yield start, start + length, label
                step *= 2


@lru_cache(maxsize=1_024)
def _unescaped(escape: str) -> str:
    if escape == "+":
        return " "
    if escape.startswith("\n"):
        return "\n"
    if escape.startswith("&"):
        return html.unescape(escape)
    if escape.startswith(("%", "\\x")):
        data = bytes.fromhex(re.sub(_BYTE, "", escape))
        # A lone byte is from a form on a page that declares no charset, or else from a repr.
        lone = "cp1252" if escape.startswith("%") else "latin-1"
        return data.decode("utf-8" if len(data) > 1 else lone, "replace")
    if escape.startswith("\\U"):
        return chr(int(escape[2:], 16))
    return "'" if escape == "\\'" else str(json.loads(f'"{escape}"'))
