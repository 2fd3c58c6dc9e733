"""What a session tells its readers. `Question` is exported by `weir.bus`."""

from typing import Any, Literal

from ._messages.message import Message, Verdict

__all__ = ["Crashed", "Crossing", "DeadLetter", "Event", "Handled", "Missed", "TurnEnded"]

Status = Literal["done", "failed", "waiting", "in_doubt"]


class Event(Message, tag=True, tag_field="event", kw_only=True):
    """Base of all events. `ctx.emit` fills in which actor it came from, and where.

    One that is `replayed` comes from a part of the turn that has run before.
    """

    actor: str = ""
    path: str = ""
    replayed: bool = False


class Crossing(Event):
    """One message passed a boundary, or was refused there for `reason`."""

    kind: Literal["request", "reply"]
    sender: str
    receiver: str
    type: str
    bytes: int
    cap: int
    verdict: Verdict
    bytes_before: int
    reason: str = ""
    queued_s: float = 0.0


class Handled(Event):
    """A handler ended, in any way. `own_s` leaves out the time that it waited on other actors."""

    own_s: float


class TurnEnded(Event):
    """A turn has ended, or has stopped to wait for a person."""

    status: Status
    error: str = ""


class DeadLetter(Event):
    """A told or published message that was not handled. `payload` is its JSON, if it crossed."""

    session: str
    sender: str
    type: str
    payload: str
    reason: str


class Crashed(Event):
    """A stateful actor crashed. `members` restart after `backoff_s`, unless it `escalated`."""

    session: str
    members: tuple[str, ...]
    backoff_s: float
    escalated: bool


class Missed(Event):
    """The reader fell behind, and the oldest `count` events were dropped."""

    count: int


class Question(Event):
    """What waits for a person: an approval, an actor's own question, or an effect in doubt.

    `schema` is that of the answer, which may hold a `secret`, and `problem` says what was wrong
    with the last one. Times are in seconds since the epoch. One that is `to_user` is for the
    session's own user to answer, and not for staff.
    """

    id: str
    kind: Literal["approval", "question", "doubt"]
    session: str
    turn: int
    subject: str
    asked_at: float
    input: Any = None
    details: str = ""
    schema: dict[str, Any] | None = None
    problem: str = ""
    expires_at: float | None = None
    secret: bool = False
    to_user: bool = False
