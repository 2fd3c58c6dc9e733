"""One request to a session, running in the background."""

import asyncio
from collections.abc import Mapping
from typing import Generic, Literal, TypeVar, cast

from ._call import Call, running_call
from ._errors import CallCycle, Cancelled, WeirError, text_of
from ._events import EventStream, TurnEnded
from ._mailbox import Mailbox

Reply = TypeVar("Reply")


class Turn(Generic[Reply]):
    """The handle that `Session.start` returns. `events` ends when the turn does."""

    def __init__(self, call: Call, events: EventStream, queue: Mailbox) -> None:
        self.number = call.frame.turn
        self.status: Literal["running", "done", "failed"] = "running"
        self.reply: Reply | None = None
        self.error: WeirError | None = None
        self.events = events
        self._call = call
        self._queue = queue
        self._ended = asyncio.Event()

    @property
    def spent(self) -> Mapping[str, float]:
        return dict(self._call.frame.meters[-1].spent)

    @property
    def trace_id(self) -> str | None:
        """In hex, as Jaeger shows it, if the turn is traced."""
        trace = self._call.frame.span.get_span_context()
        return f"{trace.trace_id:032x}" if trace.trace_flags.sampled else None

    def cancel(self) -> None:
        """Stop the turn and all below it. Once the turn has ended, this does nothing."""
        self._call.abort(Cancelled("the turn was cancelled."))

    async def result(self) -> Reply:
        """Wait for the reply, or raise the turn's error. Cancelling the wait spares the turn."""
        if self.status == "running":
            caller = running_call()
            if caller and any(ticket.mailbox is self._queue for ticket in caller.held):
                raise CallCycle(
                    f"This wait could never end: {caller.frame.path} is part of the turn that "
                    f"turn {self.number} has to wait for. Start it, and do not wait for it."
                )
            await self._ended.wait()
        if self.error:
            raise self.error
        return cast(Reply, self.reply)

    async def _run(self) -> None:
        try:
            self.reply = await self._call.run()
        except WeirError as error:
            self.error = error
        except BaseException:
            self.error = Cancelled("The turn's task was stopped from outside the bus.")
            raise
        finally:
            self.status = "failed" if self.error else "done"
            self._call.frame.emit(TurnEnded(self.status, text_of(self.error) if self.error else ""))
            self.events.close()
            self._ended.set()
