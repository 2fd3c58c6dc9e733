"""The app as the console describes it: its request, its map, and what a fork can change."""

from collections.abc import Collection
from typing import Any

from msgspec.structs import asdict

from weir.bus import Bus, Stateful, _internal
from weir.bus.errors import NotFound
from weir.bus.lowlevel import Schema

from .._commands.wording import wording_of

_SIMULATED = ("simulated", "scripted")


def describe(bus: Bus, open_pins: Collection[str]) -> dict[str, Any]:
    actor, (agents, models, pins) = bus.actors[0], _internal.open_to_forks(bus)
    return {
        "name": actor.name,
        "description": actor.description,
        "model": _label(models) if models else None,
        "request_schema": Schema(actor.boundary.request).json_schema(),
        "text_field": wording_of(actor.boundary.request).field or None,
        "attachments": bool(actor.boundary.attachments),
        "edges": list(map(asdict, _internal.edges_of(bus))),
        "unguarded_paths": _internal.unguarded_paths_of(bus),
        "agents": [agent.name for agent in agents],
        "tools": {agent.name: [step._asdict() for step in agent.steps] for agent in agents},
        "models": models,
        "pins": pins,
        "open_pins": list(open_pins),
    }


def _label(models: list[str]) -> str:
    """Name the first model, which is one that the agents use, since the spare ones come last."""
    simulated = " (simulated: fixed rules, not an LLM)" * models[0].startswith(_SIMULATED)
    return models[0] + simulated + f", and {len(models) - 1} more" * (len(models) > 1)


def instructions_of(bus: Bus, name: str) -> str | None:
    """An agent's instructions, or `None` if a function computes them.

    An agent's handler is a bound method of the object that holds its instructions.
    """
    for agent in (each for each in _internal.open_to_forks(bus)[0] if each.name == name):
        method = agent.handler.factory if isinstance(agent.handler, Stateful) else agent.handler
        own = getattr(getattr(method, "__self__", None), "instructions", None)
        return own if isinstance(own, str) else None
    raise NotFound(f"The app has no agent {name[:80]!r}. See its map.")
