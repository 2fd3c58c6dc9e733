"""The events that a session reports to its readers. `Question` is exported by `weir.bus`."""

from typing import Any, Literal

from ._messages.message import Message, Verdict

__all__ = ["Crashed", "Crossing", "DeadLetter", "Event", "Handled", "Missed", "TurnEnded"]

Status = Literal["done", "failed", "waiting", "in_doubt"]


class Event(Message, tag=True, tag_field="event", kw_only=True):
    """The base of all events. Derive your own from it, and send them with `ctx.emit`."""

    actor: str = ""
    """The actor that the event came from. The bus fills it in."""
    path: str = ""
    """The path at which it happened, such as `1/planner/executor#2`. The bus fills it in."""
    replayed: bool = False
    """Whether it comes from a part of the turn that has run before, and is being replayed."""


class Crossing(Event):
    """One message passed a boundary, or was refused there."""

    kind: Literal["request", "reply"]
    """The direction. A told or published message counts as a request."""
    sender: str
    """The sending actor's name, or `"user"` for the code that holds the bus."""
    receiver: str
    """The name of the receiving actor or topic."""
    type: str
    """The name of the message's class."""
    bytes: int
    """The size of the message, after any clipping or spilling."""
    cap: int
    """The limit in bytes, or 0 if the call was not declared."""
    verdict: Verdict
    """Whether it `"passed"` whole, was `"clipped"` or `"spilled"` to fit, or was `"refused"`."""
    bytes_before: int
    """The size before any clipping or spilling."""
    reason: str = ""
    """Why it was refused, if it was."""
    queued_s: float = 0.0
    """The seconds that a request waited between being sent and being delivered."""


class Handled(Event):
    """A handler ended, with a reply, an error or a cancellation."""

    own_s: float
    """The seconds that it ran, leaving out the time that it waited on other actors."""


class TurnEnded(Event):
    """A turn has ended, or has stopped to wait for a person."""

    status: Status
    """One of `"done"`, `"failed"`, `"waiting"` and `"in_doubt"`."""
    error: str = ""
    """The text of the turn's error, which for a waiting turn says what it waits for."""


class DeadLetter(Event):
    """A told or published message was not handled, or its handler failed."""

    session: str
    """The id of the session."""
    sender: str
    """The name of the sender."""
    type: str
    """The name of the message's class."""
    payload: str
    """The message as JSON, or empty if it was refused at the boundary."""
    reason: str
    """What went wrong."""


class Crashed(Event):
    """A stateful actor crashed."""

    session: str
    """The id of the session whose message it was handling."""
    members: tuple[str, ...]
    """The names of the actors that lose their state, which are all those of its restart group."""
    backoff_s: float
    """The seconds until they take messages again."""
    escalated: bool
    """Whether it has run out of restarts, so that the members do not restart."""


class Missed(Event):
    """The reader fell behind, and its oldest events were dropped."""

    count: int
    """How many were dropped."""


class Question(Event):
    """What waits for a person: an approval, an actor's own question, or an effect in doubt.

    `schema` is that of the answer, which may hold a `secret`, and `problem` says what was wrong
    with the last one. Times are in seconds since the epoch. One that is `to_user` is for the
    session's own user to answer, and not for staff.
    """

    id: str
    """What to pass to the session's `approve`, `answer`, `deny` or `settle`."""
    kind: Literal["approval", "question", "doubt"]
    """Whether it is an `"approval"`, an actor's own `"question"`, or an effect in `"doubt"`."""
    session: str
    """The id of the session."""
    turn: int
    """The number of the turn that asked."""
    subject: str
    """The name of the tool, step or actor concerned, or the text of an actor's question."""
    asked_at: float
    """When it was asked, in seconds since the epoch."""
    input: Any = None
    """The input of the call to be approved, or the data to show with a question."""
    details: str = ""
    """More for the person to read, such as the text that an approval's rule returned."""
    schema: dict[str, Any] | None = None
    """The JSON Schema of the answer to an actor's question, and otherwise `None`."""
    problem: str = ""
    """What was wrong with the last answer, or why a doubt could not be settled without a person."""
    expires_at: float | None = None
    """When it expires, in seconds since the epoch, or `None` if it does not."""
    secret: bool = False
    """Whether the answer's type has a `Secret` in it."""
    to_user: bool = False
    """Whether it is for the session's own user to answer, and not for staff."""
