"""A page as numbered lines, with the most important first. The scripts in this folder read it."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any, NamedTuple

import anyio
import msgspec

if TYPE_CHECKING:
    from playwright.async_api import ElementHandle, Frame, Page

REF = re.compile(r" \[ref=(\w+)\]")
CONTROL = re.compile(r'\b\w+ "((?:[^"\\]|\\.){0,300})" \[ref=\w+\]')

_API = 'window[Symbol.for("weir")]'
_SCRIPTS = ("elements.js", "read.js", "watch.js", "guard.js")
_EXPORTS = """{elementOf, inspect, isBusy, guard, takeStopped, isHolding, release, coverOver,
  selectedText, aimedAt: () => aimedAt, read: (...given) => new Reader(...given).read()}"""
_RANKS = {"dialog": 0, "message": 1, "main": 2, "other": 3, "options": 5}
_MENU_RANK = 4
_MAX_FRAMES = 16
_FRAME_S = 2.0
_WORD = re.compile(
    rf"(?:{CONTROL.pattern}|\w+ \([^()]{{1,90}}\){REF.pattern}|\S{{1,40}})\s*|\s{{1,40}}"
)


class Region(msgspec.Struct, frozen=True, eq=False):
    """A dialog, a message, the main content, a menu of some kind, or a long list of options."""

    kind: str
    name: str

    @property
    def rank(self) -> int:
        return _RANKS.get(self.kind, _MENU_RANK)

    @property
    def is_menu(self) -> bool:
        return self.rank == _MENU_RANK


class Line(NamedTuple):
    text: str
    region: Region
    level: int = 0
    """The level of a heading, or 0 for any other line."""
    target: bool = False
    """Whether the `#section` of the address begins here."""
    near: str = ""
    """The ref of the element that holds the words which were looked for."""


class Control(msgspec.Struct, frozen=True):
    label: str
    names: Sequence[str]
    address: str
    """Where it leads, if it is a link."""
    posts: str
    """Where its form is posted, if it is a button of such a form."""


class _RawLine(msgspec.Struct):
    text: str
    region: int = 0
    level: int = 0
    target: bool = False
    near: str = ""
    frame: str = ""


class _Document(msgspec.Struct, rename="camel"):
    id: str
    title: str
    status: int
    lines: list[_RawLine]
    regions: list[Region]
    controls: dict[str, Control]
    next_ref: int
    cut: bool


@dataclass
class Reading:
    """A page as it was read at one moment.

    Only `controls` can hold a secret. In the other fields, secrets are hidden before any text is
    cut.
    """

    url: str = "about:blank"
    title: str = ""
    document: str = ""
    status: int = 0
    lines: list[Line] = field(default_factory=list)
    controls: dict[str, Control] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    cut: bool = False

    def is_of_same_page(self, other: "Reading") -> bool:
        return (self.document, self.url) == (other.document, other.url)


@cache
def page_script() -> str:
    body = "\n".join(files(__package__).joinpath(name).read_text("utf-8") for name in _SCRIPTS)
    return f"{_API} ??= (() => {{\n{body}\nreturn {_EXPORTS};\n}})()"


async def call(frame: "Frame", function: str, *arguments: object, returns: Any = Any) -> Any:
    """Call a function of the scripts. A page can tamper with them, so the answer is checked."""
    from playwright.async_api import Error

    # The scripts are sent along, because a frame that may run none has not been given them.
    script = f"given => JSON.stringify(({page_script()}).{function}(...given) ?? null)"
    try:
        with _bounded(frame):
            return msgspec.json.decode(await frame.evaluate(script, list(arguments)), type=returns)
    except (msgspec.DecodeError, TypeError) as error:
        raise Error(f"The page cannot be read ({error}).") from None


async def element_from(frame: "Frame", function: str, *given: object) -> "ElementHandle | None":
    script = f"given => {_API}?.{function}(...given)"
    with _bounded(frame):
        return (await frame.evaluate_handle(script, list(given))).as_element()


def frames_of(page: "Page") -> list["Frame"]:
    """The page's frames, except those that have not begun to load and so would never answer."""
    return [frame for frame in page.frames if frame.url or not frame.parent_frame]


@contextmanager
def _bounded(frame: "Frame") -> Iterator[None]:
    """Time out a call to an inner frame, so that it cannot hold up the rest of its page."""
    from playwright.async_api import Error

    try:
        with anyio.fail_after(_FRAME_S if frame.parent_frame else None):
            yield
    except TimeoutError:
        raise Error("A frame of the page does not answer.") from None


class Reader:
    """Reads pages. No ref is given twice, so an old one can never name a new page's element."""

    def __init__(self, next_ref: int, line_chars: int) -> None:
        self.next_ref, self._line_chars = next_ref, line_chars

    async def read(self, page: "Page", redact: Callable[[str], str], wanted: str = "") -> Reading:
        document = await self._document(page.main_frame, wanted)
        title = redact(document.title)
        reading = Reading(redact(page.url), title, document.id, document.status)
        await self._gather(reading, page.main_frame, document, wanted, [], None)
        lines = sorted(reading.lines, key=lambda line: line.region.rank)
        reading.lines = [part for line in lines for part in self._wrapped(line, redact)]
        reading.links = {ref: redact(c.address) for ref, c in reading.controls.items() if c.address}
        return reading

    async def _document(self, frame: "Frame", wanted: str) -> _Document:
        first = self.next_ref
        document: _Document = await call(frame, "read", first, wanted.lower(), returns=_Document)
        self.next_ref = max(first, document.next_ref)
        return document

    async def _gather(
        self,
        reading: Reading,
        frame: "Frame",
        document: _Document,
        wanted: str,
        visited: list["Frame"],
        around: Region | None,
    ) -> None:
        """Add a document's lines to `reading`, with those of each frame in the frame's place.

        `around` is the region of the outer page that holds this document.
        """
        from playwright.async_api import Error

        reading.controls |= document.controls
        reading.cut |= document.cut
        for raw in document.lines:
            region = document.regions[raw.region % len(document.regions)]
            region = around if around and region.kind in ("main", "other") else region
            if not raw.frame:
                text = f"{'#' * min(raw.level, 6)} {raw.text}" if raw.level else raw.text
                reading.lines.append(Line(text, region, raw.level, raw.target, raw.near))
                continue
            inner = None
            with suppress(Error):
                element = await element_from(frame, "elementOf", raw.frame)
                child = await element.content_frame() if element else None
                loaded = child and child.url and not is_error_page(child.url)
                if child and loaded and len(visited) < _MAX_FRAMES:
                    visited.append(child)
                    inner = child, await self._document(child, wanted)
            if inner:
                await self._gather(reading, *inner, wanted, visited, region)
            else:
                reading.lines.append(Line("[A frame here cannot be read.]", region))

    def _wrapped(self, line: Line, redact: Callable[[str], str]) -> Iterator[Line]:
        """Break up a long line, so that any part of it can be folded, found and opened."""
        text = redact(line.text)
        if _width(text) <= self._line_chars:
            yield line._replace(text=text)
            return
        part, width = "", 0
        for word in _WORD.finditer(text):
            if part and width + _width(word[0]) > self._line_chars:
                yield line._replace(text=part.rstrip())
                part, width, line = "", 0, Line("", line.region, near=line.near)
            part, width = part + word[0], width + _width(word[0])
        yield line._replace(text=part.rstrip())


def _width(text: str) -> int:
    """A line's length with all refs equally long, so that a menu wraps alike on every page."""
    return len(REF.sub(" [ref=e000]", text))


def is_error_page(url: str) -> bool:
    return url.startswith("chrome-error:")


def plain(text: str) -> str:
    """Only the words of a line, as a person would read them."""
    return REF.sub("", CONTROL.sub(r"\1", text))
