"""An element that a ref names, checked before it is acted on so that a failure comes at once."""

from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import anyio
import msgspec

from ..._tools.results import ToolFailed
from .reading import call, element_from, frames_of

if TYPE_CHECKING:
    from playwright.async_api import ElementHandle, Frame, Page

_GRACE_S = 0.6  # how long to wait for a spinner to clear, or a button to be enabled


class _Point(msgspec.Struct):
    x: float
    y: float


class Facts(msgspec.Struct):
    """What `inspect` in elements.js reports. `problem` says why the element cannot be used."""

    role: str
    name: str
    type: str
    checked: bool
    limit: int
    """The most characters that it takes, or -1."""
    options: list[tuple[str, str, str, bool]]
    """For each option, its label with and without its group, its value, and whether it is disabled.
    """
    problem: str
    point: _Point | None = None


@dataclass
class Element:
    ref: str
    frame: "Frame"
    handle: "ElementHandle"
    facts: Facts

    @classmethod
    async def find(cls, page: "Page", ref: str) -> "Element":
        from playwright.async_api import Error

        for frame in frames_of(page):
            with suppress(*[Error] * bool(frame.parent_frame)):  # the next frame may have it
                if handle := await element_from(frame, "elementOf", ref):
                    return cls(ref, frame, handle, await _inspect(frame, ref, {}))
        raise ToolFailed(f"This page has no [ref={ref}]. Use look, and take a ref from that.")

    def failure(self, problem: str) -> ToolFailed:
        name = f' "{self.facts.name}"' * bool(self.facts.name)
        return ToolFailed(f"{self.facts.role or 'The element'}{name} [ref={self.ref}] {problem}")

    async def require(self, **needs: object) -> None:
        """Wait briefly for the element to be usable, and otherwise fail with the reason.

        It must be enabled, and reachable for `pointing`, `typing` or `keys` if those are given. A
        `passive` gesture, such as hovering to see a hint, also works on a disabled element.
        """
        give_up = anyio.current_time() + _GRACE_S
        while True:
            self.facts = await _inspect(self.frame, self.ref, needs)
            if not self.facts.problem:
                return
            if anyio.current_time() > give_up:
                raise self.failure(f"{self.facts.problem}.")
            await anyio.sleep(_GRACE_S / 6)

    async def aim(self, passive: bool = False) -> tuple["ElementHandle", Any]:
        """The part of it that a pointer can reach, and the position within that."""
        await self.require(pointing=True, passive=passive)
        part, point = await element_from(self.frame, "aimedAt") or self.handle, self.facts.point
        if point and self.frame.parent_frame and (box := await part.bounding_box()):
            page, x, y = self.frame.page.main_frame, box["x"] + point.x, box["y"] + point.y
            if cover := await call(page, "coverOver", x, y, returns=str):
                raise self.failure(f"is covered by {cover}.")
        return part, msgspec.to_builtins(point)

    async def click(self) -> None:
        part, position = await self.aim()
        await part.click(position=position, force=True, no_wait_after=True)


async def _inspect(frame: "Frame", ref: str, needs: dict[str, object]) -> Facts:
    facts: Facts | None = await call(frame, "inspect", ref, needs, returns=Facts | None)
    if facts is None:
        raise ToolFailed(f"[ref={ref}] has just left the page. Use look.")
    return facts
