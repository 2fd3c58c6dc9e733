"""A turn under a journal. It can be parked, and taken up again by any process."""

import asyncio
import contextvars
import math
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import msgspec

from .._app.actor import Actor
from .._app.topology import Route
from .._effects.ledger import EffectRecord, effect_id
from .._effects.runner import TurnRunner
from .._messages.foreign import encode
from .._messages.message import gave_up
from .._runtime.call import ActorCall
from .._runtime.frame import Frame
from .._runtime.tracing import traceparent, under
from ..errors import ActorDown, Cancelled, Closed, ConfigError, Diverged, Waiting, WeirError
from .failures import StoredFailure
from .format import Began, Ended, Finished, Intent, OpenTurn, Parts, Restarted, TurnEntry
from .recorder import TurnRecorder
from .session_log import SessionLog

PATIENCE_S = 2.0
"""How long a replay may stand still before it counts as diverged.

Only a task or a timer that a handler has started itself could still move it on.
"""


class JournalledRunner(TurnRunner):
    """Runs one turn under a journal.

    The session's next turn does not begin until every message that this one told has been handled,
    and the actors' state has been saved.
    """

    def __init__(self, frame: Frame, log: SessionLog, buffer: int) -> None:
        super().__init__(frame, log.turns, buffer)
        self._log, self._made_at = log, round(time.time(), 4)
        self._recorder: TurnRecorder | None = None
        self._loading: asyncio.Task[None] | None = None
        self._alarm: asyncio.TimerHandle | None = None
        self._cancelled_by: WeirError | None = None

    @property
    def at_rest(self) -> bool:
        return not (self._recorder or self._loading)

    @property
    def worth_resuming(self) -> bool:
        """Whether a resume should run the turn, which it does unless the turn awaits an answer.

        A turn in doubt is run again, since its reconcile function may work by this time.
        """
        return self._open.status != "waiting" or self._wait_is_over

    def start(
        self, actor: Actor[Any, Any], request: object, timeout: float | None, by: ActorCall | None
    ) -> None:
        call = self._new_call(actor, timeout, False, (), by, at=self._made_at)
        self._start(call, request, timeout, None, None)

    def tell(
        self, actor: Actor[Any, Any], message: object, route: Route | None, topic: str | None
    ) -> None:
        call = self._new_call(actor, None, True, (), at=self._made_at)
        self._start(call, message, None, route, topic)

    def run_from_record(
        self, began: Began, entries: Sequence[TurnEntry], *, restart: bool = False
    ) -> None:
        """Run the turn again from its request, replaying what it has recorded."""
        route, number = route_of(began, self._frame), self.turn.number
        try:
            request = route.request.schema._decode(began.request)
        except ValueError as error:
            raise ConfigError(
                f"The stored request of turn {number} is not a valid {route.request.schema.name} "
                f"({error}). Change that type so that it accepts the old form too."
            ) from None
        if restart:
            self._keep_effects(entries)
            entries = [*entries, Restarted()]
            self._log.append(number, len(entries), entries[-1])
        meters = self._frame.meters[-1]
        self._frame = replace(self._frame, pins=began.pins, attachments=began.attachments)
        meters.restore(began.budget, meters.spent)
        with under("" if self._log.offline else began.traceparent):
            call = self._new_call(route.node.actor, began.timeout, began.told, entries, at=began.at)
        call.send(request, route=route, as_turn=True)
        self._enter(call)

    def stay_parked(self) -> None:
        self._turns.began(self)
        self._report_waiting(self._open.status == "in_doubt")
        expiries = (q.expires_at for q in self._turns.ledger.questions if q.id in self._open.asked)
        self.interrupt(None)
        if soonest := min(filter(None, expiries), default=None):
            seconds, empty = max(soonest - time.time(), 0) + 0.01, contextvars.Context()
            self._alarm = self._session.loop.call_later(seconds, self._expire, context=empty)

    def cancel(self, reason: WeirError) -> None:
        recorder = self._recorder
        if recorder and recorder.begun and not (recorder.replaying or recorder.suspended):
            recorder.abort(reason)
            return
        self._cancelled_by = reason
        if recorder:
            recorder.suspend(reason)
        else:
            self.wake()

    def interrupt(self, reason: WeirError | None) -> None:
        if self._alarm:
            self._alarm.cancel()
        if self._recorder and reason and not isinstance(reason, ActorDown):
            self._recorder.suspend(reason)

    def wait_for_person(self, *, in_doubt: bool) -> None:
        if self._recorder and not self._recorder.suspended:
            asked = [question.id for question in self._questions(in_doubt)]
            self._note_open("in_doubt" if in_doubt else "waiting", asked)
            self._recorder.suspend(Waiting("the turn is parked."))

    def stop_waiting(self) -> None:
        """Do nothing, because a parked turn goes on only when it is woken."""

    async def answered(self, *, restart: bool = False) -> None:
        self.wake(restart=restart)
        if self._loading:
            await asyncio.wait([self._loading])

    def stalled(self) -> None:
        recorder, idle = self._recorder, self._turns.idle

        def give_up(changes: int) -> None:
            if recorder and not recorder.suspended and idle.changes == changes:
                recorder.give_up()

        self._session.loop.call_later(PATIENCE_S, give_up, idle.changes)

    @property
    def _open(self) -> OpenTurn:
        return self._log.open_turns[self.turn.number]

    @property
    def _wait_is_over(self) -> bool:
        """Whether any question that the turn was parked on has been answered, or has expired."""
        expiries = {q.id: q.expires_at or math.inf for q in self._turns.ledger.questions}
        return min((expiries.get(id, 0) for id in self._open.asked), default=0) <= time.time()

    def _note_open(self, status: Any, asked: Sequence[str] = ()) -> None:
        spent = self._frame.meters[-1].spent
        self._log.note_open(self.turn.number, OpenTurn(status, spent, list(asked)))

    def _new_call(
        self,
        actor: Actor[Any, Any],
        timeout: float | None,
        told: bool,
        entries: Sequence[TurnEntry],
        by: ActorCall | None = None,
        *,
        at: float | None,
    ) -> ActorCall:
        recorder = TurnRecorder(self._log, self.turn.number, entries, at)
        frame = replace(self._frame, recorder=recorder, counters=None, irreversible=None)
        return ActorCall(frame, actor, timeout=timeout, detached=told, to_user=not told, asker=by)

    def _start(
        self,
        call: ActorCall,
        request: object,
        timeout: float | None,
        route: Route | None,
        topic: str | None,
    ) -> None:
        call.send(request, route=route, as_turn=True)
        pins, budget = dict(self._frame.pins), self._frame.meters[-1].limits
        payload, trace = msgspec.Raw(call.payload), traceparent(otherwise=call.frame.span)
        began = Began(call.actor.name, payload, call.detached, topic, timeout, pins, budget, trace)
        began.attachments, began.at = self._frame.attachments, self._made_at
        self._log.append(self.turn.number, 0, began)
        self._log.note_request(call.payload)
        self._enter(call)

    def _enter(self, call: ActorCall) -> None:
        assert isinstance(call.frame.recorder, TurnRecorder)
        self._recorder = call.frame.recorder
        self._note_open("running")
        self._launch(call)

    async def _run(self, call: ActorCall) -> None:
        recorder, reply, error = self._recorder, None, None
        assert recorder
        try:
            try:
                reply = await recorder.run(call)
            except WeirError as raised:
                error = raised
            # A told message can still park the turn, and so roll back its state.
            await recorder.told.wait()
            if error and recorder.replaying and not recorder.begun:
                # The turn failed before its replay began, as when its dependencies did not open. It
                # stays resumable.
                recorder.suspend(error)
            if recorder.begun:
                recorder.end()
            if recorder.suspended:
                await self._leave_unfinished(recorder, recorder.suspended)
            else:
                await self._finish(recorder, call.actor.name, reply, error)
        except WeirError as raised:
            self._report("failed", None, raised)
        except BaseException:
            self._report("failed", None, Cancelled("Its task was stopped from outside the bus."))
            raise
        finally:
            call.leave_line()
            self._recorder = self._call = None
            self._session.owner.check_idle()
        # The turn was answered or cancelled while it was being parked.
        if self.turn.status == "running":
            self.wake()

    async def _leave_unfinished(self, recorder: TurnRecorder, reason: WeirError) -> None:
        # The turn will be run again from its start, so its changes to actors' state are dropped.
        if recorder.begun:
            self._session.instances.take_changes(roll_back=True)
        if not (parked := isinstance(reason, Waiting) and not self._log.offline):
            self._note_open("diverged" if isinstance(reason, Diverged) else "interrupted")
        await self._log.flush()
        if self._cancelled_by or (parked and self._wait_is_over):
            return
        if parked:
            self.stay_parked()
        else:
            self._report("failed", None, reason)

    async def _finish(
        self, recorder: TurnRecorder, actor: str, reply: object, error: WeirError | None
    ) -> None:
        status = self._turns.ended(self.turn, failed=bool(error))
        encoded = msgspec.Raw(encode(reply))
        failure = StoredFailure.of(error) if error else None
        finished = Finished(self.turn.number, actor, status, 0, encoded, failure, gave_up(reply))
        recorder.record(self._log.note_finished(finished, ran=recorder.begun))
        await self._log.flush()
        if self.turn.status == "running":
            self._report(status, reply, error)

    def _expire(self) -> None:
        if self.turn._waits and self._wait_is_over:
            self.wake()

    def wake(self, *, restart: bool = False) -> None:
        if self.at_rest and self.turn.number in self._turns.unfinished:
            if self.turn.status != "running":
                self.listen()
            name = f"loading turn {self.turn.number}"
            self._loading = self._session.tasks.spawn(self._load(restart), name)

    async def _load(self, restart: bool) -> None:
        number, id, writer = self.turn.number, self._session.id, self._log.writer
        try:
            if writer is None or (self._session.owner.closing and not self._cancelled_by):
                raise Closed(f"Session {id} is closed. Resume it, and it goes on.")
            await self._log.flush()
            began, entries = Parts(id, await writer.store.read(id, [f"turn {number}"])).turn(number)
            if self._cancelled_by:
                recorder = TurnRecorder(self._log, number, entries)
                await self._finish(recorder, began.actor, None, self._cancelled_by)
            else:
                self.run_from_record(began, entries, restart=restart)
        except WeirError as error:
            self._report("failed", None, error)
        finally:
            self._loading = None

    def _keep_effects(self, entries: Sequence[TurnEntry]) -> None:
        """Before a restart, enter the turn's finished effects in the ledger as unclaimed.

        A step of the new run that makes the same call gets the result, or if it is idempotent, runs
        with the same key.
        """
        ledger, number = self._turns.ledger, self.turn.number
        ledger.drop_questions(lambda question: question.turn == number)
        ledger.stop_all_waiting(number)
        replayer = TurnRecorder(self._log, number, entries).replayer
        # A step that took an earlier effect's result has no intent, and stands for that effect.
        guarded = (e for e in replayer.all(Ended) if e.effect in ("irreversible", None))
        claims = [e for e in guarded if not (e.repeats or replayer.find(Intent, e.path))]
        began: list[Intent | Ended] = [*replayer.all(Intent), *claims]
        for intent in began:
            ended, repeatable = replayer.find(Ended, intent.path), intent.effect == "idempotent"
            if not (repeatable or (ended and not ended.failure)):
                continue  # it was refused, or is in doubt already
            id = effect_id(self._session.id, intent.path, intent.digest)
            record = ledger.effects.get(id) or EffectRecord(
                id, "unclaimed", number, intent.actor, intent.path, "", intent.subject,
                intent.digest, intent.subject, time.time(),
            )  # fmt: skip
            ledger.enter(record, state="unclaimed", unconfirmed=not repeatable)
            if ended:
                line = ended.irreversible.get(ended.path, record.line)
                ledger.enter(record, line=line, result=ended.result)


def route_of(began: Began, frame: Frame) -> Route:
    host = frame.sender
    routes = [route for route in host.routes.values() if began.topic is None]
    routes += (r for t, c in host.channels.items() if t.name == began.topic for r in c.routes)
    for route in routes:
        if route.node.name == began.actor:
            return route
    raise ConfigError(
        f"Turn {frame.turn} of session {frame.session.id} was sent to {began.actor}, which this "
        "bus was not given. Use the app that began it."
    )
