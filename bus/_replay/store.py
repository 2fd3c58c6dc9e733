"""What the bus needs from a journal. `weir.journal` has it for SQLite and PostgreSQL."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, Protocol, Self

import msgspec

from .._runtime.records import RecordStore
from ..errors import JournalError
from ..events import Question

SessionStatus = Literal[
    "running", "interrupted", "diverged", "waiting", "in_doubt", "done", "failed"
]
UNFINISHED: tuple[SessionStatus, ...] = (
    "running",
    "interrupted",
    "diverged",
    "in_doubt",
    "waiting",
)
"""In order of priority. A session's status is the first of these that any of its turns has."""


class SessionInfo(msgspec.Struct, frozen=True):
    """A summary of a stored session, with no secret in it."""

    id: str
    """The session's id."""
    status: SessionStatus
    """How the session stands.

    It is the first of `"running"`, `"interrupted"`, `"diverged"`, `"in_doubt"` and `"waiting"` that
    any of its turns has. Otherwise it is `"done"` or `"failed"`, as the last turn ended. A crash
    leaves a session `"running"`.
    """
    created: float
    """When it was opened, in seconds since the epoch."""
    updated: float
    """When it was last written, in seconds since the epoch."""
    turns: int
    """How many turns it has been sent."""
    request: str
    """The first 200 characters of the first request's JSON."""
    labels: dict[str, str]
    """The labels that it was opened with."""
    questions: tuple[Question, ...]
    """The approvals, questions and effects in doubt that wait for a person."""
    gave_up: bool = False
    """Whether the last turn to end is `done`, with a reply such as `GiveUp`."""


class Update(NamedTuple):
    """Rows for one session, to be written together or not at all.

    A row is a part's name, a position in that part, and bytes. It replaces any that is there.
    """

    info: SessionInfo
    owner: str
    new: bool
    secret: bool
    rows: Sequence[tuple[str, int, bytes]]


class Store(RecordStore, Protocol):
    """The storage behind a journal. Every failure is raised as a `JournalError`."""

    async def __aenter__(self) -> Self: ...

    async def __aexit__(self, *exc_info: object) -> None: ...

    async def write(self, updates: Sequence[Update]) -> Mapping[str, JournalError]:
        """Make the updates durable, and return the error for each that was refused, by `owner`.

        An update is refused if its session has a new owner, for example.
        """

    async def claim(self, session: str, owner: str, attempt: int | None) -> SessionInfo:
        """From now on, refuse the writes of every other owner.

        With no `attempt`, the session is taken at once. With one, it raises `Fenced` if another
        process holds the session's lease, or a higher attempt has claimed it. Attempt 0 has no
        place in that order, and only respects the lease. Raises `NotFound`.
        """

    async def read(self, session: str, parts: Sequence[str] | None) -> Mapping[str, list[bytes]]:
        """The rows of these parts, or of all, in order."""


class Journal(Protocol):
    """A `weir.journal.Journal`, as the bus sees it."""

    @property
    def _store(self) -> Store: ...
