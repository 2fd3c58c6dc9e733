"""What a session has read and been told, by which it judges where a `Trusted` value came from."""

import json
import re
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import chain
from math import inf
from typing import Literal, NamedTuple, get_args

import msgspec

from .._messages.text import shorten
from .._messages.trusted import values_in
from .._messages.whole import (
    SEPARATOR,
    Place,
    Repeatable,
    Value,
    letters_of,
    pattern_of,
    pieces_of,
    places_of,
    squeezed,
    text_of_value,
)

Kind = Literal["said", "result", "sent", "untrusted"]
"""What a person or code has `said` is trusted. So is a tool's `result`, unless it only repeats what
was `sent` to a tool."""

MAX_CHARS = 500_000
MAX_PASSAGES = 2_000
"""These two hold for each kind, so that no page can crowd out what the user has said."""
MAX_PLACES = 5_000

_AROUND_CHARS = 80
_SHORTEST_ARGUMENT = 4
_LONGEST_PIECE = 64
_OPENING_LETTERS = 24
_MAX_LOST = 64
_MAX_COMPARED_CHARS = 20_000_000
# Other work counts against `MAX_PLACES` too, at about what a look at one place costs.
_LOOKS_FOR_AN_ARGUMENT = 80
_CHARS_IN_A_LOOK = 2_000


class Passage(msgspec.Struct, frozen=True, omit_defaults=True):
    """`source` is what a person is told of where it was read.

    `given` is what a result's tool was sent, or what had influenced the call that `sent` this.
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
    """What has not been kept."""

    some: bool = False
    sent_from: int | None = None
    """No result from this number on can be cleared of repeating what a tool was sent."""
    influences: list[str] = []
    """Those of the calls whose arguments are no longer kept."""


class Judgement(NamedTuple):
    """A `doubtful` value needs a person, who is told `why`."""

    verdict: Literal["trusted", "doubtful", "made up"]
    why: str = ""


class TooMuch(Exception):
    """One call's values have been looked at in more places than it may take."""


class Evidence:
    """The oldest passages give way. That can turn a verdict into a doubt, and never into trust."""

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
        """Those of the calls whose arguments a result gives back, as a store of notes does."""
        found, room = set(self.gaps.influences), _MAX_COMPARED_CHARS
        others = [sent for sent in self.passages("sent") if not known.issuperset(sent.given)]
        if not others or len(result) > MAX_CHARS:
            return found.union(*(sent.given for sent in others))
        letters, phrases = letters_of(result), set(_phrases(pieces_of(result)))
        for sent in others:
            openings = {each[:_OPENING_LETTERS] for each in sent.text.replace(" ", "").split("|")}
            room -= len(openings) * len(letters)
            opens = (len(each) >= _SHORTEST_ARGUMENT and each in letters for each in openings)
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
        """By number, with `None` for one that has given way. Only from `restore` on."""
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
            # One that is too long to keep is lost before older ones are.
            earlier = self.gaps.sent_from
            self.gaps.sent_from = min(
                passage.number, passage.number if earlier is None else earlier
            )


def _identity(passage: Passage) -> object:
    return passage.text, passage.given


def as_prose(data: object) -> str:
    """For words in which a value can stand anywhere, as in a user's request."""
    return " ¶ ".join(text_of_value(value) for value in values_in(data))


def as_fields(data: object) -> str:
    """For data in which each text or number is one value."""
    return SEPARATOR + "".join(text_of_value(value) + SEPARATOR for value in values_in(data))


def as_read(result: object) -> str:
    """Bare text is prose, unless it is JSON."""
    if isinstance(result, str) and result.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            result = msgspec.json.decode(result)
    return squeezed(result) if isinstance(result, str) else as_fields(result)


def as_sent(data: object) -> str:
    return "|".join(filter(None, map(_pieces, values_in(data))))


class Inquiry:
    """Judges the values of the step at `path`, in a bounded number of looks for them all."""

    def __init__(self, evidence: Evidence, pins: object, path: str, *, has_files: bool) -> None:
        self._evidence, self._path, self._has_files = evidence, path, has_files
        self._pins = Passage(-1, "said", as_fields(pins), "a pin")
        self._looks_left = MAX_PLACES
        self._sent_at: dict[Value, float] = {}

    def judge(self, value: Value) -> Judgement:
        try:
            self._spend(1)
            trusted, doubt = self._in_trusted(value, before=None)
            if trusted:
                return Judgement("trusted")
            why = self._in_untrusted(value) or doubt or self._blind_spot()
        except TooMuch:
            why = "could not be traced, because it stands in too many places"
        return Judgement("doubtful", why) if why else Judgement("made up")

    def _in_trusted(self, value: Value, before: int | None) -> tuple[bool, str]:
        """Whether it stands whole in a trusted passage, and if not, any reason to think again."""
        evidence, doubt, pattern = self._evidence, "", pattern_of(value)
        passages = chain([self._pins], evidence.passages("said"), evidence.passages("result"))
        for passage in (each for each in passages if pattern.search(each.text)):
            # What this step's own approval has added must not change the question that it asked.
            if passage.path == self._path or (before is not None and passage.number >= before):
                continue
            best = None
            for place in self._places(value, pattern, passage):
                if place.standing != "inside" and (best := place).standing == "whole":
                    break
            if best is None:
                continue
            # A number can equal an argument by chance, as a price of 10 does a limit of 10.
            if (echoes := self._is_made_of(value, passage.given)) and isinstance(value, str):
                continue
            if best.standing == "part":
                doubt = doubt or f"is only a part of what {_quoted(passage, best)}"
            elif echoes or (passage.kind == "result" and self._may_be_an_echo(value, passage)):
                doubt = doubt or f"may only repeat what a tool was sent: {_quoted(passage, best)}"
            else:
                return True, ""
        return False, doubt

    def _is_made_of(self, value: Value, given: tuple[str, ...]) -> bool:
        """Whether it stands in them, or is some of them or of their pieces in another order."""
        if not given:
            return False
        pieces = _pieces(value)
        self._spend(len(given) // 20 + (len(pieces) + sum(map(len, given))) // _CHARS_IN_A_LOOK)
        arguments, left = [pieces_of(each) for each in given], pieces.replace(" ", "")
        for argument in sorted(arguments, key=len, reverse=True):
            left = left.replace(argument.replace(" ", ""), " ", 1)
        whole = " ".join(arguments)
        rearranged = any(set(pieces.split()) <= set(each.split()) for each in arguments)
        return not left.strip() or rearranged or Repeatable([whole]).first_with(pieces) is not None

    def _may_be_an_echo(self, value: Value, result: Passage) -> bool:
        """A tool can give back what was stored earlier, or build on an argument of its own."""
        pieces = _pieces(value)
        if value not in self._sent_at:
            self._sent_at[value] = self._first_sent(pieces)
        if self._sent_at[value] < result.number:
            return True
        letters, words = pieces.replace(" ", ""), pieces.split()
        for argument in result.given:
            own = pieces_of(argument).replace(" ", "")
            is_short_piece = len(own) == _SHORTEST_ARGUMENT - 1 and own in words
            if is_short_piece or (len(own) >= _SHORTEST_ARGUMENT and own in letters):
                self._spend(_LOOKS_FOR_AN_ARGUMENT)
                if not self._in_trusted(argument, before=result.number)[0]:
                    return True
        return False

    def _first_sent(self, pieces: str) -> float:
        """The number from which tools have had it, at once or in parts."""
        sent, gaps, letters = self._sent, self._evidence.gaps, pieces.replace(" ", "")
        index = self._all_sent.first_with(pieces)
        first = min(
            inf if index is None else sent[index].number,
            inf if gaps.sent_from is None else gaps.sent_from,
        )
        # Short parts make up many a value by chance, so they count only for one from a page.
        parts, reached = self._parts_sent, {0: -inf}
        for start in range(len(letters)):
            if start in reached:
                self._spend(bool(start))
                for end in range(start + 1, min(start + _LONGEST_PIECE, len(letters)) + 1):
                    if (number := parts.get(letters[start:end])) is not None:
                        reached[end] = min(reached.get(end, inf), max(reached[start], number))
        in_parts = reached.get(len(letters), inf)
        if in_parts < first and (gaps.some or re.search(letters, self._all_untrusted)):
            return in_parts
        return first

    @cached_property
    def _sent(self) -> list[Passage]:
        return list(self._evidence.passages("sent"))

    @cached_property
    def _all_sent(self) -> Repeatable:
        return Repeatable(each.text for each in self._sent)

    @cached_property
    def _parts_sent(self) -> dict[str, int]:
        """When each piece was first sent."""
        latest_first = ((each.text.replace("|", " "), each.number) for each in reversed(self._sent))
        return {piece: number for text, number in latest_first for piece in text.split()}

    @cached_property
    def _all_untrusted(self) -> str:
        return " ".join(letters_of(each.text) for each in self._evidence.passages("untrusted"))

    def _in_untrusted(self, value: Value) -> str:
        pattern, passages = pattern_of(value), self._evidence.passages("untrusted")
        for passage in (each for each in passages if pattern.search(each.text)):
            for place in self._places(value, pattern, passage):
                if isinstance(value, str) or place.standing != "inside":
                    return f"was read where it cannot be trusted: {_quoted(passage, place)}"
        return ""

    def _blind_spot(self) -> str:
        if self._evidence.gaps.some:
            return "could not be traced, because not all that the session has read is still kept"
        return "stands in no text, but may have been read in an image or a PDF" * self._has_files

    def _places(self, value: Value, pattern: re.Pattern[str], passage: Passage) -> Iterator[Place]:
        for place in places_of(value, passage.text, pattern):
            self._spend(1 + (place.end - place.start) // _CHARS_IN_A_LOOK)
            yield place

    def _spend(self, looks: int) -> None:
        self._looks_left -= looks
        if self._looks_left < 0:
            raise TooMuch


def _pieces(value: Value) -> str:
    return pieces_of(text_of_value(value))


def _phrases(pieces: str) -> Iterator[tuple[str, ...]]:
    """What two texts seldom share by chance: three words in a row, or a long number."""
    words = pieces.replace("|", " ").split()
    yield from zip(words, words[1:], words[2:], strict=False)
    yield from ((word,) for word in words if len(word) > _SHORTEST_ARGUMENT and word.isdecimal())


def _quoted(passage: Passage, place: Place) -> str:
    """As one JSON string, so that none of its words can pass for ours."""
    start, end = max(place.start - _AROUND_CHARS, 0), place.end + _AROUND_CHARS
    words = shorten(passage.text[start:end], 400).strip(SEPARATOR).replace(SEPARATOR, " | ")
    words = "…" * (start > 0) + words + "…" * (end < len(passage.text))
    where = f" at {passage.path}" * bool(passage.path)
    return f"{passage.source}{where} says {json.dumps(words, ensure_ascii=False)}"
