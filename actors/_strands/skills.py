"""Keeps the end of a long Strands skill from being lost to the cap on a tool's result."""

from collections.abc import Sequence
from typing import Any

from strands.vended_plugins.skills import AgentSkills

from weir.bus.lowlevel import clip

from .._tools.convert import tool
from .._tools.tool import Tool
from .agent import HostAgent
from .tools import ToolAdapter

_FOOTER_BYTES = 4_000  # Strands adds a skill's location and a list of its files


def let_long_skills_spill(agent: HostAgent, plugins: Sequence[Any]) -> None:
    """Set `spill` on the skills tool if a skill may not fit in a result.

    It is not set otherwise, because it adds the schema of `read_artifact` to every model call.
    """
    texts = (
        skill.instructions
        for plugin in plugins
        if isinstance(plugin, AgentSkills)
        for skill in plugin.get_available_skills(agent)
    )
    tools = agent.tool_registry.registry
    is_long = any(clip(text, Tool.max_bytes - _FOOTER_BYTES) is not text for text in texts)
    if is_long and not isinstance(tools.get("skills"), ToolAdapter | None):
        tools["skills"] = ToolAdapter(tool(tools["skills"], spill=True))
