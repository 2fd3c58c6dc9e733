"""Actors that exchange typed messages across capped, traced boundaries. It knows no LLMs."""

from ._actor import Actor, Boundary, Edge, Restart, Stateful, Topic
from ._bus import Bus
from ._context import Context, Effect
from ._errors import (
    ActorDown,
    ActorFailed,
    BudgetExceeded,
    CallCycle,
    Cancelled,
    CapExceeded,
    Closed,
    ConfigError,
    DeadlineExceeded,
    MissingPin,
    NotFound,
    Overloaded,
    SchemaViolation,
    UndeclaredCall,
    WeirError,
)
from ._events import Crashed, Crossing, DeadLetter, Event, Handled, Missed, TurnEnded
from ._fan_out import Answer
from ._files import read_text
from ._message import Artifact, Clippable, Message, Pinned, Secret, Spillable
from ._resources import Resource
from ._schema import Schema
from ._session import Session
from ._state import BusLimits
from ._text import clip
from ._topology import Link
from ._turn import Turn

__all__ = [
    "Actor",
    "ActorDown",
    "ActorFailed",
    "Answer",
    "Artifact",
    "Boundary",
    "BudgetExceeded",
    "Bus",
    "BusLimits",
    "CallCycle",
    "Cancelled",
    "CapExceeded",
    "Clippable",
    "Closed",
    "ConfigError",
    "Context",
    "Crashed",
    "Crossing",
    "DeadLetter",
    "DeadlineExceeded",
    "Edge",
    "Effect",
    "Event",
    "Handled",
    "Link",
    "Message",
    "Missed",
    "MissingPin",
    "NotFound",
    "Overloaded",
    "Pinned",
    "Resource",
    "Restart",
    "Schema",
    "SchemaViolation",
    "Secret",
    "Session",
    "Spillable",
    "Stateful",
    "Topic",
    "Turn",
    "TurnEnded",
    "UndeclaredCall",
    "WeirError",
    "clip",
    "read_text",
]
