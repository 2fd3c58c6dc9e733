"""An agent's tools: those known when it is built, and those that a server lists at run time."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from enum import IntEnum, auto
from types import MappingProxyType
from typing import NamedTuple, TypeAlias

from weir.bus import Context
from weir.bus.errors import ConfigError
from weir.bus.lowlevel import StepInfo

from .convert import ToolLike, told_apart, tool
from .tool import Tool


class Claim(IntEnum):
    """Of two tools with one name, the lower claim keeps it. Journals and `once` keys use names."""

    DECLARED = auto()
    HAS_ONCE_KEYS = auto()
    LISTED_FIRST = auto()
    LISTED_LATER = auto()


class Listed(NamedTuple):
    """A tool, with the `other_names` to try in order if it cannot have its own.

    No model is offered one that is `withdrawn`, but a turn that is replayed may have called it.
    """

    tool: Tool
    claim: Claim = Claim.DECLARED
    other_names: Sequence[str] = ()
    withdrawn: bool = False


class Listing(NamedTuple):
    """A source's tools, and what a model should be told of them."""

    tools: Sequence[Listed]
    notes: str = ""
    outdated: Callable[[], bool] = bool


class ToolSource(ABC):
    """Something that lists its tools only at run time, such as a server."""

    _effects: Mapping[str, object] = MappingProxyType({})
    """What identifies each tool's definition, by the tool's name. See `Tool.code`."""
    _scopes: Sequence[str] = ()
    _steps: Sequence[StepInfo] = ()

    @abstractmethod
    async def _list(self, ctx: Context) -> Listing: ...


Tools: TypeAlias = Sequence[ToolLike | ToolSource]
"""The type of `tools=`, a list of functions, `Tool` objects, actors, Strands tools and servers."""


class OpenToolbox(NamedTuple):
    """All of an agent's tools as they stand now, each under the name that a model calls it by."""

    tools: Sequence[Tool]
    withdrawn: frozenset[str]
    listings: Sequence[Listing]

    @property
    def notes(self) -> list[str]:
        return [listing.notes for listing in self.listings if listing.notes and listing.tools]

    @property
    def outdated(self) -> bool:
        return any(listing.outdated() for listing in self.listings)


class Toolbox:
    def __init__(self, owner: str, tools: Tools) -> None:
        if not isinstance(tools, Sequence) or isinstance(tools, str):
            raise ConfigError(f"{owner}: its tools must be a list, as in tools=[search].")
        self.fixed = told_apart([tool(t) for t in tools if not isinstance(t, ToolSource)])
        self.sources = [target for target in tools if isinstance(target, ToolSource)]
        self.callees = [made.callee for made in self.fixed if made.callee]
        self.effects = {name: code for s in self.sources for name, code in s._effects.items()}
        self.effects |= {made.name: made.code for made in self.fixed if made.code}
        self.scopes = [name for source in self.sources for name in source._scopes]
        self.scopes += (name for t in self.fixed for name in (*t.scopes, *t.policy.scopes))
        self.steps = [made.policy.step_info(made.name, made.function) for made in self.fixed]
        self.steps += (step for source in self.sources for step in source._steps)
        self.pins = {pin: hint for made in self.fixed for pin, hint in made.pins.items()}

    async def open(self, ctx: Context, reserved: Iterable[str] = ()) -> OpenToolbox:
        """List all the tools. A source's tool is renamed if its name is `reserved` or taken."""
        listings = [await source._list(ctx) for source in self.sources]
        listed = [*map(Listed, self.fixed), *(each for one in listings for each in one.tools)]
        named = list(zip(listed, _distinct_names(listed, reserved), strict=True))
        return OpenToolbox(
            [e.tool if name == e.tool.name else replace(e.tool, name=name) for e, name in named],
            frozenset(name for each, name in named if each.withdrawn),
            listings,
        )


def _distinct_names(listed: Sequence[Listed], reserved: Iterable[str]) -> list[str]:
    """Name each tool. If equal claims want one name, all give it up, so order does not matter."""
    names, taken = [each.tool.name for each in listed], set(map(_folded, reserved))
    for claim in Claim:
        left = {i: iter(each.other_names) for i, each in enumerate(listed) if each.claim is claim}
        while left:  # until each has a name of its own, or no more to try
            wanted = Counter(_folded(names[i]) for i in left)
            contested = taken | {name for name, count in wanted.items() if count > 1}
            taken |= wanted.keys()
            for i in list(left):
                if _folded(names[i]) in contested and (other := next(left[i], None)):
                    names[i] = other
                else:
                    del left[i]
    return names


def require_distinct(owner: str, names: Iterable[str]) -> None:
    for name, count in Counter(map(_folded, names)).items():
        if count > 1:
            raise ConfigError(
                f"{owner} has two tools named {name!r}. Rename one with tool(..., name=...), "
                "or with its server's prefix or options."
            )


def _folded(name: str) -> str:
    """Strands treats `a-b` and `a_b` as the same name."""
    return name.replace("-", "_")
