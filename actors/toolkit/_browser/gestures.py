"""What can be done to a page. Each is plain data, so that a journal can hold it."""

import difflib
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, TypeAlias
from urllib.parse import urljoin

import anyio
import msgspec

from weir.bus import Context, Message, Secret
from weir.bus.lowlevel import Schema

from ..._tools.results import ToolFailed
from .elements import Element
from .files import upload_of
from .origins import origin_of
from .view import matches
from .window import MAX_TABS, MOMENT_S, Window

MouseAction: TypeAlias = Literal["hover", "click", "double_click", "right_click", "drag", "scroll"]
Destination: TypeAlias = Literal["back", "forward", "reload", "new_tab", "close_tab"]

_PLACEHOLDER = re.compile(r"<secret:(\w+)(#\d+)?>")
_TOGGLES = ("checkbox", "radio", "switch", "menuitemcheckbox", "menuitemradio")
_FORMATS = {
    "date": "2031-12-24",
    "time": "17:30",
    "datetime-local": "2031-12-24T17:30",
    "month": "2031-12",
    "week": "2031-W52",
    "color": "#ff8800",
    "number": "12.5",
    "range": "a number within its range",
}
_MAX_OPTIONS_TOLD = 20
_PAST_PX = 2


class _Typed(Message):
    secret: Secret


_TYPED = Schema(_Typed)


@dataclass(frozen=True)
class Hands:
    """What a gesture is done with. `secrets` has the origins at which each one may be typed."""

    window: Window
    ctx: Context
    timeout: float
    secrets: Mapping[str, Sequence[str]] | None

    async def element(self, ref: str) -> Element:
        return await Element.find(self.window.page, ref)


class _Gesture(msgspec.Struct, frozen=True, kw_only=True, tag=True, omit_defaults=True):
    ref: str = ""
    to: str = ""
    confirm: bool | str = False


class Open(_Gesture, frozen=True):
    url: str

    async def do(self, hands: Hands) -> None:
        page, origins = hands.window.page, hands.window.origins
        whole = urljoin(page.url if origin_of(page.url) else origins[0], self.url)
        if origin_of(whole) not in origins:
            raise ToolFailed(f"Only these origins can be opened: {', '.join(origins)}.")
        await page.goto(whole, wait_until="commit")


class Navigate(_Gesture, frozen=True):
    where: Destination | int

    async def do(self, hands: Hands) -> None:
        window, page = hands.window, hands.window.page
        match self.where:
            case "back" | "forward":
                before, go = page.url, page.go_back if self.where == "back" else page.go_forward
                if not await go(wait_until="commit") and page.url == before:
                    raise ToolFailed(f"This tab has no page to go {self.where} to.")
            case "reload":
                await page.reload(wait_until="commit")
            case "new_tab" if len(window.tabs) < MAX_TABS:
                await window.open_tab()
            case "new_tab":
                raise ToolFailed(f"{MAX_TABS} tabs are open, which is the limit. Close one.")
            case "close_tab":
                await page.close()
            case number if 1 <= number <= len(window.tabs):
                window.switch_to(window.tabs[number - 1])
                await window.page.bring_to_front()
            case _:
                raise ToolFailed(f"The open tabs are numbered 1 to {len(window.tabs)}.")


class Await(_Gesture, frozen=True):
    text: str
    seconds: float

    async def do(self, hands: Hands) -> None:
        seconds = min(self.seconds, hands.timeout)
        with anyio.move_on_after(seconds):
            while not matches(await hands.window.read(hands.ctx.redact), self.text):
                await anyio.sleep(0.2)
            return
        raise ToolFailed(f"{self.text!r} did not appear in {seconds:g} s.")


class Click(_Gesture, frozen=True):
    async def do(self, hands: Hands) -> None:
        await (await hands.element(self.ref)).click()


class Press(_Gesture, frozen=True):
    key: str

    async def do(self, hands: Hands) -> None:
        element = await hands.element(self.ref)
        await element.require()
        await element.handle.focus()
        await hands.window.page.keyboard.press(self.key)


class Fill(_Gesture, frozen=True):
    """A secret is here as its placeholder, and is looked up only as it is typed."""

    values: tuple[str, ...]

    async def do(self, hands: Hands) -> None:
        element = await hands.element(self.ref)
        facts, first = element.facts, next(iter(self.values), "")
        if facts.type == "select":
            await self._choose(element)
        elif facts.type == "file" or (
            first.partition(" ")[0] in hands.ctx.artifacts
            and (facts.role in ("", "button", "link"))
        ):
            await self._upload(element, hands)
        elif len(self.values) > 1:
            raise element.failure("takes one value, and not a list.")
        elif facts.role in _TOGGLES:
            await self._toggle(element, first)
        else:
            await self._type(element, _revealed(first, element, hands))

    async def _type(self, element: Element, text: str) -> None:
        from playwright.async_api import Error

        if element.facts.type not in ("input", "textarea") and element.facts.role in (
            "", "button", "link", "option", "tab"
        ):  # fmt: skip
            raise element.failure("is not a field. If it opens a list, click it, then an option.")
        await element.require(typing=True)
        try:
            await element.handle.fill(text, force=True)
        except Error as error:
            if example := _FORMATS.get(element.facts.type):
                raise element.failure(f"does not take that. Write it as {example}.") from None
            if "Element is not an" not in error.message:
                raise
            raise element.failure("cannot be typed into. Use click or press on it.") from None

    async def _toggle(self, element: Element, value: str) -> None:
        wanted = value.casefold() == "true"
        if value.casefold() not in ("true", "false"):
            raise element.failure("takes true or false.")
        if element.facts.checked != wanted:
            if "radio" in element.facts.role and not wanted:
                raise element.failure("cannot be cleared. Choose another of its group.")
            await element.click()

    async def _choose(self, element: Element) -> None:
        await element.require()
        if len(self.values) != 1 and element.facts.role != "listbox":
            raise element.failure("takes exactly one option.")
        indexes = [_option(element, value) for value in self.values]
        await element.handle.select_option(index=indexes, force=True)

    async def _upload(self, element: Element, hands: Hands) -> None:
        from playwright.async_api import TimeoutError as NoChooser

        files = [upload_of(value, hands.ctx) for value in self.values if value]
        await element.require()
        if element.facts.type == "file":
            return await element.handle.set_input_files(files)
        with suppress(NoChooser):
            async with hands.window.page.expect_file_chooser(timeout=MOMENT_S * 1000) as opened:
                await element.click()
            hands.window.notes.clear()  # of the note that a file is asked for
            return await (await opened.value).set_files(files)
        raise element.failure("was clicked, and did not ask for a file.")


class Mouse(_Gesture, frozen=True):
    action: MouseAction
    x: float | None = None
    y: float | None = None
    dx: float = 0
    dy: float = 0

    async def do(self, hands: Hands) -> None:
        mouse = hands.window.page.mouse
        if self.action == "scroll" and self.ref and not (self.dx or self.dy):
            await (await hands.element(self.ref)).handle.scroll_into_view_if_needed()
            return
        x, y = await self._start(hands)
        await mouse.move(x, y)
        match self.action:
            case "click" | "double_click":
                await mouse.click(x, y, click_count=1 + (self.action == "double_click"))
            case "right_click":
                await mouse.click(x, y, button="right")
            case "scroll":
                screen = hands.window.page.viewport_size or {"height": 720}
                await mouse.wheel(self.dx, self.dy if self.dx or self.dy else screen["height"])
            case "drag":
                await self._drag(hands, x, y)

    async def _start(self, hands: Hands) -> tuple[float, float]:
        if not self.ref:
            if self.action != "scroll" and (self.x is None or self.y is None):
                raise ToolFailed("Give a ref, or x and y as they are in a screenshot.")
            screen = hands.window.page.viewport_size or {"width": 0, "height": 0}
            x, y = self.x, self.y
            return screen["width"] / 2 if x is None else x, screen["height"] / 2 if y is None else y
        element = await hands.element(self.ref)
        if self.x is None and self.y is None:
            part, position = await element.aim(passive=self.action in ("hover", "scroll"))
            x, y = position["x"], position["y"]
        else:
            await (part := element.handle).scroll_into_view_if_needed()
            x, y = self.x or 0, self.y or 0
        if not (box := await part.bounding_box()):
            raise element.failure("is not visible.")
        return box["x"] + x, box["y"] + y

    async def _drag(self, hands: Hands, x: float, y: float) -> None:
        if not (self.to or self.dx or self.dy):
            raise ToolFailed("Say where to drag it, with `to` or with dx and dy.")
        mouse, target = hands.window.page.mouse, self.to and await hands.element(self.to)
        await mouse.down()
        try:
            if target:
                await mouse.move(x + 4, y + 4)  # the drag must begin before the page scrolls
                await target.handle.scroll_into_view_if_needed()
                if not (box := await target.handle.bounding_box()):
                    raise target.failure("is not visible.")
                x = _just_past(box["x"] + box["width"] / 2, x)
                y = _just_past(box["y"] + box["height"] / 2, y)
            await mouse.move(x + self.dx, y + self.dy, steps=10)
        finally:
            await mouse.up()


Gesture: TypeAlias = Open | Navigate | Await | Click | Press | Fill | Mouse


def _just_past(middle: float, start: float) -> float:
    """A sortable list makes room only once the pointer has crossed the middle of an item."""
    return middle + max(-_PAST_PX, min(middle - start, _PAST_PX))


def _option(element: Element, wanted: str) -> int:
    """By its label, then its value, and then its label in any case."""
    options, text = element.facts.options, " ".join(wanted.split())
    labels = [label for label, _, _ in options]
    folded = [label.casefold() for label in labels]
    values = [value for _, value, _ in options]
    for names, name in ((labels, text), (values, wanted), (folded, text.casefold())):
        if name in names:
            if options[index := names.index(name)][2]:
                raise element.failure(f"has the option {labels[index]!r}, but it is disabled.")
            return index
    if len(labels) <= _MAX_OPTIONS_TOLD:
        raise element.failure(f"has no option {wanted!r}. It has: {', '.join(map(repr, labels))}.")
    near = [label for label in labels if text.casefold() in label.casefold()][:5]
    near += difflib.get_close_matches(text[:100], labels, 5, cutoff=0.2)
    raise element.failure(
        f"has no option {wanted!r}. The nearest of its {len(labels)} are: "
        f"{', '.join(map(repr, dict.fromkeys(near))) or 'none'}. Use find to search them."
    )


def _revealed(value: str, element: Element, hands: Hands) -> str:
    """The origin is that of the field's own frame, as the browser knows it."""
    if not (placeholder := _PLACEHOLDER.fullmatch(value)):
        return value
    if hands.secrets is not None:
        allowed, here = hands.secrets.get(placeholder[1], ()), origin_of(element.frame.url)
        if here not in allowed:
            where = f"only at {', '.join(allowed)}" if allowed else "into no page"
            raise ToolFailed(f"{value} can be typed {where}. This field is at {here or 'no site'}.")
    typed: _Typed = hands.ctx.parse(_TYPED, msgspec.json.encode({"secret": value}))
    return typed.secret
