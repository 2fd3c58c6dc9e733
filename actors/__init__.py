"""LLM agents as actors, with their tools and models.

The module `patterns` combines agents, `toolkit` has ready-made tools, `events` has the events that
agents emit, and `testing` has simulated models.
"""

from ._agent.llm import llm
from ._agent_file import load_agent
from ._limits import AgentLimits, AgentStopped, budget
from ._models.choice import Models
from ._models.prices import Price
from ._models.providers import open_model
from ._models.throttle import Throttle
from ._replies import GiveUp, Text, as_text, succeeded
from ._strands.adapters import from_strands, to_strands
from ._tools.convert import tool
from ._tools.signatures import Dep
from ._tools.tool import Tool
from ._tools.toolbox import Tools

__all__ = [
    "AgentLimits",
    "AgentStopped",
    "Dep",
    "GiveUp",
    "Models",
    "Price",
    "Text",
    "Throttle",
    "Tool",
    "Tools",
    "as_text",
    "budget",
    "from_strands",
    "llm",
    "load_agent",
    "open_model",
    "succeeded",
    "to_strands",
    "tool",
]
