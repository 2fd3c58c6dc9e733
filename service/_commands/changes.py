"""Watching sessions for changes, wherever they run.

The journal announces each change. Announcements can be lost, so one shared poll also checks every
watched session.
"""

import asyncio
import contextvars
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import anyio

from weir.bus.errors import JournalError
from weir.journal import Journal
from weir.journal._announcements import key_of
from weir.journal._database import Topic

_SLOW_POLL_S = 0.5
_FAST_POLL_S, _LONGEST_PAUSE_S = 0.05, 1.0
"""The shortest and longest pause between polls while announcements are known to be missing."""


@dataclass(eq=False, slots=True)
class _Watch:
    session: str
    wake: Callable[[], None]
    fresh: bool = True
    """Whether the watch was created, or woken by an announcement, since the last poll."""
    version: float | None = math.nan
    """The session's version when it was last polled. It begins as NaN, which equals no version."""


class Changes:
    """Wakes the watchers of sessions when one topic of the journal changes.

    With `wake_on_failure`, a failed poll wakes every watcher, so that each reads the journal and
    meets the error itself.
    """

    def __init__(self, journal: Journal, topic: Topic, *, wake_on_failure: bool) -> None:
        self.closed = False
        self.waiting = 0
        self._store = journal._store
        self._topic = topic
        self._wake_on_failure = wake_on_failure
        self._watches: dict[str, set[_Watch]] = {}
        self._poller: asyncio.Task[None] | None = None
        self._unsubscribe: Callable[[], None] | None = None

    @contextmanager
    def watch(self, session: str, wake: Callable[[], None]) -> Iterator[None]:
        """Call `wake` after each change during the block. It may also be called without one."""
        watches = self._watches.setdefault(key := key_of(session), set())
        watches.add(watch := _Watch(session, wake))
        try:
            self._begin()
            yield
        finally:
            watches.remove(watch)
            if not watches:
                del self._watches[key]

    async def wait(self, changed: asyncio.Event, timeout: float) -> bool:
        """Wait for the event that a watch sets, and clear it. Returns false on a timeout."""
        self.waiting += 1
        try:
            with anyio.move_on_after(timeout):
                await changed.wait()
                changed.clear()
                return True
            return False
        finally:
            self.waiting -= 1

    async def close(self) -> None:
        """End every wait."""
        self.closed = True
        if unsubscribe := self._unsubscribe:
            self._unsubscribe = None
            unsubscribe()
        self._hear(list(self._watches))
        if self._poller:
            self._poller.cancel()
            await asyncio.wait([self._poller])

    def _begin(self) -> None:
        if self.closed:
            return
        if self._unsubscribe is None:
            self._unsubscribe = self._store.announcements.subscribe(self._topic, self._hear)
        if self._poller is None or self._poller.done():
            self._poller = asyncio.create_task(self._poll(), context=contextvars.Context())

    def _hear(self, keys: Sequence[str]) -> None:
        for key in keys:
            for watch in self._watches.get(key, ()):
                watch.fresh = True
                watch.wake()

    async def _poll(self) -> None:
        pause = _FAST_POLL_S
        while True:
            await anyio.sleep(pause)
            if not self._watches:
                return
            began, hears_all = anyio.current_time(), False
            try:
                hears_all = await self._store.hears_all(self._topic)
                await self._compare_versions(of_all=not hears_all)
            except JournalError:
                if self._wake_on_failure:
                    self._hear(list(self._watches))
            took = anyio.current_time() - began
            usual = _SLOW_POLL_S if hears_all else _FAST_POLL_S
            pause = max(usual, min(2 * took, _LONGEST_PAUSE_S))

    async def _compare_versions(self, *, of_all: bool) -> None:
        """Wake the watches whose session has changed.

        Unless `of_all` is true, fresh watches are skipped until the next poll, so a session that is
        announced often costs no queries.
        """
        watches = [watch for each in self._watches.values() for watch in each]
        asked = [watch for watch in watches if of_all or not watch.fresh]
        for watch in watches:
            watch.fresh = False
        if not asked:
            return
        versions = await self._store.versions(self._topic, list({w.session for w in asked}))
        for watch in asked:
            if (version := versions.get(watch.session)) != watch.version:
                watch.version = version
                watch.wake()
