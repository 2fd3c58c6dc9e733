"""An app, checked and compiled: who may send what to whom."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from .._messages.failures import text_of
from .._messages.foreign import encode, from_plain, to_plain
from .._messages.marks import mark, options_of
from .._messages.message import Message
from .._messages.schema import Cap, Schema
from .._messages.text import shorten
from .._messages.values import check_values
from ..errors import ConfigError
from .actor import Actor, Callee, Edge, Stateful, Topic
from .checks import HOST, require_amount, require_mapping
from .scopes import ScopeBudget


class Gate(NamedTuple):
    """The schema and the cap for one direction of an edge."""

    schema: Schema[Any]
    cap: Cap


@dataclass(frozen=True, slots=True)
class Route:
    """An edge to an actor, with a gate for each direction."""

    node: "Node"
    request: Gate
    reply: Gate


@dataclass(frozen=True, slots=True)
class Channel:
    """A topic, with a route to each subscriber."""

    gate: Gate
    routes: list[Route]


@dataclass(eq=False, slots=True)
class Sender:
    """The host or an actor, with the actors and topics that it may send to."""

    name: str
    routes: dict[Actor[Any, Any], Route] = field(default_factory=dict)
    channels: dict[Topic[Any], Channel] = field(default_factory=dict)


@dataclass(eq=False, slots=True, kw_only=True)
class Node(Sender):
    actor: Actor[Any, Any]


class EdgeInfo(Message, rename={"sender": "from", "receiver": "to"}):
    """One edge of an app, as `weir graph` lists it. An edge to or from a topic has no reply."""

    sender: str
    receiver: str
    request: str
    max_request_bytes: int
    reply: str | None = None
    max_reply_bytes: int | None = None


class Topology:
    def __init__(self, entries: Iterable[Callee]) -> None:
        self.host = Sender(HOST)
        self._nodes: dict[Actor[Any, Any], Node] = {}
        self._channels: dict[Topic[Any], Channel] = {}
        self._named: dict[str, Actor[Any, Any] | Topic[Any]] = {}
        self._schemas: dict[Any, Schema[Any]] = {}
        self.pin_types: dict[str, list[Any]] = {}
        self._meters: dict[str, None] = {}
        self.scope_budgets: dict[str, ScopeBudget] = {}
        self.scopes: dict[str, None] = {}
        self._open_pins: set[str] = set()
        self._unvisited: list[Node] = []
        self._connect(self.host, entries)
        while self._unvisited:
            node = self._unvisited.pop(0)
            calls = node.actor.calls
            self._connect(node, calls() if callable(calls) else calls)
            for topic in dict.fromkeys(node.actor.subscribes):
                self._subscribe(node, topic)
        self._check_groups()
        for actor in self._nodes:
            for name in actor.scopes:
                self.declare_scope(name)
        self.checks_trust = any("trust" in each.marks for each in self._schemas.values()) or any(
            step.trusted for actor in self._nodes for step in actor.steps
        )
        self.hidden_pins = {
            name for name, hints in self.pin_types.items() if any(map(_is_hidden, hints))
        }

    @property
    def actors(self) -> list[Actor[Any, Any]]:
        return list(self._nodes)

    def edges(self) -> list[EdgeInfo]:
        edges = []
        for sender in (self.host, *self._nodes.values()):
            for route in sender.routes.values():
                sizes = (*_shown(route.request), *_shown(route.reply))
                edges.append(EdgeInfo(sender.name, route.node.name, *sizes))
            for topic, channel in sender.channels.items():
                edges.append(EdgeInfo(sender.name, topic.name, *_shown(channel.gate)))
        for topic, channel in self._channels.items():
            edges += (EdgeInfo(topic.name, r.node.name, *_shown(r.request)) for r in channel.routes)
        return edges

    def share_once_keys(self, subject: str, *actors: str) -> bool:
        """Whether these actors share `once` keys for a subject, as they do if its code is the same.

        It is decided from the running app and never stored, so that no key is lost when code is
        renamed or moved.
        """
        declared = (getattr(self._named.get(name), "effects", {}) for name in actors)
        return len({effects[subject] for effects in declared if subject in effects}) < 2

    def require_pin(self, name: str) -> None:
        """Refuse a pin that is not declared, since a misspelt one would not be enforced."""
        if name not in self.pin_types:
            raise ConfigError(
                f"Nothing on this bus is pinned as {name!r}, so it would not be enforced. "
                f"The declared pins are: {', '.join(self.pin_types) or 'none'}."
            )

    def declare_scope(self, name: str) -> None:
        if not (isinstance(name, str) and name.isidentifier()):
            raise ConfigError(f"The scope is {name!r}. Give the name of a pin, such as 'tenant'.")
        if name in self._open_pins:
            raise _open_scope(name)
        self.scopes[name] = None
        self.pin_types.setdefault(name, [str | int])

    def require_scope(self, name: str) -> None:
        """Refuse a scope that is not declared.

        A service has to know which pins no caller may set.
        """
        if not (isinstance(name, str) and name in self.scopes):
            raise ConfigError(
                f"This bus has no scope {name!r}. Its scopes are: "
                f"{', '.join(self.scopes) or 'none'}. Declare it with bus.with_scope({name!r}), "
                "or with scopes=[...] on its actor."
            )

    def open_pin(self, name: str) -> None:
        """Declare that a service's callers may set this pin."""
        self.require_pin(name)
        if name in self.scopes:
            raise _open_scope(name)
        self._open_pins.add(name)

    def checked_pins(self, pins: Mapping[str, Any]) -> dict[str, Any]:
        """Check pins against their declared types, and return them as JSON values."""
        require_mapping("pins", pins)
        checked = {}
        for name, given in pins.items():
            self.require_pin(name)
            try:
                for annotation in self.pin_types[name]:
                    plain = msgspec.to_builtins(given, enc_hook=to_plain)
                    value = msgspec.convert(plain, annotation, strict=False, dec_hook=from_plain)
                    check_values(value)
                checked[name] = msgspec.json.decode(encode(value))
            except (ValueError, TypeError, RecursionError) as error:
                shown = shorten(repr(given), 60)
                raise ConfigError(f"The pin {name} cannot be {shown}: {text_of(error)}.") from None
        return checked

    def checked_budget(self, budget: Mapping[str, float] | None) -> dict[str, float]:
        if budget is None:
            return {}
        require_mapping("budget", budget)
        for meter, limit in budget.items():
            if meter not in self._meters:
                raise ConfigError(
                    f"Nothing on this bus charges {shorten(repr(meter), 60)}, so that budget would "
                    f"not be enforced. The meters are: {', '.join(self._meters) or 'none'}. "
                    "Declare your own with meters=[...] on its actor."
                )
            require_amount(f"The budget of {meter}", limit, zero=True)
        return dict(budget)

    def _connect(self, sender: Sender, callees: Iterable[Callee]) -> None:
        if not isinstance(callees, Iterable):
            raise ConfigError(f"{sender.name}: `calls` must be a list, as in calls=[other].")
        for callee in callees:
            if isinstance(callee, Topic):
                sender.channels[callee] = self._channel(callee)
                continue
            edge = Edge(callee) if isinstance(callee, Actor) else callee
            if not isinstance(edge, Edge):
                raise ConfigError(f"{sender.name} can call Actors and Topics, not {callee!r}.")
            route = self._route(edge)
            if sender.routes.setdefault(edge.actor, route) != route:
                raise ConfigError(
                    f"{sender.name} lists {edge.actor.name} twice, with different caps. Keep one."
                )

    def _route(self, edge: Edge) -> Route:
        actor, boundary = edge.actor, edge.actor.boundary
        if actor not in self._nodes:
            self._claim(actor)
            self._nodes[actor] = Node(actor.name, actor=actor)
            self._unvisited.append(self._nodes[actor])
            self._meters |= dict.fromkeys(actor.meters)
            for name, annotation in actor.pins.items():
                self.pin_types.setdefault(name, []).append(annotation)

        def gate(annotation: Any, setting: str) -> Gate:
            tighter = getattr(edge, setting)
            cap = Cap(getattr(boundary, setting), setting)
            return Gate(
                self._schema(actor.name, annotation),
                cap if tighter is None else Cap(tighter, f"this edge's {setting}"),
            )

        return Route(
            self._nodes[actor],
            gate(boundary.request, "max_request_bytes"),
            gate(boundary.reply, "max_reply_bytes"),
        )

    def _channel(self, topic: Topic[Any]) -> Channel:
        if topic not in self._channels:
            self._claim(topic)
            gate = Gate(self._schema(topic.name, topic.message), Cap(topic.max_bytes, "max_bytes"))
            self._channels[topic] = Channel(gate, [])
        return self._channels[topic]

    def _subscribe(self, node: Node, topic: Topic[Any]) -> None:
        channel, route = self._channel(topic), self._route(Edge(node.actor))
        sent, taken = channel.gate.schema, route.request.schema
        if not set(sent.classes) <= set(taken.classes):
            raise ConfigError(
                f"{node.name} takes {taken.name}, but its topic {topic.name} carries {sent.name}. "
                "Make the boundary's request type cover the topic's."
            )
        channel.routes.append(route)

    def _schema(self, owner: str, annotation: Any) -> Schema[Any]:
        if annotation not in self._schemas:
            try:
                schema: Schema[Any] = Schema(annotation, only_messages=True)
            except ConfigError as error:
                raise ConfigError(f"{owner}: {error}") from None
            self._schemas[annotation] = schema
            for name, annotations in schema.pins.items():
                self.pin_types.setdefault(name, []).extend(annotations)
        return self._schemas[annotation]

    def _claim(self, named: Actor[Any, Any] | Topic[Any]) -> None:
        if self._named.setdefault(named.name, named) is not named:
            raise ConfigError(f"Two actors or topics are named {named.name!r}. Rename one of them.")

    def _check_groups(self) -> None:
        groups: dict[str, object] = {}
        for actor in self._nodes:
            restart = actor.handler.restart if isinstance(actor.handler, Stateful) else None
            if restart and restart.group:
                terms = (restart, actor.shared)
                if groups.setdefault(restart.group, terms) != terms:
                    raise ConfigError(
                        f"{actor.name} differs from the rest of restart group {restart.group!r}. "
                        "Give its members the same Restart and the same `shared`."
                    )


def _open_scope(name: str) -> ConfigError:
    return ConfigError(
        f"{name} is a scope, so it cannot be an open pin: a caller could then use the budget, keys "
        "and memory of any other. Set it with Caller(pins=...)."
    )


def _shown(gate: Gate) -> tuple[str, int]:
    return gate.schema.name, gate.cap.bytes


def _is_hidden(hint: Any) -> bool:
    return mark("hide") in options_of(hint)
