"""A graph's nodes: how each is declared, what it depends on, and how its request is made."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from types import NoneType
from typing import Any

import msgspec

from weir.bus import Actor
from weir.bus.errors import ConfigError
from weir.bus.lowlevel import Edge, Schema

from ..._limits import require_positive
from ..._replies import GiveUp, Text, as_request
from ..._tools.convert import actor_of, short_name
from ..._tools.functions import Function
from ..._tools.policy import EffectPolicy
from ..._tools.tool import Tool
from .functions import actor_for
from .types import classes_of, covers, field_types, items_of, members_of, names_of

TASK = "task"


@dataclass(frozen=True)
class Node:
    """An actor or a function in a graph, with options. One that needs none can be listed as it is.

    Under `each`, `retries` and `may_fail` apply to every item by itself. Neither applies once an
    attempt has begun an irreversible step, or when a budget is spent, and that error ends the
    graph.
    """

    target: Actor[Any, Any] | Edge | Tool | Callable[..., Any]
    """The actor, function or function tool to run."""
    _: KW_ONLY
    name: str | None = None
    """The name by which other nodes take its output. `None` means the function's name, or the last
    part of the actor's.
    """
    after: Sequence[str] | Mapping[str, Any] = ()
    """The inputs of a target whose request does not name them. It lists nodes, or maps each to the
    type that its output must have.
    """
    each: str | None = None
    """A list field, written `"node.field"` or `"task.field"`. The target is asked once for every
    item, and the output is the list of replies. With `None`, it is asked once.
    """
    concurrency: int = 8
    """The most items of `each` that are worked on at once."""
    timeout: float | None = None
    """Seconds for each attempt. The items of `each` share it, unless `retries` or `may_fail` is
    set, and so do the retries of an idempotent function. With `None`, only the graph's deadline
    applies.
    """
    max_visits: int | None = None
    """The most times that it runs in a cycle. A node that takes feedback must set it, and any other
    must leave it `None`.
    """
    retries: int = 0
    """How many more times it is asked after a failure, with a pause that doubles from 0.25 to 8
    seconds. A failure that would only recur, such as a cap or a refusal, is not retried.
    """
    may_fail: bool = False
    """Whether its last failure becomes the output `GiveUp`, for a later node to take, instead of
    ending the graph.
    """


@dataclass(frozen=True)
class Input:
    """The classes of output that a node takes from one other node.

    If the input is `required` and the output is of another class, the node is skipped.
    """

    takes: tuple[type, ...]
    required: bool


@dataclass(eq=False)
class Vertex:
    """A `Node` as the graph runs it: the actor to ask, its inputs, and how to make its request."""

    name: str
    node: Node
    callee: Actor[Any, Any] | Edge
    retries: int
    """The retries that the graph makes. Zero for a function that retries inside its own step."""
    inputs: dict[str, Input] = field(default_factory=dict)
    takes_task: bool = False
    needs_an_input: bool = True
    """False if it can work from the task alone, when no branch that it takes from was taken."""
    request: Callable[[Any, Mapping[str, Any]], Any] = lambda task, outputs: task

    @property
    def actor(self) -> Actor[Any, Any]:
        return actor_of(self.callee)

    @property
    def is_function(self) -> bool:
        return not isinstance(self.node.target, Actor | Edge)

    @cached_property
    def replies(self) -> tuple[type, ...]:
        """The classes that one request to the node can result in."""
        failure = (GiveUp,) if self.node.may_fail else ()
        return tuple(dict.fromkeys((*classes_of(self.actor.boundary.reply), *failure)))

    @property
    def gives(self) -> tuple[type, ...]:
        """The classes that the node's output can have."""
        return (list,) if self.node.each else self.replies


def make_vertex(graph: str, node: Node) -> Vertex:
    callee, takes_one = node.target, bool(node.each or node.after)
    # An idempotency key comes from a step's path, so a function that may rely on its key has to
    # retry inside its step.
    effect = callee.policy.effect if isinstance(callee, Tool) else None
    in_step = node.retries if effect == "idempotent" or callable(effect) else 0
    if callable(callee) and not isinstance(callee, Tool | type):
        callee = actor_for(graph, node.name, Function(callee), EffectPolicy(), takes_one=takes_one)
    elif isinstance(callee, Tool) and callee.function:
        name = node.name or callee.name
        callee = actor_for(
            graph, name, callee.function, callee.policy, takes_one=takes_one, retries=in_step
        )
    elif isinstance(callee, Tool):
        raise ConfigError(
            f"{graph}: the tool {callee.name} is not made from a function, so it cannot be a node. "
            "If it wraps an actor, list that actor without tool()."
        )
    if not isinstance(callee, Actor | Edge):
        raise ConfigError(f"{graph}: {callee!r} cannot be a node. Use an Actor or a function.")
    name = node.name or short_name(callee)
    if name == TASK:
        raise ConfigError(f"{graph}: {TASK!r} stands for the graph's request. Rename that node.")
    for setting in ("concurrency", "max_visits", "timeout"):
        if (value := getattr(node, setting)) is not None:
            require_positive(f"{graph}.{name}: {setting}", value, whole=setting != "timeout")
    _check_failure_options(f"{graph}.{name}", node)
    return Vertex(name, node, callee, node.retries - in_step)


def _check_failure_options(who: str, node: Node) -> None:
    if type(node.retries) is not int or node.retries < 0:
        raise ConfigError(f"{who}: retries is {node.retries!r}. Use a whole number, zero or more.")
    if not isinstance(node.may_fail, bool):
        raise ConfigError(f"{who}: may_fail is {node.may_fail!r}. Use True or False.")
    if node.retries and isinstance(node.target, Tool):
        policy = node.target.policy
        guarded = policy.once or policy.reconcile or policy.refusals is not None
        if (policy.effect or (guarded and "irreversible")) == "irreversible":
            raise ConfigError(
                f"{who} is irreversible, so it is never retried. Remove retries, or declare it "
                "idempotent if it is safe to repeat."
            )


def sections_of(node: str, task: object, outputs: Mapping[str, object]) -> dict[str, str]:
    """What a node that takes `Text` reads, by label."""
    labelled = {TASK: task, **outputs}
    if node in labelled:
        labelled["your last output"] = labelled.pop(node)
    return {label: as_request(value) for label, value in labelled.items()}


def joined(sections: Mapping[str, str]) -> Text:
    return Text("\n\n".join(f"[{label}]\n{text}" for label, text in sections.items()))


def wire(graph: str, vertex: Vertex, vertices: Mapping[str, Vertex], task_type: Any) -> None:
    """Work out a node's inputs from its options or its request, and check their types."""
    node, wanted = vertex.node, vertex.actor.boundary.request
    wiring = _Wiring(f"{graph}.{vertex.name}", vertex, vertices, task_type)
    after = [node.after] if isinstance(node.after, str) else node.after
    if node.each and after:
        raise ConfigError(f"{wiring.who} has both `each` and `after`. Keep one.")
    if node.each:
        wiring.over_list(node.each)
    elif wanted is Text:
        wiring.as_text(after)
    elif after:
        wiring.directly(after)
    elif covers(wanted, classes_of(task_type)):
        vertex.takes_task = True
    else:
        wiring.by_field()


@dataclass
class _Wiring:
    who: str
    vertex: Vertex
    vertices: Mapping[str, Vertex]
    task_type: Any

    def by_field(self) -> None:
        wanted = self.vertex.actor.boundary.request
        schema = Schema(wanted)
        if len(schema.members) != 1 or not issubclass(schema.classes[0], msgspec.Struct):
            raise ConfigError(
                f"{self.who} takes {schema.name}, which has no fields that could name its inputs. "
                "Say which node it comes from, with after=[node]."
            )
        absent: dict[str, Any] = {}
        for member in msgspec.structs.fields(schema.members[0]):
            if member.name == TASK:
                self._require_cover(member.type, classes_of(self.task_type), "the task")
                self.vertex.takes_task, self.vertex.needs_an_input = True, False
            elif member.name in schema.pins and member.name not in self.vertices:
                absent |= {member.name: None} if member.required else {}  # the bus fills in a pin
            else:
                self._add(member.name, member.type, optional=not member.required)
                names = list(self.vertices)
                feedback = names.index(member.name) >= names.index(self.vertex.name)
                if feedback and self.vertex.inputs[member.name].required:
                    raise ConfigError(
                        f"{self.who} takes {member.name}, which has not run at its first visit. "
                        f"List {member.name} before it, or for feedback add `| None` to the type."
                    )
                absent |= {member.name: None} if member.required else {}

        def request(task: Any, outputs: Mapping[str, Any]) -> Any:
            given = {TASK: task} if self.vertex.takes_task else {}
            return schema.classes[0](**{**absent, **outputs, **given})

        self.vertex.request = request

    def as_text(self, after: Sequence[str] | Mapping[str, Any]) -> None:
        own = self.vertex.name
        for source in after:
            typed = isinstance(after, Mapping)
            self._add(
                source, after[source] if isinstance(after, Mapping) else Any, optional=not typed
            )
        self.vertex.inputs.setdefault(own, Input(self.vertex.gives, required=False))
        self.vertex.takes_task = True

        def request(task: Any, outputs: Mapping[str, Any]) -> Text:
            return joined(sections_of(own, task, outputs)) if outputs else Text(as_request(task))

        self.vertex.request = request

    def directly(self, after: Sequence[str] | Mapping[str, Any]) -> None:
        wanted = self.vertex.actor.boundary.request
        if len(after) != 1:
            raise ConfigError(
                f"{self.who} takes one message, so it can be after only one node. "
                "Join them in a function, or give its request a field for each."
            )
        [source] = after
        self._add(source, after[source] if isinstance(after, Mapping) else wanted, optional=False)
        self._require_cover(wanted, self.vertex.inputs[source].takes, source)
        self.vertex.inputs[source] = Input(self.vertex.inputs[source].takes, required=True)
        self.vertex.request = lambda task, outputs: outputs[source]

    def over_list(self, path: str) -> None:
        source, _, name = path.partition(".")
        gives = classes_of(self.task_type) if source == TASK else self._source(source).gives
        lists = {cls: field_types(cls).get(name) for cls in gives}
        holders = {cls: annotation for cls, annotation in lists.items() if items_of(annotation)}
        if not holders:
            raise ConfigError(f"{self.who}: {path!r} is not a list. Write each='node.list_field'.")
        for annotation in holders.values():
            self._require_cover(self.vertex.actor.boundary.request, items_of(annotation), path)
        if source == TASK:
            self.vertex.takes_task = True
        else:
            self.vertex.inputs[source] = Input(tuple(holders), required=True)
        self.vertex.request = lambda task, outputs: getattr(outputs.get(source, task), name)

    def _add(self, name: str, annotation: Any, *, optional: bool) -> None:
        source, wanted = self._source(name), classes_of(annotation)
        if source.node.each and annotation is not Any:
            items = tuple(cls for member in members_of(annotation) for cls in items_of(member))
            replies = source.replies
            if not all(issubclass(reply, items) for reply in replies):
                raise ConfigError(f"{self.who} must take {name} as list[{names_of(replies)}].")
            wanted = (list, *(cls for cls in wanted if cls is NoneType))
        for cls in wanted:
            if cls is not NoneType and not any(issubclass(given, cls) for given in source.gives):
                remedy = f"Give {name} may_fail=True." if cls is GiveUp else "Make the two agree."
                raise ConfigError(
                    f"{self.who} takes {cls.__name__} from {name}, which gives "
                    f"{names_of(source.gives)}. {remedy}"
                )
        takes = tuple(given for given in source.gives if issubclass(given, wanted))
        if not takes:
            raise ConfigError(f"{self.who} takes None from {name}, which never gives None.")
        optional = optional or (NoneType in wanted and len(wanted) > 1)
        self.vertex.inputs[name] = Input(takes, required=not optional)

    def _source(self, name: str) -> Vertex:
        if name not in self.vertices:
            raise ConfigError(
                f"{self.who} takes {name!r}, and there is no such node. An input is {TASK!r} or "
                f"one of: {', '.join(self.vertices)}. Or wire it with Node(..., after=[node])."
            )
        return self.vertices[name]

    def _require_cover(self, annotation: Any, given: tuple[type, ...], source: str) -> None:
        if not covers(annotation, given):
            raise ConfigError(
                f"{self.who} takes {names_of(classes_of(annotation))}, but {source} has the type "
                f"{names_of(given)}. Make the two agree."
            )
