"""One agent with all the tools."""

from collections.abc import Sequence

from weir.bus import Actor, Boundary

from .._limits import AgentLimits
from .._llm import llm
from .._replies import GiveUp, Text
from .._tools import ToolLike


def loop(
    name: str,
    instructions: str,
    *,
    tools: Sequence[ToolLike],
    conversation: bool = False,
    limits: AgentLimits | None = None,
    description: str = "",
) -> Actor[Text, Text | GiveUp]:
    """An agent for long tasks, with up to 100 turns, that answers in prose or gives up.

    Its context stays within budget, and always holds the task and the irreversible actions.
    """
    return llm(
        name,
        Boundary(Text, Text | GiveUp),
        instructions,
        tools=tools,
        conversation=conversation,
        limits=limits or AgentLimits(max_turns=100),
        description=description,
    )
