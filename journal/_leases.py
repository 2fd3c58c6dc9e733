"""Leases, which tell a server whether anyone is still running a session.

A session's row has a `holder`, the process that runs it, and `due`, the time at which a server
should next look at it. While there is a holder, `due` is the end of its lease. Each write renews
the lease, and so does a timer between writes. While the session is at rest, `due` is when its next
question expires, if any does.

A lease only keeps servers from interrupting each other. A takeover is safe because of the fence:
every write checks, in its own transaction, that its process still owns the session.
"""

import os
import secrets
import socket
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from weir.bus._internal import SessionInfo

from ._database import Database, chunks, marks

DEFAULT_SECONDS = 10.0


class Lease(NamedTuple):
    holder: str
    seconds: float


class Leases:
    """The leases that this process holds in one journal.

    A server holds a lease on each session that it has `reserved`. Any other process that resumes a
    served session, such as `weir approve`, holds one while a turn runs.
    """

    def __init__(self) -> None:
        self.seconds = DEFAULT_SECONDS
        """How long a lease lasts. With 0, no lease is taken."""
        self.reserved: set[str] = set()
        self.held: dict[str, str] = {}
        """The owner of each session whose lease is being renewed."""
        self._machine = _machine()
        self._token = secrets.token_hex(8)

    @property
    def lease(self) -> Lease:
        return Lease(f"{self._machine}/{os.getpid()}/{self._token}", self.seconds)

    def wanted(self, info: SessionInfo) -> Lease | None:
        at_work = info.id in self.reserved or (info.status == "running" and is_served(info))
        return self.lease if at_work and self.seconds else None

    def has_gone(self, holder: str, session: str) -> bool:
        """Whether `holder` has certainly stopped running the session, though its lease lasts."""
        if holder == self.lease.holder:
            return session not in self.held
        machine, pid, _ = holder.rsplit("/", 2)
        return machine == self._machine and not _exists(int(pid))


def columns(lease: Lease | None, info: SessionInfo, now: float) -> tuple[str | None, float | None]:
    """The values of `holder` and `due` for a session in this state."""
    if lease:
        return lease.holder, now + lease.seconds
    if not is_served(info):
        return None, None
    # A session that cannot go on cannot clear an expired question either, and would stay due.
    since = 0 if info.status in ("waiting", "in_doubt") else info.updated
    expiries = (question.expires_at or 0 for question in info.questions)
    return None, min((at for at in expiries if at > since), default=None)


def renew(database: Database, held: Mapping[str, str], seconds: float) -> None:
    """Extend the leases. A locked row is skipped, so that it cannot hold up the others."""
    with database.transaction(writing=True) as tx:
        for ids in chunks(list(held)):
            tx.run(
                f"UPDATE weir_sessions SET due = {database.now} + ? WHERE id IN (SELECT id FROM "
                f"weir_sessions WHERE id IN {marks(ids)} AND owned_by IN {marks(ids)} "
                f"AND holder IS NOT NULL {database.locking_if_free})",
                seconds,
                *ids,
                *(held[id] for id in ids),
            )


def release(database: Database, holder: str, sessions: Sequence[str], due: float | None) -> None:
    with database.transaction(writing=True) as tx:
        for ids in chunks(sorted(sessions)):
            update = "UPDATE weir_sessions SET holder = NULL, due = ?"
            tx.run(f"{update} WHERE holder = ? AND id IN {marks(ids)}", due, holder, *ids)


def due(database: Database, prefix: str, limit: int) -> list[str]:
    with database.transaction(writing=False) as tx:
        rows = tx.run(
            f"SELECT id FROM weir_sessions WHERE due <= {database.now} AND substr(id, 1, ?) = ? "
            "ORDER BY due LIMIT ?",
            len(prefix),
            prefix,
            limit,
        )
    return [id for (id,) in rows]


def is_served(info: SessionInfo) -> bool:
    return "service" in info.labels


def _machine() -> str:
    """A name that two processes share only if a process id means the same to both."""
    names = [socket.gethostname()]
    with suppress(OSError):  # containers can share a host name, and have ids of their own
        names.append(Path("/proc/sys/kernel/random/boot_id").read_text("utf-8").strip())
        names.append(str(Path("/proc/self/ns/pid").stat().st_ino))
    return " ".join(names)


def _exists(pid: int) -> bool:
    if os.name != "posix":  # elsewhere, signal 0 is a real signal
        return True
    # A killed process keeps its id, as a zombie, until its parent has waited for it.
    with suppress(OSError):
        return not Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].startswith(b"Z")
    try:
        with suppress(PermissionError):
            os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True
