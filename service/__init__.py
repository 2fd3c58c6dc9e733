"""Serve an app to remote callers, over HTTP or in Python, here or on Temporal workers."""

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
