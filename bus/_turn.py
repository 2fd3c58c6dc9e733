"""One request to a session, running in the background."""

import asyncio
from collections.abc import Mapping
from typing import Generic, Literal, TypeVar, cast

from ._call import Call
from ._errors import Cancelled, WeirError
from ._events import EventStream

Reply = TypeVar("Reply")


class Turn(Generic[Reply]):
    """The handle that `Session.start` returns. `events` ends when the turn does."""

    def __init__(self, call: Call, events: EventStream) -> None:
        self.number = call.frame.turn
        self.status: Literal["running", "done", "failed"] = "running"
        self.reply: Reply | None = None
        self.error: WeirError | None = None
        self.events = events
        self._call = call
        self._ended = asyncio.Event()

    @property
    def spent(self) -> Mapping[str, float]:
        return dict(self._call.frame.meters[-1].spent)

    def cancel(self) -> None:
        """Stop the turn and all below it. Once the turn has ended, this does nothing."""
        self._call.abort(Cancelled("the turn was cancelled."))

    async def result(self) -> Reply:
        """Wait for the reply, or raise the turn's error. Cancelling the wait spares the turn."""
        await self._ended.wait()
        if self.error:
            raise self.error
        return cast(Reply, self.reply)

    def _finish(self, reply: Reply | None, error: WeirError | None) -> None:
        self.reply, self.error = reply, error
        self.status = "failed" if error else "done"
        self.events.close()
        self._ended.set()
