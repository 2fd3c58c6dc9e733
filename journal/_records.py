"""The journal's SQL for scoped records, which belong to no session and so have no fence."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from weir.bus._internal import Address, Row

from ._database import PER_STATEMENT, Database, Transaction, damaged, marks
from ._schema import format_of
from ._seal import checksum_of
from ._tables import ERASED

_COLUMNS = "checksum, data, ended, session, detail"
_ONE = "WHERE scope = ? AND name = ?"


class _Unchanged(Exception):
    """Rolls the transaction back, which spares the disk a commit."""


def change(database: Database, at: Address, change: Callable[[Row | None], Row | None]) -> None:
    with suppress(_Unchanged), database.transaction(writing=True) as tx:
        # This one statement creates the row if it is missing, and locks it.
        [stored] = tx.run(
            "INSERT INTO weir_records (scope, name) VALUES (?, ?) ON CONFLICT (scope, name) "
            f"DO UPDATE SET name = excluded.name RETURNING {_COLUMNS}",
            *at,
        )
        before = None if stored[0] is None else _row(database, at, *stored)
        if (row := change(before)) == before:
            raise _Unchanged
        if row is None:
            tx.run(f"DELETE FROM weir_records {_ONE}", *at)
            return
        owner = "SELECT 1 FROM weir_sessions WHERE id = ? AND status <> ?"
        # The detail is kept only while its session exists, so that it cannot outlive an erasure.
        kept = row.detail and tx.run(owner, row.session, ERASED)
        tx.run(
            f"UPDATE weir_records SET ({_COLUMNS}, updated) = (?, ?, ?, ?, ?, ?) {_ONE}",
            checksum_of(*at, 0, row.data),
            row.data,
            int(row.ended),
            row.session or None,
            row.detail if kept else None,
            time.time(),
            *at,
        )


def read(database: Database, at: Address) -> Row | None:
    with database.transaction(writing=False) as tx:
        rows = tx.run(f"SELECT {_COLUMNS} FROM weir_records {_ONE}", *at)
    return _row(database, at, *rows[0]) if rows else None


def unended(database: Database, scope: str, limit: int) -> list[tuple[str, Row]]:
    with database.transaction(writing=False) as tx:
        rows = tx.run(
            f"SELECT name, {_COLUMNS} FROM weir_records WHERE scope = ? AND ended = 0 "
            "ORDER BY updated LIMIT ?",
            scope,
            limit,
        )
    return [(name, _row(database, Address(scope, name), *stored)) for name, *stored in rows]


def drop_details(tx: Transaction, name: str, sessions: Sequence[str]) -> None:
    """Remove the results that these deleted sessions stored. Their `once` keys stay taken."""
    if format_of(tx, name) > 1:
        tx.run(
            "UPDATE weir_records SET detail = NULL "
            f"WHERE detail IS NOT NULL AND session IN {marks(sessions)}",
            *sessions,
        )


def prune_some(database: Database, scope: str, prefix: str, before: float) -> int:
    """Delete one batch of old records, so that live sessions do not wait long for their writes."""
    with database.transaction(writing=True) as tx:
        deleted = tx.run(
            "DELETE FROM weir_records WHERE scope = ? AND name IN (SELECT name FROM weir_records "
            "WHERE scope = ? AND ended = 1 AND updated <= ? AND substr(name, 1, ?) = ? "
            f"LIMIT {PER_STATEMENT} {database.locking}) RETURNING 1",
            scope,
            scope,
            before,
            len(prefix),
            prefix,
        )
    return len(deleted)


def _row(database: Database, at: Address, *stored: Any) -> Row:
    checksum, data, ended, session, detail = stored
    if not isinstance(data, bytes) or checksum != checksum_of(*at, 0, data):
        raise damaged(database.name, f"a record of the scope {at.scope} has changed")
    return Row(data, bool(ended), session or "", detail or b"")
