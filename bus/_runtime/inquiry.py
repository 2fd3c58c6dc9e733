"""Judging from a session's evidence where a `Trusted` value came from."""

import json
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from math import inf
from typing import Literal, NamedTuple

from .._messages.text import shorten
from .._messages.whole import (
    SEPARATOR,
    Place,
    Repeatable,
    Value,
    letters_of,
    pattern_of,
    pieces_of,
    places_of,
    text_of_value,
)
from .evidence import REQUEST, Evidence, Passage, as_fields

MAX_PLACES = 5_000

_AROUND_CHARS = 80
_LONGEST_PIECE = 64
# Other work counts against `MAX_PLACES` too, in units of about what it costs to check one place.
_LOOKS_FOR_AN_ARGUMENT = 80
_CHARS_IN_A_LOOK = 2_000
_SHORTEST_ARGUMENT = 4
_USER_NAME = re.compile(r"[\w.+-]+")


class Judgement(NamedTuple):
    """A `doubtful` value needs a person, who is told `why`."""

    verdict: Literal["trusted", "doubtful", "made up"]
    why: str = ""


class TooMuch(Exception):
    """Raised when checking one call's values has used up its `MAX_PLACES`."""


class Inquiry:
    """Judges the values of the step at `path`, with one bound on the work for all of them."""

    def __init__(self, evidence: Evidence, pins: object, path: str, *, has_files: bool) -> None:
        self._evidence, self._path, self._has_files = evidence, path, has_files
        self._pins = Passage(-1, "said", as_fields(pins), "a pin")
        self._looks_left = MAX_PLACES
        self._sent_at: dict[Value, float] = {}

    def judge(self, value: Value) -> Judgement:
        try:
            self._spend(1)
            trusted, doubt = self._in_trusted(value, before=None)
            if trusted or self._is_a_confirmed_user_name(value):
                return Judgement("trusted")
            why = self._in_untrusted(value) or doubt or self._blind_spot()
        except TooMuch:
            why = "could not be traced, because it stands in too many places"
        return Judgement("doubtful", why) if why else Judgement("made up")

    def _in_trusted(self, value: Value, before: int | None) -> tuple[bool, str]:
        """Return whether the value appears whole in a trusted passage, and if not, any near miss.

        With `before`, only passages with a lower number count.
        """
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

    def _is_a_confirmed_user_name(self, value: Value) -> bool:
        """Whether the value is the part before the @ of an email address that the user gave.

        People give their address when asked who they are, and that part is often their id. It
        counts once a trusted tool has taken it without an error.
        """
        if not (isinstance(value, str) and _USER_NAME.fullmatch(value)):
            return False
        address = re.compile(rf"(?<![^\s(<\"':]){re.escape(value)}@\w")
        said = (each for each in self._evidence.passages("said") if each.source == REQUEST)
        return any(address.search(each.text) for each in said) and any(
            value in each.given for each in self._evidence.passages("result")
        )

    def _is_made_of(self, value: Value, given: tuple[str, ...]) -> bool:
        """Whether the value is in the `given` arguments, or is pieces of them in another order."""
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
        """Whether a result may have the value only because a tool was sent it.

        A tool can give back what was stored earlier, or build on an untrusted argument of its own.
        """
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
        """The number of the passage by which tools had been sent the value, whole or in parts."""
        sent, gaps, letters = self._sent, self._evidence.gaps, pieces.replace(" ", "")
        index = self._all_sent.first_with(pieces)
        first = min(
            inf if index is None else sent[index].number,
            inf if gaps.sent_from is None else gaps.sent_from,
        )
        # Short parts can spell a value by chance, so they count only if it is also in untrusted
        # text.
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
        """The number of the passage in which each piece was first sent."""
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
        """Why a value that was found nowhere may still not be made up, or empty if it must be."""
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


def _quoted(passage: Passage, place: Place) -> str:
    """Quote the text around a value as one JSON string, so that it cannot pass for Weir's words."""
    start, end = max(place.start - _AROUND_CHARS, 0), place.end + _AROUND_CHARS
    words = shorten(passage.text[start:end], 400).strip(SEPARATOR).replace(SEPARATOR, " | ")
    words = "…" * (start > 0) + words + "…" * (end < len(passage.text))
    where = f" at {passage.path}" * bool(passage.path)
    return f"{passage.source}{where} says {json.dumps(words, ensure_ascii=False)}"
