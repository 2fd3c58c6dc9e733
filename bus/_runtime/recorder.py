"""The hooks by which a journal joins the runtime. These defaults are what runs with no journal."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any

from .._app.actor import Handler
from .._app.topology import Route
from ..errors import WeirError
from .budget import Reservation
from .spending import reserve
from .tasks import Tasks

if TYPE_CHECKING:
    from .call import ActorCall
    from .frame import Frame
    from .state import SessionPins


class Recorder:
    """Each frame has its turn's recorder, and each session has one of its own."""

    durable = False
    replaying = False
    offline = False
    """Whether this is an offline replay, in which nothing may be done that was not recorded."""
    suspended: WeirError | None = None
    """Why the turn is being left unfinished, if it is. Work cancelled for that is not recorded."""

    async def begin(self) -> None:
        """Called when the earlier turns have ended, and this one is about to run."""

    async def send(self, call: ActorCall, message: object, route: Route | None = None) -> None:
        call.send(message, route=route)

    def run(self, call: ActorCall) -> Awaitable[Any]:
        return call.run()

    def queues(self, call: ActorCall) -> bool:
        return True

    def handler_for(self, call: ActorCall) -> Handler[Any, Any]:
        return call.frame.session.instances_of(call.actor.shared).handler(call.actor, call.frame)

    def told_tasks(self, sender: Frame) -> Tasks:
        return sender.session.tasks

    async def restore(self, actor: str, factory: Callable[[], Any], *, afresh: bool) -> Any:
        """The state with which an actor goes on, or `None` to have it built."""

    def for_start_hook(self, frame: Frame) -> Frame:
        return frame

    def session_pins(self, frame: Frame) -> SessionPins:
        return frame.session.pins

    def pin(self, frame: Frame, pins: Mapping[str, Any], *, defaults: bool) -> None:
        self.session_pins(frame).set(pins, defaults=defaults)
        frame.session.owner.recorder.note_pins()

    def reserve(self, frame: Frame, amounts: Mapping[str, float | None]) -> Reservation:
        return reserve(frame, amounts)

    async def step(self, step: Any) -> Any:
        return await step.perform()

    def waiting(self, frame: Frame, now: list[Any]) -> list[Any]:
        """What a handler is told of the calls that wait in other turns."""
        return now

    def went_without(self, step: Frame) -> bool:
        """Whether the step's handler is recorded as having run to its end with no such step."""
        return False

    async def intend(self, step: Any) -> None:
        """Called just before a step acts on the outside world."""

    # The remaining methods are called on the session's recorder, and not on a turn's.

    def note_change(self) -> None: ...

    def note_pins(self) -> None: ...

    def note_artifact(self, id: str, data: bytes, evictable: bool) -> None: ...

    def expect_secret(self) -> None:
        """Called when a secret answer is awaited, so that the answer is stored encrypted."""

    def write_after(self, change: asyncio.Future[None]) -> None:
        """Hold back the session's next write until this change to a scope's record is durable."""

    def fail(self, error: WeirError) -> None:
        """Stop the session, because the journal has failed, at a point that can be resumed."""

    async def resource_opened(self) -> None: ...

    async def flush(self) -> None:
        """Wait until all that has been noted is durable, or raise what has stopped the session."""


NO_RECORDER = Recorder()
