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
    at: float | None = None  # in seconds since the epoch


class Restarted(Entry, tag="restarted"):
    """What the turn recorded before this is no longer replayed."""


class Placed(Entry, kw_only=True):
    """Those that are not `inner`, within a step, are replayed in their order.

    `t` is in seconds since the turn began. It is only for showing, and format 1 lacks it.
    """

    path: str
    inner: bool = False
    t: float = 0.0


class Sent(Placed, tag="sent"):
    type: str
    bytes: int


class Intent(Placed, tag="intent"):
    subject: str
    digest: str
    effect: str | None = None
    actor: str = ""
    key: str = ""  # its idempotency key, if that does not follow from the session and the path
    pins: str = ""  # a digest of those under which an idempotent call was made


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
    actor: str = ""  # for a step that got its result from the ledger, and so has no intent
    influences: list[str] = []  # its call's, if it has added to them
    took: float = 0.0  # the seconds of a step


class Interrupted(Placed, tag="interrupted"):
    """A step was cancelled, this many seconds into the turn."""

    after: float


class Applied(Placed, tag="applied"):
    """A handler has set pins or spent budget outside any step, or was refused the budget."""

    failure: StoredFailure | None = None


class Pins(Entry, tag="pins"):
    """The session's pins from here on."""

    pins: dict[str, Any] = {}
    default_pins: dict[str, Any] = {}


class Checkpoint(Entry, tag="world"):
    """Where a dependency or a resource stands."""

    name: str
    saved: Raw


class Overtook(Entry, tag="overtook"):
    """What the handler at `path` saw waiting in other turns. Only an offline replay uses it."""

    path: str
    waiting: list[Pending]


class Finished(Entry, tag="finished"):
    """`rank` is its place among the turns that ran to their end, and 0 if it did not."""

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
        """A secret is masked whole, since the session knows nothing of an answer it refused."""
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
    asked: list[str] = []  # the questions that it was parked on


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
    secrets: dict[str, str] = {}  # where format 1 kept them
    models_as_data: bool = False  # format 1 took the digest of a pydantic model from its str()
    actors: list[str] = []
    artifacts: dict[str, bool] = {}  # whether each is evictable
    checkpoints: dict[str, Raw] = msgspec.field(default={}, name="worlds")
    carried: dict[str, list[str]] = {}  # the influences of actors' states, artifacts and pins
    gaps: Gaps | None = None  # in the evidence, if that is kept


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
        """All that have been read, by number."""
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
