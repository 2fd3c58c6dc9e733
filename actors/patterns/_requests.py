"""What a pattern must know to write a request: how much room there is, and who will read it."""

from typing import Any

from weir.bus import Actor, Stateful
from weir.bus.lowlevel import Edge, encode

from .._agent.llm import _Agent
from .._tools.convert import actor_of


def size_of(text: str) -> int:
    """The bytes that `text` adds to a message."""
    return len(encode(text)) - 2


def request_cap_of(callee: Actor[Any, Any] | Edge) -> int:
    tighter = callee.max_request_bytes if isinstance(callee, Edge) else None
    return tighter or actor_of(callee).boundary.max_request_bytes


def room_in(request: object, callee: Actor[Any, Any] | Edge) -> int:
    """The bytes of text that can be added to `request` before it is over the callee's cap."""
    return request_cap_of(callee) - len(encode(request))


def is_agent(actor: Actor[Any, Any]) -> bool:
    """Whether `llm` made it, so that its request goes to a model that can read artifacts."""
    return _agent_of(actor) is not None


def only_a_model_reads(actor: Actor[Any, Any]) -> bool:
    """Whether text can be added to the actor's request without any code seeing it.

    An agent's `check` or approval is given the request too, and may rely on its exact text.
    """
    agent = _agent_of(actor)
    return agent is not None and agent.check is None and actor.boundary.approval is None


def _agent_of(actor: Actor[Any, Any]) -> _Agent | None:
    method = actor.handler.factory if isinstance(actor.handler, Stateful) else actor.handler
    owner = getattr(method, "__self__", None)
    return owner if isinstance(owner, _Agent) else None
