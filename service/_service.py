"""An app's sessions for callers who do not run them: what both HTTP and Python clients use."""

import math
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping
from contextlib import AsyncExitStack, nullcontext, suppress
from typing import TYPE_CHECKING, Any, Self

import anyio
import msgspec
from msgspec.json import decode, encode

from weir.bus import Bus, Question, _internal
from weir.bus._internal import Decision
from weir.bus.errors import Closed, ConfigError, MissingExtra, Overloaded
from weir.bus.lowlevel import Schema

from ._attendant import journal_of
from ._changes import Changes
from ._mail import Glance, no_session
from ._records import BATCH, Ask, Cancel, Decide, Letter, Notes, State
from ._runner import InProcess, Runner
from ._terms import Caller, Conflict, Forbidden, Terms, digest

if TYPE_CHECKING:
    from starlette.applications import Starlette

    from ._guard import Authenticate

_MAX_RACES = 64
_MAX_LISTED = 1_000
_QUIET_S = 15.0
_ANYONE = Caller()


class Service:
    """Sessions of the first actor of a bus that has a journal. Open it with `async with`.

    It opens the bus and runs them here, or with the address of `temporal` leaves that to workers,
    one of which takes over from another that has been silent for `takeover` seconds. A session
    begins with `pins` and `budget`, and each message gets `timeout`. A caller can lower the budget,
    and set `open_pins`.
    """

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
        self._labels = {**(labels or {}), "service": self._actor.name}
        self._opened: AsyncExitStack | None = None
        self._draining = False
        self._runner: Runner
        self._changes: Changes

    def asgi(
        self,
        *,
        tokens: Mapping[str, str] | None = None,
        authenticate: "Authenticate | None" = None,
        origins: Collection[str] = (),
    ) -> "Starlette":
        """The HTTP API. With neither `tokens` nor `authenticate`, it answers only on loopback.

        `tokens` has each caller's bearer token, by name. `authenticate` takes the Starlette request
        and returns a `Caller`, or `None` to refuse. Pages of other `origins` can call it too.
        """
        try:
            from ._guard import Guard
            from ._http import http_app
        except ImportError as error:
            raise MissingExtra("serve", error) from None

        return http_app(self, Guard(tokens, authenticate, origins))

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
        letter = self._letter(request, allowed)
        letter.pins = decode(encode(allowed))
        letter.budget = terms.budget_for(_internal.check_budget(self._bus, budget))
        notes = self._notes(id, caller, writing=True)
        earlier = await notes.one("letter 1", Ask) if idempotency_key is not None else None
        async with nullcontext() if earlier else self._runner.place(id):
            first = {"letter 1": encode(letter)}
            if not (
                earlier or await self._journal._store.add_notes(id, first, secret=self._secret)
            ):
                earlier = await notes.one("letter 1", Ask)
            _require_same(earlier, letter, pins or (), budget or ())
            await self._runner.ring(id)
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
        name = idempotency_key and f"key {digest(idempotency_key)}"

        async def compose(glance: Glance) -> Letter | int:
            letter = self._letter(request, glance.first.pins)
            if name and (number := await notes.one(name, int)):
                _require_same(await notes.one(f"letter {number}", Ask), letter, (), ())
                return number
            running = sum(entry.status == "running" for entry in glance.view.open.values())
            if running + len(glance.unread) > (limit := self._bus.limits.max_queued_turns):
                raise Overloaded(f"The session has {limit} messages in line. Wait for a reply.")
            return letter

        async with self._runner.place(id):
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
        letter, message, secret = Decide(question, decision, value, note, caller.name), 1, False
        letter.check()

        async def compose(glance: Glance) -> Letter:
            nonlocal message, secret
            asked = glance.pending(letter)
            message, secret = glance.message_of(asked), asked.secret
            return letter

        number = await self._post(notes, compose, None, lambda: secret)
        return await self._taken(notes, number, message)

    async def cancel(self, id: str, *, caller: Caller = _ANYONE) -> State:
        """Stop every message that has not ended. The session can still be sent others."""

        async def compose(glance: Glance) -> Letter:
            return Cancel()

        notes = self._notes(id, caller, writing=True)
        number = await self._post(notes, compose, None, bool)
        return await self._taken(notes, number, None)

    async def state(
        self, id: str, message: int | None = None, *, caller: Caller = _ANYONE, wait: float = 0.0
    ) -> State:
        """By default the latest message's, after up to `wait` seconds for it to end or to wait."""
        notes = self._notes(id, caller)
        number = message or (await Glance.at(notes)).latest
        async for glance in self._glances(notes, number, wait):
            if (state := glance.state(number)).status not in ("queued", "running"):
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
        async for glance in self._glances(notes, 1, math.inf):
            last = glance.view.batches
            for batch in range(unread, last + 1):
                events = await notes.one(f"events {batch}", list[dict[str, Any]])
                for number, event in enumerate(events or (), batch * BATCH):
                    if number > after:
                        yield number, event
            unread = max(unread, last + 1)
            if glance.resting:
                if after != (end := last * BATCH + BATCH - 1):
                    yield end, await self.state(id, glance.latest, caller=caller)
                return
            yield after, None

    async def questions(self, *, caller: Caller = _ANYONE) -> list[Question]:
        """What waits for a person in the caller's sessions: the oldest 1,000."""
        self._require_open()
        return (await self._journal.questions(prefix=self._terms.prefix(caller)))[:_MAX_LISTED]

    async def _check(self) -> None:
        """Raise what keeps it from taking work, if anything does."""
        self._require_open(writing=True)
        await self._journal._store.check()
        await self._runner.check()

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
            if self._temporal is None:
                self._runner = InProcess(await stack.enter_async_context(self._bus), self._labels)
            else:
                try:
                    from ._temporal import OnTemporal
                except ImportError as error:
                    raise MissingExtra("temporal", error) from None

                self._runner = OnTemporal(self._bus, self._temporal, self._takeover)
            await self._runner.start()
            self._changes, self._draining = Changes(self._journal), False
            self._opened = stack.pop_all()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        with anyio.CancelScope(shield=True):
            await self.drain()
            if opened := self._opened:
                self._opened = None
                await opened.aclose()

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

    def _letter(self, request: Any, pins: Mapping[str, Any]) -> Ask:
        _internal.check_request(self._bus, self._actor, request, pins)
        return Ask(msgspec.Raw(encode(request)), _internal.traceparent(), self._timeout)

    async def _post(
        self,
        notes: Notes,
        compose: Callable[[Glance], Awaitable[Letter | int]],
        key: str | None,
        secret: Callable[[], bool],
    ) -> int:
        """`compose` gives the letter for the session as it stands, or the number that it has."""
        for _ in range(_MAX_RACES):
            letter = await compose(glance := await Glance.at(notes))
            number = letter if isinstance(letter, int) else await glance.post(letter, key, secret())
            if number:
                await self._runner.ring(notes.session, cancel=isinstance(letter, Cancel))
                return number
        raise Overloaded("Too many requests are writing to this session at once. Try again.")

    async def _taken(self, notes: Notes, letter: int, message: int | None) -> State:
        # With no Temporal to remember the ring, only a letter that was taken survives a crash.
        async for glance in self._glances(notes, 1, 0 if self._temporal else _QUIET_S):
            if glance.view.letters >= letter:
                break
        if not (self._temporal or glance.view.letters >= letter):
            raise Closed("The request is kept, but was not begun. Send it again with the same key.")
        message = message or glance.latest
        glance = glance if message == 1 else await Glance.at(notes, message)
        return self._typed(glance.state(message))

    def _typed(self, state: State) -> State:
        with suppress(msgspec.ValidationError):  # its type may have changed since
            state.reply = msgspec.convert(state.reply, self._actor.boundary.reply)
        return state

    async def _glances(self, notes: Notes, message: int, seconds: float) -> AsyncIterator[Glance]:
        """One now, and another after each change or quiet spell."""
        deadline, seen = anyio.current_time() + seconds, None
        glance = await Glance.at(notes, message)
        if not glance.resting:
            await (self._runner.ring if glance.stale else self._runner.nudge)(notes.session)
        yield glance
        while (left := deadline - anyio.current_time()) > 0 and not self._changes.closed:
            before, seen = seen, await self._changes.after(notes.session, seen, min(left, _QUIET_S))
            if seen == before and left > _QUIET_S:
                await self._runner.nudge(notes.session)
            yield await Glance.at(notes, message)


def _require_same(
    earlier: Ask | None, letter: Ask, pins: Collection[str], meters: Collection[str]
) -> None:
    """The service's own terms may have changed between the two."""

    def essence(ask: Ask) -> object:
        return decode(ask.request), [*map(ask.pins.get, pins)], [*map(ask.budget.get, meters)]

    if earlier and essence(earlier) != essence(letter):
        raise Conflict("This idempotency key was used for another request. Use a new one.")
