"""The journal as its owner sees it."""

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
    """A SQLite file, `":memory:"`, or a `postgresql://` URL. Give it to `bus.with_journal`.

    To list or prune sessions, open it with `async with`, which can be nested with the bus's own.
    `key`, or else `WEIR_JOURNAL_KEY`, encrypts the sessions that hold a secret. With neither, a
    file has its own, in `<path>.key`. Without `create`, a missing journal is an error.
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
        """Where it is, with no password."""
        return self._store.database.name

    async def __aenter__(self) -> Self:
        await self._store.__aenter__()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._store.__aexit__()

    async def sessions(
        self, *status: SessionStatus, prefix: str = "", limit: int = MAX_LISTED
    ) -> list[SessionInfo]:
        """Those with any of these statuses, and whose ids begin so. The last to change is first."""
        for given in status:
            if given not in (known := get_args(SessionStatus)):
                raise ConfigError(f"There is no status {given!r}. Use: {', '.join(known)}.")
        if type(limit) is not int or not 0 < limit <= MAX_LISTED:
            raise ConfigError(f"limit is {limit!r}. Use a whole number from 1 to {MAX_LISTED:,}.")
        return await self._store.query(_tables.sessions, status, prefix, limit)

    async def questions(self, *, prefix: str = "") -> list[Question]:
        """What waits for a person in the sessions whose ids begin so. The oldest is first."""
        sessions, now = await self.sessions(*UNFINISHED, prefix=prefix), time.time()
        pending = (q for s in sessions for q in s.questions if (q.expires_at or math.inf) > now)
        return sorted(pending, key=lambda question: question.asked_at)

    async def session(self, id: str) -> SessionInfo:
        """Look at one without taking it over. Raises `NotFound`."""
        if not is_session_id(id):
            raise NotFound(f"{id[:40]!r} cannot be a session's id. Check it.")
        return await self._store.query(_tables.info, id)

    async def prune(self, older_than: float) -> int:
        """Delete the sessions that are done or failed, and unchanged for this many seconds."""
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
