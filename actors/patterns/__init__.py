"""Ways to decide who works next. Each is a function that returns an ordinary actor."""

from .._replies import FindingsReport, Outcome, Report
from ._dag import dag
from ._dag.plan import Plan, PlanOutcome, PlanStep, StepResult
from ._graph import GraphStopped, graph
from ._graph.nodes import Node
from ._intake import with_intake
from ._loop import loop
from ._planner import planner
from ._planner.messages import Step, StepFinding
from ._router import HandBack, Routed, router
from ._router_score import Misroute, RouterScore, score_router
from ._supervisor import supervisor
from ._swarm import Baton, Handoff, Peer, swarm

__all__ = [
    "Baton",
    "FindingsReport",
    "GraphStopped",
    "HandBack",
    "Handoff",
    "Misroute",
    "Node",
    "Outcome",
    "Peer",
    "Plan",
    "PlanOutcome",
    "PlanStep",
    "Report",
    "Routed",
    "RouterScore",
    "Step",
    "StepFinding",
    "StepResult",
    "dag",
    "graph",
    "loop",
    "planner",
    "router",
    "score_router",
    "supervisor",
    "swarm",
    "with_intake",
]
