"""One user's work: turns in order, with state that lasts until the session closes."""

import asyncio
import contextvars
import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Self, TypeVar
from weakref import WeakSet

import anyio
import msgspec

from . import _detached
from ._actor import Actor, Topic
from ._artifacts import Artifacts
from ._budget import Meters
from ._call import Call, running_call
from ._checks import require_amount, require_count, require_loop
from ._context import Context
from ._errors import ActorDown, Cancelled, Closed, Overloaded, WeirError
from ._events import Crashed, EventStream
from ._home import Home
from ._mailbox import Mailbox, Ticket
from ._resources import Held, Resource
from ._secrets import Secrets
from ._state import BusState, Frame, SessionState
from ._tasks import GRACE_S, Tasks
from ._turn import Turn

T = TypeVar("T")
Request = TypeVar("Request")
Reply = TypeVar("Reply")

MAX_READERS = 256


class Session:
    """Made by `Bus.session`. It can be used, and closed, from any task on the bus's event loop."""

    def __init__(
        self,
        id: str,
        bus: BusState,
        pins: Mapping[str, Any] | None,
        budget: Mapping[str, float] | None,
        *,
        lasting: bool,
        closers: Tasks,
        on_crash: Callable[[Crashed, Context], None],
        on_closed: Callable[[str], object],
    ) -> None:
        self.id = id
        secrets = Secrets()
        deps = Resource("The session's dependencies", partial(bus.deps, id)) if bus.deps else None
        self._state = SessionState(
            id,
            bus,
            secrets,
            Home(self._crashed, secrets),
            bus.topology.checked_pins(pins or {}),
            Meters("session", budget),
            Artifacts(id, bus.limits.max_artifact_bytes),
            Held(deps, Tasks(secrets)) if deps else None,
            lasting,
            self._fell_idle,
        )
        remedy = "Wait for a reply before sending more."
        self._turn_queue = Mailbox(f"session {id}", 1, bus.limits.max_queued_turns, remedy)
        self._turns = 0
        self._closers = closers
        self._on_crash = on_crash
        self._on_closed = on_closed
        self._closing = False
        self._closer: asyncio.Task[None] | None = None
        self._drain_ends = math.inf
        self._idle: asyncio.Event | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._fell_idle()

    @property
    def closed(self) -> bool:
        """Whether it has stopped taking turns."""
        return self._closing

    @property
    def pins(self) -> Mapping[str, Any]:
        return {**self._state.default_pins, **self._state.pins}

    @property
    def spent(self) -> Mapping[str, float]:
        return dict(self._state.meters.spent)

    @property
    def artifacts(self) -> Artifacts:
        return self._state.artifacts

    def pin(self, **pins: Any) -> None:
        """Set or replace pins, for every message delivered from now on."""
        self._state.pins.update(self._state.bus.topology.checked_pins(pins))

    def dep(self, kind: type[T]) -> T:
        """A dependency, once `async with` or the first message has opened them."""
        return self._state.dep(kind)

    def redact(self, value: T) -> T:
        """As `Context.redact`, for a reply that is about to be shown or logged."""
        return self._state.secrets.hide_in(value)

    async def ask(
        self,
        actor: Actor[Request, Reply],
        request: Request | msgspec.Raw,
        *,
        timeout: float | None = None,
        pins: Mapping[str, Any] | None = None,
        budget: Mapping[str, float] | None = None,
    ) -> Reply:
        """Take a turn, after those sent before it. Cancelling the caller cancels the turn."""
        call = Call(self._open_turn(pins, budget), actor, Context, timeout=timeout, answering=True)
        if outer := running_call():
            call.held, call.depth = outer.held, outer.depth + 1
        turn: Turn[Reply] = self._launch(call, request, None)
        try:
            await turn._ended.wait()
        except BaseException:
            # Passed on this way, asyncio's one-off cancellation is as lasting as our own.
            turn.cancel()
            with anyio.move_on_after(GRACE_S, shield=True):
                await turn._ended.wait()
            raise
        return await turn.result()

    def start(
        self,
        actor: Actor[Request, Reply],
        request: Request | msgspec.Raw,
        *,
        timeout: float | None = None,
        pins: Mapping[str, Any] | None = None,
        budget: Mapping[str, float] | None = None,
        buffer: int = 1_000,
    ) -> Turn[Reply]:
        """Like `ask`, in the background. A refused request is raised here, before any work."""
        frame = self._open_turn(pins, budget)
        events = self._reader(buffer, frame.turn)
        try:
            call = Call(frame, actor, Context, timeout=timeout, answering=True)
            return self._launch(call, request, events)
        except WeirError:
            events.close()
            raise

    async def tell(self, actor: Actor[Request, Any], message: Request) -> None:
        """As `Context.tell`. It does not wait behind turns."""
        await _detached.tell(self._open_turn(), actor, message, Context, _held_by_caller())

    async def publish(self, topic: Topic[Request], message: Request) -> int:
        """As `Context.publish`, for a topic given to the bus."""
        frame = self._open_turn()
        return await _detached.publish(frame, topic, message, Context, _held_by_caller())

    def events(self, *, buffer: int = 1_000) -> EventStream:
        """Every event from now until the session closes. Past `buffer`, the oldest are missed."""
        self._require_open()
        return self._reader(buffer, None)

    async def close(self, *, timeout: float | None = None) -> None:
        """Take no more turns, let work finish for `timeout` seconds, cancel the rest, clean up.

        Cancelling this wait does not stop the closing. The session's own handlers do not wait.
        """
        require_loop(self._state.loop)
        self._begin_closing(timeout)
        inside = (call := running_call()) and call.frame.session is self._state
        if self._closer and not (inside or self._closer.done()):
            await asyncio.wait([self._closer])

    async def __aenter__(self) -> Self:
        self._require_open()
        try:
            if self._state.deps:
                with anyio.move_on_after(self._state.bus.limits.timeout):
                    await self._state.deps.open()
        except BaseException as error:
            await self.__aexit__(type(error))
            raise
        return self

    async def __aexit__(self, error: type[BaseException] | None, *_: object) -> None:
        if error is None or issubclass(error, Exception):
            await self.close()
        else:
            with anyio.CancelScope(shield=True):
                await self.close(timeout=0)

    def _require_open(self) -> None:
        require_loop(self._state.loop)
        if self._closing:
            raise Closed(f"Session {self.id} is closed. Open another with bus.session().")

    def _open_turn(
        self, pins: Mapping[str, Any] | None = None, budget: Mapping[str, float] | None = None
    ) -> Frame:
        self._require_open()
        state, topology = self._state, self._state.bus.topology
        meters = (state.meters, Meters("turn", budget))
        checked = topology.checked_pins(pins) if pins else {}
        state.bus.observer.find_global_providers()
        self._turns += 1
        return Frame(state, topology.host, self._turns, str(self._turns), meters, checked)

    def _launch(self, call: Call, request: object, events: EventStream | None) -> Turn[Any]:
        call.send(request, queue=self._turn_queue)
        turn: Turn[Any] = Turn(call, events or EventStream(1, []), self._turn_queue)
        self._state.tasks.spawn(turn._run(), call.frame.path)
        return turn

    def _reader(self, buffer: int, turn: int | None) -> EventStream:
        require_count("buffer", buffer)
        readers = WeakSet(reader for reader in self._state.readers or () if not reader._closed)
        if len(readers) >= MAX_READERS:
            raise Overloaded(f"Session {self.id} has {MAX_READERS} event readers. Close one.")
        readers.add(stream := EventStream(buffer, self._state.awaited_readers, turn))
        self._state.readers = readers
        return stream

    def _crashed(self, crash: Crashed, ctx: Context) -> None:
        self._on_crash(crash, ctx)
        if crash.escalated:
            why = f"the session was closed because {ctx.actor} kept crashing. Open another."
            self._begin_closing(0, ActorDown(why))

    def _fell_idle(self) -> None:
        if self._idle:
            self._idle.set()
        if self._state.lasting and not self._closing:
            self._set_timer(self._state.bus.limits.idle_timeout, self._expire)

    def _expire(self) -> None:
        if not self._state.calls:
            self._begin_closing(0)

    def _set_timer(self, seconds: float, callback: Callable[[], None]) -> None:
        if self._timer:
            self._timer.cancel()
        # An empty context, or an idle session would keep its last call and span alive.
        self._timer = self._state.loop.call_later(seconds, callback, context=contextvars.Context())

    def _begin_closing(self, timeout: float | None, reason: WeirError | None = None) -> None:
        state = self._state
        if timeout is None:
            timeout = state.bus.limits.drain_timeout
        require_amount("timeout", timeout, zero=True)
        first, self._closing = not self._closing, True
        # A second close can bring the end of the drain forward, but not put it off.
        if state.calls and state.loop.time() + timeout < self._drain_ends:
            self._drain_ends = state.loop.time() + timeout
            why = reason or Cancelled("the session was closed before the work finished.")
            self._set_timer(timeout, lambda: self._abort(why))
        if not first:
            return
        if not state.calls:
            state.home.retire()
        if state.calls or state.home.tasks or state.deps:
            self._closer = self._closers.spawn(self._drain(timeout), f"closing session {self.id}")
        else:
            self._finish()

    def _abort(self, reason: WeirError) -> None:
        self._state.stopped = True
        for call in self._state.calls:
            call.abort(reason)

    async def _drain(self, timeout: float) -> None:
        state = self._state
        try:
            with anyio.move_on_after(timeout + GRACE_S):
                while state.calls:
                    self._idle = asyncio.Event()
                    await self._idle.wait()
            await state.tasks.join(0 if state.calls else GRACE_S)
            state.home.retire()
            await state.home.tasks.join()
            if state.deps:
                state.deps.release()
                await state.deps.tasks.join()
        finally:
            self._finish()

    def _finish(self) -> None:
        state = self._state
        if self._timer:
            self._timer.cancel()
        for reader in state.readers or ():
            reader.close()
        state.stopped, state.on_idle = True, None
        state.artifacts._clear()
        self._on_closed(self.id)


def _held_by_caller() -> tuple[Ticket, ...]:
    call = running_call()
    return call.held if call else ()
