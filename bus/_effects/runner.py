"""One turn, from its request to its end, in a session with no journal."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .._app.actor import Actor
from .._messages.failures import text_of
from .._messages.text import clip
from .._runtime.call import ActorCall
from .._runtime.frame import Frame
from .._runtime.turn import Turn
from ..errors import Cancelled, InDoubt, Waiting, WeirError
from ..events import Question, Status, TurnEnded

if TYPE_CHECKING:
    from .turns import Turns


class TurnRunner:
    """Runs one turn. While it waits for a person, its tasks stay alive and its deadlines stop."""

    def __init__(self, frame: Frame, turns: Turns, buffer: int) -> None:
        self.turn: Turn[Any] = Turn(frame)
        self._frame, self._session, self._turns, self._buffer = frame, frame.session, turns, buffer
        self._call: ActorCall | None = None

    @property
    def in_line(self) -> bool:
        """Whether it still waits behind an earlier turn."""
        return bool(self._call and self._call.turn_ticket and not self._call.turn_ticket.granted)

    def start(
        self, actor: Actor[Any, Any], request: object, timeout: float | None, by: ActorCall | None
    ) -> None:
        call = ActorCall(self._frame, actor, timeout=timeout, to_user=True, asker=by)
        call.send(request, as_turn=True)
        self._launch(call)

    def cancel(self, reason: WeirError) -> None:
        self.stop_waiting()
        if self._call:
            self._call.abort(reason)

    def interrupt(self, reason: WeirError | None) -> None:
        """Called when the session aborts its work, or with `None` when the session has closed."""

    def wait_for_person(self, *, in_doubt: bool) -> None:
        """Report that every branch waits for a person, and let the next turn begin."""
        assert self._call
        self._call.leave_line()
        self._report_waiting(in_doubt)

    def stop_waiting(self) -> None:
        """Mark the turn as running again, if it was reported as waiting."""
        if self.turn._waits:
            self.listen()

    def wake(self) -> None:
        """Called when what the turn waited for has been decided."""
        self.stop_waiting()

    async def answered(self) -> None:
        self.wake()

    def stalled(self) -> None:
        """Called when a replay can go no further, which happens only under a journal."""

    def listen(self) -> None:
        """Mark the turn as running, and give its handle a new stream of events."""
        self.turn._reopen(self._session.readers.add(self._buffer, self.turn.number))

    def _launch(self, call: ActorCall) -> None:
        self._call, trace = call, call.frame.span.get_span_context()
        self.turn.trace_id = f"{trace.trace_id:032x}" if trace.trace_flags.sampled else None
        self._turns.began(self)
        self._session.tasks.spawn(self._run(call), call.frame.path)

    async def _run(self, call: ActorCall) -> None:
        reply, error = None, None
        try:
            reply = await call.run()
        except WeirError as raised:
            error = raised
        except BaseException:
            error = Cancelled("The turn's task was stopped from outside the bus.")
            raise
        finally:
            call.leave_line()
            self._report(self._turns.ended(self.turn, failed=bool(error)), reply, error)

    def _questions(self, in_doubt: bool) -> tuple[Question, ...]:
        return tuple(
            question
            for question in self._turns.ledger.questions
            if (in_doubt if question.kind == "doubt" else question.turn == self.turn.number)
        )

    def _report_waiting(self, in_doubt: bool) -> None:
        session, questions = self._session, self._questions(in_doubt)
        if self.turn._waits and getattr(self.turn.error, "questions", None) == questions:
            return
        listed = clip("; ".join(f"{q.subject[:80]} ({q.kind} {q.id})" for q in questions), 500)
        remedy = "session.settle" if in_doubt else "session.approve, answer or deny"
        if session.lasting:
            advice = f"It goes on after {remedy}."
        elif session.owner.recorder.durable:
            advice = f"Resume the session, and use {remedy}."
        else:
            advice = "bus.ask cannot wait for that. Use bus.session(), or a journal."
        waits = f"Turn {self.turn.number} of session {session.id} waits for a person"
        error = (InDoubt if in_doubt else Waiting)(f"{waits}: {listed}. {advice}")
        error.questions = questions
        self._report("in_doubt" if in_doubt else "waiting", None, error)

    def _report(self, status: Status, reply: object, error: WeirError | None) -> None:
        if self._session.readers.streams:
            where = self._call.frame if self._call else self._frame
            where.announce(TurnEnded(status, text_of(error) if error else ""))
        self.turn._end(status, reply, error)
