"""The browser's tools as a model sees them. Every word here is paid for on each call.

A journal checks a call by its arguments with their defaults, so no tool can gain a parameter.
"""

from collections.abc import Awaitable, Callable, Sequence
from typing import Annotated, TypeAlias

from msgspec import Meta

from weir.bus import Context, File, Message, Secret

from ..._replies import as_text
from ..._tools.files import with_references
from ..._tools.results import Addition, ToolFailed
from .gestures import (
    Await,
    Click,
    Destination,
    Fill,
    Gesture,
    Mouse,
    MouseAction,
    Navigate,
    Open,
    Press,
)
from .hands import Hands
from .reading import Reading
from .view import View

Show: TypeAlias = Callable[[View, Reading, Hands], Awaitable[str]]
Ref: TypeAlias = Annotated[str, Meta(max_length=16)]

_MAX_FIELDS = 50


class Field(Message):
    ref: Ref
    value: str | bool | list[str]


class Tools:
    """The tools' functions.

    Each calls `run(ctx, gestures, show, find)`, which does the gestures, reads the page and returns
    what `show` makes of it. Any text that matches `find` is given a ref.
    """

    def __init__(self, run: Callable[[Context, Sequence[Gesture], Show, str], Awaitable[str]]):
        self._run = run
        self.reads = (self.open_url, self.look, self.find, self.expand, self.screenshot)
        self.acts = (
            *(self.click, self.fill, self.fill_secret, self.select, self.fill_form),
            *(self.press, self.mouse, self.navigate),
        )

    async def open_url(self, url: Annotated[str, Meta(max_length=2_000)], ctx: Context) -> str:
        """Open an address, or a path on this site. A #section is shown from its start."""
        return await self._run(ctx, [Open(url)], _page, "")

    async def look(self, ctx: Context) -> str:
        """See the page again."""
        return await self._run(ctx, [], _page, "")

    async def find(
        self, text: Annotated[str, Meta(max_length=200)], ctx: Context, wait: float = 0
    ) -> str:
        """Find text anywhere in the page, folds included. Can `wait` seconds for it to appear."""
        if not text.strip():
            raise ToolFailed("Say what to find.")

        async def show(view: View, reading: Reading, _: Hands) -> str:
            return view.find(reading, text)

        return await self._run(ctx, [Await(text, wait)] * (wait > 0), show, text.strip())

    async def expand(self, line: int, ctx: Context, last: int = 0) -> str:
        """Show the page from this line number on."""

        async def show(view: View, reading: Reading, _: Hands) -> str:
            return view.expand(reading, line, last)

        return await self._run(ctx, [], show, "")

    async def screenshot(self, ctx: Context) -> str:
        """See the window as a picture."""
        return await self._run(ctx, [], _picture, "")

    async def click(self, ref: Ref, ctx: Context, confirm: bool | str = False) -> str:
        """Click an element. `confirm` accepts its dialog, or is the answer to its prompt."""
        return await self._act(ctx, Click(ref=ref, confirm=confirm))

    async def fill(self, ref: Ref, text: str, ctx: Context) -> str:
        """Replace a field's text. To upload, give an artifact's id, a space and a file name."""
        return await self._act(ctx, Fill((text,), ref=ref))

    async def fill_secret(self, ref: Ref, secret: Secret, ctx: Context) -> str:
        """Fill a field with a secret. Give its placeholder, such as <secret:password>."""
        return await self._act(ctx, Fill((ctx.redact(secret),), ref=ref))

    async def select(self, ref: Ref, option: str | list[str], ctx: Context) -> str:
        """Choose one or several options of a list, by their text."""
        return await self._act(ctx, Fill(_values(option), ref=ref))

    async def fill_form(self, fields: list[Field], ctx: Context) -> str:
        """Set fields, lists and checkboxes in order, up to the first that fails."""
        if not 0 < len(fields) <= _MAX_FIELDS:
            raise ToolFailed(f"Give 1 to {_MAX_FIELDS} fields.")
        return await self._act(ctx, *(Fill(_values(each.value), ref=each.ref) for each in fields))

    async def press(self, ref: Ref, key: Annotated[str, Meta(max_length=30)], ctx: Context) -> str:
        """Press a key, such as Enter or Control+a, in an element."""
        return await self._act(ctx, Press(key, ref=ref))

    async def mouse(
        self,
        action: MouseAction,
        ctx: Context,
        ref: str = "",
        x: float | None = None,
        y: float | None = None,
        to: str = "",
        dx: float = 0,
        dy: float = 0,
    ) -> str:
        """At `ref`, or x,y from its corner or the window's. Drag `to` a ref, or move by dx,dy."""
        return await self._act(ctx, Mouse(action, x, y, dx, dy, ref=ref, to=to))

    async def navigate(self, to: Destination | int, ctx: Context) -> str:
        """Move in the history, or between tabs. A number is a tab."""
        return await self._act(ctx, Navigate(to))

    async def _act(self, ctx: Context, *gestures: Gesture) -> str:
        return await self._run(ctx, gestures, _news, "")


def _values(value: str | bool | list[str]) -> tuple[str, ...]:
    return tuple(value) if isinstance(value, list) else (str(value),)


async def _page(view: View, reading: Reading, _: Hands) -> str:
    return view.page(reading)


async def _news(view: View, reading: Reading, _: Hands) -> str:
    return view.changes(reading) if view.has_seen(reading) else view.page(reading)


async def _picture(_: View, reading: Reading, hands: Hands) -> str:
    if any("<secret:" in line.text for line in reading.lines):
        raise ToolFailed("The page shows a secret, which a picture could not hide. Use look.")
    page = hands.window.page
    picture = File(await page.screenshot(type="jpeg", quality=80), "screenshot.jpg")
    size = page.viewport_size or {"width": 0, "height": 0}
    stored = as_text(with_references(picture, hands.ctx))
    return Addition(f"{size['width']}×{size['height']}: {stored}")
