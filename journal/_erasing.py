"""Removing sessions: the old ones, or one at its user's word."""

import time

from ._database import PER_STATEMENT, Database, marks
from ._records import drop_details
from ._tables import ERASED, lock_rows


def erase(database: Database, session: str, seen: float | None) -> bool:
    """Unless it is leased, or has changed since `seen`, which is `None` if nobody had begun it.

    Its row stays, emptied and with no owner, so that no late write can bring the session back.
    """
    with database.transaction(writing=True) as tx:
        erased = tx.run(
            "INSERT INTO weir_sessions (id, owned_by, status, updated, info) "
            "VALUES (?, '', ?, ?, '') ON CONFLICT (id) DO UPDATE SET owned_by = '', "
            "status = excluded.status, updated = excluded.updated, info = '', holder = NULL, "
            "due = NULL, additions = 0 WHERE weir_sessions.updated = ? AND (weir_sessions.holder "
            f"IS NULL OR weir_sessions.due <= {database.now}) RETURNING 1",
            session,
            ERASED,
            time.time(),
            seen,
        )
        if not erased:
            return False
        lock_rows(tx, database, session)  # which waits for any note that is being added
        tx.run("DELETE FROM weir_rows WHERE session = ?", session)
        drop_details(tx, database.name, [session])
    return True


def prune_some(database: Database, before: float) -> list[bool]:
    """A few at a time, so that no live session waits long. Says of each if it was a session."""
    with database.transaction(writing=True) as tx:
        rows = tx.run(
            "SELECT id, status FROM weir_sessions WHERE status IN ('done', 'failed', ?) "
            f"AND updated < ? ORDER BY id LIMIT {PER_STATEMENT} {database.locking}",
            ERASED,
            before,
        )
        if ids := [id for id, _ in rows]:
            tx.run(f"DELETE FROM weir_rows WHERE session IN {marks(ids)}", *ids)
            drop_details(tx, database.name, ids)
            tx.run(f"DELETE FROM weir_sessions WHERE id IN {marks(ids)}", *ids)
    return [status != ERASED for _, status in rows]
