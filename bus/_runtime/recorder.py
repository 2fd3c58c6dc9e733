"""The one place at which a journal joins the runtime. With no journal, this is all that happens."""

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
    """Each frame has that of its turn, and each session has one of its own."""

    durable = False
    replaying = False
    offline = False
    """Whether all is replayed, and nothing may be done anew."""
    suspended: WeirError | None = None
    """Why the turn is being left unfinished. What that cancels is not recorded."""

    async def begin(self) -> None:
        """The turn has come to the front of its line."""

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
        """The step is about to act on the world."""

    # The rest is asked of the session's recorder.

    def note_change(self) -> None: ...

    def note_pins(self) -> None: ...

    def note_artifact(self, id: str, data: bytes, evictable: bool) -> None: ...

    def expect_secret(self) -> None:
        """One is on its way that the session does not know yet."""

    def write_after(self, change: asyncio.Future[None]) -> None:
        """Nothing more of the session is durable until this change to a scope's record is."""

    def fail(self, error: WeirError) -> None:
        """The journal has failed, so the session stops where it can be resumed."""

    async def resource_opened(self) -> None: ...

    async def flush(self) -> None:
        """Wait until all that has been noted is durable, or raise what has stopped the session."""


NO_RECORDER = Recorder()
