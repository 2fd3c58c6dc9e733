"""Records that outlive a session. Each belongs to a scope, and is changed in one atomic step."""

import asyncio
import contextvars
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Protocol, Self, TypeAlias, TypeVar

import msgspec

from .._messages.failures import text_of
from ..errors import JournalError, Overloaded, WeirError
from .tasks import Tasks

MAX_IN_MEMORY = 100_000
_DRAIN_S = 60.0


class Address(NamedTuple):
    scope: str
    name: str


class Row(NamedTuple):
    """A record as it is stored. One that is not `ended` is listed, and is never pruned."""

    data: bytes
    ended: bool = True
    session: str = ""
    detail: bytes = b""
    """The part of the record that belongs to the `session`, and is deleted with it."""


class Record(msgspec.Struct, omit_defaults=True):
    @classmethod
    def of(cls, row: Row) -> Self:
        return msgspec.json.decode(row.data, type=cls)

    def row(self) -> Row:
        return Row(msgspec.json.encode(self))


R = TypeVar("R", bound=Record)

Change: TypeAlias = Callable[[R | None], R | None]
"""A function from a record to its new value, with `None` for no record.

It may be called in a thread. To refuse, it raises a `WeirError` before it has altered anything.
"""


class RecordStore(Protocol):
    """What a journal does for records. Every failure is a `JournalError`."""

    async def change_record(self, at: Address, change: Callable[[Row | None], Row | None]) -> None:
        """Change a record atomically, so that no other process writes it in between."""

    async def read_record(self, at: Address) -> Row | None: ...

    async def unended_records(self, scope: str, limit: int) -> list[tuple[str, Row]]:
        """The records that have not ended, with their names, the oldest first."""

    async def prune_records(self, scope: str, prefix: str, before: float) -> int:
        """Delete the ended records whose names have this prefix, and that last changed `before`."""

    async def forget_deleted(self) -> None:
        """Drop the engine's own copies of what has been deleted or replaced."""


class Records:
    """A bus's records when it has no journal. A change is made before `change` returns."""

    def __init__(self) -> None:
        self._scopes: defaultdict[str, dict[str, tuple[Row, float]]] = defaultdict(dict)
        self._count = 0

    def change(self, at: Address, kind: type[R], change: Change[R]) -> asyncio.Future[None]:
        """Change a record. Changes to one record are made in order, even if nobody awaits them."""
        done, before = _future(), self._row(at)
        after, [error] = _apply(kind, before, [change])
        if after and not before and self._count >= MAX_IN_MEMORY:
            error = Overloaded(
                f"A bus with no journal keeps at most {MAX_IN_MEMORY:,} scoped records. "
                "Give it a journal, or prune old once keys."
            )
        elif after != before:
            self._put(at, after)
        _resolve(done, error)
        return done

    async def read(self, at: Address, kind: type[R]) -> R | None:
        """Read a record, after all the changes to it that this bus has asked for."""
        return kind.of(row) if (row := self._row(at)) else None

    async def unended(self, scope: str, limit: int) -> list[tuple[str, Row]]:
        rows = self._scopes.get(scope, {}).items()
        return [(name, row) for name, (row, _) in rows if not row.ended][:limit]

    async def prune(self, scope: str, prefix: str, before: float) -> int:
        rows = self._scopes.get(scope, {}).items()
        old = [n for n, (row, at) in rows if row.ended and at <= before and n.startswith(prefix)]
        for name in old:
            self._put(Address(scope, name), None)
        return len(old)

    async def forget_deleted(self) -> None: ...

    async def drain(self) -> None:
        """Wait for the changes that are under way."""

    def _row(self, at: Address) -> Row | None:
        found = self._scopes.get(at.scope, {}).get(at.name)
        return found[0] if found else None

    def _put(self, at: Address, row: Row | None) -> None:
        rows = self._scopes[at.scope]
        self._count += bool(row) - bool(rows.pop(at.name, None))
        if row:
            rows[at.name] = row, time.time()
        elif not rows:
            del self._scopes[at.scope]


class _Queued(NamedTuple):
    change: Change[Any]
    done: asyncio.Future[None]


class StoredRecords(Records):
    """Records in a journal. Changes that queue up while a record is written share one commit."""

    def __init__(self, store: RecordStore) -> None:
        self._store = store
        self._queues: dict[Address, list[_Queued]] = {}
        self._latest: dict[Address, asyncio.Future[None]] = {}
        self._tasks = Tasks()

    def change(self, at: Address, kind: type[R], change: Change[R]) -> asyncio.Future[None]:
        if at not in self._queues:
            self._queues[at] = []
            self._tasks.spawn(self._write_all(at, kind), "writing a record", contextvars.Context())
        self._latest[at] = done = _future()
        self._queues[at].append(_Queued(change, done))
        return done

    async def read(self, at: Address, kind: type[R]) -> R | None:
        if latest := self._latest.get(at):
            await asyncio.wait([latest])
        return kind.of(row) if (row := await self._store.read_record(at)) else None

    async def unended(self, scope: str, limit: int) -> list[tuple[str, Row]]:
        return await self._store.unended_records(scope, limit)

    async def prune(self, scope: str, prefix: str, before: float) -> int:
        return await self._store.prune_records(scope, prefix, before)

    async def forget_deleted(self) -> None:
        await self._store.forget_deleted()

    async def drain(self) -> None:
        await self._tasks.join(_DRAIN_S)

    async def _write_all(self, at: Address, kind: type[Record]) -> None:
        try:
            while batch := self._queues[at]:
                self._queues[at] = []
                errors = await self._write(at, kind, [queued.change for queued in batch])
                for queued, error in zip(batch, errors, strict=True):
                    _resolve(queued.done, error)
        finally:
            del self._queues[at], self._latest[at]

    async def _write(
        self, at: Address, kind: type[Record], changes: list[Change[Any]]
    ) -> list[WeirError | None]:
        errors: list[WeirError | None] = []

        def change(row: Row | None) -> Row | None:
            row, errors[:] = _apply(kind, row, changes)
            return row

        try:
            await self._store.change_record(at, change)
        except WeirError as error:
            return [type(error)(*error.args) for _ in changes]
        # Whatever the failure, each caller that waits for a change has to be told.
        except Exception as error:
            why = f"{type(error).__name__}: {text_of(error)[:200]}"
            return [JournalError(f"A record cannot be written ({why}). Mend that.")] * len(changes)
        return errors


def _apply(
    kind: type[R], row: Row | None, changes: Iterable[Change[R]]
) -> tuple[Row | None, list[WeirError | None]]:
    record = kind.of(row) if row else None
    errors: list[WeirError | None] = []
    for change in changes:
        try:
            record = change(record)
            errors.append(None)
        except WeirError as refusal:
            errors.append(refusal)
    return record.row() if record else None, errors


def _future() -> asyncio.Future[None]:
    return asyncio.get_running_loop().create_future()


def _resolve(done: asyncio.Future[None], error: WeirError | None) -> None:
    if error:
        done.set_exception(error)
        # Mark it as retrieved, or asyncio would log it when nobody awaits the future.
        done.exception()
    else:
        done.set_result(None)
