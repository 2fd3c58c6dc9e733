"""The journal as the bus and its owner use it. All of its work is done off the event loop."""

import asyncio
import math
import os
import re
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Self, TypeVar

import anyio

from weir.bus import ConfigError, JournalError, NotFound, SessionInfo, Update

from . import _tables
from ._database import Database
from ._postgres import Postgres
from ._seal import Seal
from ._sqlite import SQLite

T = TypeVar("T")

MAX_LISTED = 100_000


class Journal:
    """A SQLite file, `":memory:"`, or a `postgresql://` URL. Give it to `bus.with_journal`.

    To list or prune sessions, open it with `async with`, which can be nested with the bus's own.
    `key` encrypts the sessions that hold a secret; a file has its own, in `<path>.key`, by default.
    Unless it may `create` one, a journal that does not exist is an error.
    """

    def __init__(
        self, location: str | os.PathLike[str], *, key: str | None = None, create: bool = True
    ) -> None:
        self._database = _database_at(os.fspath(location))
        self._seal = Seal(self._database, key)
        self.has_key = key is not None or isinstance(self._database, SQLite)
        self._create = create
        self._threads: ThreadPoolExecutor | None = None
        self._users = 0
        self._opening = anyio.Lock()

    def __repr__(self) -> str:
        return f"<Journal {self.name}>"

    @property
    def name(self) -> str:
        """Where it is, with no password."""
        return self._database.name

    async def __aenter__(self) -> Self:
        async with self._opening:
            if not self._users:
                self._threads = ThreadPoolExecutor(self._database.threads, "weir-journal")
                try:
                    with anyio.CancelScope(shield=True):
                        await self._do(self._database.open, self._create)
                except BaseException:
                    self._end_threads()
                    raise
            self._users += 1
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        with anyio.CancelScope(shield=True):
            async with self._opening:
                self._users -= 1
                if not self._users:
                    try:
                        await self._do(self._database.close)
                    finally:
                        self._end_threads()

    async def sessions(self, *status: str, prefix: str = "", limit: int = 100) -> list[SessionInfo]:
        """Those with any of these statuses, and whose ids begin so. The last to change is first."""
        if type(limit) is not int or not 0 < limit <= MAX_LISTED:
            raise ConfigError(f"limit is {limit!r}. Use a whole number from 1 to {MAX_LISTED:,}.")
        return await self._do(_tables.sessions, self._database, status, prefix, limit)

    async def session(self, id: str) -> SessionInfo:
        """Look at one without taking it over. Raises `NotFound`."""
        if not re.fullmatch(r"[!-~]{1,128}", id):
            raise NotFound(f"{id[:40]!r} cannot be a session's id. Check it.")
        return await self._do(_tables.info, self._database, id)

    async def prune(self, older_than: float) -> int:
        """Delete the sessions that are done or failed, and unchanged for this many seconds."""
        if not (isinstance(older_than, int | float) and 0 <= older_than < math.inf):
            raise ConfigError(f"older_than is {older_than!r}. Use a finite number, zero or more.")
        before, total = time.time() - older_than, 0
        while count := await self._do(_tables.prune_some, self._database, before):
            total += count
        return total

    async def updated(self, ids: Sequence[str]) -> dict[str, float]:
        """When each of these that exists was last written."""
        return await self._do(_tables.updated, self._database, ids)

    async def notes(self, id: str, names: Sequence[str]) -> dict[str, bytes]:
        """Those that `session.note` or `add_notes` has kept under any of these names."""
        try:
            rows = await self.read(id, [f"note {name}" for name in names])
        except NotFound:
            return {}
        return {part.removeprefix("note "): data for part, (data,) in rows.items()}

    async def add_notes(self, id: str, notes: Mapping[str, bytes], *, secret: bool = False) -> bool:
        """Leave notes for a session's owner: all of them, or none if any name is taken."""
        parts = {f"note {name}": data for name, data in notes.items()}
        return await self._do(_tables.add, self._database, self._seal, id, parts, secret)

    async def write(self, updates: Sequence[Update]) -> Mapping[str, JournalError]:
        return await self._do(_tables.write, self._database, self._seal, updates)

    async def claim(self, session: str, owner: str, attempt: int | None) -> SessionInfo:
        return await self._do(_tables.claim, self._database, session, owner, attempt)

    async def read(self, session: str, parts: Sequence[str] | None) -> Mapping[str, list[bytes]]:
        return await self._do(_tables.read, self._database, self._seal, session, parts)

    async def _do(self, work: Callable[..., T], *arguments: object) -> T:
        if self._threads is None:
            raise ConfigError("The journal is not open. Use it inside `async with journal:`.")
        return await asyncio.get_running_loop().run_in_executor(self._threads, work, *arguments)

    def _end_threads(self) -> None:
        if self._threads:
            self._threads.shutdown(wait=False)
            self._threads = None


def _database_at(location: str) -> Database:
    scheme, is_url, _ = location.partition("://")
    if is_url and scheme in ("postgresql", "postgres"):
        return Postgres(location)
    if is_url or not location.strip() or "\0" in location:
        raise ConfigError("A journal is the path of a SQLite file, or a postgresql:// URL.")
    return SQLite(location)
