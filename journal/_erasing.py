"""Removing sessions: pruning old ones, and erasing one on request."""

import time

from ._database import PER_STATEMENT, Database, marks
from ._records import drop_details
from ._tables import ERASED, lock_rows


def erase(database: Database, session: str, seen: float | None) -> bool:
    """Erase a session, unless it is leased or its `updated` time differs from `seen`.

    `seen` is `None` for a session that no runner has begun. An empty row with no owner stays, so
    that a late write cannot bring the session back.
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
        # This waits for any note that another transaction is adding.
        lock_rows(tx, database, session)
        tx.run("DELETE FROM weir_rows WHERE session = ?", session)
        drop_details(tx, database.name, [session])
    return True


def prune_some(database: Database, before: float) -> list[bool]:
    """Delete one batch of old sessions, so that live sessions do not wait long for their writes.

    Returns a flag for each deleted row, which is false if it was only the trace of an erased
    session.
    """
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
