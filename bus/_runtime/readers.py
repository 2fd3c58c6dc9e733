"""The readers of a session's events, each of which has a bounded stream."""

from collections import deque
from typing import Self
from weakref import WeakSet

from .._app.checks import require_count
from ..errors import Overloaded
from ..events import Event, Missed
from .flag import Flag

MAX_READERS = 256


class EventStream:
    """An async iterator of events, from `session.events()` or `turn.events`. It is read once.

    Nothing waits for the reader. If it falls behind, the oldest events are dropped, and it gets a
    `Missed` event in their place.
    """

    def __init__(self, buffer: int, awaited: list["EventStream"], turn: int | None = None) -> None:
        self._awaited = awaited
        self._turn = turn
        self._events: deque[Event] = deque(maxlen=buffer)
        self._missed = 0
        self._closed = False
        self._changed = Flag()

    def close(self) -> None:
        """Take no more events. Those already buffered can still be read."""
        self._closed = True
        self._changed.set()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        while not self._events:
            if self._closed:
                raise StopAsyncIteration
            self._changed.clear()
            self._awaited.append(self)
            try:
                await self._changed.wait()
            finally:
                self._awaited.remove(self)
        if self._missed:
            count, self._missed = self._missed, 0
            return Missed(count)
        return self._events.popleft()

    def _offer(self, event: Event, turn: int) -> None:
        if not self._closed and self._turn in (None, turn):
            self._missed += len(self._events) == self._events.maxlen
            self._events.append(event)
            self._changed.set()


class Readers:
    """A session's event streams, held weakly so that an abandoned stream costs nothing.

    `_awaited` holds those that a task waits on, since nothing else may refer to that task.
    """

    __slots__ = ("_awaited", "streams")

    def __init__(self) -> None:
        self.streams: WeakSet[EventStream] | tuple[()] = ()
        self._awaited: list[EventStream] = []

    def add(self, buffer: int, turn: int | None) -> EventStream:
        require_count("buffer", buffer)
        self.streams = streams = WeakSet(stream for stream in self.streams if not stream._closed)
        if len(streams) >= MAX_READERS:
            raise Overloaded(f"This session has {MAX_READERS} event readers. Close one.")
        streams.add(stream := EventStream(buffer, self._awaited, turn))
        return stream
