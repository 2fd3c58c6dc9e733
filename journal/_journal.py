"""The public `Journal`, over the `Store` that the bus and the service use."""

import math
import os
import time
from typing import Self, get_args

from weir.bus import Question
from weir.bus._internal import UNFINISHED, SessionInfo, SessionStatus, is_session_id, require_amount
from weir.bus.errors import ConfigError, NotFound

from . import _erasing, _tables
from ._database import Database
from ._postgres import Postgres
from ._sqlite import SQLite
from ._store import Store

MAX_LISTED = 100_000


class Journal:
    """A durable record of sessions, from which they can be resumed after a crash.

    Give it to `Bus.with_journal`. To list or prune sessions, open it with `async with`. That can be
    nested with the bus's own `async with`, in either order.

    Args:
        location: The path of a SQLite file, `":memory:"`, or a `postgresql://` URL, which needs the
            extra `postgres`.
        key: Encrypts the sessions that hold a secret. It has at least 32 characters. With `None`,
            `WEIR_JOURNAL_KEY` is used. If that is unset too, a SQLite file makes its own key in
            `<path>.key`, and PostgreSQL cannot store secrets.
        create: Whether to create the journal if it is missing. If false, opening a missing journal
            raises `JournalError`.
    """

    def __init__(
        self, location: str | os.PathLike[str], *, key: str | None = None, create: bool = True
    ) -> None:
        if key is None:
            key = os.environ.get("WEIR_JOURNAL_KEY", "").strip() or None
        self._store = Store(_database_at(os.fspath(location)), key, create)

    def __repr__(self) -> str:
        return f"<Journal {self.name}>"

    @property
    def name(self) -> str:
        """The journal's location, without any user name or password."""
        return self._store.database.name

    async def __aenter__(self) -> Self:
        await self._store.__aenter__()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._store.__aexit__()

    async def sessions(
        self, *status: SessionStatus, prefix: str = "", limit: int = MAX_LISTED
    ) -> list[SessionInfo]:
        """List sessions, beginning with the one that changed last.

        Args:
            status: List only the sessions that have one of these statuses. With none, all are
                listed.
            prefix: List only the sessions whose ids begin with this.
            limit: The most sessions to return, from 1 to 100,000.
        """
        for given in status:
            if given not in (known := get_args(SessionStatus)):
                raise ConfigError(f"There is no status {given!r}. Use: {', '.join(known)}.")
        if type(limit) is not int or not 0 < limit <= MAX_LISTED:
            raise ConfigError(f"limit is {limit!r}. Use a whole number from 1 to {MAX_LISTED:,}.")
        return await self._store.query(_tables.sessions, status, prefix, limit)

    async def questions(self, *, prefix: str = "") -> list[Question]:
        """List the questions that wait for a person, oldest first. Expired ones are left out.

        Args:
            prefix: Look only in the sessions whose ids begin with this.
        """
        sessions, now = await self.sessions(*UNFINISHED, prefix=prefix), time.time()
        pending = (q for s in sessions for q in s.questions if (q.expires_at or math.inf) > now)
        return sorted(pending, key=lambda question: question.asked_at)

    async def session(self, id: str) -> SessionInfo:
        """Describe one session, without taking it over from the process that runs it.

        Raises:
            NotFound: The journal has no session with this id.
        """
        if not is_session_id(id):
            raise NotFound(f"{id[:40]!r} cannot be a session's id. Check it.")
        return await self._store.query(_tables.info, id)

    async def prune(self, older_than: float) -> int:
        """Delete old sessions that are done or failed, and return how many there were.

        Args:
            older_than: The seconds for which a session must have been unchanged.
        """
        require_amount("older_than", older_than, zero=True)
        before, total = time.time() - older_than, 0
        while pruned := await self._store.query(_erasing.prune_some, before):
            total += sum(pruned)
        return total


def _database_at(location: str) -> Database:
    scheme, is_url, _ = location.partition("://")
    if is_url and scheme in ("postgresql", "postgres"):
        return Postgres(location)
    if is_url or not location.strip() or "\0" in location:
        raise ConfigError("A journal is the path of a SQLite file, or a postgresql:// URL.")
    return SQLite(location)
