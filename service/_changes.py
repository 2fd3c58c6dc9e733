"""Waiting for sessions to change, wherever they run, with one query for all who wait."""

import asyncio
import contextvars

import anyio

from weir.bus.errors import JournalError, Overloaded
from weir.journal import Journal

MAX_WAITING = 10_000
_POLL_S = 0.05


class Changes:
    def __init__(self, journal: Journal) -> None:
        self.closed = False
        self._journal = journal
        self._waiting: dict[asyncio.Future[float | None], tuple[str, float | None]] = {}
        self._poller: asyncio.Task[None] | None = None

    async def after(self, id: str, seen: float | None, timeout: float) -> float | None:
        """When it was last written, once that is not `seen`, or the time is up."""
        if len(self._waiting) >= MAX_WAITING:
            raise Overloaded(f"{MAX_WAITING:,} requests are waiting for sessions. Try again.")
        changed: asyncio.Future[float | None] = asyncio.get_running_loop().create_future()
        self._waiting[changed] = (id, seen)
        if self._poller is None or self._poller.done():
            self._poller = asyncio.create_task(self._poll(), context=contextvars.Context())
        try:
            with anyio.move_on_after(timeout):
                return await changed
            return seen
        finally:
            del self._waiting[changed]

    async def close(self) -> None:
        """Send everyone away with what there is."""
        self.closed = True
        if self._poller:
            await self._poller

    async def _poll(self) -> None:
        took = 0.0
        while self._waiting and not self.closed:
            await anyio.sleep(min(max(_POLL_S, 2 * took), 1))
            began, waiting = anyio.current_time(), dict(self._waiting)
            try:
                now = await self._journal._store.updated(list({id for id, _ in waiting.values()}))
            except JournalError:
                now = {}  # so each reads for itself, and gets the error
            took = anyio.current_time() - began
            for changed, (id, seen) in waiting.items():
                if now.get(id) != seen and not changed.done():
                    changed.set_result(now.get(id))
        for changed in self._waiting:
            if not changed.done():
                changed.set_result(None)
