"""What a caller is shown. Everything that leaves the service for a caller passes through here.

For a caller with the access "talk", each event, question, state and error is built anew from a list
of what users may see. So a new kind of event, or a new field, is private until it is listed.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from inspect import iscoroutinefunction
from typing import Any, TypeVar

import msgspec

from weir.bus import Actor, Question, WeirError, _internal
from weir.bus.errors import (
    CapExceeded,
    Closed,
    ConfigError,
    JournalError,
    NotFound,
    Overloaded,
    SchemaViolation,
)

from ._commands.records import Problem, State
from ._commands.terms import Caller, Conflict, Forbidden
from ._runners.protocol import logger

Event = dict[str, Any]
T = TypeVar("T", Event, Question, State)

Show = Callable[[Any, Any, Caller], Any]
"""The host's filter. It takes an item, its usual view and the caller, and returns what to show."""

JOURNAL_FAILED = "The journal cannot be used. The server's log says why."

_EVENTS: dict[str, tuple[str, ...]] = {
    "Missed": ("count",),
    "PartialReply": ("type", "text"),
    "Retracted": (),
    "TurnEnded": ("status",),
}
"""The events and fields that users see. Any other event is shown only if its `to_user` is true."""

_FAILURES = {
    "ActorFailed": "The message could not be handled. Try again.",
    "BudgetExceeded": "A limit on use has been reached. Try again later.",
    "Cancelled": "The message was cancelled.",
    "DeadlineExceeded": "No reply came in time. Try again.",
    "Denied": "The request was declined.",
    "Expired": "A question was not answered in time. Ask again.",
    "Overloaded": "The service is busy. Try again in a moment.",
}
"""What a user is told of a failure, by the error's class.

Any other error is shown as `ActorFailed`, since even its name could reveal too much.
"""
_ACTED = "It failed after a part of it may have been done. Ask what was done before you repeat it."
_STALLED = Problem("Diverged", "The message cannot go on at present. Wait, or restart it.")

_REFUSALS = (CapExceeded, Closed, Conflict, Forbidden, NotFound, Overloaded, SchemaViolation)
"""Errors that any caller may see, because their text comes only from the caller's own request."""


class Screen:
    """Reduces events, questions and states to what a caller may see, and then applies `show`."""

    def __init__(self, actor: Actor[Any, Any], show: Show | None) -> None:
        if show is not None and (iscoroutinefunction(show) or not _internal.takes(show, 3)):
            raise ConfigError("show must be a plain function of (item, usual, caller).")
        self._actor = actor
        self._show = show

    def event(self, event: Event, caller: Caller) -> Event | None:
        if caller.access != "talk" and not self._show:
            return event
        if question := _as_question(event):
            shown = self._question(question, caller)
            return msgspec.to_builtins(shown) if shown else None
        usual = _users_event(event) if caller.access == "talk" else event
        return self._filtered(event, usual, caller)

    def questions(self, questions: Iterable[Question], caller: Caller) -> list[Question]:
        return [shown for each in questions if (shown := self._question(each, caller))]

    def state(self, state: State, caller: Caller) -> State:
        state.reply = _internal.typed_reply(self._actor, state.reply)
        questions = tuple(self.questions(state.questions, caller))
        if caller.access == "talk":
            error = state.error and _users_problem(state.error, state.status == "stalled")
            usual = State(state.session, state.message, state.status, state.reply, error, questions)
        else:
            usual = msgspec.structs.replace(state, questions=questions)
        bare = State(state.session, state.message, state.status)
        return self._filtered(state, usual, caller) or bare

    def _question(self, question: Question, caller: Caller) -> Question | None:
        usual = _users_question(question) if caller.access == "talk" else question
        return self._filtered(question, usual, caller)

    def _filtered(self, whole: T, usual: T | None, caller: Caller) -> T | None:
        """Apply the host's filter. If that fails, the item is withheld, as it may be private."""
        if not self._show:
            return usual
        try:
            shown: T | None = self._show(whole, usual, caller)
            _require_like(whole, shown)
        except Exception:
            logger.exception("The function given as `show` failed, so the item is withheld.")
            return None
        return shown


@contextmanager
def refusals_for(caller: Caller) -> Iterator[None]:
    """Hide the text of errors from a "talk" caller. The host still has it, as the cause."""
    try:
        yield
    except WeirError as error:
        if caller.access != "talk" or isinstance(error, _REFUSALS):
            raise
        if isinstance(error, JournalError):
            raise JournalError(JOURNAL_FAILED) from error
        logger.warning("A caller's request was refused. %s", error)
        raise ConfigError("A pin or a budget is not valid. The server's log says why.") from error


@contextmanager
def request_refusals_for(caller: Caller, *, pinned: bool) -> Iterator[None]:
    """Hide validation errors from a "talk" caller if the request has pins, which they may quote."""
    try:
        yield
    except (CapExceeded, SchemaViolation) as error:
        if caller.access != "talk" or not pinned:
            raise
        if isinstance(error, CapExceeded):
            raise CapExceeded("The request is too large. Shorten it.", cap=error.cap) from error
        where = f" at `{error.path}`" if error.path else ""
        text = f"The request is not valid{where}. Correct it."
        raise SchemaViolation(text, path=error.path) from error


def _users_event(event: Event) -> Event | None:
    """An event as a user sees it, if at all.

    Only the turn is kept of its path, since the rest names agents, tools and branches.
    """
    if event.get("to_user") is True:
        fields = event
    elif (names := _EVENTS.get(event["event"])) is not None:
        fields = {name: event[name] for name in ("event", *names) if name in event}
    else:
        return None
    return {**fields, "actor": "", "path": event.get("path", "").partition("/")[0]}


def _users_question(q: Question) -> Question | None:
    if not q.to_user:
        return None
    return Question(
        q.id, q.kind, q.session, q.turn, q.subject, q.asked_at, _without_hidden(q.input),
        q.details, q.schema, q.problem and "The last answer did not fit. Check it.",
        q.expires_at, q.secret, to_user=True, path=str(q.turn),
    )  # fmt: skip


def _without_hidden(value: object) -> object:
    """The bus has masked the pins' values. This drops their names."""
    if isinstance(value, dict):
        return {k: _without_hidden(v) for k, v in value.items() if v != _internal.HIDDEN}
    return list(map(_without_hidden, value)) if isinstance(value, list) else value


def _users_problem(problem: Problem, stalled: bool) -> Problem:
    if stalled:
        return msgspec.structs.replace(_STALLED)
    kind = problem.type if problem.type in _FAILURES else "ActorFailed"
    return Problem(kind, _ACTED if _internal.tells_of_effects(problem.message) else _FAILURES[kind])


def _as_question(event: Event) -> Question | None:
    """The event as a `Question`, unless it is an app's own event that only has the same name."""
    try:
        return msgspec.convert(event, Question) if event["event"] == "Question" else None
    except msgspec.ValidationError:
        return None


def _require_like(whole: object, shown: object) -> None:
    if shown is not None and not isinstance(shown, type(whole)):
        raise TypeError(f"Return a {type(whole).__name__} or None, not {type(shown).__name__}.")
    if isinstance(shown, dict) and "event" not in shown:
        raise TypeError("An event needs its name, under the key 'event'.")
