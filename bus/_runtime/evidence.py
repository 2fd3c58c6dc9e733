"""What a session has read and been told, kept within bounds for judging `Trusted` values."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Literal, get_args

import msgspec

from .._messages.trusted import values_in
from .._messages.whole import (
    SEPARATOR,
    letters_of,
    pieces_of,
    squeezed,
    text_of_value,
)

Kind = Literal["said", "result", "sent", "untrusted"]
"""Where a passage came from.

What a person or code has `said` is trusted. So is a trusted tool's `result`, unless it only repeats
what was `sent` to a tool. What others could have written is `untrusted`.
"""

REQUEST = "the user's request"

MAX_CHARS = 500_000
MAX_PASSAGES = 2_000
"""Both limits hold for each kind apart, so that no web page can crowd out what the user said."""

_LONG_NUMBER_DIGITS = 5
_SHORTEST_OPENING = 4
_OPENING_LETTERS = 24
_MAX_LOST = 64
_MAX_COMPARED_CHARS = 20_000_000


class Passage(msgspec.Struct, frozen=True, omit_defaults=True):
    """One text in the evidence. `source` tells a person where it was read.

    For a `result`, `given` has the arguments of its tool. For what was `sent`, it has the
    influences of the call that sent it.
    """

    number: int
    kind: Kind
    text: str
    source: str = ""
    path: str = ""
    given: tuple[str, ...] = ()

    @property
    def size(self) -> int:
        return len(self.text) + len(self.source) + sum(map(len, self.given))


class Gaps(msgspec.Struct, omit_defaults=True):
    """What is known of the passages that have been dropped from the evidence."""

    some: bool = False
    sent_from: int | None = None
    """The first dropped `sent` passage. Any later result may be repeating what it held."""
    influences: list[str] = []
    """The influences of the calls whose arguments have been dropped."""


class Evidence:
    """A session's passages, of which the oldest are dropped when there are too many.

    Dropping one can make a value doubtful, and can never make it trusted.
    """

    def __init__(self, on_change: Callable[[], None]) -> None:
        self.gaps = Gaps()
        self._kept: dict[Kind, OrderedDict[object, Passage]] = {
            kind: OrderedDict() for kind in get_args(Kind)
        }
        self._sizes = dict.fromkeys(self._kept, 0)
        self._next, self._on_change = 0, on_change
        self._unsaved: dict[int, Passage | None] | None = None

    def add(
        self, kind: Kind, text: str, source: str = "", path: str = "", given: object = None
    ) -> None:
        arguments = tuple(text_of_value(value) for value in values_in(given))
        passage = Passage(self._next, kind, text, source, path, arguments)
        if not text.strip() or _identity(passage) in self._kept[kind]:
            return
        self._next += 1
        if passage.size <= MAX_CHARS:
            self._keep(passage)
        else:
            self._lose(passage)
            if kind == "untrusted":
                self._keep(Passage(passage.number, kind, text[: MAX_CHARS // 2], source, path))
        self._on_change()

    def passages(self, kind: Kind) -> Iterable[Passage]:
        return self._kept[kind].values()

    def influences_on(self, result: str, known: frozenset[str]) -> set[str]:
        """The influences of earlier calls whose arguments appear in this result.

        A tool such as a store of notes gives back what it was sent, and the influence comes with
        it.
        """
        found, room = set(self.gaps.influences), _MAX_COMPARED_CHARS
        others = [sent for sent in self.passages("sent") if not known.issuperset(sent.given)]
        if not others or len(result) > MAX_CHARS:
            return found.union(*(sent.given for sent in others))
        letters, phrases = letters_of(result), set(_phrases(pieces_of(result)))
        for sent in others:
            openings = {each[:_OPENING_LETTERS] for each in sent.text.replace(" ", "").split("|")}
            room -= len(openings) * len(letters)
            opens = (len(each) >= _SHORTEST_OPENING and each in letters for each in openings)
            if room < 0 or any(opens) or not phrases.isdisjoint(_phrases(sent.text)):
                found.update(sent.given)
        return found

    def restore(self, passages: Iterable[Passage], gaps: Gaps) -> None:
        self.gaps, self._unsaved = gaps, None
        for passage in sorted(passages, key=lambda passage: passage.number):
            self._keep(passage)
            self._next = passage.number + 1
        self._next, self._unsaved = max(self._next, gaps.sent_from or 0), {}

    def take_unsaved(self) -> dict[int, Passage | None]:
        """The passages that have changed, by number, with `None` for one that was dropped.

        Changes are tracked only after `restore`, which only a journal calls.
        """
        unsaved, self._unsaved = self._unsaved or {}, {}
        return unsaved

    def _keep(self, passage: Passage) -> None:
        kept, kind = self._kept[passage.kind], passage.kind
        if kept.setdefault(_identity(passage), passage) is not passage:
            return
        self._sizes[kind] += passage.size
        changes: dict[int, Passage | None] = {passage.number: passage}
        while self._sizes[kind] > MAX_CHARS or len(kept) > MAX_PASSAGES:
            _, oldest = kept.popitem(last=False)
            self._sizes[kind] -= oldest.size
            changes[oldest.number] = None
            self._lose(oldest)
        if self._unsaved is not None:
            self._unsaved |= changes

    def _lose(self, passage: Passage) -> None:
        self.gaps.some = True
        if passage.kind == "sent":
            self.gaps.influences = sorted({*self.gaps.influences, *passage.given})[:_MAX_LOST]
            # A passage that is too long is dropped at once, and so before older ones.
            earlier = self.gaps.sent_from
            self.gaps.sent_from = min(
                passage.number, passage.number if earlier is None else earlier
            )


def _identity(passage: Passage) -> object:
    return passage.text, passage.given


def as_prose(data: object) -> str:
    """The text of data in which a value can appear anywhere, as in a user's request."""
    return " ¶ ".join(text_of_value(value) for value in values_in(data))


def as_fields(data: object) -> str:
    """The text of data in which each string or number is one whole value."""
    return SEPARATOR + "".join(text_of_value(value) + SEPARATOR for value in values_in(data))


def as_read(result: object) -> str:
    """The text of a tool's result. A string counts as prose, unless it is JSON."""
    if isinstance(result, str) and result.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            result = msgspec.json.decode(result)
    return squeezed(result) if isinstance(result, str) else as_fields(result)


def as_sent(data: object) -> str:
    return "|".join(filter(None, (pieces_of(text_of_value(v)) for v in values_in(data))))


def _phrases(pieces: str) -> Iterator[tuple[str, ...]]:
    """What two texts seldom share by chance: three words in a row, or a long number."""
    words = pieces.replace("|", " ").split()
    yield from zip(words, words[1:], words[2:], strict=False)
    yield from ((word,) for word in words if len(word) >= _LONG_NUMBER_DIGITS and word.isdecimal())
