"""What the journal's SQL needs from an engine. Every call here blocks, and is made in a thread."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import chain
from typing import Any, Literal, Protocol, TypeVar

from weir.bus.errors import JournalError

T = TypeVar("T")

Topic = Literal["updated", "additions"]
"""A column of a session that can be watched. One changes with any write, one with `add_notes`."""

PER_STATEMENT = 500
"""The most rows or ids that one statement is given."""
BYTES_PER_STATEMENT = 4_000_000


class Unstorable(JournalError):
    """The engine is well, but has refused a value. Nothing of its transaction was written."""


class Transaction(Protocol):
    def run(self, sql: str, *parameters: object) -> list[Any]:
        """Parameters are written `?`."""

    def defer(self, sql: str, *parameters: object) -> None:
        """It can wait to be sent with the next statement, or the commit, which fails if it does."""


class Database(Protocol):
    name: str
    """For messages, so with no password in it."""
    threads: int
    blob: str
    joined: str
    """The aggregate that joins texts."""
    now: str
    """The engine's own time in seconds, so that servers need not agree on theirs."""
    locking: str
    locking_if_free: str

    def open(self, create: bool) -> int:
        """Returns the journal's format, which is 0 if it has no tables yet."""

    def interrupt(self) -> None:
        """Make calls that wait for the engine fail now. This one call does not block."""

    def close(self) -> None: ...

    def transaction(self, *, writing: bool) -> AbstractContextManager[Transaction]: ...

    def migration(self) -> AbstractContextManager[Transaction]:
        """A transaction that may take minutes, and that only one process is in at a time."""

    def announce(self, topics: Sequence[Topic], keys: Sequence[str]) -> None:
        """Tell other processes, if the engine has a way to. It raises nothing."""

    def listen(self, topic: Topic, hear: Callable[[Sequence[str]], None]) -> None:
        """Call it, from any thread, with the keys that others announce. This does not block."""

    def hears_all(self, topic: Topic) -> bool:
        """Whether other processes' changes are heard of, as far as it can tell."""

    def forget_deleted(self) -> None:
        """Drop the engine's own copies of deleted rows, as far as a client can."""

    def key(self, *, create: bool) -> str | None:
        """The key for secrets, where the engine has a place of its own for one."""


def insert(tx: Transaction, into: str, rows: Sequence[Sequence[object]], on_conflict: str) -> None:
    """Many rows a statement, since each gives up the GIL, which a busy loop is slow to return."""
    for batch in _batches(rows):
        sql = f"INSERT INTO {into} {values(batch)} ON CONFLICT {on_conflict}"
        tx.defer(sql, *chain.from_iterable(batch))


def values(rows: Sequence[Sequence[object]]) -> str:
    return f"VALUES {', '.join([marks(rows[0])] * len(rows))}"


def chunks(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + PER_STATEMENT] for start in range(0, len(items), PER_STATEMENT))


def marks(items: Sequence[object]) -> str:
    return f"({', '.join('?' * len(items))})"


def damaged(name: str, why: object) -> JournalError:
    return JournalError(
        f"The journal {name} is damaged ({why}), and has been left as it is. "
        "Restore it from a backup, or use another."
    )


def unstorable(name: str, error: Exception) -> Unstorable:
    """The error's own text is left out, since it may quote the value."""
    return Unstorable(f"The journal {name} cannot hold a value ({type(error).__name__}).")


def _batches(rows: Sequence[Sequence[object]]) -> Iterator[Sequence[Sequence[object]]]:
    """A row that has bytes has them last."""
    for chunk in chunks(rows):
        size = sum([len(data) for row in chunk if type(data := row[-1]) is bytes])
        if size > BYTES_PER_STATEMENT and (half := len(chunk) // 2):
            yield from chain(_batches(chunk[:half]), _batches(chunk[half:]))
        else:
            yield chunk
