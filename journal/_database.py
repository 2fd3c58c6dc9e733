"""What the journal's SQL needs from an engine. Every call here blocks, and is made in a thread."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeVar

from weir.bus.errors import JournalError

T = TypeVar("T")

PER_STATEMENT = 500
"""The most rows or ids that one statement is given."""
_BYTES_PER_STATEMENT = 4_000_000


class Unstorable(JournalError):
    """The engine is well, but has refused a value. Nothing of its transaction was written."""


class Transaction(Protocol):
    def run(self, sql: str, *parameters: object) -> list[Any]:
        """Parameters are written `?`."""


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

    def forget_deleted(self) -> None:
        """Drop the engine's own copies of deleted rows, as far as a client can."""

    def key(self, *, create: bool) -> str | None:
        """The key for secrets, where the engine has a place of its own for one."""


def insert(tx: Transaction, into: str, rows: Sequence[Sequence[object]], on_conflict: str) -> None:
    """Many rows a statement, since each gives up the GIL, which a busy loop is slow to return."""
    for batch in _batches(rows):
        values = ", ".join([marks(batch[0])] * len(batch))
        parameters = (value for row in batch for value in row)
        tx.run(f"INSERT INTO {into} VALUES {values} ON CONFLICT {on_conflict}", *parameters)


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


def _batches(rows: Sequence[Sequence[object]]) -> Iterator[list[Sequence[object]]]:
    batch: list[Sequence[object]] = []
    size = 0
    for row in rows:
        batch.append(row)
        size += sum(len(value) for value in row if isinstance(value, bytes))
        if len(batch) == PER_STATEMENT or size > _BYTES_PER_STATEMENT:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
