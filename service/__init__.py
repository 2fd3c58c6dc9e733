"""An app as a service: over HTTP, in one process or on workers that Temporal feeds."""

from ._commands.records import Problem, State
from ._commands.terms import Caller, Conflict, Forbidden
from ._history import AnsweredQuestion, Exchange, Page, SessionSummary
from ._service import Service
from ._worker import worker

__all__ = [
    "AnsweredQuestion",
    "Caller",
    "Conflict",
    "Exchange",
    "Forbidden",
    "Page",
    "Problem",
    "Service",
    "SessionSummary",
    "State",
    "worker",
]
