"""The handle on one request to a session."""

from collections.abc import Callable, Mapping
from typing import Generic, Literal, TypeVar, cast

from ..errors import CallCycle, Cancelled, Waiting, WeirError
from ..events import Status
from .flag import Flag
from .frame import Frame, running_call
from .readers import EventStream

Reply = TypeVar("Reply")


class Turn(Generic[Reply]):
    """`events` ends when the turn does, or when it stops to wait for a person.

    Once it is answered, the same handle is `running` again, with new `events`.
    """

    def __init__(self, frame: Frame) -> None:
        self.number = frame.turn
        self.status: Literal["running"] | Status = "running"
        self.reply: Reply | None = None
        self.error: WeirError | None = None
        self.events = EventStream(1, [])
        self.trace_id: str | None = None
        """In hex, as Jaeger shows it, if the turn is traced."""
        self._meters = frame.meters[-1]
        self._queue = frame.session.turn_queue
        self._cancel: Callable[[WeirError], None] | None = None
        self._ended = Flag()

    @property
    def spent(self) -> Mapping[str, float]:
        return dict(self._meters.spent)

    @property
    def ended(self) -> bool:
        """False while it runs or waits, and after a failure from which a journal can resume it."""
        return self._cancel is None

    def cancel(self) -> None:
        """Stop the turn for good, and all below it. Once it has ended, this does nothing."""
        if self._cancel:
            self._cancel(Cancelled("the turn was cancelled."))

    async def result(self) -> Reply:
        """Wait for the reply, or raise the turn's error, which is `Waiting` if it needs a person.

        Cancelling the wait spares the turn.
        """
        if self.status == "running":
            caller = running_call()
            if caller and any(ticket.mailbox is self._queue for ticket in caller.held):
                raise CallCycle(
                    f"This wait could never end: {caller.frame.path} is part of the turn that "
                    f"turn {self.number} has to wait for. Start it, and do not wait for it."
                )
        while self.status == "running":
            await self._ended.wait()
        if self.error:
            raise self.error
        return cast(Reply, self.reply)

    @property
    def _waits(self) -> bool:
        return isinstance(self.error, Waiting) and self._cancel is not None

    def _cancel_with(self, cancel: Callable[[WeirError], None] | None) -> None:
        """`None` is for a turn that has ended for good."""
        self._cancel = cancel

    def _end(self, status: Status, reply: Reply | None, error: WeirError | None) -> None:
        self.status, self.reply, self.error = status, reply, error
        self.events.close()
        self._ended.set()

    def _reopen(self, events: EventStream) -> None:
        self.status, self.error, self.events = "running", None, events
        self._ended = Flag()
