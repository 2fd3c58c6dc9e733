"""The window, the context and the options that every gesture needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from weir.bus import Context

from .elements import Element
from .window import Window


@dataclass(frozen=True)
class Hands:
    """What one tool call acts with. `secrets` has the origins at which each may be typed."""

    window: Window
    ctx: Context
    timeout: float
    secrets: Mapping[str, Sequence[str]] | None

    async def element(self, ref: str) -> Element:
        return await Element.find(self.window.page, ref)
