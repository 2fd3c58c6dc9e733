"""An app's sessions for callers who do not run them: what both HTTP and Python clients use."""

import math
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping
from contextlib import AsyncExitStack, nullcontext
from typing import Any, Self

import anyio
import msgspec
from msgspec.json import decode

from weir.bus import Bus, Question, _internal
from weir.bus._internal import Decision
from weir.bus.errors import Closed, ConfigError, MissingExtra, Overloaded
from weir.bus.lowlevel import Schema, encode

from ._commands.changes import Changes
from ._commands.notes import Notes, journal_of
from ._commands.records import (
    BATCH,
    FIRST_COMMAND,
    Ask,
    Cancel,
    Command,
    Decide,
    State,
    command_note,
    events_note,
    key_note,
)
from ._commands.snapshot import Snapshot, no_session
from ._commands.terms import Caller, Conflict, Forbidden, Terms, digest
from ._runners.local import LocalRunner
from ._runners.protocol import Runner

_MAX_RACES = 64
_MAX_LISTED = 1_000
_MAX_WAITING = 10_000
_QUIET_S = 15.0
_READY_S = 5.0
_ANYONE = Caller()


class Core:
    """All of `Service` but its HTTP API, which is built on this."""

    def __init__(
        self,
        bus: Bus,
        *,
        temporal: str | None = None,
        takeover: float = 10.0,
        pins: Mapping[str, Any] | None = None,
        budget: Mapping[str, float] | None = None,
        open_pins: Collection[str] = (),
        timeout: float | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> None:
        self._journal = journal_of(bus)
        self._actor = bus.actors[0]
        if not 1 <= takeover <= 3_600:
            raise ConfigError(f"takeover is {takeover!r}. Use from 1 to 3,600 seconds.")
        if timeout is not None:
            _internal.require_amount("timeout", timeout)
        _internal.check_budget(bus, budget)
        for name in open_pins:
            _internal.require_pin(bus, name)
        _internal.check_pins(bus, pins or {})
        self._bus = bus
        self._terms = Terms(self._actor.name, pins or {}, budget or {}, open_pins)
        self._timeout = timeout
        self._secret = Schema(self._actor.boundary.request).secret
        if self._secret and not self._journal._store.has_key:
            raise ConfigError(
                f"{self._actor.name} takes a secret, and the journal has no key to seal it with. "
                "Give one with Journal(key=...) or WEIR_JOURNAL_KEY."
            )
        self._temporal, self._takeover = temporal, takeover
        self._labels = labels or {}
        self._opened: AsyncExitStack | None = None
        self._draining = False
        self._runner: Runner
        self._changes: Changes

    async def start(
        self,
        request: object,
        *,
        caller: Caller = _ANYONE,
        idempotency_key: str | None = None,
        pins: Mapping[str, Any] | None = None,
        budget: Mapping[str, float] | None = None,
    ) -> State:
        """Begin a session with its first message. The same key gives the same session."""
        terms = self._terms
        id, allowed = terms.new_id(caller, idempotency_key), terms.pins_for(caller, pins or {})
        command = self._command(request, allowed)
        command.pins = decode(encode(allowed))
        command.budget = terms.budget_for(_internal.check_budget(self._bus, budget))
        notes = self._notes(id, caller, writing=True)
        earlier = await notes.one(FIRST_COMMAND, Ask) if idempotency_key is not None else None
        async with nullcontext() if earlier else self._runner.admit(id):
            first = {FIRST_COMMAND: encode(command)}
            if not (
                earlier or await self._journal._store.add_notes(id, first, secret=self._secret)
            ):
                earlier = await notes.one(FIRST_COMMAND, Ask)
            _require_same(earlier, command, pins or (), budget or ())
            await self._runner.notify(id)
        return await self._taken(notes, 1, 1)

    async def send(
        self,
        id: str,
        request: object,
        *,
        caller: Caller = _ANYONE,
        idempotency_key: str | None = None,
    ) -> State:
        """Another message, which is handled after those before it."""
        notes = self._notes(id, caller, writing=True)
        name = idempotency_key and key_note(digest(idempotency_key))

        async def compose(snapshot: Snapshot) -> Command | int:
            command = self._command(request, snapshot.first.pins)
            if name and (number := await notes.one(name, int)):
                _require_same(await notes.one(command_note(number), Ask), command, (), ())
                return number
            running = sum(entry.status == "running" for entry in snapshot.view.open.values())
            if running + len(snapshot.unread) > (limit := self._bus.limits.max_queued_turns):
                raise Overloaded(f"The session has {limit} messages in line. Wait for a reply.")
            return command

        async with self._runner.admit(id):
            number = await self._post(notes, compose, name or None, lambda: self._secret)
        return await self._taken(notes, number, number)

    async def answer(
        self,
        id: str,
        question: str,
        decision: Decision,
        value: object = None,
        *,
        note: str = "",
        caller: Caller = _ANYONE,
    ) -> State:
        """Give a person's answer. Returns the state of the message that asked."""
        notes = self._notes(id, caller, writing=True)
        if caller.access == "talk":
            raise Forbidden("This caller cannot answer questions. Wait for someone who can.")
        command, message, secret = Decide(question, decision, value, note, caller.name), 1, False
        command.check()

        async def compose(snapshot: Snapshot) -> Command:
            nonlocal message, secret
            asked = snapshot.pending(command)
            message, secret = snapshot.message_of(asked), asked.secret
            return command

        number = await self._post(notes, compose, None, lambda: secret)
        return await self._taken(notes, number, message)

    async def cancel(self, id: str, *, caller: Caller = _ANYONE) -> State:
        """Stop every message that has not ended. The session can still be sent others."""

        async def compose(snapshot: Snapshot) -> Command:
            return Cancel()

        notes = self._notes(id, caller, writing=True)
        number = await self._post(notes, compose, None, bool)
        return await self._taken(notes, number, None)

    async def state(
        self, id: str, message: int | None = None, *, caller: Caller = _ANYONE, wait: float = 0.0
    ) -> State:
        """By default the latest message's, after up to `wait` seconds for it to end or to wait."""
        notes = self._notes(id, caller)
        number = message or (await Snapshot.at(notes)).latest
        async for snapshot in self._snapshots(notes, number, wait):
            if (state := snapshot.state(number)).status not in ("queued", "running"):
                break
        return self._typed(state)

    async def events(
        self, id: str, *, caller: Caller = _ANYONE, after: int = 0
    ) -> AsyncIterator[tuple[int, dict[str, Any] | State | None]]:
        """Each event as plain data with its id, until the session rests, and last its `State`.

        It gives `None` when it has caught up or been quiet for a while, and nothing at all
        `after` the state.
        """
        notes, unread = self._notes(id, caller), max(after // BATCH, 1)
        async for snapshot in self._snapshots(notes, 1, math.inf):
            last = snapshot.view.batches
            for batch in range(unread, last + 1):
                events = await notes.one(events_note(batch), list[dict[str, Any]])
                for number, event in enumerate(events or (), batch * BATCH):
                    if number > after:
                        yield number, event
            unread = max(unread, last + 1)
            if snapshot.resting or snapshot.stall:
                if after != (end := last * BATCH + BATCH - 1):
                    yield end, await self.state(id, snapshot.latest, caller=caller)
                return
            yield after, None

    async def questions(self, *, caller: Caller = _ANYONE) -> list[Question]:
        """What waits for a person in the caller's sessions: the oldest 1,000."""
        self._require_open()
        return (await self._journal.questions(prefix=self._terms.prefix(caller)))[:_MAX_LISTED]

    async def _check(self) -> None:
        """Raise what keeps it from taking work, if anything does."""
        self._require_open(writing=True)
        with anyio.move_on_after(_READY_S):
            await self._journal._store.check()
            await self._runner.check()
            return
        raise Closed(f"The journal or Temporal gave no answer in {_READY_S:g} s. Check them.")

    async def drain(self) -> None:
        """Take no more work, let that in hand finish for a while, and end every wait."""
        if self._opened and not self._draining:
            self._draining = True
            try:
                await self._runner.stop()
            finally:
                await self._changes.close()

    async def __aenter__(self) -> Self:
        if self._opened:
            raise ConfigError("This service is already open. Open it once, and share it.")
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(self._journal)
            await self._journal._store.upgrade()
            if self._temporal is None:
                await stack.enter_async_context(self._bus)
            self._runner = self._new_runner()
            await self._runner.start()
            self._changes, self._draining = Changes(self._journal._store.updated), False
            self._opened = stack.pop_all()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        with anyio.CancelScope(shield=True):
            await self.drain()
            if opened := self._opened:
                self._opened = None
                await opened.aclose()

    def _new_runner(self) -> Runner:
        if self._temporal is None:
            prefix = self._terms.prefix(Caller(access="all"))
            return LocalRunner(self._bus, self._labels, prefix, self._takeover)
        try:
            from ._runners.temporal import TemporalRunner
        except ImportError as error:
            raise MissingExtra("temporal", error) from None

        return TemporalRunner(self._bus, self._temporal, self._takeover)

    def _require_open(self, *, writing: bool = False) -> None:
        if self._opened is None:
            raise Closed("The service is not open. Use it inside `async with service:`.")
        if writing and self._draining:
            raise Closed("The service is stopping. Try again in a moment.")

    def _notes(self, id: str, caller: Caller, *, writing: bool = False) -> Notes:
        self._require_open(writing=writing)
        if not (re.fullmatch("[0-9a-f]{40}", id) and id.startswith(self._terms.prefix(caller))):
            raise no_session(id)
        return Notes(self._journal, id)

    def _command(self, request: Any, pins: Mapping[str, Any]) -> Ask:
        _internal.check_request(self._bus, self._actor, request, pins)
        return Ask(msgspec.Raw(encode(request)), _internal.traceparent(), self._timeout)

    async def _post(
        self,
        notes: Notes,
        compose: Callable[[Snapshot], Awaitable[Command | int]],
        key: str | None,
        secret: Callable[[], bool],
    ) -> int:
        """`compose` gives the command for the session as it stands, or the number that it has."""
        for _ in range(_MAX_RACES):
            command = await compose(snapshot := await Snapshot.at(notes))
            number = (
                command if isinstance(command, int) else await snapshot.post(command, key, secret())
            )
            if number:
                await self._runner.notify(notes.session)
                return number
        raise Overloaded("Too many requests are writing to this session at once. Try again.")

    async def _taken(self, notes: Notes, command: int, message: int | None) -> State:
        # Temporal remembers a notification. Without it, only a taken command survives a crash.
        async for snapshot in self._snapshots(notes, 1, 0 if self._temporal else _QUIET_S):
            if self._temporal or snapshot.view.taken >= command or snapshot.stall:
                break
        else:
            raise Closed("The request is kept, but was not begun. Send it again with the same key.")
        message = message or snapshot.latest
        snapshot = snapshot if message == 1 else await Snapshot.at(notes, message)
        return self._typed(snapshot.state(message))

    def _typed(self, state: State) -> State:
        state.reply = _internal.typed_reply(self._actor, state.reply)
        return state

    async def _snapshots(
        self, notes: Notes, message: int, seconds: float
    ) -> AsyncIterator[Snapshot]:
        """One now, and another after each change or quiet spell."""
        id, deadline, seen = notes.session, anyio.current_time() + seconds, None
        snapshot = await Snapshot.at(notes, message)
        if caught_up := snapshot.stale:
            await self._runner.notify(id)
        elif snapshot.stall or not snapshot.resting:
            await self._runner.revive(id)
        yield snapshot
        while (left := deadline - anyio.current_time()) > 0 and not self._changes.closed:
            if self._changes.waiting >= _MAX_WAITING:
                raise Overloaded(f"{_MAX_WAITING:,} requests are waiting for sessions. Try again.")
            before, seen = seen, await self._changes.after(id, seen, min(left, _QUIET_S))
            snapshot = await Snapshot.at(notes, message)
            if snapshot.stale and not caught_up:
                caught_up = True
                await self._runner.notify(id)
            elif seen == before and left > _QUIET_S:
                await self._runner.revive(id)
            yield snapshot


def _require_same(
    earlier: Ask | None, command: Ask, pins: Collection[str], meters: Collection[str]
) -> None:
    """The service's own terms may have changed between the two."""

    def essence(ask: Ask) -> object:
        return decode(ask.request), [*map(ask.pins.get, pins)], [*map(ask.budget.get, meters)]

    if earlier and essence(earlier) != essence(command):
        raise Conflict("This idempotency key was used for another request. Use a new one.")
