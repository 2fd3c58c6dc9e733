"""Actors that exchange typed messages across capped, traced boundaries. It knows no LLMs.

`errors` has every error, `events` what sessions report, and `lowlevel` parts for new patterns.
"""

from ._actor import Actor, Boundary, Restart, Stateful, Topic
from ._bus import Bus
from ._context import Context
from ._durable.loading import Replayed
from ._fan_out import Gathered
from ._message import Artifact, Clippable, Message, Pinned, Secret, Spillable
from ._questions import Approval, Question
from ._resources import Resource
from ._session import Session
from ._state import BusLimits
from ._turn import Turn
from .errors import CapExceeded, SchemaViolation, WeirError

__all__ = [
    "Actor",
    "Approval",
    "Artifact",
    "Boundary",
    "Bus",
    "BusLimits",
    "CapExceeded",
    "Clippable",
    "Context",
    "Gathered",
    "Message",
    "Pinned",
    "Question",
    "Replayed",
    "Resource",
    "Restart",
    "SchemaViolation",
    "Secret",
    "Session",
    "Spillable",
    "Stateful",
    "Topic",
    "Turn",
    "WeirError",
]
