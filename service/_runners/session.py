"""Running one session: taking its commands, and noting what comes of them, until it rests."""

import asyncio
import math
import time
from collections.abc import AsyncIterable, Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import anyio
import msgspec
from msgspec.json import encode

from weir.bus import Bus, File, Question, Session, Turn, WeirError, _internal
from weir.bus.errors import (
    Closed,
    ConfigError,
    Expired,
    JournalError,
    NotFound,
    Overloaded,
    Waiting,
)
from weir.bus.events import Event, TurnEnded

from .._commands.events import joined
from .._commands.files import left_with
from .._commands.notes import Notes, journal_of
from .._commands.records import (
    BATCH,
    FIRST_COMMAND,
    STALL,
    VIEW,
    Ask,
    Cancel,
    Decide,
    Open,
    Pin,
    Restart,
    Stall,
    State,
    Status,
    View,
    events_note,
    file_note,
    problem_of,
    state_note,
    turn_note,
)

TRANSIENT = (JournalError, Overloaded, Closed)
"""After any other error, only a change of code can make a session go on."""

_SOON_S, _GATHER_S = 0.005, 0.05
"""The delays before events are written.

An event after a quiet spell waits `_SOON_S`, short enough to share the write of its step. Those
that follow it are gathered for `_GATHER_S`, so a fast stream makes at most 20 writes a second.
"""
_EVENT_BUFFER = 100_000
_MAX_REOPENINGS = 40  # an actor that escalates closes its session, at most once for each message


@dataclass(frozen=True)
class Rest:
    """Whether the session waits for a person, and in how many seconds that first expires.

    Temporal's histories hold these fields by name.
    """

    waiting: bool = False
    wake_in: float | None = None

    @classmethod
    def over(cls, questions: tuple[Question, ...]) -> "Rest":
        soonest = min(filter(None, (question.expires_at for question in questions)), default=None)
        return cls(bool(questions), soonest and max(soonest - time.time(), 0) + 0.1)


class SessionRunner:
    """Runs one session. If `run` is cancelled, another runner can carry the session on."""

    def __init__(self, bus: Bus, id: str, labels: Mapping[str, str], attempt: int) -> None:
        self._bus = bus
        self._notes = Notes(journal_of(bus), id)
        self._store = self._notes.journal._store
        self._labels = labels
        self._attempt = attempt
        self._notified = asyncio.Event()
        self._cancel_all = self._saw_cancel = self._begun_here = False
        self._events: list[Event] = []
        self._timer: asyncio.TimerHandle | None = None
        self._gathers_until = -math.inf
        self._session: Session
        self._view: View
        self._turns: dict[int, Turn[Any]]  # those of `view.open`
        self._first_pins: Mapping[str, Any] = {}

    def notify(self, *, cancel: bool = False) -> None:
        """Wake the runner to look for commands. With `cancel`, it cancels its turns in any case."""
        self._cancel_all |= cancel
        self._notified.set()

    async def run(self) -> Rest:
        for _ in range(_MAX_REOPENINGS):
            async with self._store.reserve(self._notes.session) as end_lease:
                if not (session := await self._open()):
                    return Rest()
                try:
                    await self._run_open(session, end_lease)
                finally:
                    with anyio.CancelScope(shield=True):
                        await session.close(timeout=0)
            if self._view.resting and await self._notes.view() == self._view:
                return Rest.over(session.questions)
        raise JournalError(f"Session {self._notes.session} keeps closing before it is at rest.")

    async def _open(self) -> Session | None:
        try:
            return await self._resume_or_begin()
        except TRANSIENT:
            raise
        except WeirError as error:
            view = await self._notes.view()
            stall = Stall(view.taken + len(await self._notes.unread(view)), problem_of(error))
            await self._store.put_note(self._notes.session, STALL, encode(stall))
            raise

    async def _resume_or_begin(self) -> Session | None:
        id, self._begun_here = self._notes.session, False
        cancelled = await self._cancelled_turns()
        with suppress(NotFound):
            session = await _internal.take_over(self._bus, id, self._attempt)
            for turn in session.turns:
                if turn.number in cancelled:
                    turn.cancel()
            return session
        first = await self._notes.one(FIRST_COMMAND, Ask)
        if first is None:  # it has been deleted
            return None
        self._begun_here = True
        return self._bus.session(id, pins=first.pins, budget=first.budget, labels=self._labels)

    async def _cancelled_turns(self) -> set[int]:
        """The turns to cancel.

        They are read first, because a resumed session's turns go on at once.
        """
        view = await self._notes.view()
        left = {n: e for n, e in view.open.items() if e.status not in ("done", "failed")}
        unread = await self._notes.unread(view) if left else {}
        cancel_all = any(isinstance(command, Cancel) for command in unread.values())
        return {number for number, entry in left.items() if cancel_all or entry.cancelled}

    async def _run_open(self, session: Session, end_lease: Callable[[], None]) -> None:
        self._session, events = session, session.events(buffer=_EVENT_BUFFER)
        self._view = await self._stored_view(session)
        self._view.resting = False
        self._turns = {
            number: await _internal.turn_of(session, number) for number in self._view.open
        }
        for number, turn in self._turns.items():
            # The session's previous owner may have cancelled the turn a moment ago.
            if self._view.open[number].cancelled:
                turn.cancel()
        gathering = asyncio.create_task(self._gather(events))
        try:
            while await self._take_commands() or self._busy:
                if self._busy:
                    await self._notified.wait()
            events.close()
            await gathering
            self._view.resting = True
            end_lease()  # in the same write as the last note
            self._note()
        except Closed:
            await gathering  # its last events are noted when it is open again
        finally:
            gathering.cancel()
            if self._timer:
                self._timer.cancel()

    async def _stored_view(self, session: Session) -> View:
        found = await self._notes.get({FIRST_COMMAND: Ask, VIEW: View, STALL: Stall | None})
        if FIRST_COMMAND in found:
            self._first_pins = found[FIRST_COMMAND].pins
        if found.get(STALL):
            _internal.note(session, STALL, None)
        # If a session that was begun here already has a view, another server began it first. That
        # view is ignored, and this copy's first write is refused.
        return View() if self._begun_here else found.get(VIEW) or View()

    @property
    def _busy(self) -> bool:
        _internal.require_open(self._session)
        restarting = any(entry.restart for entry in self._view.open.values())
        return restarting or any(turn.status == "running" for turn in self._session.turns)

    async def _gather(self, events: AsyncIterable[Event]) -> None:
        async for event in events:
            if not event.replayed:
                self._events.append(event)
            if isinstance(event, TurnEnded):
                self._note()
                self._notified.set()
            elif not self._timer:
                loop = asyncio.get_running_loop()
                due = max(loop.time() + _SOON_S, self._gathers_until)
                self._timer, self._gathers_until = loop.call_at(due, self._note), due + _GATHER_S
        self._notified.set()

    async def _take_commands(self) -> bool:
        """Carry out the unread commands, and return whether there were any.

        Each is marked as taken in the same write as its effect, so none is carried out twice.
        """
        self._notified.clear()
        commands, pins = await self._notes.unread(self._view), self._view.pins
        for number, command in commands.items():
            files = await left_with(self._notes, number, command)
            _internal.require_open(self._session)
            self._view.taken = number
            match command:
                case Ask():
                    self._ask(number, command, files)
                case Decide():
                    with suppress(NotFound, Expired, ConfigError):  # it is no longer pending
                        self._pin(command.pins)
                        await self._decide(command)
                case Pin():
                    with suppress(ConfigError):  # the app no longer has that pin
                        self._pin(command.pins)
                case Restart():
                    with suppress(ConfigError):
                        self._pin(command.pins)
                    for entry in self._view.open.values():
                        entry.restart |= entry.message == command.message
                case Cancel():
                    self._saw_cancel = True
                    self._cancel()
            self._note()
        if self._cancel_all and not self._saw_cancel:
            self._cancel()
        self._cancel_all = False
        await self._wake(repinned=self._view.pins != pins)
        return bool(commands)

    def _pin(self, pins: Mapping[str, Any]) -> None:
        """Apply only the pins that have changed, so as to keep any that a handler has set."""
        given = {**self._first_pins, **self._view.pins}
        if changed := {k: v for k, v in pins.items() if k not in given or given[k] != v}:
            self._session.pin(**changed)
            self._view.pins = self._view.pins | changed

    async def _wake(self, *, repinned: bool) -> None:
        """Restart the turns that are marked for it, and ask approvals again if pins changed."""
        approving = {q.turn for q in self._session.questions if q.kind == "approval"}
        for number, turn in list(self._turns.items()):
            if not (entry := self._view.open.get(number)):
                continue
            if restart := entry.restart and _is_stalled(turn):
                entry.restart = False
            if restart or (repinned and number in approving and turn.status == "waiting"):
                entry.status = "running"
                self._keep(State(self._session.id, entry.message, "running"))
                await _internal.run_again(self._session, turn, restart=restart)

    def _ask(self, number: int, command: Ask, files: list[File]) -> None:
        self._view.latest = number
        for attachment in command.attachments:
            _internal.note(self._session, file_note(number, attachment.id), msgspec.Raw(b""))
        try:
            if number > 1:
                self._pin(command.pins)
            with _internal.under(command.traceparent):
                actor, timeout = self._bus.actors[0], command.timeout
                turn = self._session.start(
                    actor, command.request, timeout=timeout, buffer=1, attachments=files
                )
        except WeirError as error:
            self._keep(State(self._session.id, number, "failed", error=problem_of(error)))
        else:
            turn.events.close()
            self._view.open[turn.number] = Open(number, "queued")
            self._turns[turn.number] = turn
            _internal.note(self._session, turn_note(number), turn.number)

    def _decide(self, command: Decide) -> Awaitable[Turn[Any]]:
        session, id = self._session, command.question
        for question in (question for question in session.questions if question.id == id):
            if (entry := self._view.open.get(question.turn)) and entry.status == "waiting":
                entry.status = "running"
                self._keep(State(session.id, entry.message, "running", trace_id=entry.trace_id))
        self._view.questions = tuple(q for q in session.questions if q.id != id)
        _internal.note(session, VIEW, self._view)
        return _internal.answer(
            session, id, command.decision, command.value, command.note, command.by
        )

    def _cancel(self) -> None:
        for entry in self._view.open.values():
            entry.cancelled = True
        for turn in self._session.turns:
            turn.cancel()

    def _note(self) -> None:
        session, view = self._session, self._view
        if self._timer:
            self._timer.cancel()
        self._timer = None
        # The turns of a closed session look failed, though they can be resumed.
        if session.closed:
            return
        events, self._events = list(joined(self._events)), []
        for start in range(0, len(events), BATCH - 1):
            view.batches += 1
            _internal.note(session, events_note(view.batches), events[start : start + BATCH - 1])
        for turn in self._turns.values():
            self._note_turn(turn)
        for number in self._turns.keys() - {turn.number for turn in session.turns}:
            del self._turns[number], view.open[number]
        view.questions, view.spent = session.questions, dict(session.spent)
        _internal.note(session, VIEW, view)

    def _note_turn(self, turn: Turn[Any]) -> None:
        entry = self._view.open[turn.number]
        status: Status = "stalled" if _is_stalled(turn) else turn.status
        entry.restart &= status in ("stalled", "running")
        status = "running" if entry.restart else status
        if entry.status == status:
            return
        entry.status, entry.trace_id = status, turn.trace_id or entry.trace_id
        failed = status != "running" and not isinstance(turn.error, Waiting)
        reply = self._session.redact(turn.reply)
        error = problem_of(turn.error) if turn.error and failed else None
        self._keep(
            State(self._session.id, entry.message, status, reply, error, trace_id=entry.trace_id)
        )

    def _keep(self, state: State) -> None:
        _internal.note(self._session, state_note(state.message), state)


def _is_stalled(turn: Turn[Any]) -> bool:
    return turn.status == "failed" and not turn.ended
