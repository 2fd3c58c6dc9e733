"""The tools that a server has listed, as Weir's tools, with the names and options declared."""

import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from hashlib import sha256
from typing import Any

from mcp import types

from weir.bus import Context
from weir.bus.errors import ConfigError
from weir.bus.lowlevel import Effect, clip

from ..._tools.convert import titled, tool
from ..._tools.drafts import Json
from ..._tools.names import tool_name
from ..._tools.outside import outside_tool
from ..._tools.policy import EffectPolicy
from ..._tools.tool import Invocation
from ..._tools.toolbox import Claim, Listed
from .settings import MAX_NAME, Settings
from .specs import input_schema, output_schema
from .tool import ServerTool

logger = logging.getLogger("weir.actors")

Run = Callable[[str, Json | None, Invocation, Context], Awaitable[Mapping[str, Any]]]
"""Calls the tool with this name on the server, whose result has this schema."""

_MAX_WITHDRAWN = 256


class Catalog:
    """A server's `tools`, by its own names for them. Withdrawn ones stay, marked as such."""

    def __init__(self, settings: Settings, run: Run) -> None:
        self.tools: dict[str, Listed] = {}
        self._settings, self._run = settings, run
        self._specs: dict[str, types.Tool] | None = None

    def offers(self, name: str) -> bool:
        return name in self.tools and not self.tools[name].withdrawn

    def update(self, listed: Sequence[types.Tool]) -> None:
        """The first list must have each tool that was declared. A later one is taken as it is."""
        settings, specs = self._settings, {spec.name: spec for spec in listed}
        declared = [*(settings.allowed or ()), *settings.options] if self._specs is None else []
        if missing := [name for name in declared if name not in specs]:
            known = clip(", ".join(specs), 1_000)
            raise ConfigError(f"{settings.title} has no tool {missing[0]!r}. It has: {known}.")
        offered = {}
        for name in specs if settings.allowed is None else settings.allowed:
            if name in specs and (made := self._listed(specs[name], required=name in declared)):
                offered[name] = made
        gone = [name for name in self.tools if name not in offered][:_MAX_WITHDRAWN]
        self.tools = offered | {name: self.tools[name]._replace(withdrawn=True) for name in gone}
        self._specs = specs

    def _listed(self, spec: types.Tool, *, required: bool) -> Listed | None:
        # An unchanged tool is not made again, so a flaw in it is logged only once.
        if self._specs and self._specs.get(spec.name) == spec:
            return self.tools[spec.name] if self.offers(spec.name) else None
        try:
            made = self._tool(spec)
        except ConfigError as error:
            if required:
                raise self._settings.mistake(error) from None
            logger.warning("%s has a tool that is left out: %s", self._settings.title, error)
            return None
        return Listed(made, self._claim(spec.name), self._other_names(spec.name))

    def _tool(self, spec: types.Tool) -> ServerTool:
        try:
            schema = input_schema(spec)
        except ValueError as flaw:
            raise ConfigError(
                f"the schema of {clip(spec.name, 128)!r} cannot be used: {flaw}. "
                "Correct it on the server, or do without the tool."
            ) from None
        settings, run = self._settings, partial(self._run, spec.name, output_schema(spec))
        description = titled(clip(spec.name, 128), spec.description or "")
        plain = outside_tool(settings.name_for(spec.name), description, schema, run)
        policy = EffectPolicy(self._hinted_effect(spec), untrusted=settings.untrusted)
        hinted = replace(plain, policy=policy, spill=True)
        made = tool(hinted, **settings.options.get(spec.name, {}))
        return ServerTool(**vars(made), server=settings.title)

    def _hinted_effect(self, spec: types.Tool) -> Effect | None:
        """The effect that the server's hints give a tool, if they are trusted.

        They are ignored for a tool that the user guards against repeats, which says that it is not
        safe to repeat.
        """
        settings, hints = self._settings, spec.annotations
        guarded = settings.options.get(spec.name, {}).keys() & {"once", "reconcile", "refusals"}
        if guarded or not (hints and settings.trust_annotations):
            return None
        if hints.read_only_hint:
            return "read_only"
        return "idempotent" if hints.idempotent_hint else None

    def _claim(self, name: str) -> Claim:
        """How strong the tool's claim to its name is, if another tool has the same one."""
        options = self._settings.options.get(name, {})
        if "name" in options:
            return Claim.DECLARED
        if "once" in options:
            return Claim.HAS_ONCE_KEYS
        if name in self.tools:
            return self.tools[name].claim
        return Claim.LISTED_FIRST if self._specs is None else Claim.LISTED_LATER

    def _other_names(self, name: str) -> tuple[str, ...]:
        """The names to fall back on if another tool has the same one.

        The digest tells apart such names as `a.b` and `a/b`, and long ones that are cut.
        """
        if "name" in self._settings.options.get(name, {}):
            return ()
        server = self._settings.name
        qualified = f"{tool_name(server)[: MAX_NAME // 2]}_{tool_name(name)}"
        digest = sha256(ascii((server, name)).encode()).hexdigest()[:6]
        return qualified[:MAX_NAME], f"{qualified[: MAX_NAME - 7]}_{digest}"
