"""Where sessions run: here, or wherever a worker takes them."""

import asyncio
import contextvars
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Final, Protocol

import anyio

from weir.bus import Bus, WeirError
from weir.bus.errors import ConfigError, Fenced, Overloaded

from ._attendant import Attendant, Rest, journal_of

logger = logging.getLogger("weir.service")

_MAX_ATTEMPTS = 8
_MAY_GO_ON: Final = ("running", "interrupted", "diverged", "waiting")


class Runner(Protocol):
    async def start(self) -> None: ...

    async def stop(self) -> None:
        """Let the work in hand drain. What is left is taken up after the next start."""

    def place(self, id: str) -> AbstractAsyncContextManager[None]:
        """Held until the session has been rung. Raises `Overloaded`."""

    async def ring(self, id: str, *, cancel: bool = False) -> None:
        """The session has a letter."""

    async def nudge(self, id: str) -> None:
        """It is not at rest, and whoever was running it may have died or given up."""

    async def check(self) -> None:
        """Raises `Closed` if it cannot take work."""


class InProcess:
    def __init__(self, bus: Bus, labels: Mapping[str, str]) -> None:
        self._bus = bus
        self._labels = labels
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._attendants: dict[str, Attendant] = {}
        self._rung: set[str] = set()
        self._alarms: dict[str, asyncio.TimerHandle] = {}
        self._room = asyncio.Semaphore(bus.limits.max_sessions)
        self._arriving = 0
        self._stopped = False

    async def start(self) -> None:
        for info in await journal_of(self._bus).sessions(*_MAY_GO_ON):
            if info.labels.get("service") != self._labels["service"]:
                continue
            if info.status == "waiting":
                self._set_alarm(info.id, Rest.over(info.questions))
            else:
                self._ring(info.id)

    async def stop(self) -> None:
        self._stopped = True
        for alarm in self._alarms.values():
            alarm.cancel()
        if tasks := list(self._tasks.values()):
            try:
                await asyncio.wait(tasks, timeout=self._bus.limits.drain_timeout)
            finally:
                for task in tasks:
                    task.cancel()
            await asyncio.wait(tasks)

    @asynccontextmanager
    async def place(self, id: str) -> AsyncIterator[None]:
        needed, limit = id not in self._tasks, self._bus.limits.max_sessions
        if needed and len(self._tasks) + self._arriving >= limit:
            raise Overloaded(f"{limit} sessions are running, which is max_sessions. Try again.")
        self._arriving += needed
        try:
            yield
        finally:
            self._arriving -= needed

    async def ring(self, id: str, *, cancel: bool = False) -> None:
        self._ring(id)

    async def nudge(self, id: str) -> None:
        if id not in self._tasks:
            self._ring(id)

    async def check(self) -> None:
        pass

    def _ring(self, id: str) -> None:
        if alarm := self._alarms.pop(id, None):
            alarm.cancel()
        if self._stopped:
            return
        self._rung.add(id)
        if attendant := self._attendants.get(id):
            attendant.ring()
        if id not in self._tasks:  # in a context of its own, not that of the request
            self._tasks[id] = asyncio.create_task(self._run(id), context=contextvars.Context())

    async def _run(self, id: str) -> None:
        try:
            async with self._room:
                while id in self._rung:
                    self._rung.remove(id)
                    self._set_alarm(id, await self._attend(id))
        finally:
            self._rung.discard(id)
            self._attendants.pop(id, None)
            del self._tasks[id]

    async def _attend(self, id: str) -> Rest:
        for attempt in range(_MAX_ATTEMPTS):
            self._attendants[id] = Attendant(self._bus, id, self._labels, None)
            try:
                return await self._attendants[id].run()
            except WeirError as error:
                logger.error("Session %s cannot go on. %s", id, error)
                if isinstance(error, ConfigError | Fenced):
                    break
            await anyio.sleep(0.25 * 2**attempt)
        return Rest()

    def _set_alarm(self, id: str, rest: Rest) -> None:
        if rest.wake_in is not None and not self._stopped:
            self._alarms[id] = asyncio.get_running_loop().call_later(rest.wake_in, self._ring, id)
