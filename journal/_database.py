"""What the journal's SQL needs from an engine. Every call here blocks, and is made in a thread."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import chain
from typing import Any, Literal, Protocol, TypeVar

from weir.bus.errors import JournalError

T = TypeVar("T")

Topic = Literal["updated", "additions"]
"""A column of `weir_sessions` that can be watched.

`updated` changes with every write, and `additions` only with `Store.add_notes`.
"""

PER_STATEMENT = 500
"""The most rows or ids that one statement is given."""
BYTES_PER_STATEMENT = 4_000_000


class Unstorable(JournalError):
    """The engine works, but has refused a value. Nothing of the transaction was written."""


class Transaction(Protocol):
    def run(self, sql: str, *parameters: object) -> list[Any]:
        """Execute a statement and return its rows. A `?` marks each parameter."""

    def defer(self, sql: str, *parameters: object) -> None:
        """Execute a statement whose result is not needed.

        The engine may send it with the next statement or with the commit, which then raises any
        error that it causes.
        """


class Database(Protocol):
    name: str
    """The journal's location for error messages, without any password."""
    threads: int
    blob: str
    joined: str
    """The name of the SQL aggregate that concatenates strings."""
    now: str
    """SQL for the engine's own time in seconds, so that the servers' clocks need not agree."""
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
        """Tell other processes of a change, if the engine has a way to. This never raises."""

    def listen(self, topic: Topic, hear: Callable[[Sequence[str]], None]) -> None:
        """Have `hear` called, from any thread, with the keys that other processes announce.

        This call does not block.
        """

    def hears_all(self, topic: Topic) -> bool:
        """Whether every change that another process makes is expected to be announced here."""

    def forget_deleted(self) -> None:
        """Drop the engine's own copies of deleted rows, as far as a client can."""

    def key(self, *, create: bool) -> str | None:
        """The key for secrets, where the engine has a place of its own for one."""


def insert(tx: Transaction, into: str, rows: Sequence[Sequence[object]], on_conflict: str) -> None:
    """Insert many rows with each statement.

    Every statement releases the GIL, and a busy event loop is slow to give it back.
    """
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
    """Split rows into batches of bounded count and size. A row's bytes must be its last value."""
    for chunk in chunks(rows):
        size = sum([len(data) for row in chunk if type(data := row[-1]) is bytes])
        if size > BYTES_PER_STATEMENT and (half := len(chunk) // 2):
            yield from chain(_batches(chunk[:half]), _batches(chunk[half:]))
        else:
            yield chunk
