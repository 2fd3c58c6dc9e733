"""What the service keeps beside a session, as notes in its journal.

Any server can add the next command, with a key that makes it unique. Whoever runs the session
takes the commands in order, and keeps its view, the state of each message, and its events.

The names of notes, tags and fields are stored, so never change one. Add only with defaults.
"""

from collections.abc import Collection
from typing import Any, Literal

import msgspec
from msgspec import Raw

from weir.bus import Attachment, CapExceeded, Question, SchemaViolation, WeirError
from weir.bus._internal import Decision, check_values
from weir.bus.lowlevel import encode

from .terms import Caller, Conflict

MAX_UNREAD = 32
MAX_ANSWER_BYTES = 32_000
BATCH = 1_000
"""The id of an event is its batch times this, plus its place. The last place is never taken."""

Status = Literal["queued", "running", "waiting", "in_doubt", "stalled", "done", "failed"]


def command_note(number: int) -> str:
    return f"letter {number}"


def key_note(digest: str) -> str:
    return f"key {digest}"


def state_note(message: int) -> str:
    return f"message {message}"


def turn_note(message: int) -> str:
    return f"turn of {message}"


def file_note(command: int, id: str) -> str:
    return f"file {command} {id}"


def events_note(batch: int) -> str:
    return f"events {batch}"


FIRST_COMMAND, VIEW, STALL = command_note(1), "view", "stall"


class Ask(msgspec.Struct, tag="Ask", omit_defaults=True):
    """The first one has the session's pins and budget, and a later one its owner's pins."""

    request: Raw
    traceparent: str = ""
    timeout: float | None = None
    pins: dict[str, Any] = {}
    budget: dict[str, float] = {}
    at: float | None = None
    by_staff: bool = False
    attachments: tuple[Attachment, ...] = ()
    root: str = ""  # in a fork, the session from whose id those of its files are made

    def is_shown_to(self, caller: Caller) -> bool:
        """What staff write in a customer's session is for the app."""
        return not (self.by_staff and caller.access == "talk")

    def require_same(self, again: "Ask", pins: Collection[str], meters: Collection[str]) -> None:
        """Of the terms, only those that the caller chose: the service's own may have changed."""

        def essence(ask: Ask) -> object:
            terms = [*map(ask.pins.get, pins)], [*map(ask.budget.get, meters)]
            return msgspec.json.decode(ask.request), ask.attachments, terms

        if essence(self) != essence(again):
            raise Conflict("This idempotency key was used for another request. Use a new one.")


class Decide(msgspec.Struct, tag="Decide", omit_defaults=True):
    question: str
    decision: Decision
    value: Any = None
    note: str = ""
    by: str = ""
    pins: dict[str, Any] = {}

    def check(self) -> None:
        try:
            check_values(self.value)
            size = len(encode(self))
        except (TypeError, ValueError, RecursionError) as error:
            why = "it is nested too deeply" if isinstance(error, RecursionError) else error
            raise SchemaViolation(f"The answer is not valid: {why}. Send plain data.") from None
        if size > MAX_ANSWER_BYTES:
            why = f"The answer is {size:,} bytes, over {MAX_ANSWER_BYTES:,}. Shorten it."
            raise CapExceeded(why, size, MAX_ANSWER_BYTES)


class Cancel(msgspec.Struct, tag="Cancel"):
    pass


class Restart(msgspec.Struct, tag="Restart"):
    message: int
    pins: dict[str, Any] = {}


class Pin(msgspec.Struct, tag="Pin"):
    pins: dict[str, Any]


Command = Ask | Decide | Cancel | Restart | Pin


class Problem(msgspec.Struct, omit_defaults=True):
    """`path` is that of the field at fault, as in `$.request.text`."""

    type: str
    message: str
    path: str = ""


class State(msgspec.Struct):
    """How one message of a session stands. `questions` and `spent` are the whole session's."""

    session: str
    message: int
    status: Status
    reply: Any = None
    error: Problem | None = None
    questions: tuple[Question, ...] = ()
    spent: dict[str, float] = {}
    trace_id: str | None = None


class Open(msgspec.Struct, omit_defaults=True):
    """A turn whose message may yet change."""

    message: int
    status: Status
    trace_id: str | None = None
    cancelled: bool = False
    restart: bool = False  # if it stalls again


class View(msgspec.Struct, omit_defaults=True):
    """The session as its runner last saw it. `taken` is the number of the last command taken.

    `pins` are those that its owner has brought since the first message.
    """

    taken: int = msgspec.field(default=0, name="letters")
    batches: int = 0
    latest: int = 1
    resting: bool = False
    open: dict[int, Open] = {}
    questions: tuple[Question, ...] = ()
    spent: dict[str, float] = {}
    pins: dict[str, Any] = {}


class Stall(msgspec.Struct):
    """Why the session could not be opened, when it had been given this many commands."""

    commands: int
    problem: Problem


def problem_of(error: WeirError) -> Problem:
    return Problem(type(error).__name__, str(error).encode(errors="replace").decode())
