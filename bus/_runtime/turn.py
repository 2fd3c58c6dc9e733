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
    """The handle on one request to a session, and on all the work for it.

    When a waiting turn is answered, the same handle is running again, with new `events`.
    """

    def __init__(self, frame: Frame) -> None:
        self.number = frame.turn
        """The turn's number in its session, from 1."""
        self.status: Literal["running"] | Status = "running"
        """One of `"running"`, `"waiting"`, `"in_doubt"`, `"done"` and `"failed"`."""
        self.reply: Reply | None = None
        """The reply, or `None` until there is one."""
        self.error: WeirError | None = None
        """Why the turn failed, a `Waiting` error while it needs a person, or `None`."""
        self.events = EventStream(1, [])
        """The turn's events. The stream ends when the turn ends, or stops to wait for a person."""
        self.trace_id: str | None = None
        """The id of its trace, in hex as Jaeger shows it, or `None` if it is not traced."""
        self._meters = frame.meters[-1]
        self._queue = frame.session.turn_queue
        self._cancel: Callable[[WeirError], None] | None = None
        self._ended = Flag()

    @property
    def spent(self) -> Mapping[str, float]:
        """What the turn has spent so far, by meter."""
        return dict(self._meters.spent)

    @property
    def ended(self) -> bool:
        """Whether the turn has ended for good.

        It is false while the turn runs or waits, and after a failure from which a journal can
        resume it.
        """
        return self._cancel is None

    def cancel(self) -> None:
        """Stop the turn for good, with all of its work. Once it has ended, this does nothing."""
        if self._cancel:
            self._cancel(Cancelled("the turn was cancelled."))

    async def result(self) -> Reply:
        """Wait for the turn, and return its reply. Cancelling the wait does not cancel the turn.

        Raises:
            Waiting: The turn needs a person.
            WeirError: The turn failed.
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
        """Set the function that cancels the turn, or `None` once the turn has ended for good."""
        self._cancel = cancel

    def _end(self, status: Status, reply: Reply | None, error: WeirError | None) -> None:
        self.status, self.reply, self.error = status, reply, error
        self.events.close()
        self._ended.set()

    def _reopen(self, events: EventStream) -> None:
        self.status, self.error, self.events = "running", None, events
        self._ended = Flag()
