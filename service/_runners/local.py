"""Running sessions in this process. Leases in the journal keep several servers apart."""

import asyncio
import contextvars
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress

import anyio

from weir.bus import Bus, WeirError
from weir.bus.errors import Fenced, JournalError, Overloaded

from .._commands.notes import Notes
from .host import Host
from .protocol import logger
from .session import TRANSIENT

_MAX_ATTEMPTS = 8
_FIRST_RETRY_S = 0.25
_SWEEP_S = 0.5


class LocalRunner:
    """Runs the sessions whose ids begin with `prefix`, when they are notified or fall due."""

    def __init__(self, bus: Bus, labels: Mapping[str, str], prefix: str, takeover: float) -> None:
        self._host = Host(bus, labels, lease=takeover)
        self._store = self._host.journal._store
        self._prefix = prefix
        self._limits = bus.limits
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._notified: set[str] = set()
        self._room = asyncio.Semaphore(bus.limits.max_sessions)
        self._arriving = 0
        self._stopped = False
        self._sweeper: asyncio.Task[None]

    async def start(self) -> None:
        """Try every unfinished session, and then begin to sweep for those that fall due.

        New code may let a diverged session go on, and a lease may belong to this server's previous
        process.
        """
        unfinished = await self._host.journal.sessions(
            "running", "interrupted", "diverged", prefix=self._prefix
        )
        for info in unfinished:
            await self.notify(info.id)
        self._sweeper = asyncio.create_task(self._sweep(), context=contextvars.Context())

    async def stop(self) -> None:
        self._stopped = True
        self._sweeper.cancel()
        tasks = [self._sweeper, *self._tasks.values()]
        try:
            await asyncio.wait(tasks, timeout=self._limits.drain_timeout)
        finally:
            for task in tasks:
                task.cancel()
        await asyncio.wait(tasks)
        await self._host.close()

    @asynccontextmanager
    async def admit(self, id: str) -> AsyncIterator[None]:
        needed, limit = id not in self._tasks, self._limits.max_sessions
        if needed and len(self._tasks) + self._arriving >= limit:
            raise Overloaded(f"{limit} sessions are running, which is max_sessions. Try again.")
        self._arriving += needed
        try:
            yield
        finally:
            self._arriving -= needed

    async def notify(self, id: str) -> None:
        if self._stopped:
            return
        self._notified.add(id)
        self._host.notify(id)
        # The task gets an empty context, so that it does not inherit the request's.
        if id not in self._tasks:
            self._tasks[id] = asyncio.create_task(self._run(id), context=contextvars.Context())

    async def revive(self, id: str) -> None:
        if id not in self._tasks:
            await self.notify(id)

    async def check(self) -> None:
        pass

    async def _sweep(self) -> None:
        """Take up the sessions whose server has gone, and those in which a question has expired."""
        while not self._stopped:
            with suppress(JournalError):  # requests and the readiness check report it
                for id in await self._store.due(self._prefix, self._limits.max_sessions):
                    if len(self._tasks) < self._limits.max_sessions:
                        await self.revive(id)
            await anyio.sleep(_SWEEP_S)

    async def _run(self, id: str) -> None:
        try:
            async with self._room:
                while id in self._notified:
                    await self._run_to_rest(id)
        finally:
            self._notified.discard(id)
            del self._tasks[id]

    async def _run_to_rest(self, id: str) -> None:
        for attempt in range(_MAX_ATTEMPTS):
            self._notified.discard(id)
            try:
                await self._host.run(id, attempt=0)
            except Fenced:
                # The session's owner watches for commands, but may come to rest just before it sees
                # this one. So try again while any is unread.
                if not await self._has_unread(id):
                    return
                await anyio.sleep(_FIRST_RETRY_S / 4 * 2**attempt)
            except WeirError as error:
                logger.error("Session %s cannot go on. %s", id, error)
                if not isinstance(error, TRANSIENT):
                    return
                await anyio.sleep(_FIRST_RETRY_S * 2**attempt)
            else:
                return

    async def _has_unread(self, id: str) -> bool:
        notes = Notes(self._host.journal, id)
        try:
            return bool(await notes.unread(await notes.view()))
        except JournalError:
            return True
