"""The journal's tables and its SQL, which is the same for both engines."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from weir.bus._internal import SessionInfo, Update
from weir.bus.errors import Fenced, JournalError, NotFound

from ._database import FORMAT, Database, Transaction, chunks, damaged, marks
from ._seal import Seal

_SESSIONS = "weir_sessions (id, owner, status, updated, info)"
_ROWS = "weir_rows (session, part, position, sealed, checksum, data)"
_IDS_A_STATEMENT = 500


def prepare(tx: Transaction, database: Database) -> None:
    for table in (
        "weir_format (version INTEGER PRIMARY KEY)",
        "weir_sessions (id TEXT PRIMARY KEY, owner TEXT NOT NULL, status TEXT NOT NULL, "
        "updated DOUBLE PRECISION NOT NULL, info TEXT NOT NULL, attempt BIGINT NOT NULL DEFAULT 0)",
        "weir_rows (session TEXT NOT NULL, part TEXT NOT NULL, position INTEGER NOT NULL, "
        f"sealed INTEGER NOT NULL, checksum BIGINT NOT NULL, data {database.blob} NOT NULL, "
        "PRIMARY KEY (session, part, position))",
    ):
        tx.run(f"CREATE TABLE IF NOT EXISTS {table}")
    tx.run("CREATE INDEX IF NOT EXISTS weir_sessions_by_status ON weir_sessions (status)")
    tx.insert("weir_format (version)", [(FORMAT,)], "DO NOTHING")


def check_format(tx: Transaction, name: str) -> None:
    [(version,)] = tx.run("SELECT max(version) FROM weir_format")
    if not isinstance(version, int):
        raise damaged(name, "it has no format version")
    if version > FORMAT:
        raise JournalError(
            f"The journal {name} is of format {version}, and this Weir reads up to {FORMAT}. "
            "It has been left as it is. Upgrade Weir."
        )


def write(database: Database, seal: Seal, updates: Sequence[Update]) -> dict[str, JournalError]:
    refused: dict[str, JournalError] = {}
    ready = []
    for update in sorted(updates, key=lambda update: update.info.id):  # the order of locking
        try:
            ready.append(
                (update, _head(update), seal.rows(update.info.id, update.rows, update.secret))
            )
        except JournalError as error:
            refused[update.info.id] = error
    if not ready:
        return refused
    ids = [update.info.id for update, _, _ in ready]
    with database.transaction(writing=True) as tx:
        tx.insert(_SESSIONS, [head for update, head, _ in ready if update.new], "DO NOTHING")
        [(found,)] = tx.run(
            f"SELECT {database.joined}(owner, ' ') FROM (SELECT owner FROM weir_sessions "
            f"WHERE id IN {marks(ids)} ORDER BY id {database.locking}) AS owners",
            *ids,
        )
        owners = set((found or "").split())
        refused |= {u.info.id: _not_the_owner(u) for u, _, _ in ready if u.owner not in owners}
        ready = [(update, head, rows) for update, head, rows in ready if update.owner in owners]
        tx.insert(
            _SESSIONS,
            [head for update, head, _ in ready if not update.new],
            _replacing("id", "status", "updated", "info"),
        )
        tx.insert(
            _ROWS,
            [row for _, _, rows in ready for row in rows],
            _replacing("session, part, position", "sealed", "checksum", "data"),
        )
    return refused


def claim(database: Database, session: str, owner: str, attempt: int | None) -> SessionInfo:
    with database.transaction(writing=True) as tx:
        select = f"SELECT attempt FROM weir_sessions WHERE id = ? {database.locking}"
        for (highest,) in tx.run(select, session):
            if attempt is not None and attempt < highest:
                raise Fenced(f"A later attempt has session {session}, so this one stops here.")
            update = "UPDATE weir_sessions SET owner = ?, attempt = ? WHERE id = ?"
            tx.run(update, owner, attempt or highest, session)
        return _info(tx, database, session)


class _Taken(Exception):
    pass


def add(
    database: Database, seal: Seal, session: str, parts: Mapping[str, bytes], secret: bool
) -> bool:
    rows = seal.rows(session, [(part, 0, parts[part]) for part in sorted(parts)], secret)
    with suppress(_Taken), database.transaction(writing=True) as tx:
        tx.run("UPDATE weir_sessions SET updated = ? WHERE id = ?", time.time(), session)
        for row in rows:
            insert = f"INSERT INTO {_ROWS} VALUES {marks(row)} ON CONFLICT DO NOTHING RETURNING 1"
            if not tx.run(insert, *row):
                raise _Taken
        return True
    return False


def write_nothing(database: Database) -> None:
    with database.transaction(writing=True) as tx:
        tx.run("DELETE FROM weir_format WHERE version < 0")


def updated(database: Database, sessions: Sequence[str]) -> dict[str, float]:
    found: dict[str, float] = {}
    with database.transaction(writing=False) as tx:
        for ids in chunks(sessions, _IDS_A_STATEMENT):
            found.update(
                tx.run(f"SELECT id, updated FROM weir_sessions WHERE id IN {marks(ids)}", *ids)
            )
    return found


def info(database: Database, session: str) -> SessionInfo:
    with database.transaction(writing=False) as tx:
        return _info(tx, database, session)


def read(
    database: Database, seal: Seal, session: str, parts: Sequence[str] | None
) -> Mapping[str, list[bytes]]:
    select = "SELECT part, position, sealed, checksum, data FROM weir_rows WHERE session = ?"
    order = "ORDER BY part, position"
    with database.transaction(writing=False) as tx:
        rows = tx.run(f"{select} {order}", session) if parts is None else []
        for chunk in chunks(parts or (), _IDS_A_STATEMENT):
            rows += tx.run(f"{select} AND part IN {marks(chunk)} {order}", session, *chunk)
        if not rows:
            _info(tx, database, session)
    found: defaultdict[str, list[bytes]] = defaultdict(list)
    for part, position, *stored in rows:
        if position != len(found[part]):
            raise damaged(database.name, f"session {session} lacks a row of its {part}")
        found[part].append(seal.open(session, part, position, *stored))
    return dict(found)


def sessions(
    database: Database, status: Sequence[str], prefix: str, limit: int
) -> list[SessionInfo]:
    where = "WHERE substr(id, 1, ?) = ?" + (f" AND status IN {marks(status)}" if status else "")
    with database.transaction(writing=False) as tx:
        select = f"SELECT info FROM weir_sessions {where} ORDER BY updated DESC LIMIT ?"
        rows = tx.run(select, len(prefix), prefix, *status, limit)
    return [_decoded(database, text) for (text,) in rows]


def prune_some(database: Database, before: float) -> int:
    """A few at a time, so that no live session waits long for its write."""
    with database.transaction(writing=True) as tx:
        rows = tx.run(
            "SELECT id FROM weir_sessions WHERE status IN ('done', 'failed') AND updated < ? "
            f"ORDER BY id LIMIT {_IDS_A_STATEMENT} {database.locking}",
            before,
        )
        if ids := [id for (id,) in rows]:
            tx.run(f"DELETE FROM weir_rows WHERE session IN {marks(ids)}", *ids)
            tx.run(f"DELETE FROM weir_sessions WHERE id IN {marks(ids)}", *ids)
    return len(ids)


def _head(update: Update) -> tuple[object, ...]:
    info = update.info
    return info.id, update.owner, info.status, info.updated, msgspec.json.encode(info).decode()


def _replacing(key: str, *columns: str) -> str:
    return f"({key}) DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in columns)}"


def _not_the_owner(update: Update) -> JournalError:
    id = update.info.id
    if update.new:
        return JournalError(
            f"The journal has a session {id} already. Resume it, or use another id."
        )
    return Fenced(
        f"Session {id} has been resumed elsewhere, or pruned, so it stops here. "
        "Resume it to take it back."
    )


def _info(tx: Transaction, database: Database, session: str) -> SessionInfo:
    for (text,) in tx.run("SELECT info FROM weir_sessions WHERE id = ?", session):
        return _decoded(database, text)
    raise NotFound(f"The journal {database.name} has no session {session}. Check the id.")


def _decoded(database: Database, text: Any) -> SessionInfo:
    try:
        return msgspec.json.decode(text, type=SessionInfo)
    except (ValueError, TypeError) as error:
        raise damaged(database.name, error) from None
