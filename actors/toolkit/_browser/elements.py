"""An element that a ref names, checked before it is acted on so that a failure comes at once."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import anyio
import msgspec

from ..._tools.results import ToolFailed
from .reading import call, element_from

if TYPE_CHECKING:
    from playwright.async_api import ElementHandle, Frame, Page

_GRACE_S = 0.6  # in which a spinner may clear, or a button be enabled


class _Point(msgspec.Struct):
    x: float
    y: float


class Facts(msgspec.Struct):
    role: str
    name: str
    type: str
    checked: bool
    options: list[tuple[str, str, bool]]
    """The label and value of each, and whether it is disabled."""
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
        for frame in page.frames:
            if handle := await element_from(frame, "elementOf", ref):
                return cls(ref, frame, handle, await _inspect(frame, ref, {}))
        raise ToolFailed(f"This page has no [ref={ref}]. Use look, and take a ref from that.")

    def failure(self, problem: str) -> ToolFailed:
        name = f' "{self.facts.name}"' * bool(self.facts.name)
        return ToolFailed(f"{self.facts.role or 'The element'}{name} [ref={self.ref}] {problem}")

    async def require(self, **needs: bool) -> None:
        """That it is enabled, and can be reached by `pointing` or `typing` if those are given.

        A `passive` gesture, such as hovering to see a hint, also works on what is disabled.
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
        part = await element_from(self.frame, "aimedAt")
        return part or self.handle, msgspec.to_builtins(self.facts.point)

    async def click(self) -> None:
        part, position = await self.aim()
        await part.click(position=position, force=True, no_wait_after=True)


async def _inspect(frame: "Frame", ref: str, needs: dict[str, bool]) -> Facts:
    facts: Facts | None = await call(frame, "inspect", ref, needs, returns=Facts | None)
    if facts is None:
        raise ToolFailed(f"[ref={ref}] has just left the page. Use look.")
    return facts
