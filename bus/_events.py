"""What a session tells its readers, and the bounded stream that each of them reads."""

import asyncio
from collections import deque
from typing import Literal, Self

from ._message import Message
from ._schema import Verdict

Status = Literal["done", "failed", "waiting", "in_doubt"]


class Event(Message, tag=True, tag_field="event", kw_only=True):
    """Base of all events. `ctx.emit` fills in which actor it came from, and where.

    One that is `replayed` comes from a part of the turn that has run before.
    """

    actor: str = ""
    path: str = ""
    replayed: bool = False


class Crossing(Event):
    """One message passed a boundary, or was refused there for `reason`."""

    kind: Literal["request", "reply"]
    sender: str
    receiver: str
    type: str
    bytes: int
    cap: int
    verdict: Verdict
    bytes_before: int
    reason: str = ""
    queued_s: float = 0.0


class Handled(Event):
    """A handler ended, in any way. `own_s` leaves out the time that it waited on other actors."""

    own_s: float


class TurnEnded(Event):
    status: Status
    error: str = ""


class DeadLetter(Event):
    """A told or published message that was not handled. `payload` is its JSON, if it crossed."""

    session: str
    sender: str
    type: str
    payload: str
    reason: str


class Crashed(Event):
    """A stateful actor crashed. `members` restart after `backoff_s`, unless it `escalated`."""

    session: str
    members: tuple[str, ...]
    backoff_s: float
    escalated: bool


class Missed(Event):
    """The reader fell behind, and the oldest `count` events were dropped."""

    count: int


class EventStream:
    """An async iterator of events. Whoever emits them never waits for the reader."""

    def __init__(self, buffer: int, awaited: list["EventStream"], turn: int | None = None) -> None:
        self._awaited = awaited
        self._turn = turn
        self._events: deque[Event] = deque(maxlen=buffer)
        self._missed = 0
        self._closed = False
        self._changed = asyncio.Event()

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
