"""Running one session: it takes the letters, and notes what comes of them, until it is at rest."""

import asyncio
import time
from collections.abc import AsyncIterable, Awaitable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import anyio

from weir.bus import Bus, Question, Session, Turn, WeirError, _internal
from weir.bus.errors import Closed, ConfigError, Expired, JournalError, NotFound, Waiting
from weir.bus.events import Event, TurnEnded
from weir.journal import Journal

from ._records import BATCH, Ask, Cancel, Decide, Notes, Open, Problem, State, Status, View

_GATHER_S = 0.05
_EVENT_BUFFER = 100_000
_MAX_REOPENINGS = 40  # an actor that escalates closes its session, at most once for each message


@dataclass(frozen=True)
class Rest:
    """Whether the session waits for a person, and in how many seconds that first expires."""

    waiting: bool = False
    wake_in: float | None = None

    @classmethod
    def over(cls, questions: tuple[Question, ...]) -> "Rest":
        soonest = min(filter(None, (question.expires_at for question in questions)), default=None)
        return cls(bool(questions), soonest and max(soonest - time.time(), 0) + 0.1)


def journal_of(bus: Bus) -> Journal:
    if not isinstance(journal := _internal.journal_of(bus), Journal):
        raise ConfigError("A service needs a journal. Use bus.with_journal(Journal('weir.db')).")
    if not bus.actors:
        raise ConfigError("A service needs an actor to ask. Give the bus one.")
    return journal


class Attendant:
    """Cancelling `run` leaves the session for another to go on with."""

    def __init__(self, bus: Bus, id: str, labels: Mapping[str, str], attempt: int | None) -> None:
        self.saw_cancel = False
        self._bus = bus
        self._notes = Notes(journal_of(bus), id)
        self._labels = labels
        self._attempt = attempt
        self._bell = asyncio.Event()
        self._cancel_all = False
        self._events: list[Event] = []
        self._timer: asyncio.TimerHandle | None = None
        self._session: Session
        self._view: View
        self._turns: dict[int, Turn[Any]]  # those of `view.open`

    def ring(self, *, cancel: bool = False) -> None:
        """There may be letters. With `cancel`, its turns are cancelled even if none says so."""
        self._cancel_all |= cancel
        self._bell.set()

    async def run(self) -> Rest:
        for _ in range(_MAX_REOPENINGS):
            if not (session := await self._open()):
                return Rest()
            try:
                await self._attend(session)
            finally:
                with anyio.CancelScope(shield=True):
                    await session.close(timeout=0)
            if self._view.resting and await self._notes.one("view", View) == self._view:
                return Rest.over(session.questions)
        raise JournalError(f"Session {self._notes.session} keeps closing before it is at rest.")

    async def _open(self) -> Session | None:
        id = self._notes.session
        with suppress(NotFound):
            return await _internal.take_over(self._bus, id, self._attempt)
        first = await self._notes.one("letter 1", Ask)
        if first is None:  # it has been pruned
            return None
        return self._bus.session(id, pins=first.pins, budget=first.budget, labels=self._labels)

    async def _attend(self, session: Session) -> None:
        self._session, events = session, session.events(buffer=_EVENT_BUFFER)
        self._view = await self._notes.one("view", View) or View()
        self._view.resting = False
        self._turns = {
            number: await _internal.turn_of(session, number) for number in self._view.open
        }
        for number, turn in self._turns.items():
            if self._view.open[number].cancelled:
                turn.cancel()
        gathering = asyncio.create_task(self._gather(events))
        try:
            while await self._take_letters() or self._busy:
                if self._busy:
                    await self._bell.wait()
            events.close()
            await gathering
            self._view.resting = True
            self._note()
        except Closed:
            await gathering  # its last events are noted when it is open again
        finally:
            gathering.cancel()
            if self._timer:
                self._timer.cancel()

    @property
    def _busy(self) -> bool:
        _internal.require_open(self._session)
        return any(turn.status == "running" for turn in self._session.turns)

    async def _gather(self, events: AsyncIterable[Event]) -> None:
        async for event in events:
            if not event.replayed:
                self._events.append(event)
            if isinstance(event, TurnEnded):
                self._note()
                self._bell.set()
            elif not self._timer:
                self._timer = asyncio.get_running_loop().call_later(_GATHER_S, self._note)
        self._bell.set()

    async def _take_letters(self) -> bool:
        """Each is noted as taken in the same write as what it does, so none is obeyed twice."""
        self._bell.clear()
        letters = await self._notes.letters(self._view.letters)
        for number, letter in letters.items():
            _internal.require_open(self._session)
            self._view.letters = number
            match letter:
                case Ask():
                    self._ask(number, letter)
                case Decide():
                    with suppress(NotFound, Expired, ConfigError):  # it is no longer pending
                        await self._decide(letter)
                case Cancel():
                    self.saw_cancel = True
                    self._cancel()
            self._note()
        if self._cancel_all and not self.saw_cancel:
            self._cancel()
        self._cancel_all = False
        return bool(letters)

    def _ask(self, number: int, letter: Ask) -> None:
        self._view.latest = number
        try:
            with _internal.under(letter.traceparent):
                actor, timeout = self._bus.actors[0], letter.timeout
                turn = self._session.start(actor, letter.request, timeout=timeout, buffer=1)
        except WeirError as error:
            self._keep(State(self._session.id, number, "failed", error=_problem(error)))
        else:
            turn.events.close()
            self._view.open[turn.number] = Open(number, "queued")
            self._turns[turn.number] = turn

    def _decide(self, letter: Decide) -> Awaitable[Turn[Any]]:
        session, id = self._session, letter.question
        for question in (question for question in session.questions if question.id == id):
            if (entry := self._view.open.get(question.turn)) and entry.status == "waiting":
                entry.status = "running"
                self._keep(State(session.id, entry.message, "running", trace_id=entry.trace_id))
        self._view.questions = tuple(q for q in session.questions if q.id != id)
        _internal.note(session, "view", self._view)
        return _internal.answer(session, id, letter.decision, letter.value, letter.note, letter.by)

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
        if session.closed:  # then its turns only seem to have failed
            return
        while self._events:
            view.batches += 1
            _internal.note(session, f"events {view.batches}", self._events[: BATCH - 1])
            del self._events[: BATCH - 1]
        for turn in self._turns.values():
            self._note_turn(turn)
        for number in self._turns.keys() - {turn.number for turn in session.turns}:
            del self._turns[number], view.open[number]
        view.questions, view.spent = session.questions, dict(session.spent)
        _internal.note(session, "view", view)

    def _note_turn(self, turn: Turn[Any]) -> None:
        entry, stalled = self._view.open[turn.number], turn.status == "failed" and not turn.ended
        status: Status = "stalled" if stalled else turn.status
        if entry.status == status:
            return
        entry.status, entry.trace_id = status, turn.trace_id or entry.trace_id
        failed = turn.error and not isinstance(turn.error, Waiting)
        reply = self._session.redact(turn.reply)
        error = _problem(turn.error) if turn.error and failed else None
        self._keep(
            State(self._session.id, entry.message, status, reply, error, trace_id=entry.trace_id)
        )

    def _keep(self, state: State) -> None:
        _internal.note(self._session, f"message {state.message}", state)


def _problem(error: WeirError) -> Problem:
    return Problem(type(error).__name__, str(error))
