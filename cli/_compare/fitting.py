"""A case's messages as one app takes them, checked against its boundary before anything runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from weir.bus import Actor, Bus, File
from weir.bus._internal import check_pins, check_request
from weir.bus.errors import ConfigError

from .._app.attachments import read_files
from .._app.target import Target
from .script import KEYS, Line
from .sides import Side
from .source import suggest


@dataclass(frozen=True)
class Sending:
    line: Line
    actor: Actor[Any, Any]
    request: object
    files: list[File]
    session_pins: dict[str, Any]
    turn_pins: dict[str, Any]
    """The pins that a later message lifts. They are set on the turn, as a session cannot drop one.
    """


def fit(script: Sequence[Line], side: Side) -> Iterator[Sending]:
    bus, pins = side.target.bus, dict[str, Any]()
    lifted = {name for line in script for name, value in line.pins.items() if value is None}
    one_receiver = len({line.actor for line in script}) == 1
    for line in script:
        place, refuses = line.place, f"{side.app} cannot take this. "
        with place.at("actor").blamed(refuses):
            actor = _actor(bus, line.actor, one_receiver)
        target = side.target
        if actor is not target.actor:  # a target always addresses the first actor of its bus
            target = replace(target, bus=Bus(actor, limits=bus.limits))
        pins = {name: value for name, value in (pins | line.pins).items() if value is not None}
        with place.at("pins").blamed(refuses):
            check_pins(bus, pins)
        with place.at("request").blamed(refuses + _hint(line.request, target)):
            request = _request(line.request, target)
            check_request(bus, actor, request, pins)
        with place.at("attachments").blamed():
            folder = place.source.path.parent
            files = read_files([str(folder / path) for path in line.attachments], target)
        lasting = {name: value for name, value in line.pins.items() if name not in lifted}
        passing = {name: value for name, value in pins.items() if name in lifted}
        yield Sending(line, actor, request, files, lasting, passing)


def _actor(bus: Bus, name: str, one_receiver: bool) -> Actor[Any, Any]:
    """The actor to ask. If there is only one, any name fits, so a case survives a renamed app."""
    actors = {actor.name: actor for actor in bus.actors}
    if not name or (one_receiver and len(actors) == 1):
        return bus.actors[0]
    if name not in actors:
        raise ConfigError(f"It has no actor {name!r} to ask. {suggest(name, actors)}")
    return actors[name]


def _request(given: Any, target: Target) -> object:
    if isinstance(given, str):
        return target.request(given)
    try:
        return msgspec.Raw(msgspec.json.encode(given))
    except (TypeError, ValueError) as error:
        raise ConfigError(f"The request is not plain data: {error}. Write it as JSON.") from None


def _hint(request: Any, target: Target) -> str:
    stray = isinstance(request, dict) and any(
        k in request for k in KEYS if not target.takes_field(k)
    )
    return "To give pins or answers, make inputs a list: `- request: ...`. " if stray else ""
