"""Actors that exchange typed messages across capped, traced boundaries.

The bus knows nothing of LLMs. `weir.bus.errors` has every error, `weir.bus.events` has what
sessions report, and `weir.bus.lowlevel` has parts for building new patterns.
"""

from ._api.bus import Bus
from ._api.context import Context
from ._api.fan_out import Gathered
from ._api.scope import Scope
from ._api.session import Session
from ._app.actor import Actor, Approval, Boundary, Restart, Stateful, Topic
from ._app.fork import Fork
from ._app.limits import BusLimits
from ._effects.trust import influenced
from ._messages.artifacts import Artifacts
from ._messages.attachments import Attachment, File
from ._messages.message import (
    Artifact,
    Clippable,
    HiddenPin,
    Message,
    Pinned,
    Secret,
    Spillable,
    Trusted,
)
from ._replay.resume import Replayed
from ._runtime.budget import Reservation
from ._runtime.readers import EventStream
from ._runtime.resources import Resource
from ._runtime.turn import Turn
from .errors import CapExceeded, SchemaViolation, WeirError
from .events import Question

__all__ = [
    "Actor",
    "Approval",
    "Artifact",
    "Artifacts",
    "Attachment",
    "Boundary",
    "Bus",
    "BusLimits",
    "CapExceeded",
    "Clippable",
    "Context",
    "EventStream",
    "File",
    "Fork",
    "Gathered",
    "HiddenPin",
    "Message",
    "Pinned",
    "Question",
    "Replayed",
    "Reservation",
    "Resource",
    "Restart",
    "SchemaViolation",
    "Scope",
    "Secret",
    "Session",
    "Spillable",
    "Stateful",
    "Topic",
    "Trusted",
    "Turn",
    "WeirError",
    "influenced",
]
