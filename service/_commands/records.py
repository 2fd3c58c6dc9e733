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
"""An event's id is its batch's number times this, plus its index in the batch.

The last index is never given to an event. It is the id of the state that ends a stream.
"""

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
    """A message. The first has the session's pins and budget, and a later one its owner's pins."""

    request: Raw
    traceparent: str = ""
    timeout: float | None = None
    pins: dict[str, Any] = {}
    budget: dict[str, float] = {}
    at: float | None = None
    by_staff: bool = False
    attachments: tuple[Attachment, ...] = ()
    # In a fork, this is the original session, from whose id the attachments' ids are made.
    root: str = ""

    def is_shown_to(self, caller: Caller) -> bool:
        """A message that staff send in a customer's session is not shown to the customer."""
        return not (self.by_staff and caller.access == "talk")

    def require_same(self, again: "Ask", pins: Collection[str], meters: Collection[str]) -> None:
        """Raise `Conflict` unless `again` repeats this request.

        Only the pins and meters that the caller chose are compared, since the service's own may
        have changed.
        """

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
    """An error as plain data: why a message failed, or why a request was refused."""

    type: str
    """The name of the error's class, such as `BudgetExceeded`."""
    message: str
    """What went wrong, in words."""
    path: str = ""
    """The field at fault, as in `$.request.text`, or empty if the error is not about a field."""


class State(msgspec.Struct):
    """The state of one message of a session."""

    session: str
    """The session's id."""
    message: int
    """The message's number. Numbers rise from 1, with gaps, and are not those of the turns."""
    status: Status
    """How far the message has come.

    `waiting` and `in_doubt` need a person. `stalled` means that its turn cannot be resumed, as
    after a change of code, and `error` then says why.
    """
    reply: Any = None
    """The actor's reply, or `None` if there is none yet. Secrets in it are placeholders."""
    error: Problem | None = None
    """Why the message failed or stalled, if it did."""
    questions: tuple[Question, ...] = ()
    """The pending questions of the whole session."""
    spent: dict[str, float] = {}
    """What the whole session has spent, by meter."""
    trace_id: str | None = None
    """The id of the turn's trace, if it was traced."""


class Open(msgspec.Struct, omit_defaults=True):
    """A turn whose message may yet change."""

    message: int
    status: Status
    trace_id: str | None = None
    cancelled: bool = False
    restart: bool = False  # whether to restart the turn if it is stalled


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
