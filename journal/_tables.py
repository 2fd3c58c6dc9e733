"""The journal's SQL for sessions and their rows, which is the same for both engines."""

import secrets
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from weir.bus._internal import SessionInfo, Update
from weir.bus.errors import Fenced, JournalError, NotFound

from . import _leases
from ._database import Database, Transaction, Unstorable, chunks, damaged, insert, marks
from ._leases import Lease, Leases
from ._seal import Seal

_SESSIONS = "weir_sessions (id, owned_by, status, updated, info, holder, due)"
_ROWS = "weir_rows (session, part, position, sealed, checksum, data)"
_PROBE_BYTES = 16_384

ERASED = "erased"
"""The status of the row that an erased session leaves, which holds only its id and a time."""
_EXISTS = f"status <> '{ERASED}'"


class _Encoded(NamedTuple):
    update: Update
    lease: Lease | None
    info: str
    rows: list[tuple[object, ...]]

    def head(self, now: float) -> tuple[object, ...]:
        info = self.update.info
        lease = _leases.columns(self.lease, info, now)
        return info.id, self.update.owner, info.status, info.updated, self.info, *lease


def write(
    database: Database, seal: Seal, updates: Sequence[tuple[Update, Lease | None]]
) -> dict[str, JournalError]:
    """Write a batch of updates, and return the errors of those that were refused, by owner.

    A value that cannot be stored fails only its own session.
    """
    refused: dict[str, JournalError] = {}
    batch = []
    # Every process locks sessions in the order of their ids, so that none can deadlock.
    for update, lease in sorted(updates, key=lambda pair: pair[0].info.id):
        try:
            info = msgspec.json.encode(update.info).decode()
            rows = seal.rows(update.info.id, update.rows, update.secret)
        except JournalError as error:
            refused[update.owner] = error
        except (TypeError, ValueError, OverflowError, RecursionError) as error:
            refused[update.owner] = _cannot_store(update, f"{type(error).__name__}: {error}.")
        else:
            batch.append(_Encoded(update, lease, info, rows))
    return refused | (_write_apart(database, batch) if batch else {})


def _write_apart(database: Database, batch: Sequence[_Encoded]) -> dict[str, JournalError]:
    """Write the batch at once. If a value is refused, bisect the batch to find its session."""
    try:
        return _write_together(database, batch)
    except Unstorable as error:
        if len(batch) == 1:
            return {batch[0].update.owner: _cannot_store(batch[0].update, str(error))}
    half = len(batch) // 2
    return _write_apart(database, batch[:half]) | _write_apart(database, batch[half:])


def _write_together(database: Database, batch: Sequence[_Encoded]) -> dict[str, JournalError]:
    """Every write checks, in its own transaction, that this process still owns the session."""
    ids = [encoded.update.info.id for encoded in batch]
    with database.transaction(writing=True) as tx:
        insert(tx, _SESSIONS, [new.head(0) for new in batch if new.update.new], "DO NOTHING")
        [(found, now)] = tx.run(
            f"SELECT {database.joined}(owned_by, ' '), {database.now} FROM (SELECT owned_by FROM "
            f"weir_sessions WHERE id IN {marks(ids)} ORDER BY id {database.locking}) AS owners",
            *ids,
        )
        owners = set((found or "").split())
        owned = [encoded for encoded in batch if encoded.update.owner in owners]
        insert(
            tx,
            _SESSIONS,
            [encoded.head(now) for encoded in owned],
            _replacing("id", "status", "updated", "info", "holder", "due"),
        )
        _replace_rows(tx, [row for encoded in owned for row in encoded.rows])
    return {u.owner: _not_the_owner(u) for u, *_ in batch if u.owner not in owners}


def claim(
    database: Database, leases: Leases, session: str, owner: str, attempt: int | None
) -> SessionInfo:
    with database.transaction(writing=True) as tx:
        rows = tx.run(
            f"SELECT info, attempt, holder, due, {database.now} FROM weir_sessions "
            f"WHERE id = ? AND {_EXISTS} {database.locking}",
            session,
        )
        if not rows:
            raise _no_session(database, session)
        [(text, highest, holder, due, now)] = rows
        if attempt and attempt < highest:
            raise Fenced(f"A later attempt has session {session}, so this one stops here.")
        if attempt is not None and holder and due > now and not leases.has_gone(holder, session):
            raise Fenced(f"Another process is running session {session}, so it is left there.")
        info = _decoded(database, text)
        tx.defer(
            "UPDATE weir_sessions SET owned_by = ?, attempt = ?, holder = ?, due = ? WHERE id = ?",
            owner,
            attempt or highest,
            *_leases.columns(leases.wanted(info), info, now),
            session,
        )
    return info


class _Taken(Exception):
    """A note of that name exists. Raising this rolls the transaction back."""


def add(
    database: Database, seal: Seal, session: str, parts: Mapping[str, bytes], secret: bool
) -> bool:
    rows = seal.rows(session, [(part, 0, parts[part]) for part in sorted(parts)], secret)
    with suppress(_Taken), database.transaction(writing=True) as tx:
        if not _touch(tx, database, session, additions=1):
            return False
        for row in rows:
            sql = f"INSERT INTO {_ROWS} VALUES {marks(row)} ON CONFLICT DO NOTHING RETURNING 1"
            if not tx.run(sql, *row):
                raise _Taken
        return True
    return False


def put(database: Database, seal: Seal, session: str, part: str, data: bytes) -> None:
    rows = seal.rows(session, [(part, 0, data)], secret=False)
    with database.transaction(writing=True) as tx:
        if _touch(tx, database, session, additions=0):
            _replace_rows(tx, rows)


def _touch(tx: Transaction, database: Database, session: str, additions: int) -> bool:
    """Mark the session as changed, and lock it against erasure. Returns false if it is erased."""
    update = "UPDATE weir_sessions SET updated = ?, additions = additions + ?"
    if tx.run(f"{update} WHERE id = ? AND {_EXISTS} RETURNING 1", time.time(), additions, session):
        return True
    # A session that no runner has begun has no row of its own, so its notes are locked.
    lock_rows(tx, database, session)
    erased = f"SELECT 1 FROM weir_sessions WHERE id = ? AND NOT {_EXISTS}"
    return not tx.run(erased, session)


def lock_rows(tx: Transaction, database: Database, session: str) -> None:
    select = "SELECT 1 FROM weir_rows WHERE session = ? ORDER BY part, position"
    tx.defer(f"{select} {database.locking}", session)


def probe(database: Database) -> None:
    """Insert and delete a row in one commit. An empty transaction would not reach the disk."""
    part = secrets.token_hex(8)
    with database.transaction(writing=True) as tx:
        _replace_rows(tx, [("", part, 0, 0, 0, secrets.token_bytes(_PROBE_BYTES))])
        tx.run("DELETE FROM weir_rows WHERE session = '' AND part = ?", part)


def column(database: Database, name: str, sessions: Sequence[str]) -> dict[str, float]:
    found: dict[str, float] = {}
    with database.transaction(writing=False) as tx:
        for ids in chunks(sessions):
            select = f"SELECT id, {name} FROM weir_sessions WHERE id IN {marks(ids)}"
            found.update(tx.run(select, *ids))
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
        for chunk in chunks(parts or ()):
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
    return [info for _, info in page(database, prefix, None, limit, status)]


def page(
    database: Database,
    prefix: str,
    before: tuple[float, str] | None,
    limit: int,
    status: Sequence[str] = (),
) -> list[tuple[float, SessionInfo]]:
    """A page of sessions, each with the time of its last change, the latest first.

    `before` is the time and the id of the last session on the previous page.
    """
    # The length is a literal, so that the expression matches that of the index.
    where = f"substr(id, 1, {len(prefix)}) = ? AND {_EXISTS}"
    where += f" AND status IN {marks(status)}" if status else ""
    where += " AND (updated, id) < (?, ?)" if before else ""
    select = f"SELECT updated, info FROM weir_sessions WHERE {where} ORDER BY updated DESC, id DESC"
    with database.transaction(writing=False) as tx:
        rows = tx.run(f"{select} LIMIT ?", prefix, *status, *before or (), limit)
    return [(updated, _decoded(database, text)) for updated, text in rows]


def _replace_rows(tx: Transaction, rows: Sequence[Sequence[object]]) -> None:
    insert(tx, _ROWS, rows, _replacing("session, part, position", "sealed", "checksum", "data"))


def _replacing(key: str, *columns: str) -> str:
    return f"({key}) DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in columns)}"


def _cannot_store(update: Update, why: str) -> JournalError:
    return JournalError(
        f"Session {update.info.id} has a label or another value that cannot be stored. {why} "
        "Use valid Unicode text, of a size and an encoding that the database takes."
    )


def _not_the_owner(update: Update) -> JournalError:
    id = update.info.id
    if update.new:
        return JournalError(
            f"The journal has a session {id} already. Resume it, or use another id."
        )
    return Fenced(
        f"Session {id} has been resumed elsewhere, or deleted, so it stops here. "
        "Resume it to take it back."
    )


def _info(tx: Transaction, database: Database, session: str) -> SessionInfo:
    for (text,) in tx.run(f"SELECT info FROM weir_sessions WHERE id = ? AND {_EXISTS}", session):
        return _decoded(database, text)
    raise _no_session(database, session)


def _no_session(database: Database, session: str) -> NotFound:
    return NotFound(f"The journal {database.name} has no session {session}. Check the id.")


def _decoded(database: Database, text: Any) -> SessionInfo:
    try:
        return msgspec.json.decode(text, type=SessionInfo)
    except (ValueError, TypeError) as error:
        raise damaged(database.name, error) from None
