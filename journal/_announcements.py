"""Telling those who watch sessions that one has changed, in this process and in others.

An announcement only spares a watcher the wait for its next poll. It can be lost.
"""

import asyncio
import contextvars
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress

from ._database import Database, Topic

Subscriber = Callable[[Sequence[str]], None]


def key_of(session: str) -> str:
    """All that is announced of a session, since any role that can connect can listen.

    Two sessions that share a key only make each other's watchers look once more.
    """
    return f"{zlib.crc32(session.encode(errors='replace')):08x}"


class Announcements:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._subscribers: dict[Topic, list[Subscriber]] = {"updated": [], "additions": []}

    def subscribe(self, topic: Topic, subscriber: Subscriber) -> Callable[[], None]:
        """It is given the keys of sessions that change, until what this returns is called."""
        loop = asyncio.get_running_loop()

        def hear(keys: Sequence[str]) -> None:
            with suppress(RuntimeError):  # the loop has just closed
                loop.call_soon_threadsafe(self.deliver, topic, keys, context=contextvars.Context())

        self._database.listen(topic, hear)
        self._subscribers[topic].append(subscriber)
        return lambda: self._subscribers[topic].remove(subscriber)

    def deliver(self, topic: Topic, keys: Sequence[str]) -> None:
        for subscriber in self._subscribers[topic]:
            subscriber(keys)
