"""What can be done to a page. Each is plain data, so that a journal can hold it."""

import re
from typing import Literal, TypeAlias
from urllib.parse import urljoin

import anyio
import msgspec

from ..._tools.results import ToolFailed
from .filling import fill
from .hands import Hands
from .origins import origin_of
from .reading import call
from .view import matches
from .window import MAX_TABS

MouseAction: TypeAlias = Literal["hover", "click", "double_click", "right_click", "drag", "scroll"]
Destination: TypeAlias = Literal["back", "forward", "reload", "new_tab", "close_tab"]

_CLIPBOARD_KEY = re.compile(r"(?:Control|Meta|ControlOrMeta)\+(?:Key)?([cxvCXV])")
_PAST_PX = 2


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
        element, window = await hands.element(self.ref), hands.window
        await element.require(keys=True)
        # Each window has a clipboard of its own, since all sessions would share Chromium's.
        shortcut = _CLIPBOARD_KEY.fullmatch(self.key)
        if shortcut and shortcut[1] in "vV":
            return await window.page.keyboard.insert_text(window.clipboard)
        if shortcut:
            window.clipboard = await call(element.frame, "selectedText", returns=str)
        return await window.page.keyboard.press(self.key)


class Fill(_Gesture, frozen=True):
    """A secret is here as its placeholder, and is looked up only as it is typed."""

    values: tuple[str, ...]

    async def do(self, hands: Hands) -> None:
        await fill(await hands.element(self.ref), self.values, hands)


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
