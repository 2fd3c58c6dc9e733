"""One user's work: turns in order, with state that lasts until the session closes."""

import asyncio
import contextvars
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, Self, TypeVar

import anyio
import msgspec

from . import _answers, _detached
from ._actor import Actor, Topic
from ._artifacts import Artifacts
from ._budget import Meters
from ._call import running_call
from ._checks import require_amount, require_loop
from ._context import Context
from ._durable.loading import read_turn
from ._durable.log import Log
from ._durable.run import KeptRun
from ._durable.writer import Writer
from ._errors import ActorDown, Cancelled, Closed, ConfigError, NotFound, WeirError
from ._events import Crashed, EventStream
from ._frame import Frame
from ._home import Home
from ._mailbox import Mailbox, Ticket
from ._questions import Question
from ._resources import Held, Resource
from ._run import Run
from ._secrets import Secrets
from ._state import BusState, SessionState
from ._tasks import GRACE_S, Tasks
from ._topology import Route
from ._turn import Turn

T = TypeVar("T")
Request = TypeVar("Request")
Reply = TypeVar("Reply")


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
        on_closed: Callable[[], object],
    ) -> None:
        self.id = id
        secrets = Secrets()
        deps = Resource("The session's dependencies", partial(bus.deps, id)) if bus.deps else None
        remedy = "Wait for a reply before sending more."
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
            Mailbox(f"session {id}", 1, bus.limits.max_queued_turns, remedy),
        )
        self._closers = closers
        self._on_crash = on_crash
        self._on_closed = on_closed
        self._closer: asyncio.Task[None] | None = None
        self._drain_ends = math.inf
        self._idle: asyncio.Event | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._fell_idle()

    @property
    def closed(self) -> bool:
        """Whether it has stopped taking turns."""
        return self._state.closing

    @property
    def pins(self) -> Mapping[str, Any]:
        return {**self._state.default_pins, **self._state.pins}

    @property
    def spent(self) -> Mapping[str, float]:
        return dict(self._state.meters.spent)

    @property
    def artifacts(self) -> Artifacts:
        return self._state.artifacts

    @property
    def questions(self) -> tuple[Question, ...]:
        """All that waits for a person."""
        return self._state.ledger.questions

    @property
    def turns(self) -> tuple[Turn[Any], ...]:
        """The last turn to have ended, and then those that have not."""
        state = self._state
        return (*filter(None, [state.latest]), *(run.turn for run in state.unfinished.values()))

    def pin(self, **pins: Any) -> None:
        """Set or replace pins, for every message delivered from now on."""
        self._state.pins.update(self._state.bus.topology.checked_pins(pins))
        if self._state.log:
            self._state.log.pins_changed()

    async def turn(self, number: int) -> Turn[Any]:
        """One of `turns`, or an earlier one from the journal."""
        held = next((turn for turn in self.turns if turn.number == number), None)
        if found := held or await read_turn(self._state, number):
            return found
        raise NotFound(f"Session {self.id} has no turn {number!r}. Only a journal keeps old ones.")

    def note(self, name: str, data: bytes) -> None:
        """Keep something of the host's in the journal, where any process can read it.

        It is written together with whatever the session does before the next `await`.
        """
        if self._state.log is None:
            raise ConfigError("A note needs a journal. Use Bus(...).with_journal(journal).")
        self._state.log.put(f"note {name}", data)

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
        """Take a turn, after those sent before it. Cancelling the caller cancels the turn.

        Raises `Waiting` if the turn can go no further without a person.
        """
        run = self._new_run(pins, budget)
        run.asker = running_call()
        run.start(actor, request, timeout)
        turn: Turn[Reply] = run.turn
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
        run = self._new_run(pins, budget)
        run.buffer = buffer
        run.listen()
        try:
            run.start(actor, request, timeout)
        except WeirError:
            run.turn.events.close()
            raise
        return run.turn

    async def tell(self, actor: Actor[Request, Any], message: Request) -> None:
        """As `Context.tell`. It waits behind turns only under a journal, where it is one."""
        if self._state.log:
            KeptRun(self._open_turn()).tell(actor, message, None, None)
            await self._state.log.flush()
        else:
            await _detached.tell(self._open_turn(), actor, message, Context, _held_by_caller())

    async def publish(self, topic: Topic[Request], message: Request) -> int:
        """As `Context.publish`, for a topic given to the bus."""

        async def as_a_turn(frame: Frame, route: Route, message: object) -> None:
            KeptRun(self._open_turn()).tell(route.node.actor, message, route, topic.name)

        log = self._state.log
        forward = as_a_turn if log else _detached.by_telling(Context, _held_by_caller())
        reached = await _detached.publish(self._open_turn(), topic, message, forward)
        if log:
            await log.flush()
        return reached

    async def approve(self, id: str, *, by: str = "") -> Turn[Any]:
        """Agree to what the question with this id shows. Returns the turn, which goes on."""
        return await self._say(id, "approve", True, None, by)

    async def answer(self, id: str, value: object, *, by: str = "") -> Turn[Any]:
        """Reply to an actor's question. If `value` is of the wrong type, it is asked again."""
        return await self._say(id, "answer", True, value, by)

    async def deny(self, id: str, note: str = "", *, by: str = "") -> Turn[Any]:
        """Refuse an approval or a question. Whoever asked gets `Denied`, with the `note`."""
        return await self._say(id, "deny", False, None, by, note)

    async def settle(
        self, id: str, *, happened: bool, result: object = None, by: str = ""
    ) -> Turn[Any]:
        """Say whether an effect in doubt took place. `result` is what it would have returned."""
        return await self._say(id, "settle", happened, result, by)

    def events(self, *, buffer: int = 1_000) -> EventStream:
        """Every event from now until the session closes. Past `buffer`, the oldest are missed."""
        self._require_open()
        return self._state.reader(buffer, None)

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
        if self._state.closing:
            if self._state.log and (failure := self._state.log.failure):
                raise type(failure)(*failure.args)
            raise Closed(f"Session {self.id} is closed. Open another with bus.session().")

    def _open_turn(
        self, pins: Mapping[str, Any] | None = None, budget: Mapping[str, float] | None = None
    ) -> Frame:
        self._require_open()
        frame = self._state.turn_frame(self._state.turns_taken + 1, pins, budget)
        self._state.turns_taken += 1
        return frame

    def _new_run(self, pins: Mapping[str, Any] | None, budget: Mapping[str, float] | None) -> Run:
        return (KeptRun if self._state.log else Run)(self._open_turn(pins, budget))

    async def _say(
        self, id: str, verb: str, granted: bool, value: object, by: str, note: str = ""
    ) -> Turn[Any]:
        self._require_open()
        return await _answers.give(self._state, id, verb, granted, value, by, note)

    def _keep(self, writer: Writer | None, labels: Mapping[str, str] | None) -> None:
        def stop(error: WeirError) -> None:
            self._begin_closing(0, error)
            self._abort(error)

        self._state.log = log = Log(self._state, writer, stop, labels)
        self._state.artifacts._on_put = log.stored

    def _crashed(self, crash: Crashed, ctx: Context) -> None:
        self._on_crash(crash, ctx)
        if crash.escalated:
            why = f"the session was closed because {ctx.actor} kept crashing. Open another."
            self._begin_closing(0, ActorDown(why))

    def _fell_idle(self) -> None:
        if self._idle:
            self._idle.set()
        if self._state.closing and self._state.calls:
            self._abort(Cancelled("the session was closed while it waited for a person."))
        elif self._state.lasting and not self._state.closing:
            self._set_timer(self._state.bus.limits.idle_timeout, self._expire)

    def _expire(self) -> None:
        if self._state.idle:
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
        first, self._state.closing = not self._state.closing, True
        # A second close can bring the end of the drain forward, but not put it off.
        if state.calls and state.loop.time() + timeout < self._drain_ends:
            self._drain_ends = state.loop.time() + timeout
            why = reason or Cancelled("the session was closed before the work finished.")
            self._set_timer(timeout, lambda: self._abort(why))
        if not first:
            return
        if state.calls:
            state.check_idle()
        elif not state.log:
            state.home.retire()
        if state.calls or state.home.tasks or state.deps or state.log:
            self._closer = self._closers.spawn(self._drain(timeout), f"closing session {self.id}")
        else:
            self._finish()

    def _abort(self, reason: WeirError) -> None:
        self._state.stopped = True
        for run in self._state.unfinished.values():
            run.interrupt(reason)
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
            if state.log:
                with suppress(WeirError):  # it has been logged, and the turns have failed with it
                    await state.log.flush()
            state.home.retire()
            await state.home.tasks.join()
            if state.deps:
                state.deps.release()
                await state.deps.tasks.join()
        finally:
            self._finish()

    def _finish(self) -> None:
        state = self._state
        for timer in filter(None, (self._timer, *state.alarms.values())):
            timer.cancel()
        for reader in state.readers or ():
            reader.close()
        state.stopped, state.on_idle = True, None
        state.artifacts._clear()
        self._on_closed()


def _held_by_caller() -> tuple[Ticket, ...]:
    call = running_call()
    return call.held if call else ()
