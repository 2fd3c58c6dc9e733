"""Tools in a module whose annotations are postponed."""

from __future__ import annotations

from enum import Enum
from typing import TYPE_CHECKING

from pydantic import BaseModel

from weir.actors import tool

if TYPE_CHECKING:
    from pandas import DataFrame

    from weir.bus import Context


def local():
    class Size(BaseModel):
        grams: int

    def weigh(size: Size, ctx: Context) -> DataFrame | str:
        return f"{size.grams} at {ctx.actor}"

    return tool(weigh)


class Scale:
    @tool
    def weigh(self, unit: Unit) -> str:
        return unit.value

    class Unit(Enum):
        GRAM = "g"


def unknowable(frame: DataFrame) -> None: ...
