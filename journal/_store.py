"""The journal as the bus and the service use it."""

import asyncio
import contextvars
import math
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Self, TypeVar

import anyio

from weir.bus._internal import Address, Row, SessionInfo, Update
from weir.bus.errors import Fenced, JournalError, WeirError

from . import _erasing, _leases, _records, _schema, _tables
from ._announcements import Announcements, key_of
from ._database import Database, Topic
from ._leases import Leases
from ._note_reader import NoteReader, single_rows
from ._seal import Seal
from ._sqlite import SQLite
from ._threads import Threads

T = TypeVar("T")

_RENEWALS_PER_LEASE = 4
_RELEASE_S = 2.0
_UNHEALTHY_S = 5.0
_BOTH: Sequence[Topic] = ("updated", "additions")


class Store:
    """The journal's operations. It stays open until the last `async with` on it has ended."""

    def __init__(self, database: Database, key: str | None, create: bool) -> None:
        self.database = database
        self.has_key = key is not None or isinstance(database, SQLite)
        self.leases = Leases()
        self.announcements = Announcements(database)
        self._seal = Seal(database, key)
        self._notes = NoteReader(partial(self.query, single_rows, self._seal))
        self._create = create
        self._threads = Threads(database.threads)
        self._format = 0
        self._users = 0
        self._opening = anyio.Lock()
        self._probing = anyio.Lock()
        self._renewer: asyncio.Task[None] | None = None
        self._failed_at = -math.inf

    async def __aenter__(self) -> Self:
        async with self._opening:
            if not self._users:
                with anyio.CancelScope(shield=True):
                    await self._open()
            self._users += 1
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        with anyio.CancelScope(shield=True):
            async with self._opening:
                self._users -= 1
                if not self._users:
                    await self._close()

    async def query(self, query: Callable[..., T], *arguments: object) -> T:
        """Call `query` in one of the journal's threads, with the database and these arguments."""
        return await self._threads.run(query, self.database, *arguments)

    async def upgrade(self) -> None:
        """Bring the journal to the current format.

        This is put off until the first write, because it stops any process of an older Weir that
        shares the journal, and merely listing sessions must not do that.
        """
        if self._format < _schema.FORMAT:
            await self.query(_schema.upgrade)
            self._format = _schema.FORMAT

    async def write(self, updates: Sequence[Update]) -> Mapping[str, JournalError]:
        leased = [(update, self.leases.wanted(update.info)) for update in updates]
        watched = [update.info.id for update in updates if self._concerns_watchers(update)]
        try:
            refused = await self._announced(watched, _tables.write, self._seal, leased)
        except BaseException:
            # These sessions stop, so their leases must not be renewed.
            for update in updates:
                self._hold(update.info.id, update.owner, False)
            raise
        for update, lease in leased:
            self._hold(update.info.id, update.owner, bool(lease) and update.owner not in refused)
        return refused

    async def claim(self, session: str, owner: str, attempt: int | None) -> SessionInfo:
        claim = self._change(_tables.claim, self.leases, session, owner, attempt)
        claiming = asyncio.ensure_future(claim)
        try:
            info = await asyncio.shield(claiming)
        # The thread carries on with the claim, and `reserve` must release the lease after it.
        except asyncio.CancelledError:
            with suppress(WeirError, TimeoutError):
                await asyncio.wait_for(claiming, _RELEASE_S)
            raise
        self.leases.held.pop(session, None)
        self._hold(session, owner, session in self.leases.reserved and bool(self.leases.seconds))
        return info

    @asynccontextmanager
    async def reserve(self, session: str) -> AsyncIterator[Callable[[], None]]:
        """Hold the session's lease for the whole block, from its claim or its first write on.

        Call the function that this yields before the last write, so that the same write ends the
        lease. If the block is cancelled, the session falls due, and another server takes it up.
        """
        leases = self.leases
        if session in leases.reserved or session in leases.held:
            raise Fenced(f"This process is running session {session} already.")
        leases.reserved.add(session)
        try:
            yield partial(leases.reserved.discard, session)
        except Fenced:
            leases.held.pop(session, None)
            raise
        # The session does not fall due, or every server would retry it without end.
        except WeirError:
            await self._release([session], due=None)
            raise
        except BaseException:
            await self._release([session], due=0)
            raise
        else:
            if session in leases.held:
                await self._release([session], due=0)
        finally:
            leases.reserved.discard(session)

    async def due(self, prefix: str, limit: int) -> list[str]:
        """The sessions whose lease has run out, or in which a question has expired."""
        return await self.query(_leases.due, prefix, limit)

    async def read(self, session: str, parts: Sequence[str] | None) -> Mapping[str, list[bytes]]:
        return await self.query(_tables.read, self._seal, session, parts)

    async def check(self) -> None:
        """Raise `JournalError` unless the journal accepts writes.

        A recent failure counts too, because a nearly full disk may still accept the small probe.
        """
        if time.monotonic() < self._failed_at + _UNHEALTHY_S:
            raise JournalError(f"The last write to {self.database.name} failed. See the log.")
        async with self._probing:
            await self.query(_tables.probe)

    async def versions(self, topic: Topic, ids: Sequence[str]) -> dict[str, float]:
        """For each of these sessions that exists, a number that changes whenever the topic does."""
        return await self.query(_tables.column, topic, ids)

    async def hears_all(self, topic: Topic) -> bool:
        """Whether a subscriber can expect to be told of what other processes write."""
        return await self._threads.run(self.database.hears_all, topic)

    async def notes(self, id: str, names: Sequence[str]) -> dict[str, bytes]:
        """Read a session's notes by name. Names that have no note are left out."""
        found = await self._notes.read(id, [f"note {name}" for name in names])
        return {part.removeprefix("note "): data for part, data in found.items()}

    async def add_notes(self, id: str, notes: Mapping[str, bytes], *, secret: bool = False) -> bool:
        """Leave notes for a session's owner: all of them, or none if a name is taken.

        A session that has been erased takes none.
        """
        parts = {f"note {name}": data for name, data in notes.items()}
        return await self._announced([id], _tables.add, self._seal, id, parts, secret, topics=_BOTH)

    async def put_note(self, id: str, name: str, data: bytes) -> None:
        """Keep or replace a note that holds no secret, without owning the session."""
        await self._announced([id], _tables.put, self._seal, id, f"note {name}", data)

    async def page(
        self, prefix: str, before: tuple[float, str] | None, limit: int, status: Sequence[str] = ()
    ) -> list[tuple[float, SessionInfo]]:
        return await self.query(_tables.page, prefix, before, limit, status)

    async def erase(self, id: str, seen: float | None) -> bool:
        """Erase a session.

        Returns false, and does nothing, if it is leased or has changed since `seen`.
        """
        return await self._announced([id], _erasing.erase, id, seen)

    async def change_record(self, at: Address, change: Callable[[Row | None], Row | None]) -> None:
        await self._change(_records.change, at, change)

    async def read_record(self, at: Address) -> Row | None:
        await self.upgrade()
        return await self.query(_records.read, at)

    async def unended_records(self, scope: str, limit: int) -> list[tuple[str, Row]]:
        await self.upgrade()
        return await self.query(_records.unended, scope, limit)

    async def prune_records(self, scope: str, prefix: str, before: float) -> int:
        total = 0
        while count := await self._change(_records.prune_some, scope, prefix, before):
            total += count
        return total

    async def forget_deleted(self) -> None:
        await self._threads.run(self.database.forget_deleted)

    async def _change(self, query: Callable[..., T], *arguments: object) -> T:
        try:
            await self.upgrade()
            result = await self.query(query, *arguments)
        except JournalError as error:
            if not isinstance(error, Fenced):
                self._failed_at = time.monotonic()
            raise
        self._failed_at = -math.inf
        return result

    async def _announced(
        self,
        sessions: Sequence[str],
        query: Callable[..., T],
        *arguments: object,
        topics: Sequence[Topic] = ("updated",),
    ) -> T:
        """Make a change, and then tell those who watch these sessions."""
        keys = [key_of(session) for session in sessions]

        def change(database: Database) -> T:
            result = query(database, *arguments)
            if keys:
                database.announce(topics, keys)
            return result

        result = await self._change(change)
        for topic in topics:
            self.announcements.deliver(topic, keys)
        return result

    def _concerns_watchers(self, update: Update) -> bool:
        """Whether to announce this write.

        While the service runs a session, watchers read only its notes. While another process runs a
        served session, they also read its status.
        """
        if update.info.id in self.leases.reserved:
            return any(part.startswith("note ") for part, _, _ in update.rows)
        return _leases.is_served(update.info)

    def _hold(self, session: str, owner: str, leased: bool) -> None:
        held = self.leases.held
        if leased:
            held[session] = owner
            self._renewer = self._renewer or asyncio.create_task(
                self._renew(), name="renewing leases", context=contextvars.Context()
            )
        elif held.get(session) == owner:
            del held[session]

    async def _release(self, sessions: Sequence[str], due: float | None) -> None:
        """End these leases. If the journal does not answer soon, they are left to run out."""
        for session in sessions:
            self.leases.held.pop(session, None)
        with suppress(JournalError), anyio.move_on_after(_RELEASE_S, shield=True):
            await self.query(_leases.release, self.leases.lease.holder, sessions, due)

    async def _renew(self) -> None:
        """Renew the leases from the event loop, so a process whose loop is stuck loses them."""
        leases = self.leases
        while leases.held:
            await anyio.sleep(leases.seconds / _RENEWALS_PER_LEASE)
            if leases.held:
                # The next renewal may succeed, and the fence keeps a takeover safe in any case.
                with suppress(JournalError):
                    await self.query(_leases.renew, dict(leases.held), leases.seconds)
        self._renewer = None

    async def _open(self) -> None:
        self._threads.start()
        try:
            self._format = await self._threads.run(self.database.open, self._create)
        except BaseException:
            self._threads.stop()
            raise
        if not self._format:
            try:
                await self.upgrade()
            except BaseException:
                await self._close()
                raise

    async def _close(self) -> None:
        try:
            if renewer := self._renewer:
                self._renewer = None
                renewer.cancel()
                await asyncio.wait([renewer])
            if self.leases.held:
                await self._release(list(self.leases.held), due=0)
            self.database.interrupt()
            await self._threads.run(self.database.close, always=True)
        finally:
            self._threads.stop()
