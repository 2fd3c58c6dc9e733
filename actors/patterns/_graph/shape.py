"""A graph's shape, checked when it is built: order, cycles, dead ends and lanes."""

from collections.abc import Mapping
from dataclasses import dataclass

from weir.bus.errors import ConfigError

from ..._replies import GiveUp
from .nodes import Vertex
from .types import names_of


@dataclass(frozen=True)
class Cycle:
    """`tails` feed back to `head`. `body` is every node on the way from it to them."""

    head: str
    tails: frozenset[str]
    body: frozenset[str]
    max_visits: int


class Shape:
    """An input from a node listed earlier is a dependency. One from a later node is feedback."""

    def __init__(
        self, graph: str, vertices: Mapping[str, Vertex], replies: tuple[type, ...]
    ) -> None:
        self._graph = graph
        self.vertices = vertices
        order = {name: position for position, name in enumerate(vertices)}
        self.earlier = {
            name: [source for source in vertex.inputs if order[source] < order[name]]
            for name, vertex in vertices.items()
        }
        self.waits = {name: set(sources) for name, sources in self.earlier.items()}
        self.returns = {name: self._untaken(vertex, replies) for name, vertex in vertices.items()}
        # An inner cycle's head is listed after the outer one's. Inner cycles are found first, so
        # that the body of each outer cycle includes them whole.
        self.cycles = [
            cycle for name in reversed(list(vertices)) if (cycle := self._cycle_to(name))
        ]
        self._check_reachable()
        self._check_failures_are_told()
        if not any(self.returns.values()):
            raise ConfigError(f"{graph}: no node gives its reply, {names_of(replies)}. Add one.")
        self.lanes = self._lanes()

    def only_feeds_back(self, name: str, head: str) -> bool:
        takers = {v.name for v in self.vertices.values() if name in v.inputs and v.name != name}
        return takers == {head} and not self.returns[name]

    def _untaken(self, vertex: Vertex, replies: tuple[type, ...]) -> tuple[type, ...]:
        """An output that no other node takes is the graph's reply."""
        others = (v for v in self.vertices.values() if v is not vertex and vertex.name in v.inputs)
        taken = {cls for other in others for cls in other.inputs[vertex.name].takes}
        untaken = tuple(cls for cls in vertex.gives if cls not in taken)
        if stray := [cls for cls in untaken if not issubclass(cls, replies)]:
            raise ConfigError(
                f"{self._graph}: {vertex.name} can give {names_of(stray)}, which no node takes and "
                f"which is not the graph's reply, {names_of(replies)}. Add a node that takes it."
            )
        return untaken

    def _cycle_to(self, head: str) -> Cycle | None:
        """The cycle that feeds back to `head`, if any. Later nodes are made to wait for it."""
        vertex, who = self.vertices[head], f"{self._graph}.{head}"
        tails = {name for name in vertex.inputs if name != head and name not in self.earlier[head]}
        for name in sorted(tails):
            if head not in self._ancestors({name}):
                raise ConfigError(f"{who} takes {name}, so list {name} before it.")
        if not tails:
            if vertex.node.max_visits:
                raise ConfigError(f"{who} has max_visits, but no later node feeds back to it.")
            return None
        if vertex.node.max_visits is None:
            raise ConfigError(
                f"{who} takes feedback from {', '.join(sorted(tails))}, and that cycle has no "
                f"bound. Write Node({head}, max_visits=3)."
            )
        body = {name for name in self._ancestors(tails) if head in self._ancestors({name})}
        for name, waits in self.waits.items():
            if name not in body and waits & body:  # it must not act on a round that is redone
                waits |= tails
        return Cycle(head, frozenset(tails), frozenset(body), vertex.node.max_visits)

    def _ancestors(self, names: set[str]) -> set[str]:
        found, pending = set(names), list(names)
        while pending:
            new = self.waits[pending.pop()] - found
            found |= new
            pending += new
        return found

    def _check_reachable(self) -> None:
        """Refuse a node that has no input, or that needs two branches which exclude each other."""
        needs: dict[str, dict[str, set[type]]] = {}
        for name, vertex in self.vertices.items():
            if not (vertex.takes_task or self.earlier[name]):
                raise ConfigError(
                    f"{self._graph}.{name} is unreachable: it takes neither `task` nor the output "
                    "of an earlier node. Give it one of them."
                )
            need = needs[name] = {}
            for source in self.earlier[name]:
                if not (wanted := vertex.inputs[source]).required:
                    continue
                for node, classes in {**needs[source], source: set(wanted.takes)}.items():
                    need[node] = need.get(node, classes) & classes
                    if not need[node]:
                        raise ConfigError(
                            f"{self._graph}.{name} is unreachable: it needs two branches of "
                            f"{node} that exclude each other. Make those inputs optional."
                        )

    def _check_failures_are_told(self) -> None:
        """Refuse a node that would mistake an input's failure for a branch that was not taken."""
        for name, vertex in self.vertices.items():
            for source in self.earlier[name]:
                node = self.vertices[source].node
                goes_on = not (vertex.inputs[source].required or GiveUp in self.returns[source])
                before = (
                    self.vertices[each].inputs.get(source) for each in self._ancestors({name})
                )
                told = any(wanted and GiveUp in wanted.takes for wanted in before)
                if node.may_fail and not node.each and goes_on and not told:
                    raise ConfigError(
                        f"{self._graph}.{name} would run without being told that {source} has "
                        f"failed. Add `| GiveUp` to the type that it takes from {source}."
                    )

    def _lanes(self) -> dict[str, str]:
        """Give each node a lane, so that nodes in sequence share one and parallel nodes do not.

        A node continues the lane of a dependency, unless another node already does.
        """
        lanes: dict[str, str] = {}
        continued: set[str] = set()
        for name, sources in self.earlier.items():
            free = [source for source in sources if source not in continued]
            lanes[name] = lanes[free[0]] if free else name if lanes else ""
            continued.update(free[:1])
        return lanes
