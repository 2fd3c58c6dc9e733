"""The bus: an app's topology, its open sessions, and what they share."""

import asyncio
import inspect
import secrets
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Self, TypeVar, get_args

import anyio
import msgspec
from opentelemetry.metrics import MeterProvider
from opentelemetry.trace import TracerProvider

from .._app.actor import Actor, Callee
from .._app.checks import require_labels, require_loop, require_session_id
from .._app.limits import BusLimits
from .._app.scopes import Period, ScopeBudget, scope_id
from .._app.topology import Topology
from .._effects.turns import Turns
from .._messages.attachments import File
from .._messages.text import shorten
from .._replay.forking import Changes, Copy, Plan
from .._replay.format import Parts
from .._replay.resume import JournalledTurns, Replayed, ended_in_order, read_unfinished
from .._replay.store import Journal
from .._replay.writer import Writer
from .._runtime.frame import running_call
from .._runtime.instances import Instances
from .._runtime.records import StoredRecords
from .._runtime.resources import Factory
from .._runtime.state import BusState
from .._runtime.tasks import Tasks
from .._runtime.tracing import Observer, Recording, silent_observer
from ..errors import Closed, ConfigError, NotFound, Overloaded, WeirError
from ..events import Crashed, DeadLetter
from .open_session import BusHooks, OpenSession
from .scope import Scope
from .session import Session

Request = TypeVar("Request")
Reply = TypeVar("Reply")


class Bus:
    """Runs the given actors and all that they reach. Open it with `async with`.

    Building it checks the whole app, and raises `ConfigError` for a duplicate name or a type that
    cannot cross. `deps` takes a session's id and returns an async context manager, which yields
    the object, or tuple of objects, that `ctx.dep` finds by class. `on_escalate` is called when a
    stateful actor has run out of restarts.
    """

    def __init__(
        self,
        *entries: Callee,
        deps: Factory | None = None,
        limits: BusLimits | None = None,
        on_escalate: Callable[[Crashed], object] | None = None,
    ) -> None:
        limits = limits or BusLimits()
        self._state = BusState(
            Topology(entries), limits, deps, deque(maxlen=limits.max_dead_letters)
        )
        self._on_escalate = on_escalate
        self._sessions: dict[str, Session] = {}
        self._closers = Tasks()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._closer: asyncio.Task[None] | None = None
        self._journal: Journal | None = None
        self._writer: Writer | None = None
        self._resuming: dict[str, asyncio.Event] = {}

    @property
    def actors(self) -> tuple[Actor[Any, Any], ...]:
        """The actors that the bus was given, which are the ones that a session can ask."""
        return tuple(self._state.topology.host.routes)

    @property
    def open_sessions(self) -> int:
        return len(self._sessions)

    @property
    def dead_letters(self) -> tuple[DeadLetter, ...]:
        """The latest ones, up to `max_dead_letters`. `dead_letter_count` counts them all."""
        return tuple(self._state.dead_letters)

    @property
    def dead_letter_count(self) -> int:
        return self._state.dead_letter_count

    @property
    def limits(self) -> BusLimits:
        return self._state.limits

    def with_journal(self, journal: Journal) -> Self:
        """Record every session in a `weir.journal.Journal`, which opens and closes with the bus."""
        if self._loop is not None:
            raise ConfigError("This bus is already open. Give it its journal before that.")
        if not hasattr(journal, "_store"):
            raise ConfigError(f"{journal!r} is not a journal. Use weir.journal.Journal(path).")
        self._journal, self._state.records = journal, StoredRecords(journal._store)
        return self

    def with_scope(
        self, name: str, *, budget: Mapping[str, float] | None = None, per: Period = "month"
    ) -> Self:
        """Declare the pin `name` as a scope, of which each value may spend `budget` in a period.

        Periods go by the calendar, in UTC. Work on those meters is refused if the pin is not set.
        """
        topology = self._state.topology
        if self._loop is not None:
            raise ConfigError("This bus is already open. Declare its scopes before that.")
        if per not in get_args(Period):
            raise ConfigError(f"per is {per!r}. Use one of: {', '.join(get_args(Period))}.")
        limits = topology.checked_budget(budget)
        topology.declare_scope(name)
        if limits and name in topology.scope_budgets:
            raise ConfigError(f"The scope {name} has a budget already. Give all its meters in one.")
        if limits:
            topology.scope_budgets[name] = ScopeBudget(limits, per)
        return self

    def scope(self, name: str, value: object) -> Scope:
        """The budget, memory and `once` keys of one tenant, as in `bus.scope("tenant", "acme")`.

        It can be used while the journal is open: with this bus, a `Service`, or by itself.
        """
        self._state.topology.require_scope(name)
        checked = self._state.topology.checked_pins({name: value})[name]
        return Scope(scope_id(name, checked), self._state, open_sessions=self._sessions)

    def provide(self, *objects: object, override: bool = False) -> Self:
        """Share objects with every session, for `ctx.dep`. The latest of a class wins.

        A session's own dependencies come before them, unless they `override` those.
        """
        for provided in objects:
            if check := getattr(type(provided), "_check_against", None):  # as `Models` has
                check(provided, self._state.topology.actors)
        if override:
            self._state.overrides = (*reversed(objects), *self._state.overrides)
        else:
            self._state.provided = (*reversed(objects), *self._state.provided)
        return self

    def observe(
        self,
        tracer_provider: TracerProvider | None = None,
        meter_provider: MeterProvider | None = None,
        *,
        record: Recording = "payloads",
    ) -> Self:
        """Report to these providers, in place of OpenTelemetry's global ones.

        Spans `record` each message's payload, only its digest, or with "prompts" also what models
        and tools were sent and gave back.
        """
        self._state.observer = Observer(tracer_provider, meter_provider, record)
        return self

    def session(
        self,
        id: str | None = None,
        *,
        pins: Mapping[str, Any] | None = None,
        budget: Mapping[str, float] | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> Session:
        """Open a session, which lasts until it is closed or has been idle too long.

        Raises `Overloaded` at `max_sessions`. Left out, the id is random and hard to guess.
        A journal lists the session with its `labels`.
        """
        if id is not None:
            require_session_id(id)
        if id in self._sessions and self._sessions[id].closed:
            raise Overloaded(f"Session {id} is still closing. Try again in a moment.")
        if id in self._sessions or id in self._resuming:
            raise ConfigError(f"Session {id} exists. Use bus.find(id), or choose another id.")
        if labels:
            require_labels(labels)
        return self._open(id, pins, budget, lasting=True, labels=labels)

    async def resume(self, id: str, *, restart: bool = False, buffer: int = 1_000) -> Session:
        """Take a session over from the journal, unless it is open here, and carry on its turns.

        Any other process that has it is fenced off. `session.turns` has the handles. With
        `restart`, an unfinished turn begins anew, and keeps only the effects that it finished.
        Raises `NotFound` if the journal has no such session.
        """
        return await self._resume(id, restart, buffer, None)

    async def replay(self, id: str) -> list[Replayed]:
        """Run a session's ended turns again, with the result of every step from the journal.

        No model or tool is called, and nothing is written.
        """
        parts = Parts(id, await self._require_journal(id).store.read(id, None))
        if not (ended := ended_in_order(turns := parts.turns())):
            raise ConfigError(f"Session {id} has no turn that has ended. Resume it first.")
        async with self._offline(id, parts, None) as offline:
            return [await offline.replay(number, *turns[number]) for number in ended]

    async def fork(
        self,
        id: str,
        *,
        at: int | str | None = None,
        request: object = None,
        pins: Mapping[str, Any] | None = None,
        model: str | None = None,
        instructions: Mapping[str, str] | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> Session:
        """Copy a recorded session up to `at`, and carry on live under a new id.

        `at` is a turn's number, by default the last, or the path of a step. A turn can have another
        `request`. From there on `pins` hold, the agents use the `model` that has this id in the
        bus's `Models`, and those named in `instructions` get that text in place of their own.

        The original is untouched, and each irreversible call of the fork waits for an approval.
        `session.turns[-1]` is the turn that goes on.
        """
        self._require_room()
        changes = Changes(at, request, pins or {}, model, instructions or {}, labels or {})
        copy = await self._copy(id, secrets.token_hex(16), changes)
        await copy.write(self._require_journal(id).store)
        return await self.resume(copy.id)

    def find(self, id: str) -> Session:
        """A session that is open here. Raises `NotFound`."""
        session = self._sessions.get(id)
        if session is None or session.closed:
            raise NotFound(
                f"There is no open session {shorten(repr(id), 60)}. It was closed, or has expired. "
                "Open another."
            )
        return session

    async def ask(
        self,
        actor: Actor[Request, Reply],
        request: Request | msgspec.Raw,
        *,
        timeout: float | None = None,
        pins: Mapping[str, Any] | None = None,
        budget: Mapping[str, float] | None = None,
        attachments: Sequence[File] = (),
    ) -> Reply:
        """A session of one question. What it told other actors drains, within its deadline."""
        session, limits = self._open(None, pins, budget, lasting=False), self._state.limits
        began, drain = session._state.loop.time(), limits.drain_timeout
        try:
            return await session.ask(actor, request, timeout=timeout, attachments=attachments)
        except asyncio.CancelledError:
            drain = 0
            raise
        finally:
            allowed = timeout if isinstance(timeout, int | float) else limits.timeout
            left = max(0, began + allowed - session._state.loop.time())
            with anyio.CancelScope(shield=not drain):
                await session.close(timeout=min(drain, left))

    async def close(self, *, timeout: float | None = None) -> None:
        """Close every session as `Session.close` does, then stop the shared actors.

        Any task on the bus's event loop can call it. Cancelling the wait does not stop the closing,
        and the bus's own handlers do not wait.
        """
        if self._loop is None:
            return
        require_loop(self._loop)
        for session in list(self._sessions.values()):
            session._opened.begin_closing(timeout)
        self._closer = self._closer or self._closers.spawn(self._drain(), "closing the bus")
        if not ((call := running_call()) and call.frame.session.bus is self._state):
            await asyncio.wait([self._closer])

    async def __aenter__(self) -> Self:
        if self._loop is not None:
            raise ConfigError("This bus is already open. Open it once, and share it.")
        try:
            self._loop = asyncio.get_running_loop()
        except RuntimeError:
            raise ConfigError("Weir needs asyncio. Run it on that backend, not on Trio.") from None
        try:
            self._writer = (
                Writer(await self._journal._store.__aenter__()) if self._journal else None
            )
        except BaseException:
            self._loop = None
            raise
        return self

    async def __aexit__(self, error: type[BaseException] | None, *_: object) -> None:
        if error is None or issubclass(error, Exception):
            await self.close()
        else:
            with anyio.CancelScope(shield=True):
                await self.close(timeout=0)

    def _require_open(self) -> None:
        if self._loop is None or self._closer:
            raise Closed("The bus is not open. Use it inside `async with Bus(...) as bus:`.")
        require_loop(self._loop)

    def _require_room(self) -> None:
        self._require_open()
        if len(self._sessions) >= (limit := self._state.limits.max_sessions):
            raise Overloaded(
                f"{limit} sessions are open, which is max_sessions. "
                "Try again later, close some, or raise the limit."
            )

    def _require_journal(self, id: str) -> Writer:
        self._require_open()
        require_session_id(id)
        if self._writer is None:
            raise ConfigError("This bus keeps no journal. Use Bus(...).with_journal(journal).")
        return self._writer

    async def _resume(self, id: str, restart: bool, buffer: int, attempt: int | None) -> Session:
        writer = self._require_journal(id)
        while (session := self._sessions.get(id)) or id in self._resuming:
            if session is None:
                await self._resuming[id].wait()
            elif session.closed:
                await session.close()
            else:
                await _journalled(session).go_on(restart)
                return session
        self._require_room()
        self._resuming[id] = done = asyncio.Event()
        try:
            owner = secrets.token_hex(16)
            info = await writer.store.claim(id, owner, attempt)
            parts = await read_unfinished(writer.store, id)
            session = self._open(id, None, None, lasting=True)
        finally:
            del self._resuming[id]
            done.set()
        try:
            _journalled(session).carry_on(owner, info, parts, restart, buffer)
        except WeirError:
            await session.close(timeout=0)
            raise
        return session

    async def _copy(self, id: str, new_id: str, changes: Changes) -> Copy:
        parts = Parts(id, await self._require_journal(id).store.read(id, None))
        plan = Plan(id, parts, changes, self._state)
        async with self._offline(id, parts, silent_observer()) as offline:
            return await plan.copy_as(new_id, offline)

    @asynccontextmanager
    async def _offline(
        self, id: str, parts: Parts, observer: Observer | None
    ) -> AsyncIterator[JournalledTurns]:
        """With an `observer` of its own, the replay leaves no span, metric or dead letter here."""
        state = self._state
        if observer:
            state = replace(state, observer=observer, dead_letters=deque(maxlen=0))
        async with self._open(id, None, None, lasting=True, offline=state) as session:
            (turns := _journalled(session)).prepare_replay(parts)
            yield turns

    def _open(
        self,
        id: str | None,
        pins: Mapping[str, Any] | None,
        budget: Mapping[str, float] | None,
        *,
        lasting: bool,
        labels: Mapping[str, str] | None = None,
        offline: BusState | None = None,
    ) -> Session:
        self._require_room()
        id = id or secrets.token_hex(16)
        key = f"replay {secrets.token_hex(8)}" if offline else id  # the original may be open too
        writer, closed = None if offline else self._writer, partial(self._sessions.pop, key)
        turns = partial(JournalledTurns, writer=writer, labels=labels) if self._writer else Turns
        hooks = BusHooks(self._closers, self._escalated, closed)
        opened = OpenSession(id, offline or self._state, pins, budget, lasting, turns, hooks)
        self._sessions[key] = Session(opened)
        return self._sessions[key]

    def _escalated(self, crash: Crashed) -> None:
        self._state.instances.tasks.spawn(self._escalate(crash), "on_escalate")

    async def _escalate(self, crash: Crashed) -> None:
        if self._on_escalate and inspect.isawaitable(result := self._on_escalate(crash)):
            await result

    async def _drain(self) -> None:
        try:
            if closers := [c for s in self._sessions.values() if (c := s._opened.closer)]:
                await asyncio.wait(closers)
            self._state.instances.retire()
            await self._state.instances.tasks.join()
            await self._state.records.drain()
            if self._writer:
                await self._writer.drain()
                await self._writer.store.__aexit__(None, None, None)
        finally:
            self._state.instances = Instances()
            self._loop = self._closer = self._writer = None


def _journalled(session: Session) -> JournalledTurns:
    assert isinstance(session._turns, JournalledTurns)
    return session._turns
