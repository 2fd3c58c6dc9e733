"""Actors that exchange typed messages across capped, traced boundaries. It knows no LLMs."""

from ._actor import Actor, Boundary, Edge, Restart, Stateful, Topic
from ._bus import Bus
from ._context import Context
from ._durable.loading import Replayed
from ._durable.store import SessionInfo, Store, Update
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
    Denied,
    Diverged,
    Expired,
    Fenced,
    InDoubt,
    JournalError,
    MissingPin,
    NotFound,
    Overloaded,
    SchemaViolation,
    UndeclaredCall,
    Waiting,
    WeirError,
)
from ._events import Crashed, Crossing, DeadLetter, Event, Handled, Missed, TurnEnded
from ._fan_out import Answer
from ._files import read_text
from ._message import Artifact, Clippable, Message, Pinned, Secret, Spillable
from ._questions import Approval, Question
from ._resources import Resource
from ._schema import Schema
from ._session import Session
from ._state import BusLimits
from ._step import Effect
from ._text import clip
from ._topology import Link
from ._turn import Turn

__all__ = [
    "Actor",
    "ActorDown",
    "ActorFailed",
    "Answer",
    "Approval",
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
    "Denied",
    "Diverged",
    "Edge",
    "Effect",
    "Event",
    "Expired",
    "Fenced",
    "Handled",
    "InDoubt",
    "JournalError",
    "Link",
    "Message",
    "Missed",
    "MissingPin",
    "NotFound",
    "Overloaded",
    "Pinned",
    "Question",
    "Replayed",
    "Resource",
    "Restart",
    "Schema",
    "SchemaViolation",
    "Secret",
    "Session",
    "SessionInfo",
    "Spillable",
    "Stateful",
    "Store",
    "Topic",
    "Turn",
    "TurnEnded",
    "UndeclaredCall",
    "Update",
    "Waiting",
    "WeirError",
    "clip",
    "read_text",
]
