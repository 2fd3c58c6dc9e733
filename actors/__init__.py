"""LLM agents as actors, with their tools and models.

`patterns` combines them, `toolkit` has ready tools, `events` what they report, and `testing`
simulated models.
"""

from ._agent_file import load_agent
from ._functions import Dep
from ._limits import AgentLimits, AgentStopped, budget
from ._llm import llm
from ._models import Models
from ._prices import Price
from ._providers import open_model
from ._replies import GiveUp, Text, as_text, succeeded
from ._strands import from_strands, to_strands
from ._throttle import Throttle
from ._toolbox import Tools
from ._tools import tool

__all__ = [
    "AgentLimits",
    "AgentStopped",
    "Dep",
    "GiveUp",
    "Models",
    "Price",
    "Text",
    "Throttle",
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
