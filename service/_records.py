"""What the service keeps beside a session, as notes in its journal. Only add, with defaults.

Anyone can leave the next `letter N`, with a `key K` that makes it unique. Whoever runs the session
takes the letters in order, and keeps its `view`, each `message N`, and `events N` in batches.
"""

from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Raw

from weir.bus import CapExceeded, Question, SchemaViolation
from weir.bus._internal import Decision, check_values
from weir.bus.errors import JournalError
from weir.journal import Journal

T = TypeVar("T")

MAX_UNREAD = 32
MAX_ANSWER_BYTES = 32_000
BATCH = 1_000
"""The id of an event is its batch times this, plus its place. The last place is never taken."""

Status = Literal["queued", "running", "waiting", "in_doubt", "stalled", "done", "failed"]


class Ask(msgspec.Struct, tag=True, omit_defaults=True):
    """The first one also has the session's pins and budget."""

    request: Raw
    traceparent: str = ""
    timeout: float | None = None
    pins: dict[str, Any] = {}
    budget: dict[str, float] = {}


class Decide(msgspec.Struct, tag=True, omit_defaults=True):
    question: str
    decision: Decision
    value: Any = None
    note: str = ""
    by: str = ""

    def check(self) -> None:
        try:
            check_values(self.value)
            size = len(msgspec.json.encode(self))
        except (TypeError, ValueError, RecursionError) as error:
            why = "it is nested too deeply" if isinstance(error, RecursionError) else error
            raise SchemaViolation(f"The answer is not valid: {why}. Send plain data.") from None
        if size > MAX_ANSWER_BYTES:
            why = f"The answer is {size:,} bytes, over {MAX_ANSWER_BYTES:,}. Shorten it."
            raise CapExceeded(why, size, MAX_ANSWER_BYTES)


class Cancel(msgspec.Struct, tag=True):
    pass


Letter = Ask | Decide | Cancel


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


class View(msgspec.Struct, omit_defaults=True):
    letters: int = 0
    batches: int = 0
    latest: int = 1
    resting: bool = False
    open: dict[int, Open] = {}
    questions: tuple[Question, ...] = ()
    spent: dict[str, float] = {}


@dataclass(frozen=True)
class Notes:
    """One session's."""

    journal: Journal
    session: str

    async def get(self, kinds: dict[str, Any]) -> dict[str, Any]:
        """Those that exist, as of one moment."""
        found = await self.journal._store.notes(self.session, list(kinds))
        try:
            return {name: msgspec.json.decode(found[name], type=kinds[name]) for name in found}
        except msgspec.DecodeError as error:
            raise JournalError(
                f"Session {self.session} is damaged, or of a newer Weir: {error}."
            ) from None

    async def one(self, name: str, kind: type[T]) -> T | None:
        found: T | None = (await self.get({name: kind})).get(name)
        return found

    async def letters(self, after: int) -> dict[int, Letter]:
        names = {f"letter {after + n + 1}": after + n + 1 for n in range(MAX_UNREAD + 1)}
        found = await self.get(dict.fromkeys(names, Letter))
        return {number: found[name] for name, number in names.items() if name in found}
