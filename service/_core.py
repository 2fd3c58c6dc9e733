"""The service's Python API, on which its HTTP API, AG-UI and the console are built."""

import math
import re
import time
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing, contextmanager, nullcontext, suppress
from functools import partial
from typing import Any, Self

import anyio
import msgspec
from anyio.lowlevel import checkpoint
from msgspec.json import decode

from weir.bus import Attachment, Bus, File, Question, _internal
from weir.bus._internal import UNFINISHED, Decision
from weir.bus.errors import Closed, ConfigError, MissingExtra, NotFound, Overloaded
from weir.bus.lowlevel import Schema, encode

from ._commands.events import Item, follow
from ._commands.files import fetch, notes_for
from ._commands.notes import Notes, journal_of
from ._commands.records import (
    FIRST_COMMAND,
    Ask,
    Command,
    Decide,
    Pin,
    Restart,
    State,
    command_note,
    key_note,
)
from ._commands.snapshot import Snapshot, no_session
from ._commands.terms import Caller, Terms, digest
from ._dispatch import Dispatch
from ._history import Exchange, History, Page, SessionSummary
from ._privacy import Screen, Show, refusals_for, request_refusals_for
from ._runners.local import LocalRunner
from ._runners.protocol import Runner

_MAX_LISTED = 1_000
_ANYONE = Caller()


class Core:
    """All of `Service` except `asgi`. The constructor's options are described there."""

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
        show: Show | None = None,
    ) -> None:
        self._journal = journal_of(bus)
        self._actor = bus.actors[0]
        if not 1 <= takeover <= 3_600:
            raise ConfigError(f"takeover is {takeover!r}. Use from 1 to 3,600 seconds.")
        if timeout is not None:
            _internal.require_amount("timeout", timeout)
        _internal.check_budget(bus, budget)
        for name in open_pins:
            _internal.open_pin(bus, name)
        _internal.check_pins(bus, pins or {})
        self._bus = bus
        self._terms = Terms(self._actor.name, pins or {}, budget or {}, open_pins)
        self._timeout = timeout
        self._screen = Screen(self._actor, show)
        self._history = History(self._journal, self._actor, self._screen)
        request = Schema(self._actor.boundary.request)
        self._secret, self._pinned = request.secret, bool(request.pins)
        if self._secret and not self._journal._store.has_key:
            raise ConfigError(
                f"{self._actor.name} takes a secret, and the journal has no key to seal it with. "
                "Give one with Journal(key=...) or WEIR_JOURNAL_KEY."
            )
        self._temporal, self._takeover = temporal, takeover
        self._labels = labels or {}
        self._opened: AsyncExitStack | None = None
        self._draining = self._has_console = False
        self._on_delete: list[Callable[[str], None]] = []
        self._dispatch: Dispatch

    async def start(
        self,
        request: object,
        *,
        caller: Caller = _ANYONE,
        idempotency_key: str | None = None,
        pins: Mapping[str, Any] | None = None,
        budget: Mapping[str, float] | None = None,
        attachments: Sequence[File] = (),
    ) -> State:
        """Start a session with its first message, and return its state without waiting for a reply.

        Args:
            request: A request of the actor's boundary.
            caller: The session's owner. The default is a caller with an empty name.
            idempotency_key: A repeat with the same key gets the same session, and a different
                request with it raises `Conflict`. With `None`, each call starts a session.
            pins: Values for any of the service's `open_pins`.
            budget: Limits by meter, which can be lower than the service's and not higher.
            attachments: Images or PDFs to send with the request.

        Raises:
            Forbidden: The caller may not set this pin or budget.
            Overloaded: The bus's `max_sessions` are running.
        """
        terms, id = self._terms, self._terms.new_id(caller, idempotency_key)
        with self._reach(id, caller, writing=True) as notes:
            allowed = terms.pins_for(caller, pins or {})
            command = self._ask(request, allowed, caller)
            command.attachments, files = self._checked(attachments, id)
            command.pins = decode(encode(allowed))
            command.budget = terms.budget_for(caller, _internal.check_budget(self._bus, budget))
            earlier = await notes.one(FIRST_COMMAND, Ask) if idempotency_key is not None else None
            async with nullcontext() if earlier else self._dispatch.runner.admit(id):
                left = notes_for(1, command, files)
                earlier = earlier or await notes.begin(command, left, secret=self._secret)
                if earlier:
                    earlier.require_same(command, pins or (), budget or ())
                await self._dispatch.runner.notify(id)
            return self._screen.state(await self._dispatch.taken(notes, 1, 1), caller)

    async def send(
        self,
        id: str,
        request: object,
        *,
        caller: Caller = _ANYONE,
        idempotency_key: str | None = None,
        attachments: Sequence[File] = (),
    ) -> State:
        """Send another message, and return its state. It is handled after those before it.

        Args:
            id: The session's id.
            request: A request of the actor's boundary.
            caller: Who sends it.
            idempotency_key: A repeat with the same key gets the same message, and a different
                request with it raises `Conflict`. With `None` or an empty key, each call sends a
                message.
            attachments: Images or PDFs to send with the request.

        Raises:
            Overloaded: Too many messages are queued in the session, or too many sessions run.
        """
        name = key_note(digest(idempotency_key)) if idempotency_key else None

        async def compose(snapshot: Snapshot) -> Command | int:
            pins = self._pins_from(caller, id)
            command = self._ask(request, snapshot.pins | pins, caller)
            command.attachments = references
            command.pins, command.by_staff = pins, not self._terms.owns(caller, id)
            if name and (number := await notes.one(name, int)):
                if earlier := await notes.one(command_note(number), Ask):
                    earlier.require_same(command, (), ())
                return number
            running = sum(entry.status == "running" for entry in snapshot.view.open.values())
            if running + len(snapshot.unread) > (limit := self._bus.limits.max_queued_turns):
                raise Overloaded(f"The session has {limit} messages in line. Wait for a reply.")
            return command

        with self._reach(id, caller, writing=True) as notes:
            first = await notes.one(FIRST_COMMAND, Ask) if attachments else None
            references, files = self._checked(attachments, (first and first.root) or id)
            async with self._dispatch.runner.admit(id):
                post = self._dispatch.post
                number = await post(notes, compose, name, lambda: self._secret, files)
            return self._screen.state(await self._dispatch.taken(notes, number, number), caller)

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
        """Answer a pending question, and return the state of the message that asked it.

        Args:
            id: The session's id.
            question: The question's id.
            decision: `"approve"` or `"deny"` for an approval, `"answer"` or `"deny"` for a
                question, and `"happened"` or `"did_not_happen"` for an effect in doubt.
            value: The answer to a question, or the result of an effect that happened.
            note: A remark for whoever asked, such as the reason for a refusal.
            caller: Who answers. Their name is recorded.

        Raises:
            NotFound: The question is not pending.
            Forbidden: The question is not for this caller.
            Conflict: The decision does not fit the kind of question.
        """
        command, message, secret = Decide(question, decision, value, note, caller.name), 1, False

        async def compose(snapshot: Snapshot) -> Command:
            nonlocal message, secret
            asked = snapshot.pending(question)
            self._terms.require_may_answer(caller, asked, decision)
            message, secret = snapshot.message_of(asked), asked.secret
            return command

        with self._reach(id, caller, writing=True) as notes:
            command.check()
            command.pins = self._pins_from(caller, id)
            number = await self._dispatch.post(notes, compose, None, lambda: secret)
            return self._screen.state(await self._dispatch.taken(notes, number, message), caller)

    async def cancel(self, id: str, *, caller: Caller = _ANYONE) -> State:
        """Cancel every message that has not ended, and return the latest one's state.

        The session can still be sent further messages.

        Args:
            id: The session's id.
            caller: Who cancels.
        """
        with self._reach(id, caller, writing=True) as notes:
            number = await self._dispatch.cancel(notes)
            return self._screen.state(await self._dispatch.taken(notes, number, None), caller)

    async def restart(self, id: str, message: int, *, caller: Caller = _ANYONE) -> State:
        """Run a stalled message again from its request, keeping only the effects that it finished.

        Args:
            id: The session's id.
            message: The message's number. If it is not stalled, `Conflict` is raised.
            caller: Who restarts it.
        """

        async def compose(_: Snapshot) -> Command:
            (await Snapshot.at(notes, message)).require_stalled(message)
            return Restart(message, self._pins_from(caller, id))

        with self._reach(id, caller, writing=True) as notes:
            async with self._dispatch.runner.admit(id):
                number = await self._dispatch.post(notes, compose)
            return self._screen.state(await self._dispatch.taken(notes, number, message), caller)

    async def repin(self, caller: Caller) -> None:
        """Apply a caller's pins to its unfinished sessions at once.

        Otherwise a change of its pins takes effect in a session only at its next request there.
        """
        self._require_open(writing=True)
        pins, own = _internal.check_pins(self._bus, caller.pins), Caller(caller.name)

        async def compose(snapshot: Snapshot) -> Command:
            return Pin(pins)

        for info in await self._journal.sessions(*UNFINISHED, prefix=self._terms.prefix(own)):
            with suppress(NotFound), self._reach(info.id, own, writing=True) as notes:
                if (given := (await Snapshot.at(notes)).pins) | pins != given:
                    await self._dispatch.taken(notes, await self._dispatch.post(notes, compose), 1)

    async def delete(self, id: str, *, caller: Caller = _ANYONE) -> None:
        """Cancel whatever a session is running, and erase it from the journal.

        Args:
            id: The session's id.
            caller: Who erases it.

        Raises:
            Conflict: An effect is in doubt, and the session is the only record of it.
            Closed: The session has not stopped within 20 seconds. Try again.
        """
        with self._reach(id, caller, writing=True) as notes:
            await self._dispatch.erase(notes)
        for forget in self._on_delete:
            forget(id)

    async def state(
        self, id: str, message: int | None = None, *, caller: Caller = _ANYONE, wait: float = 0.0
    ) -> State:
        """Return the state of a message.

        Args:
            id: The session's id.
            message: The message's number, or `None` for the latest.
            caller: Who asks, which decides what the state shows.
            wait: The most seconds to wait while the message is queued or running.
        """
        with self._reach(id, caller) as notes:
            number = message or (await Snapshot.at(notes)).latest
            async with aclosing(self._dispatch.snapshots(notes, number, wait)) as snapshots:
                async for snapshot in snapshots:
                    if (state := snapshot.state(number)).status not in ("queued", "running"):
                        break
            return self._screen.state(state, caller)

    async def events(
        self, id: str, *, caller: Caller = _ANYONE, after: int = 0
    ) -> AsyncIterator[Item]:
        """Yield a session's events, each as a pair of an id and a dict, until it is at rest.

        The last pair holds the latest message's `State` in place of a dict. A pair holds `None`
        when the reader has caught up, or the session has been quiet for a while.

        Args:
            id: The session's id.
            caller: Who reads, which decides what is shown.
            after: The id of the last pair that was read, or 0 to read from the start. After the
                final state's id, nothing is yielded unless the session has moved on.
        """
        async for batch in self._batches(id, caller, after):
            for item in batch:
                # Without this, a long backlog would block the event loop and could not be
                # cancelled.
                await checkpoint()
                yield item

    async def questions(self, *, caller: Caller = _ANYONE) -> list[Question]:
        """List the pending questions that a caller can answer, up to the oldest 1,000.

        Args:
            caller: Who would answer. Every session that it can reach is searched.
        """
        self._require_open()
        with refusals_for(caller):
            pending = await self._journal.questions(prefix=self._terms.prefix(caller))
        theirs = (q for q in pending if not q.to_user or self._terms.owns(caller, q.session))
        return self._screen.questions(theirs, caller)[:_MAX_LISTED]

    async def sessions(
        self, *, caller: Caller = _ANYONE, cursor: str | None = None, limit: int = 20
    ) -> Page[SessionSummary]:
        """List a page of the sessions that a caller can reach. The last to change is first.

        Args:
            caller: Whose sessions to list. With the access `"all"`, it is all of the app's.
            cursor: The `next` of the previous page, or `None` for the first page.
            limit: The most sessions on the page, from 1 to 100.
        """
        self._require_open()
        with refusals_for(caller):
            return await self._history.sessions(self._terms.prefix(caller), cursor, limit)

    async def messages(
        self, id: str, *, caller: Caller = _ANYONE, cursor: str | None = None, limit: int = 100
    ) -> Page[Exchange]:
        """List a page of a session's messages with their replies. The oldest is first.

        Args:
            id: The session's id.
            caller: Who reads, which decides what is shown.
            cursor: The `next` of the previous page, or `None` for the first page.
            limit: The most messages on the page, from 1 to 100.
        """
        with self._reach(id, caller) as notes:
            return await self._history.messages(notes, caller, cursor, limit)

    async def attachment(
        self, id: str, message: int, attachment: str, *, caller: Caller = _ANYONE
    ) -> File:
        """Return a file that was sent with a message.

        Args:
            id: The session's id.
            message: The message's number.
            attachment: The file's id, from `Exchange.attachments`.
            caller: Who asks.
        """
        with self._reach(id, caller) as notes:
            return await fetch(notes, message, attachment, caller)

    async def _check(self) -> None:
        """Raise an error if the service cannot take work. This is the readiness check."""
        self._require_open(writing=True)
        await self._dispatch.check()

    async def drain(self) -> None:
        """Stop taking work, and end every wait and stream. Leaving `async with` does this too.

        Sessions that run in this process first get the bus's `drain_timeout` to finish. The rest
        carry on at another server, or at the next start. Sessions can still be read afterwards.
        """
        if self._opened and not self._draining:
            self._draining = True
            await self._dispatch.stop()

    async def __aenter__(self) -> Self:
        if self._opened:
            raise ConfigError("This service is already open. Open it once, and share it.")
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(self._journal)
            await self._journal._store.upgrade()
            if self._temporal is None or self._has_console:
                await stack.enter_async_context(self._bus)
            await (runner := self._new_runner()).start()
            self._dispatch = Dispatch(self._journal, runner, remembers=self._temporal is not None)
            self._opened, self._draining = stack.pop_all(), False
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

    @contextmanager
    def _reach(self, id: str, caller: Caller, *, writing: bool = False) -> Iterator[Notes]:
        """Yield the session's notes, if the caller may reach it.

        An error that the block raises is reworded if the caller may not see its text.
        """
        self._require_open(writing=writing)
        if not (re.fullmatch("[0-9a-f]{40}", id) and id.startswith(self._terms.prefix(caller))):
            raise no_session(id)
        with refusals_for(caller):
            yield Notes(self._journal, id)

    def _pins_from(self, caller: Caller, id: str) -> dict[str, Any]:
        """Staff act in a customer's session under the customer's pins, and never their own."""
        return _internal.check_pins(self._bus, caller.pins if self._terms.owns(caller, id) else {})

    def _ask(self, request: Any, pins: Mapping[str, Any], caller: Caller) -> Ask:
        with request_refusals_for(caller, pinned=self._pinned):
            _internal.check_request(self._bus, self._actor, request, pins)
        sent = msgspec.Raw(encode(request))
        return Ask(sent, _internal.traceparent(), self._timeout, at=time.time())

    def _checked(self, files: Sequence[File], id: str) -> tuple[tuple[Attachment, ...], list[File]]:
        """Check attachments. Returns their references, and the distinct files in the same order."""
        references = _internal.check_attachments(self._bus, self._actor, files, id)
        return references, list({file.data: file for file in files}.values())

    async def _batches(self, id: str, caller: Caller, after: int) -> AsyncIterator[list[Item]]:
        """What `events` gives, in lists of those that are ready at once."""
        event = partial(self._screen.event, caller=caller)
        state = partial(self._screen.state, caller=caller)
        with self._reach(id, caller) as notes:
            async with aclosing(self._dispatch.snapshots(notes, 1, math.inf)) as snapshots:
                async for batch in follow(snapshots, after, event, state):
                    yield batch
