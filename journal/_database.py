"""What the journal's SQL needs from an engine. Every call here blocks, and is made in a thread."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeVar

from weir.bus.errors import JournalError

T = TypeVar("T")

FORMAT = 1
"""Raise it, and migrate in `_tables.prepare`, when an older release could misread a journal."""


class Transaction(Protocol):
    """Parameters are written `?`."""

    def run(self, sql: str, *parameters: object) -> list[Any]: ...

    def insert(self, into: str, rows: Sequence[Sequence[object]], on_conflict: str) -> None: ...


class Database(Protocol):
    name: str
    """For messages, so with no password in it."""
    threads: int
    blob: str
    joined: str
    """The aggregate that joins texts."""
    locking: str

    def open(self, create: bool) -> None: ...

    def close(self) -> None: ...

    def transaction(self, *, writing: bool) -> AbstractContextManager[Transaction]: ...

    def key(self, *, create: bool) -> str | None:
        """The key for secrets, where the engine has a place of its own for one."""


def chunks(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def marks(items: Sequence[object]) -> str:
    return f"({', '.join('?' * len(items))})"


def damaged(name: str, why: object) -> JournalError:
    return JournalError(
        f"The journal {name} is damaged ({why}), and has been left as it is. "
        "Restore it from a backup, or use another."
    )
