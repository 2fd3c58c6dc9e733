"""An app as a service: over HTTP, in one process or on workers that Temporal feeds."""

from ._records import State
from ._service import Service
from ._terms import Caller, Conflict, Forbidden
from ._worker import worker

__all__ = ["Caller", "Conflict", "Forbidden", "Service", "State", "worker"]
