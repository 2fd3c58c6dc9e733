"""Strands code in Weir, and Weir in Strands: hooks, plugins, tools and whole agents."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from weir.bus import Context

from .._tools.tool import Tool
from .agent import HostAgent
from .hooks import Hooks, Loop, ToolHooks
from .host import Host
from .skills import let_long_skills_spill
from .tool_host import ToolHost
from .tools import ToolAdapter


@dataclass(frozen=True)
class Extensions:
    """An agent's hooks and plugins. A Strands `Agent` is built only for these or a Strands tool."""

    hooks: Sequence[Any]
    plugins: Sequence[Any]

    def for_agent(
        self,
        ctx: Context,
        tools: Sequence[Tool],
        model_id: str,
        instructions: str | None,
        loop: Loop,
    ) -> Hooks:
        agent = self._agent(ctx, tools, model_id, instructions)
        return Host(agent, loop, ctx) if agent else Hooks(loop, instructions)

    def for_plan(self, ctx: Context, tools: Sequence[Tool]) -> ToolHooks:
        agent = self._agent(ctx, tools, "", None)
        return ToolHost(agent) if agent else ToolHooks()

    def _agent(
        self, ctx: Context, tools: Sequence[Tool], model_id: str, instructions: str | None
    ) -> HostAgent | None:
        if not (self.hooks or self.plugins or any(tool.needs_strands_agent for tool in tools)):
            return None
        adapters = [ToolAdapter(tool) for tool in tools]
        agent = HostAgent(ctx, model_id, instructions, adapters, self.hooks, self.plugins)
        let_long_skills_spill(agent, self.plugins)
        return agent
