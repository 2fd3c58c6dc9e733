"""A workflow in code: nodes run as their inputs become ready, and no model picks the way."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from weir.bus import Actor, Boundary, Context, WeirError
from weir.bus.lowlevel import Edge, clip

from ..._limits import require_positive
from ..._replies import Text
from ..._tools.slots import Slots
from ..._tools.tool import Tool
from .._jobs import Jobs, open_jobs
from .._steps import by_name
from .functions import REPEATS
from .nodes import Node, Vertex, make_vertex, wire
from .shape import Cycle, Shape
from .sizes import request_for, size_functions
from .types import classes_of
from .visit import Visit

Request = TypeVar("Request")
Reply = TypeVar("Reply")

_SKIPPED = object()


class GraphStopped(WeirError):
    """Every node has run or been skipped, and none gave the graph's reply."""


def graph(
    name: str,
    boundary: Boundary[Request, Reply],
    nodes: Sequence[Node | Actor[Any, Any] | Edge | Tool | Callable[..., Any]],
    *,
    timeout: float | None = None,
    meters: Sequence[str] = (),
    description: str = "",
) -> Actor[Request, Reply]:
    """Build a workflow from functions and actors, which are wired by their names and types.

    A function's parameters, or the fields of an actor's request, name its inputs: `task` for the
    graph's request, and other nodes for their outputs. A node runs if its inputs are of the types
    that it asks for, and is skipped if not. An input from a node listed later is feedback, and
    makes a cycle.

    The first output that no node takes is the graph's reply, and cancels whatever still runs. If no
    node gives one, the caller gets `GraphStopped`. A function runs as one step, whose effect is
    declared as a tool's is, with `tool(function, effect=...)`.

    Args:
        name: The actor's name.
        boundary: The graph's request and reply types, and their caps.
        nodes: The functions and actors. Wrap one in `Node` to give it options.
        timeout: Seconds for the whole run, not counting waits for a person. With `None`, only the
            caller's deadline applies.
        meters: The names of the budget meters that its functions charge.
        description: What the actor does, for a model that can call it.

    Raises:
        ConfigError: Types do not match, an output leads nowhere, a node is unreachable, a cycle has
            no bound, or a node would not be told of an earlier one's failure.
    """
    if timeout is not None:
        require_positive(f"{name}: timeout", timeout, whole=False)
    made = (make_vertex(name, node if isinstance(node, Node) else Node(node)) for node in nodes)
    vertices = by_name(name, "node", ((vertex.name, vertex) for vertex in made))
    for vertex in vertices.values():
        wire(name, vertex, vertices, boundary.request)
    shape = Shape(name, vertices, classes_of(boundary.reply))
    size_functions(vertices, boundary)

    async def run(task: Request, ctx: Context) -> Any:
        token = REPEATS.set(REPEATS.get([]))  # a graph inside another shares its list
        try:
            return await _GraphRun(shape, task, ctx, timeout or math.inf).run()
        finally:
            REPEATS.reset(token)

    calls = [vertex.callee for vertex in vertices.values()]
    return Actor(name, boundary, run, calls=calls, meters=meters, description=description)


class _GraphRun:
    """One run of a graph."""

    def __init__(self, shape: Shape, task: object, ctx: Context, timeout: float) -> None:
        self._shape = shape
        self._task = task
        self._ctx = ctx
        # The timeout is kept as a margin before the caller's deadline, because that deadline pauses
        # while a person is asked.
        self._spare = max(ctx.seconds_left - timeout, 0)
        self._lanes = {
            lane: ctx.branch(lane) if lane else ctx for lane in dict.fromkeys(shape.lanes.values())
        }
        self._slots = Slots()
        self._started: set[str] = set()
        self._outputs: dict[str, object] = {}  # of the current round
        self._previous: dict[str, object] = {}  # each node's own last output
        self._feedback: dict[str, dict[str, object]] = {}
        self._rounds: Counter[str] = Counter()
        self._bounds_reached: dict[str, int] = {}

    async def run(self) -> object:
        async with open_jobs() as jobs:
            self._advance(jobs)
            while jobs.running:
                name, output = await jobs.next()
                if isinstance(output, self._shape.returns[name]):
                    return output
                self._outputs[name] = self._previous[name] = output
                self._advance(jobs)
        bounds = [f"{head} reached max_visits={n}" for head, n in self._bounds_reached.items()]
        last = ", ".join(
            f"{name} was skipped" if output is _SKIPPED else f"{name} gave {type(output).__name__}"
            for name, output in self._outputs.items()
        )
        raise GraphStopped(
            f"{self._ctx.actor} ended with no reply: {'; '.join([*bounds, last])}. "
            "Add a node for this case."
        )

    def _advance(self, jobs: Jobs[tuple[str, object]]) -> None:
        """Start or skip every node that is ready.

        Cycles begin their next round first, so that no node reads an output that is about to be
        replaced.
        """
        while True:
            self._restart_cycles()
            ready = (
                vertex
                for name, vertex in self._shape.vertices.items()
                if name not in self._started and self._shape.waits[name] <= self._outputs.keys()
            )
            if (vertex := next(ready, None)) is None:
                return
            self._started.add(vertex.name)
            inputs = self._inputs(vertex)
            if inputs is None or self._feeds_only_ended_cycle(vertex.name):
                self._outputs[vertex.name] = _SKIPPED
            else:
                request = request_for(vertex, self._task, inputs, self._ctx)
                jobs.start(partial(self._visit, vertex, request))

    def _restart_cycles(self) -> None:
        """Begin the next round of each cycle whose feedback has arrived.

        Cycles that take the same feedback restart together, unless one lies inside the other.
        """
        turning: dict[Cycle, dict[str, object]] = {}
        for cycle in self._shape.cycles:
            redone = {name for other in turning for name in other.body}
            stale = cycle.tails & redone and any(other.head in cycle.body for other in turning)
            if cycle.tails <= self._outputs.keys() and not stale:
                feedback = self._taken(self._shape.vertices[cycle.head], sorted(cycle.tails))
                if feedback and not self._at_bound(cycle):
                    turning[cycle] = feedback
        rounds = {cycle.head: self._rounds[cycle.head] + 1 for cycle in turning}
        for name in (name for cycle in turning for name in cycle.body):
            self._started.discard(name)
            self._outputs.pop(name, None)
            self._feedback.pop(name, None)
            self._rounds.pop(name, None)
        self._feedback |= {cycle.head: feedback for cycle, feedback in turning.items()}
        self._rounds.update(rounds)

    def _at_bound(self, cycle: Cycle) -> bool:
        if self._rounds[cycle.head] + 1 < cycle.max_visits:
            return False
        self._bounds_reached[cycle.head] = cycle.max_visits
        self._ctx.annotate({"weir.stop": "max_visits"})
        return True

    def _feeds_only_ended_cycle(self, name: str) -> bool:
        """Whether the node's only use is to feed a cycle that has reached `max_visits`."""
        return any(
            name in cycle.tails
            and self._shape.only_feeds_back(name, cycle.head)
            and self._at_bound(cycle)
            for cycle in self._shape.cycles
        )

    def _taken(self, vertex: Vertex, sources: Sequence[str]) -> dict[str, object]:
        """The outputs of `sources` that have the types which `vertex` asks for."""
        given = ((source, self._outputs[source]) for source in sources)
        return {s: output for s, output in given if isinstance(output, vertex.inputs[s].takes)}

    def _inputs(self, vertex: Vertex) -> dict[str, object] | None:
        """`None` if the node lies on a branch that was not taken."""
        name, earlier = vertex.name, self._shape.earlier[vertex.name]
        inputs = self._taken(vertex, earlier)
        missing = any(vertex.inputs[s].required and s not in inputs for s in earlier)
        if missing or (earlier and not inputs and vertex.needs_an_input):
            return None
        own = self._previous.get(name, _SKIPPED)
        if name in vertex.inputs and isinstance(own, vertex.inputs[name].takes):
            inputs[name] = own
            if vertex.actor.boundary.request is Text and (done := self._ctx.irreversible_steps):
                inputs["irreversible steps so far"] = Text(clip("\n".join(done), 2_000))
        if inputs and vertex.actor.boundary.request is Text and (repeats := REPEATS.get()):
            inputs["not run again"] = Text(clip("\n".join(repeats), 2_000))
        return inputs | self._feedback.get(name, {})

    async def _visit(self, vertex: Vertex, request: Any) -> tuple[str, object]:
        ctx = self._lanes[self._shape.lanes[vertex.name]]
        last = self._shape.returns[vertex.name] == vertex.gives
        visit = Visit(vertex, ctx, self._seconds_left, self._slots, to_user=last)
        return vertex.name, await visit.run(request)

    def _seconds_left(self) -> float:
        return self._ctx.seconds_left - self._spare
