"""Announcing that a session has changed, to watchers in this process and in others.

An announcement can be lost, so watchers also poll. It only spares them the wait for the next poll.
"""

import asyncio
import contextvars
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress

from ._database import Database, Topic

Subscriber = Callable[[Sequence[str]], None]


def key_of(session: str) -> str:
    """The checksum that stands for a session in an announcement.

    The id itself is not sent, because any database role that can connect can listen. If two
    sessions share a key, their watchers only make a needless read.
    """
    return f"{zlib.crc32(session.encode(errors='replace')):08x}"


class Announcements:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._subscribers: dict[Topic, list[Subscriber]] = {"updated": [], "additions": []}

    def subscribe(self, topic: Topic, subscriber: Subscriber) -> Callable[[], None]:
        """Call `subscriber` with the keys of sessions that change.

        Returns a function that unsubscribes.
        """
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
