"""A bus's open sessions and its journal writer, from the opening of the bus to its closing."""

import asyncio
import inspect
import secrets
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from .._app.checks import require_loop, require_session_id
from .._effects.turns import Turns
from .._replay.resume import JournalledTurns
from .._replay.store import Journal, Store
from .._replay.writer import Writer
from .._runtime.frame import running_call
from .._runtime.instances import Instances
from .._runtime.state import BusState
from .._runtime.tasks import Tasks
from ..errors import Closed, ConfigError, Overloaded
from ..events import Crashed
from .open_session import BusHooks, OpenSession
from .session import Session


class SessionRegistry:
    """The running part of a `Bus`. It can be opened again after it has closed."""

    def __init__(self, state: BusState, on_escalate: Callable[[Crashed], object] | None) -> None:
        self.state = state
        self.sessions: dict[str, Session] = {}
        self.resuming: dict[str, asyncio.Event] = {}
        """The ids of the sessions that are being read from the journal. Each event is set after."""
        self._on_escalate = on_escalate
        self._closers = Tasks()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._closer: asyncio.Task[None] | None = None
        self._writer: Writer | None = None

    @property
    def is_open(self) -> bool:
        return self._loop is not None

    async def open(self, journal: Journal | None) -> None:
        if self._loop is not None:
            raise ConfigError("This bus is already open. Open it once, and share it.")
        try:
            self._loop = asyncio.get_running_loop()
        except RuntimeError:
            raise ConfigError("Weir needs asyncio. Run it on that backend, not on Trio.") from None
        try:
            self._writer = Writer(await journal._store.__aenter__()) if journal else None
        except BaseException:
            self._loop = None
            raise

    async def close(self, timeout: float | None) -> None:
        if self._loop is None:
            return
        require_loop(self._loop)
        for session in list(self.sessions.values()):
            session._opened.begin_closing(timeout)
        self._closer = self._closer or self._closers.spawn(self._drain(), "closing the bus")
        # The closing waits for the bus's handlers, so a handler must not wait for the closing.
        if not ((call := running_call()) and call.frame.session.bus is self.state):
            await asyncio.wait([self._closer])

    def open_session(
        self,
        id: str | None,
        pins: Mapping[str, Any] | None,
        budget: Mapping[str, float] | None,
        *,
        lasting: bool,
        labels: Mapping[str, str] | None = None,
        offline: BusState | None = None,
    ) -> Session:
        """With `offline`, the session is for a replay. It runs on that state and writes nothing."""
        self.require_room()
        id = id or secrets.token_hex(16)
        # A replay has a key of its own, because the session that it replays may be open too.
        key = f"replay {secrets.token_hex(8)}" if offline else id
        writer, closed = None if offline else self._writer, partial(self.sessions.pop, key)
        turns = partial(JournalledTurns, writer=writer, labels=labels) if self._writer else Turns
        hooks = BusHooks(self._closers, self._escalated, closed)
        opened = OpenSession(id, offline or self.state, pins, budget, lasting, turns, hooks)
        self.sessions[key] = Session(opened)
        return self.sessions[key]

    def require_unused(self, id: str) -> None:
        require_session_id(id)
        if id in self.sessions and self.sessions[id].closed:
            raise Overloaded(f"Session {id} is still closing. Try again in a moment.")
        if id in self.sessions or id in self.resuming:
            raise ConfigError(f"Session {id} exists. Use bus.find(id), or choose another id.")

    def require_room(self) -> None:
        self._require_open()
        if len(self.sessions) >= (limit := self.state.limits.max_sessions):
            raise Overloaded(
                f"{limit} sessions are open, which is max_sessions. "
                "Try again later, close some, or raise the limit."
            )

    def store_for(self, id: str) -> Store:
        """The journal's store, after checking that the bus is open and that `id` is well formed."""
        self._require_open()
        require_session_id(id)
        if self._writer is None:
            raise ConfigError("This bus keeps no journal. Use Bus(...).with_journal(journal).")
        return self._writer.store

    def _require_open(self) -> None:
        if self._loop is None or self._closer:
            raise Closed("The bus is not open. Use it inside `async with Bus(...) as bus:`.")
        require_loop(self._loop)

    def _escalated(self, crash: Crashed) -> None:
        self.state.instances.tasks.spawn(self._escalate(crash), "on_escalate")

    async def _escalate(self, crash: Crashed) -> None:
        if self._on_escalate and inspect.isawaitable(result := self._on_escalate(crash)):
            await result

    async def _drain(self) -> None:
        try:
            if closers := [c for s in self.sessions.values() if (c := s._opened.closer)]:
                await asyncio.wait(closers)
            self.state.instances.retire()
            await self.state.instances.tasks.join()
            await self.state.records.drain()
            if self._writer:
                await self._writer.drain()
                await self._writer.store.__aexit__(None, None, None)
        finally:
            self.state.instances = Instances()
            self._loop = self._closer = self._writer = None
