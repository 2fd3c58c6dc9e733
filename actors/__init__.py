"""LLM agents as actors, the patterns built from them, and their models."""

from ._intake import with_intake
from ._limits import AgentLimits, AgentStopped, budget
from ._llm import llm
from ._messages import AgentEnded, ModelCall, PlanChanged, Retracted, Text, Token, ToolCall
from ._models import Models, Price, Throttle
from ._planner import Outcome, Report, Step, planner
from ._providers import open_model
from ._read_artifact import read_artifact
from ._scripted import Call, Prompt, ScriptedModel
from ._tools import Dep, tool

__all__ = [
    "AgentEnded",
    "AgentLimits",
    "AgentStopped",
    "Call",
    "Dep",
    "ModelCall",
    "Models",
    "Outcome",
    "PlanChanged",
    "Price",
    "Prompt",
    "Report",
    "Retracted",
    "ScriptedModel",
    "Step",
    "Text",
    "Throttle",
    "Token",
    "ToolCall",
    "budget",
    "llm",
    "open_model",
    "planner",
    "read_artifact",
    "tool",
    "with_intake",
]
