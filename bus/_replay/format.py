"""What a journal holds of a session. Released journals must keep opening: only add, with defaults.

A session is a set of named parts. `turn N`, `answers` and `secrets` grow by rows, and `effects` and
`evidence` have a row for each effect and passage that is held. The others hold one value, which is
replaced: `standing` (the snapshot), `ledger`, `last`, `actor NAME`, `artifact ID` and `note NAME`.
A fork also has `lineage`, which is written once.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from .._app.fork import Lineage
from .._effects.ledger import Answer
from .._effects.turns import DECISIONS, Decision
from .._effects.waiting import Pending
from .._messages.attachments import Attachment
from .._messages.masking import MASK
from .._messages.secrets import Secrets
from .._runtime.evidence import Gaps
from ..errors import JournalError
from ..events import Question, Status
from .failures import StoredFailure

T = TypeVar("T")

NULL = Raw(b"null")


class Entry(msgspec.Struct, tag_field="is", omit_defaults=True):
    pass


class Began(Entry, tag="began"):
    """The request of a turn. A told one has no reply, and may have come by a `topic`."""

    actor: str
    request: Raw
    told: bool = False
    topic: str | None = None
    timeout: float | None = None
    pins: dict[str, Any] = {}
    budget: dict[str, float] = {}
    traceparent: str = ""
    attachments: tuple[Attachment, ...] = ()
    at: float | None = None
    """When the turn began, in seconds since the epoch."""


class Restarted(Entry, tag="restarted"):
    """The turn began anew here, so its earlier entries are not replayed."""


class Placed(Entry, kw_only=True):
    """An entry at a path. Those that are not `inner`, or inside a step, are replayed in order.

    `t` is in seconds since the turn began. It is only for display, and format 1 lacks it.
    """

    path: str
    inner: bool = False
    t: float = 0.0


class Sent(Placed, tag="sent"):
    """A message was sent. `bytes` is 0 if it was refused at the boundary."""

    type: str
    bytes: int


class Intent(Placed, tag="intent"):
    """A step that is not read-only is about to act. It is written before the step starts."""

    subject: str
    digest: str
    effect: str | None = None
    actor: str = ""
    key: str = ""
    """Its idempotency key, if that does not follow from the session and the path."""
    pins: str = ""
    """For an idempotent call, a digest of the pins under which it was made."""


class Ended(Placed, tag="ended"):
    """How a call or a step ended. A call that was `cut` short is cut at the same point again."""

    subject: str = ""
    digest: str = ""
    effect: str | None = "read_only"
    result: Raw = NULL
    failure: StoredFailure | None = None
    cut: bool = False
    irreversible: dict[str, str] = {}
    repeats: str = ""
    actor: str = ""
    """The actor of a guarded step, which has no `Intent` if it got its result from the ledger."""
    influences: list[str] = []
    """The influences of the step's call, if the step has added to them."""
    took: float = 0.0
    """How long a step took, in seconds."""


class Interrupted(Placed, tag="interrupted"):
    """A step was cancelled, `after` this many seconds of the turn."""

    after: float


class Applied(Placed, tag="applied"):
    """A handler has set pins or spent budget outside any step, or was refused the budget."""

    failure: StoredFailure | None = None


class Pins(Entry, tag="pins"):
    """The session's pins from here on."""

    pins: dict[str, Any] = {}
    default_pins: dict[str, Any] = {}


class Checkpoint(Entry, tag="world"):
    """The saved state of a dependency or a resource."""

    name: str
    saved: Raw


class Overtook(Entry, tag="overtook"):
    """What the handler at `path` saw waiting in other turns. Only an offline replay uses it."""

    path: str
    waiting: list[Pending]


class Finished(Entry, tag="finished"):
    """How a turn ended. `rank` is its place among the turns that ran to their end, or else 0."""

    turn: int
    actor: str
    status: Status
    rank: int
    reply: Raw = NULL
    failure: StoredFailure | None = None
    gave_up: bool = False


class Answered(Entry, tag="answered"):
    question: Question
    answer: Answer
    at: float

    @property
    def decision(self) -> Decision | Literal["withdrawn"]:
        yes, no = DECISIONS[self.question.kind]
        return "withdrawn" if self.answer.withdrawn else yes if self.answer.granted else no

    def redacted(self, secrets: Secrets) -> "Answered":
        """A copy with secrets hidden.

        An answer to a secret question is masked whole, because the session learns no secret from an
        answer of the wrong type.
        """
        answer, masked = self.answer, self.question.secret and self.answer.granted
        value = MASK if masked else secrets.redact(msgspec.json.decode(answer.value))
        shown, note = Raw(msgspec.json.encode(value)), secrets.redact(answer.note)
        return replace(self, answer=replace(answer, value=shown, note=note))


TurnEntry = (
    Began
    | Restarted
    | Sent
    | Intent
    | Ended
    | Interrupted
    | Applied
    | Pins
    | Checkpoint
    | Overtook
    | Finished
)


class OpenTurn(msgspec.Struct):
    status: Literal["running", "interrupted", "diverged", "waiting", "in_doubt"]
    spent: dict[str, float]
    asked: list[str] = []
    """The ids of the questions that it was parked on."""


class Snapshot(msgspec.Struct, omit_defaults=True):
    """The session as of its latest write."""

    turns: int = 0
    finished: int = 0
    last: Literal["done", "failed"] = "done"
    answers: int = 0
    open: dict[int, OpenTurn] = {}
    budget: dict[str, float] = {}
    spent: dict[str, float] = {}
    pins: dict[str, Any] = {}
    default_pins: dict[str, Any] = {}
    sealed: bool = False
    secrets: dict[str, str] = {}
    """Only format 1 keeps the secrets here, and not in rows of their own."""
    models_as_data: bool = False
    """False in format 1, which takes the digest of a pydantic model from its `str()`."""
    actors: list[str] = []
    artifacts: dict[str, bool] = {}
    """Whether each artifact is evictable, by id."""
    checkpoints: dict[str, Raw] = msgspec.field(default={}, name="worlds")
    carried: dict[str, list[str]] = {}
    """The influences of actors' states, artifacts and pins."""
    gaps: Gaps | None = None
    """The gaps in the evidence, or `None` if the app keeps no evidence."""


class Parts:
    """What a store has read of a session."""

    def __init__(self, session: str, rows: Mapping[str, Sequence[bytes]]) -> None:
        self._session = session
        self.rows = rows

    def bytes_of(self, part: str) -> Sequence[bytes]:
        if not self.rows.get(part):
            raise self._damaged(f"its {part} is missing")
        return self.rows[part]

    def value(self, part: str, kind: type[T]) -> T:
        return self._decoded(part, msgspec.json.Decoder(kind))[0]

    def values(self, part: str, kind: Any) -> list[Any]:
        return self._decoded(part, msgspec.json.Decoder(kind)) if part in self.rows else []

    def turn(self, number: int) -> tuple[Began, list[TurnEntry]]:
        began, *entries = self._decoded(f"turn {number}", _ENTRY)
        if not isinstance(began, Began):
            raise self._damaged(f"its turn {number} has no request")
        return began, entries

    def turns(self) -> dict[int, tuple[Began, list[TurnEntry]]]:
        """All the turns that have been read, by number."""
        return {number: self.turn(number) for number in sorted(map(int, self._names("turn")))}

    def lineage(self) -> Lineage | None:
        return self.value("lineage", Lineage) if "lineage" in self.rows else None

    def artifacts(self) -> dict[str, bytes]:
        return {id: self.bytes_of(f"artifact {id}")[0] for id in self._names("artifact")}

    def _names(self, kind: str) -> list[str]:
        return [part.removeprefix(f"{kind} ") for part in self.rows if part.startswith(f"{kind} ")]

    def _decoded(self, part: str, decoder: msgspec.json.Decoder[T]) -> list[T]:
        try:
            return [decoder.decode(data) for data in self.bytes_of(part)]
        except msgspec.DecodeError as error:
            raise self._damaged(f"its {part} cannot be read ({error})") from None

    def _damaged(self, why: str) -> JournalError:
        return JournalError(
            f"Session {self._session} is damaged: {why}. Restore the journal from a backup."
        )


def since_restart(entries: Sequence[TurnEntry]) -> list[TurnEntry]:
    restarts = (i + 1 for i, entry in enumerate(entries) if isinstance(entry, Restarted))
    return list(entries[max(restarts, default=0) :])


def ending_of(entries: Sequence[TurnEntry]) -> Finished | None:
    return entries[-1] if entries and isinstance(entries[-1], Finished) else None


_ENTRY: msgspec.json.Decoder[TurnEntry] = msgspec.json.Decoder(TurnEntry)
