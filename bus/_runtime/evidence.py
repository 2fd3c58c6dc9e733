"""What a session has read and been told, by which it judges where a `Trusted` value came from."""

import json
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Literal, NamedTuple, get_args

import msgspec

from .._messages.text import shorten
from .._messages.trusted import values_in
from .._messages.whole import (
    SEPARATOR,
    Place,
    Value,
    pieces_of,
    places_of,
    repeats,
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
_MAX_ARGUMENTS = 64


class Passage(msgspec.Struct, frozen=True, omit_defaults=True):
    """`source` is what a person is told of where it was read. `given` is what its tool was sent."""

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
        if passage.kind == "sent" and self.gaps.sent_from is None:
            self.gaps.sent_from = passage.number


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
    return " ".join(pieces_of(text_of_value(value)) for value in values_in(data))


class Inquiry:
    """Judges the values of the step at `path`, in a bounded number of looks for them all."""

    def __init__(self, evidence: Evidence, pins: object, path: str, *, has_files: bool) -> None:
        self._evidence, self._path, self._has_files = evidence, path, has_files
        self._pins = Passage(-1, "said", as_fields(pins), "a pin")
        self._looks_left = MAX_PLACES

    def judge(self, value: Value) -> Judgement:
        try:
            trusted, doubt = self._in_trusted(value, before=None)
            if trusted:
                return Judgement("trusted")
            why = self._in_untrusted(value) or doubt or self._blind_spot()
        except TooMuch:
            why = "could not be traced, because it stands in too many places"
        return Judgement("doubtful", why) if why else Judgement("made up")

    def _in_trusted(self, value: Value, before: int | None) -> tuple[bool, str]:
        """Whether it stands whole in a trusted passage, and if not, any reason to think again."""
        evidence, doubt = self._evidence, ""
        for passage in chain([self._pins], evidence.passages("said"), evidence.passages("result")):
            # What this step's own approval has added must not change the question that it asked.
            if passage.path == self._path or (before is not None and passage.number >= before):
                continue
            best = None
            for place in self._places(value, passage):
                if place.standing != "inside" and (best := place).standing == "whole":
                    break
            if best is None or _is_made_of(value, passage.given):
                continue
            if best.standing == "part":
                doubt = doubt or f"is only a part of what {_quoted(passage, best)}"
            elif passage.kind == "result" and self._may_be_an_echo(value, passage):
                doubt = doubt or f"may only repeat what a tool was sent: {_quoted(passage, best)}"
            else:
                return True, ""
        return False, doubt

    def _may_be_an_echo(self, value: Value, result: Passage) -> bool:
        """A tool can give back what was stored earlier, or build on an argument of its own."""
        pieces, lost = _pieces(value), self._evidence.gaps.sent_from
        if (lost is not None and lost < result.number) or len(result.given) > _MAX_ARGUMENTS**2:
            return True
        earlier = (each for each in self._evidence.passages("sent") if each.number < result.number)
        if any(repeats(pieces, each.text) for each in earlier):
            return True
        letters = pieces.replace(" ", "")
        for argument in result.given:
            own = pieces_of(argument).replace(" ", "")
            if len(own) >= _SHORTEST_ARGUMENT and own in letters:
                self._spend(MAX_PLACES // _MAX_ARGUMENTS)
                if not self._in_trusted(argument, before=result.number)[0]:
                    return True
        return False

    def _in_untrusted(self, value: Value) -> str:
        for passage in self._evidence.passages("untrusted"):
            for place in self._places(value, passage):
                if isinstance(value, str) or place.standing != "inside":
                    return f"was read where it cannot be trusted: {_quoted(passage, place)}"
        return ""

    def _blind_spot(self) -> str:
        if self._evidence.gaps.some:
            return "could not be traced, because not all that the session has read is still kept"
        return "stands in no text, but may have been read in an image or a PDF" * self._has_files

    def _places(self, value: Value, passage: Passage) -> Iterator[Place]:
        for place in places_of(value, passage.text):
            self._spend(1)
            yield place

    def _spend(self, looks: int) -> None:
        self._looks_left -= looks
        if self._looks_left < 0:
            raise TooMuch


def _pieces(value: Value) -> str:
    return pieces_of(text_of_value(value))


def _is_made_of(value: Value, arguments: Sequence[str]) -> bool:
    """Whether it stands in them, or is some of them put together in another order."""
    if not arguments:
        return False
    left = _pieces(value).replace(" ", "")
    for argument in sorted(arguments, key=len, reverse=True):
        left = left.replace(pieces_of(argument).replace(" ", ""), " ", 1)
    return not left.strip() or repeats(_pieces(value), as_sent(arguments))


def _quoted(passage: Passage, place: Place) -> str:
    """As one JSON string, so that none of its words can pass for ours."""
    start, end = max(place.start - _AROUND_CHARS, 0), place.end + _AROUND_CHARS
    words = shorten(passage.text[start:end], 400).strip(SEPARATOR).replace(SEPARATOR, " | ")
    words = "…" * (start > 0) + words + "…" * (end < len(passage.text))
    where = f" at {passage.path}" * bool(passage.path)
    return f"{passage.source}{where} says {json.dumps(words, ensure_ascii=False)}"
