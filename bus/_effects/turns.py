"""A session's turns: which are unfinished, which of those wait, and the answers that they get."""

import contextvars
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Literal

from .._app.actor import Actor, Topic
from .._app.topology import Route
from .._messages.text import shorten
from .._runtime import detached
from .._runtime.frame import Frame, running_call
from .._runtime.recorder import NO_RECORDER
from .._runtime.state import SessionState
from .._runtime.turn import Turn
from ..errors import ActorFailed, ConfigError, Expired, NotFound, Overloaded
from ..events import Question, Status
from .codec import Codec
from .idle import IdleDetector, Waits, needs_a_person
from .ledger import Answer, Ledger
from .questions import require_size
from .runner import TurnRunner

Decision = Literal["approve", "deny", "answer", "happened", "did_not_happen"]
DECISIONS: dict[str, tuple[Decision, Decision]] = {
    "approval": ("approve", "deny"),
    "question": ("answer", "deny"),
    "doubt": ("happened", "did_not_happen"),
}
"""How a person says yes, and no, to each kind of question."""

BUFFER = 1_000
CONFIRMED = "It took effect, as a person has confirmed."


class Turns:
    def __init__(self, session: SessionState) -> None:
        self.session = session
        self.recorder = NO_RECORDER
        self.idle = IdleDetector(session, self._react)
        self.ledger = Ledger(session, self.idle, self._note_answer, self._wake)
        self.unfinished: dict[int, TurnRunner] = {}
        self.latest: Turn[Any] | None = None
        # The turns that ended with an effect in doubt, by number.
        self._in_doubt: dict[int, Turn[Any]] = {}

    def next_frame(
        self, pins: Mapping[str, Any] | None = None, budget: Mapping[str, float] | None = None
    ) -> Frame:
        frame = self.session.turn_frame(self.ledger.turns_taken + 1, pins, budget)
        self.ledger.next_turn()
        return frame

    def runner(self, frame: Frame, buffer: int = BUFFER) -> TurnRunner:
        return TurnRunner(frame, self, buffer)

    async def tell(
        self, frame: Frame, actor: Actor[Any, Any], message: object, route: Route | None = None
    ) -> None:
        caller = running_call()
        await detached.tell(frame, actor, message, route, held=caller.held if caller else ())

    def forwarder(self, topic: Topic[Any]) -> Callable[..., Awaitable[None]]:
        """The function that delivers a message which the session publishes to one subscriber."""
        return self.tell

    def began(self, runner: TurnRunner) -> None:
        runner.turn._cancel_with(runner.cancel)
        self.unfinished[runner.turn.number] = runner

    def ended(self, turn: Turn[Any], *, failed: bool) -> Status:
        del self.unfinished[turn.number]
        turn._cancel_with(None)
        self.latest = turn
        # A message that the turn told may still be running, and needs its questions kept.
        if not any(call.frame.turn == turn.number for call in self.session.calls):
            self.ledger.close_turn(turn.number, self.unfinished)
        if (status := self.ledger.status_of(turn.number, failed=failed)) == "in_doubt":
            self._in_doubt[turn.number] = turn
        return status

    async def find_ended(self, number: int) -> Turn[Any] | None:
        latest = self.latest
        return latest if latest and latest.number == number else self._in_doubt.get(number)

    async def answer(
        self, id: str, decision: Decision, value: object, note: str, by: str
    ) -> Turn[Any]:
        """Record the answer, and set the turns going that wait for it."""
        ledger, question = self.ledger, self._pending(id, decision)
        granted, settling = decision == DECISIONS[question.kind][0], question.kind == "doubt"
        self.session.secrets.learn(value)
        data = Codec(Any, "The answer").encode(CONFIRMED if settling and value is None else value)
        size = len(data) + len(Codec(Any, "The note").encode([by, note]))
        require_size("The answer is", size, "Shorten it.")
        answer = Answer(
            question.turn, question.path, granted, by, note, data, from_user=question.to_user
        )
        woken = [runner for number, runner in self.unfinished.items() if number == question.turn]
        if settling:
            [record] = (r for r in ledger.in_state("doubt") if ledger.question_about(r).id == id)
            ledger.settle(record, granted, data)
            self.session.provenance.note_said(value, "an answer", "", prose=True)
            waiting = (r for r in self.unfinished.values() if r.turn.status == "in_doubt")
            woken += [runner for runner in waiting if runner not in woken]
        else:
            ledger.answer(question, answer)
        self._note_answer(question, answer)
        ended = await self._settled(question.turn) if question.turn not in self.unfinished else None
        for runner in woken:
            await runner.answered()
        await self.session.owner.recorder.flush()
        return woken[0].turn if woken else ended or self._told(question.turn)

    def _wake(self, turn: int) -> None:
        if runner := self.unfinished.get(turn):
            # An empty context keeps the woken turn from seeming a part of the step that woke it.
            contextvars.Context().run(runner.wake)

    async def _settled(self, number: int) -> Turn[Any] | None:
        """Update the status of a turn that ended in doubt, after one of its doubts is settled."""
        if turn := await self.find_ended(number):
            turn._end(
                self.ledger.status_of(number, failed=bool(turn.error)), turn.reply, turn.error
            )
            if turn.status != "in_doubt":
                self._in_doubt.pop(number, None)
        return turn

    def _told(self, number: int) -> Turn[Any]:
        """Make a handle for a told message, which has none. Its dead letter says if it failed."""
        session, turn = self.session, Turn[Any](self.session.turn_frame(number))
        ours = (letter for letter in session.bus.dead_letters if letter.session == session.id)
        reason = next((dead.reason for dead in ours if dead.path.startswith(f"{number}/")), None)
        error = None if reason is None else ActorFailed(reason)
        turn._end(self.ledger.status_of(number, failed=bool(error)), None, error)
        return turn

    def _note_answer(self, question: Question, answer: Answer) -> None:
        """Do nothing. Under a journal, this records the answer."""

    def _pending(self, id: str, decision: Decision) -> Question:
        questions = {question.id: question for question in self.ledger.questions}
        if (question := questions.get(id)) is None:
            raise NotFound(
                f"Session {self.session.id} has no pending question {shorten(repr(id), 40)}. It "
                "has been answered, or what it showed has changed. "
                f"Pending: {', '.join(questions) or 'none'}."
            )
        if decision not in (decisions := DECISIONS[question.kind]):
            methods = "settle" if question.kind == "doubt" else " or ".join(decisions)
            raise ConfigError(f"{id} is of the kind {question.kind!r}. Use {methods}.")
        if question.expires_at and question.expires_at <= time.time():
            raise Expired(f"{id} has expired, so its turn goes on without it.")
        return question

    def _react(self, waits: Waits, at_rest: bool) -> None:
        """Act on what the idle detector has found that each turn waits for."""
        owner, at_work = self.session.owner, any(None in kinds for kinds in waits.values())
        held_by = min((turn for turn in waits if needs_a_person(waits[turn])), default=None)
        for number, runner in list(self.unfinished.items()):
            if None in waits[number]:
                runner.stop_waiting()
            elif at_rest and "journal" in waits[number]:
                runner.stalled()
            elif at_rest and needs_a_person(waits[number]):
                runner.wait_for_person(in_doubt="doubt" in waits[number])
            elif at_rest and held_by and not (at_work or owner.recorder.durable or runner.in_line):
                runner.cancel(
                    Overloaded(
                        f"it needs an actor that turn {held_by} holds while it waits for a person. "
                        "Answer that first, or give the bus a journal."
                    )
                )
        if at_rest and self.session.calls:
            owner.check_idle()
