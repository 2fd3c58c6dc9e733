"""Finding the paths by which untrusted text can reach an irreversible step that has no guard."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from .._messages.message import Message
from .actor import Stateful, StepInfo
from .topology import Node, Route, Sender, Topology


class UnguardedPath(Message):
    """`way` has the actors and topics from the one that reads to the one that acts."""

    source: str
    effect: str
    way: tuple[str, ...]
    remedy: str


class _Place(NamedTuple):
    """An actor that influence has reached during the search.

    `rises` says whether it can go on to the actor's callers. It cannot if it came down to an actor
    that has no state. `guarded` says whether it has passed an approval or a `Trusted` check.
    """

    node: Node
    rises: bool
    guarded: bool


class _Link(NamedTuple):
    node: Node
    guards: bool
    topics: tuple[str, ...] = ()


def unguarded_paths(topology: Topology) -> list[UnguardedPath]:
    """Return the shortest path for each untrusted source and each effect that it can reach."""
    flow, paths = _Flow(topology.host), []
    for reader in flow.below:
        sources = dict.fromkeys(step.subject for step in reader.actor.steps if step.untrusted)
        ways = flow.ways_from(reader) if sources else {}
        paths += [
            UnguardedPath(source, effect, way, remedy_for_unguarded(effect))
            for source in sources
            for node, way in ways.items()
            for effect in flow.effects[node]
        ]
    return paths


class _Flow:
    """The graph along which influence moves between actors.

    The host is left out, because it passes nothing from one of its calls to another.
    """

    def __init__(self, host: Sender) -> None:
        entries = [link.node for link in _links_from(host)]
        self.below: dict[Node, list[_Link]] = {}
        pending = deque(entries)
        while pending:
            if (node := pending.popleft()) not in self.below:
                self.below[node] = list(_links_from(node))
                pending += (link.node for link in self.below[node])
        self.effects = {node: _unguarded_effects(node) for node in self.below}
        self._callers: dict[Node, list[Node]] = {node: [] for node in self.below}
        for caller in self.below:
            for route in caller.routes.values():
                self._callers[route.node].append(caller)
        # The actors that a call can reach without passing a guard.
        self._open: set[Node] = set()
        while entries:
            if (node := entries.pop()) not in self._open:
                self._open.add(node)
                entries += (link.node for link in self.below[node] if not link.guards)

    def ways_from(self, reader: Node) -> dict[Node, tuple[str, ...]]:
        start = _Place(reader, rises=True, guarded=False)
        seen: dict[_Place, tuple[str, ...]] = {start: (reader.name,)}
        ways: dict[Node, tuple[str, ...]] = {}
        pending = deque([start])
        while pending:
            place = pending.popleft()
            if not place.guarded:
                ways.setdefault(place.node, seen[place])
            for following, topics in self._next(place):
                if following not in seen:
                    seen[following] = (*seen[place], *topics, following.node.name)
                    pending.append(following)
        return ways

    def _next(self, place: _Place) -> Iterator[tuple[_Place, tuple[str, ...]]]:
        if place.rises and not place.node.actor.boundary.drops_influence:
            for caller in self._callers[place.node]:
                # A guard covers only the actors below it, and an actor's state can carry influence
                # back out to an unguarded caller.
                yield _Place(caller, True, place.guarded and caller not in self._open), ()
        for node, guards, topics in self.below[place.node]:
            remembers = isinstance(node.actor.handler, Stateful)
            yield _Place(node, remembers, place.guarded or guards), topics


def _links_from(sender: Sender) -> Iterator[_Link]:
    steps = sender.actor.steps if isinstance(sender, Node) else ()
    guarded_tools = {step.subject for step in steps if _has_guard(step)}
    for route in sender.routes.values():
        yield _Link(route.node, _guards(route) or _tool_name(route) in guarded_tools)
    for topic, channel in sender.channels.items():
        yield from (_Link(route.node, _guards(route), (topic.name,)) for route in channel.routes)


def _unguarded_effects(node: Node) -> list[str]:
    """A tool that only asks an actor has the guard of that actor's boundary."""
    asked = {_tool_name(route) for route in node.routes.values() if _guards(route)}
    steps = (step for step in node.actor.steps if step.irreversible and not _has_guard(step))
    return list(dict.fromkeys(step.subject for step in steps if step.subject not in asked))


def _has_guard(step: StepInfo) -> bool:
    return step.approval or step.trusted


def _guards(route: Route) -> bool:
    return bool(route.node.actor.boundary.approval or "trust" in route.request.schema.marks)


def _tool_name(route: Route) -> str:
    return route.node.name.rpartition(".")[2]


def remedy_for_unguarded(effect: str) -> str:
    return f"Mark the parameters of {effect} Trusted, or give it approval=Approval(influenced)."
