"""An agent's tools: those known when it is built, and those that a server lists at run time."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from weir.bus import Context
from weir.bus.errors import ConfigError

from .convert import ToolLike, told_apart, tool
from .tool import Tool


class ToolSource(ABC):
    """Something that lists its tools only at run time, such as a server."""

    @abstractmethod
    async def _list(self, ctx: Context) -> Sequence[Tool]: ...


Tools: TypeAlias = Sequence["ToolLike | ToolSource"]
"""What `tools=` takes: functions, results of `tool`, actors, Strands tools and servers."""


class Toolbox:
    def __init__(self, owner: str, tools: Tools) -> None:
        if not isinstance(tools, Sequence) or isinstance(tools, str):
            raise ConfigError(f"{owner}: its tools must be a list, as in tools=[search].")
        self.fixed = told_apart([tool(t) for t in tools if not isinstance(t, ToolSource)])
        self.sources = [target for target in tools if isinstance(target, ToolSource)]
        self.callees = [made.callee for made in self.fixed if made.callee]
        self.effects = {made.name: made.code for made in self.fixed if made.code}
        self.pins = {pin: hint for made in self.fixed for pin, hint in made.pins.items()}

    async def open(self, ctx: Context) -> list[Tool]:
        return self.fixed + [made for source in self.sources for made in await source._list(ctx)]


def require_distinct(owner: str, names: Iterable[str]) -> None:
    """Strands takes `a-b` and `a_b` for one name."""
    for name, count in Counter(name.replace("-", "_") for name in names).items():
        if count > 1:
            raise ConfigError(
                f"{owner} has two tools named {name!r}. Rename one with tool(..., name=...), "
                "or leave one out of its server's allow-list."
            )
