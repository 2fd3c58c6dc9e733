"""Strands' skills, held to our cap on a tool's result without losing their ends."""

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
    """Only if one may not fit, since a tool that spills costs every call the reader's schema."""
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
