"""The `Bus`, which checks an app, runs it, and opens its sessions."""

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
    """Runs the given actors and all that they can reach. Open it with `async with`.

    Args:
        *entries: The actors that a session can ask, and the topics that it can publish to. An actor
            can be given with tighter caps, as `actor.capped(...)`.
        deps: A function that gives each session its own live objects. It takes the session's id and
            returns an async context manager, which yields the object, or tuple of objects, that
            `ctx.dep` finds by class. With `None`, sessions have none of their own.
        limits: The bus's timeouts and bounds. `None` means the defaults of `BusLimits`.
        on_escalate: A function, sync or async, that is called with the `Crashed` event when a
            stateful actor has run out of restarts.

    Raises:
        ConfigError: The app is set up wrongly, as with a duplicate name or a type that cannot cross
            a boundary. The whole app is checked when the bus is built.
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
        """The number of open sessions, including any that are still closing."""
        return len(self._registry.sessions)

    @property
    def dead_letters(self) -> tuple[DeadLetter, ...]:
        """The latest told or published messages that failed, up to `max_dead_letters`."""
        return tuple(self._state.dead_letters)

    @property
    def dead_letter_count(self) -> int:
        """The number of dead letters so far, including those that are too old to be kept."""
        return self._state.dead_letter_count

    @property
    def limits(self) -> BusLimits:
        """The bus's timeouts and bounds."""
        return self._state.limits

    def with_journal(self, journal: Journal) -> Self:
        """Record every session in a `weir.journal.Journal`, and return the bus.

        Call it before the bus is opened. The journal opens and closes with the bus.
        """
        if self._registry.is_open:
            raise ConfigError("This bus is already open. Give it its journal before that.")
        if not hasattr(journal, "_store"):
            raise ConfigError(f"{journal!r} is not a journal. Use weir.journal.Journal(path).")
        self._journal, self._state.records = journal, StoredRecords(journal._store)
        return self

    def with_scope(
        self, name: str, *, budget: Mapping[str, float] | None = None, per: Period = "month"
    ) -> Self:
        """Declare a pin as a scope, such as a tenant, and return the bus.

        Each value of the pin has its own budget, memory and `once` keys, which outlive a session.
        Call it before the bus is opened.

        Args:
            name: The name of the pin.
            budget: What each value may spend in a period, by meter. Work on those meters is refused
                if the pin is not set. `None` sets no budget.
            per: The period, which is `"hour"`, `"day"`, `"week"` or `"month"`. Periods go by the
                calendar, in UTC.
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
        """Return the records of one value of a scope, as in `bus.scope("tenant", "acme")`.

        With a journal, the result can be used whenever the journal is open, whether this bus, a
        `Service` or your own code has opened it.
        """
        self._state.topology.require_scope(name)
        checked = self._state.topology.checked_pins({name: value})[name]
        return Scope(scope_id(name, checked), self._state, open_sessions=self._registry.sessions)

    def provide(self, *objects: object, override: bool = False) -> Self:
        """Share objects with every session, for `ctx.dep` to find, and return the bus.

        Args:
            *objects: The objects. Of several that have the same class, the latest is found.
            override: Whether they are found before a session's own dependencies, and not after.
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
        """Choose where spans and metrics go, and what the spans hold. Returns the bus.

        Args:
            tracer_provider: Where spans go. `None` means OpenTelemetry's global provider.
            meter_provider: Where metrics go. `None` means OpenTelemetry's global provider.
            record: With `"payloads"`, a span holds its message, and with `"digests"` only a hash of
                it. `"prompts"` adds to the payloads what models and tools were sent and gave back.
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
        """Open a session, which lasts until it is closed or has been idle for `idle_timeout`.

        Args:
            id: From 1 to 128 ASCII characters, with no spaces. With `None`, the id is random and
                hard to guess.
            pins: The values of pins, by name, for the whole session.
            budget: The most that the whole session may spend, by meter. `None` sets no limit.
            labels: Names and values of text, with which a journal lists the session.

        Raises:
            ConfigError: A session with this id is open, or a pin or a meter is not declared.
            Overloaded: `max_sessions` are open, or a session with this id is still closing.
        """
        if id is not None:
            self._registry.require_unused(id)
        if labels:
            require_labels(labels)
        return self._registry.open_session(id, pins, budget, lasting=True, labels=labels)

    async def resume(self, id: str, *, restart: bool = False, buffer: int = 1_000) -> Session:
        """Take a session over from the journal, and carry on its unfinished turns.

        Any other process that has the session is fenced off. If the session is already open here,
        that one is returned, and its stopped turns are carried on. `session.turns` has the handles
        of the turns.

        Args:
            id: The id of the session.
            restart: Whether an unfinished turn begins anew, keeping only the effects that it
                finished. This is the way past `Diverged`.
            buffer: How many unread events each resumed turn keeps before it drops the oldest.

        Raises:
            NotFound: The journal has no such session.
            ConfigError: The bus has no journal, or lacks the actor of an unfinished turn.
        """
        return await recorded.resume(self._registry, id, restart, buffer, None)

    async def replay(self, id: str) -> list[Replayed]:
        """Run a session's ended turns again, taking the result of every step from the journal.

        No model or tool is called, and nothing is written. The turns come back in the order in
        which they ended.

        Raises:
            NotFound: The journal has no such session.
            ConfigError: The bus has no journal, or no turn of the session has ended.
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
        """Copy a recorded session up to a turn or a step, and carry on live under a new id.

        The original is untouched, and each irreversible call of the fork waits for an approval.
        `session.turns[-1]` is the turn that goes on.

        Args:
            id: The id of the session to copy.
            at: The number of the turn to run again, or the path of the first step to run again.
                `None` means the start of the last turn.
            request: A new request for that turn, which needs a fork at the turn's start. `None`
                keeps the recorded request.
            pins: Pins to set or replace from that point on.
            model: The id of a model in the bus's `Models`, for the agents to use from that point
                on. `None` leaves their models as they are.
            instructions: New instructions for agents, by name, in place of their own.
            labels: The fork's labels in the journal. The label `fork_of` is added, with `id`.

        Raises:
            NotFound: The journal has no such session, turn or step.
            Diverged: The code departs from the record before that point. Nothing is stored.
        """
        changes = Changes(at, request, pins or {}, model, instructions or {}, labels or {})
        return await self.resume(await recorded.write_fork(self._registry, id, changes))

    def find(self, id: str) -> Session:
        """Return the session with this id that is open on this bus, or raise `NotFound`."""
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
        """Send one request in a session of its own, and return the reply.

        The session closes afterwards. Messages that it told other actors get until the deadline to
        be handled, and at most `drain_timeout`. Cancelling the call cancels all of the work.

        Args:
            actor: One of the actors that the bus was given.
            request: The request, or its JSON as a `msgspec.Raw`.
            timeout: The seconds to allow. `None` means `BusLimits.timeout`.
            pins: The values of pins, by name.
            budget: The most that the work may spend, by meter. `None` sets no limit.
            attachments: Images or PDFs to send with the request.

        Raises:
            Waiting: The work needs a person. To answer, use `bus.session`, or a journal.
            WeirError: The request was refused, or the work failed.
        """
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

        Any task on the bus's event loop can call it. Cancelling the call does not stop the closing.
        Called from one of the bus's own handlers, it begins the closing and returns at once.

        Args:
            timeout: The seconds that running work gets before it is cancelled. `None` means
                `BusLimits.drain_timeout`.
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
