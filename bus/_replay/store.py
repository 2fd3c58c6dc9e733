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
"""A session has the first of these that any of its turns has."""


class SessionInfo(msgspec.Struct, frozen=True):
    """A session at a glance, with no secret in it. `running` is also what a crash leaves."""

    id: str
    status: SessionStatus
    created: float
    updated: float
    turns: int
    request: str
    """The start of the first request."""
    labels: dict[str, str]
    questions: tuple[Question, ...]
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
    """Every failure is a `JournalError`."""

    async def __aenter__(self) -> Self: ...

    async def __aexit__(self, *exc_info: object) -> None: ...

    async def write(self, updates: Sequence[Update]) -> Mapping[str, JournalError]:
        """Make them durable. Returns, by `owner`, why any was refused, as for having another."""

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
