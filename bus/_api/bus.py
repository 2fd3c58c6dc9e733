"""The bus: an app's topology, its open sessions, and what they share."""

import asyncio
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, TypeVar, get_args

import anyio
import msgspec
from opentelemetry.metrics import MeterProvider
from opentelemetry.trace import TracerProvider

from .._app.actor import Actor, Callee
from .._app.checks import require_labels
from .._app.limits import BusLimits
from .._app.scopes import Period, ScopeBudget, scope_id
from .._app.topology import Topology
from .._messages.attachments import File
from .._messages.text import shorten
from .._replay.forking import Changes
from .._replay.resume import Replayed
from .._replay.store import Journal
from .._runtime.records import StoredRecords
from .._runtime.resources import Factory
from .._runtime.state import BusState
from .._runtime.tracing import Observer, Recording
from ..errors import ConfigError, NotFound
from ..events import Crashed, DeadLetter
from . import recorded
from .registry import SessionRegistry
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
        self._registry = SessionRegistry(self._state, on_escalate)
        self._journal: Journal | None = None

    @property
    def actors(self) -> tuple[Actor[Any, Any], ...]:
        """The actors that the bus was given, which are the ones that a session can ask."""
        return tuple(self._state.topology.host.routes)

    @property
    def open_sessions(self) -> int:
        return len(self._registry.sessions)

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
        if self._registry.is_open:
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
        if self._registry.is_open:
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
        return Scope(scope_id(name, checked), self._state, open_sessions=self._registry.sessions)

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
            self._registry.require_unused(id)
        if labels:
            require_labels(labels)
        return self._registry.open_session(id, pins, budget, lasting=True, labels=labels)

    async def resume(self, id: str, *, restart: bool = False, buffer: int = 1_000) -> Session:
        """Take a session over from the journal, unless it is open here, and carry on its turns.

        Any other process that has it is fenced off. `session.turns` has the handles. With
        `restart`, an unfinished turn begins anew, and keeps only the effects that it finished.
        Raises `NotFound` if the journal has no such session.
        """
        return await recorded.resume(self._registry, id, restart, buffer, None)

    async def replay(self, id: str) -> list[Replayed]:
        """Run a session's ended turns again, with the result of every step from the journal.

        No model or tool is called, and nothing is written.
        """
        return await recorded.replay(self._registry, id)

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
        changes = Changes(at, request, pins or {}, model, instructions or {}, labels or {})
        return await self.resume(await recorded.write_fork(self._registry, id, changes))

    def find(self, id: str) -> Session:
        """A session that is open here. Raises `NotFound`."""
        session = self._registry.sessions.get(id)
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
        session = self._registry.open_session(None, pins, budget, lasting=False)
        limits = self._state.limits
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
        await self._registry.close(timeout)

    async def __aenter__(self) -> Self:
        await self._registry.open(self._journal)
        return self

    async def __aexit__(self, error: type[BaseException] | None, *_: object) -> None:
        if error is None or issubclass(error, Exception):
            await self.close()
        else:
            with anyio.CancelScope(shield=True):
                await self.close(timeout=0)
