"""The journal as the bus and the service use it. All of its work is done off the event loop."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Self, TypeVar

import anyio

from weir.bus._internal import SessionInfo, Update
from weir.bus.errors import ConfigError, JournalError, NotFound

from . import _tables
from ._database import Database
from ._seal import Seal
from ._sqlite import SQLite

T = TypeVar("T")


class Store:
    """It is open while anyone is inside an `async with` on it."""

    def __init__(self, database: Database, key: str | None, create: bool) -> None:
        self.database = database
        self.has_key = key is not None or isinstance(database, SQLite)
        self._seal = Seal(database, key)
        self._create = create
        self._threads: ThreadPoolExecutor | None = None
        self._users = 0
        self._opening = anyio.Lock()

    async def __aenter__(self) -> Self:
        async with self._opening:
            if not self._users:
                self._threads = ThreadPoolExecutor(self.database.threads, "weir-journal")
                try:
                    with anyio.CancelScope(shield=True):
                        await self._do(self.database.open, self._create)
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
                        await self._do(self.database.close)
                    finally:
                        self._end_threads()

    async def query(self, query: Callable[..., T], *arguments: object) -> T:
        """One of those in `_tables`."""
        return await self._do(query, self.database, *arguments)

    async def write(self, updates: Sequence[Update]) -> Mapping[str, JournalError]:
        return await self.query(_tables.write, self._seal, updates)

    async def claim(self, session: str, owner: str, attempt: int | None) -> SessionInfo:
        return await self.query(_tables.claim, session, owner, attempt)

    async def read(self, session: str, parts: Sequence[str] | None) -> Mapping[str, list[bytes]]:
        return await self.query(_tables.read, self._seal, session, parts)

    async def check(self) -> None:
        """Raise if it cannot be reached, or is read-only."""
        await self.query(_tables.write_nothing)

    async def updated(self, ids: Sequence[str]) -> dict[str, float]:
        """When each of these that exists was last written."""
        return await self.query(_tables.updated, ids)

    async def notes(self, id: str, names: Sequence[str]) -> dict[str, bytes]:
        """Those that the session's owner, or `add_notes`, has kept under any of these names."""
        try:
            rows = await self.read(id, [f"note {name}" for name in names])
        except NotFound:
            return {}
        return {part.removeprefix("note "): data for part, (data,) in rows.items()}

    async def add_notes(self, id: str, notes: Mapping[str, bytes], *, secret: bool = False) -> bool:
        """Leave notes for a session's owner: all of them, or none if any name is taken."""
        parts = {f"note {name}": data for name, data in notes.items()}
        return await self.query(_tables.add, self._seal, id, parts, secret)

    async def _do(self, work: Callable[..., T], *arguments: object) -> T:
        if self._threads is None:
            raise ConfigError("The journal is not open. Use it inside `async with journal:`.")
        return await asyncio.get_running_loop().run_in_executor(self._threads, work, *arguments)

    def _end_threads(self) -> None:
        if self._threads:
            self._threads.shutdown(wait=False)
            self._threads = None
