"""A session's parts, put together, and how the session drains and closes."""

import asyncio
import contextvars
import math
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import anyio
from msgspec.structs import replace

from .._app.actor import Approval
from .._app.checks import require_amount, require_loop
from .._effects.turns import Turns
from .._messages.schema import Schema
from .._runtime.frame import Frame
from .._runtime.state import BusState, SessionState
from .._runtime.tasks import GRACE_S, Tasks, logger
from ..errors import ActorDown, Cancelled, Closed, WeirError
from ..events import Crashed
from .context import Context


class BusHooks(NamedTuple):
    """What a session needs from its bus."""

    closers: Tasks
    on_escalate: Callable[[Crashed], object]
    on_closed: Callable[[], object]


class OpenSession:
    """The running part of a `Session`, and the runtime's `SessionOwner`."""

    def __init__(
        self,
        id: str,
        bus: BusState,
        pins: Mapping[str, Any] | None,
        budget: Mapping[str, float] | None,
        lasting: bool,
        turns: Callable[[SessionState], Turns],
        hooks: BusHooks,
    ) -> None:
        self.state = SessionState(id, bus, self, pins, budget, lasting=lasting)
        self.turns = turns(self.state)
        self.recorder = self.turns.recorder
        self.closing = self.stopped = self._closed = False
        self.closer: asyncio.Task[None] | None = None
        self._bus = hooks
        self._failure: WeirError | None = None
        self._idle_since, self._drain_ends = 0.0, math.inf
        self._drained: asyncio.Event | None = None
        self._timer: asyncio.TimerHandle | None = None
        self.check_idle()

    def context(self, frame: Frame) -> Context:
        return Context(frame, self.turns.ledger)

    async def approve(
        self,
        frame: Frame,
        approval: Approval | None,
        request: Callable[[], Awaitable[object]],
        trusted: Mapping[str, object],
    ) -> None:
        """Run the step in which a request is approved, and its `Trusted` values are checked.

        The step can be missing from a session that was stored before the request's type had such
        values, which is why it has `if_unrecorded`.
        """
        await self.context(frame).step(
            "approval",
            _nothing,
            effect="read_only",
            subject=frame.sender.name,
            approval=approval,
            current=request,
            trusted=trusted,
            if_unrecorded=None if approval else lambda: None,
        )

    async def vet_reply(self, frame: Frame, schema: Schema[Any], reply: object) -> None:
        await self.context(frame).require_trusted(
            schema._trusted_in(reply), f"the reply of {frame.sender.name}"
        )

    def notify(self) -> None:
        self.turns.idle.notify()
        if not self.state.calls:
            self.check_idle()

    def crashed(self, crash: Crashed, frame: Frame) -> None:
        frame.emit(crash)
        if not crash.escalated:
            self.context(frame).count("weir.restarts", 1, "{restart}")
            return
        logger.error("%s has run out of restarts", ", ".join(crash.members))
        self._bus.on_escalate(replace(crash, actor=frame.sender.name, path=frame.path))
        if not (frame.call and frame.call.actor.shared):
            why = f"the session was closed because {frame.sender.name} kept crashing. Open another."
            self.begin_closing(0, ActorDown(why))

    def require_open(self) -> None:
        require_loop(self.state.loop)
        if self._failure:
            raise type(self._failure)(*self._failure.args)
        if self.closing:
            raise Closed(f"Session {self.state.id} is closed. Open another with bus.session().")

    def stop(self, failure: WeirError) -> None:
        self._failure = failure
        self.begin_closing(0, failure)
        self._abort(failure)

    def check_idle(self) -> None:
        if self._closed or not self._idle:
            return
        if self._drained:
            self._drained.set()
        if self.closing and self.state.calls:
            self._abort(Cancelled("the session was closed while it waited for a person."))
        elif self.state.lasting and not self.closing:
            self._idle_since = self.state.loop.time()
            # A timer that is already set moves itself on when it fires, which is cheaper than
            # setting it after every turn.
            if self._timer is None:
                self._set_timer(self.state.bus.limits.idle_timeout, self._expire)

    def begin_closing(self, timeout: float | None, reason: WeirError | None = None) -> None:
        state = self.state
        timeout = state.bus.limits.drain_timeout if timeout is None else timeout
        require_amount("timeout", timeout, zero=True)
        first, self.closing = not self.closing, True
        # A second close can bring the end of the drain forward, but not put it off.
        if state.calls and state.loop.time() + timeout < self._drain_ends:
            self._drain_ends = state.loop.time() + timeout
            why = reason or Cancelled("the session was closed before the work finished.")
            self._set_timer(timeout, lambda: self._abort(why))
        if not first:
            return
        if state.calls:
            self.check_idle()
        elif not self.recorder.durable:
            state.instances.retire()
        if state.calls or state.instances.tasks or state.deps or self.recorder.durable:
            self.closer = self._bus.closers.spawn(
                self._drain(timeout), f"closing session {state.id}"
            )
        else:
            self._finish()

    @property
    def _idle(self) -> bool:
        """Whether nothing is running, or there is no journal and every call waits for a person."""
        calls = self.state.calls
        return not calls or (not self.recorder.durable and all(c.deadline.held for c in calls))

    def _expire(self) -> None:
        self._timer = None
        if self.closing or not self._idle:
            return
        left = self._idle_since + self.state.bus.limits.idle_timeout - self.state.loop.time()
        if left > 0:
            self._set_timer(left, self._expire)
        else:
            self.begin_closing(0)

    def _set_timer(self, seconds: float, callback: Callable[[], None]) -> None:
        if self._timer:
            self._timer.cancel()
        # The timer gets an empty context, or an idle session would keep its last call and span
        # alive.
        self._timer = self.state.loop.call_later(seconds, callback, context=contextvars.Context())

    def _abort(self, reason: WeirError) -> None:
        self.stopped = True
        for runner in self.turns.unfinished.values():
            runner.interrupt(reason)
        for call in self.state.calls:
            call.abort(reason)

    async def _drain(self, timeout: float) -> None:
        state = self.state
        try:
            with anyio.move_on_after(timeout + GRACE_S):
                while state.calls:
                    self._drained = asyncio.Event()
                    await self._drained.wait()
            await state.tasks.join(0 if state.calls else GRACE_S)
            # A journal's failure has been logged already, and the turns have failed with it.
            with suppress(WeirError):
                await self.recorder.flush()
            state.instances.retire()
            await state.instances.tasks.join()
            if state.deps:
                state.deps.release()
                await state.deps.tasks.join()
        finally:
            self._finish()

    def _finish(self) -> None:
        self.stopped = self._closed = True
        if self._timer:
            self._timer.cancel()
        for runner in self.turns.unfinished.values():
            runner.interrupt(None)
        for reader in self.state.readers.streams:
            reader.close()
        self.state.artifacts._clear()
        self._bus.on_closed()


async def _nothing(ctx: Context) -> None:
    pass
