"""LLM agents as actors, the patterns built from them, and their models."""

from ._agent_file import load_agent
from ._events import AgentEnded, ModelCall, PlanChanged, Retracted, Token, ToolCall
from ._functions import Dep
from ._limits import AgentLimits, AgentStopped, budget
from ._llm import llm
from ._models import Models, Throttle
from ._patterns.dag import dag
from ._patterns.dag_plan import PlanOutcome
from ._patterns.graph import GraphStopped, graph
from ._patterns.graph_nodes import Node
from ._patterns.intake import with_intake
from ._patterns.loop import loop
from ._patterns.planner import Step, planner
from ._patterns.router import HandBack, Routed, router
from ._patterns.router_score import score_router
from ._patterns.supervisor import supervisor
from ._patterns.swarm import Baton, HandOver, Peer, swarm
from ._prices import Price
from ._providers import open_model
from ._read_artifact import read_artifact
from ._replies import GiveUp, Outcome, Report, Text, as_text, succeeded
from ._scripted import Call, Prompt, ScriptedModel
from ._stand_in import stand_in
from ._strands import from_strands, to_strands
from ._toolkit.browser import WebBrowser
from ._toolkit.files import Workspace
from ._toolkit.mcp import McpServer, ServerDown
from ._tools import tool

__all__ = [
    "AgentEnded",
    "AgentLimits",
    "AgentStopped",
    "Baton",
    "Call",
    "Dep",
    "GiveUp",
    "GraphStopped",
    "HandBack",
    "HandOver",
    "McpServer",
    "ModelCall",
    "Models",
    "Node",
    "Outcome",
    "Peer",
    "PlanChanged",
    "PlanOutcome",
    "Price",
    "Prompt",
    "Report",
    "Retracted",
    "Routed",
    "ScriptedModel",
    "ServerDown",
    "Step",
    "Text",
    "Throttle",
    "Token",
    "ToolCall",
    "WebBrowser",
    "Workspace",
    "as_text",
    "budget",
    "dag",
    "from_strands",
    "graph",
    "llm",
    "load_agent",
    "loop",
    "open_model",
    "planner",
    "read_artifact",
    "router",
    "score_router",
    "stand_in",
    "succeeded",
    "supervisor",
    "swarm",
    "to_strands",
    "tool",
    "with_intake",
]
