"""A turn's calls, steps and budget under a journal: replayed if recorded, and else recorded."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import anyio
from msgspec import Raw
from msgspec.structs import replace

from .._app.actor import Handler
from .._app.topology import Route
from .._effects.codec import Codec
from .._effects.ledger import digest
from .._effects.step import StepRun
from .._effects.waiting import Pending
from .._messages.failures import is_crash
from .._messages.foreign import encode
from .._runtime.budget import Reservation
from .._runtime.call import ActorCall
from .._runtime.frame import Frame
from .._runtime.spending import reserve
from .._runtime.tasks import Tasks
from ..errors import (
    BudgetExceeded,
    Cancelled,
    CapExceeded,
    ConfigError,
    DeadlineExceeded,
    Overloaded,
    SchemaViolation,
    WeirError,
)
from .failures import StoredFailure
from .format import (
    Applied,
    Ended,
    Intent,
    Interrupted,
    Overtook,
    Sent,
    TurnEntry,
)
from .session_log import SessionLog
from .shared import SharedCalls, is_opaque
from .turn_run import TIME_DIGITS, TurnRun

# These errors depend on timing and not on the code, so a replay has to force them.
_CUTS = (DeadlineExceeded, Cancelled, Overloaded)
_MARGIN_S = 0.5


class TurnRecorder(TurnRun):
    def __init__(
        self, log: SessionLog, turn: int, entries: Sequence[TurnEntry], at: float | None = None
    ) -> None:
        super().__init__(log, turn, entries, at)
        self._overtook = {e.path: e.waiting for e in entries if isinstance(e, Overtook)}
        self._shared = SharedCalls(self.replayer)

    def queues(self, call: ActorCall) -> bool:
        return self._shared.queues(call)

    def handler_for(self, call: ActorCall) -> Handler[Any, Any]:
        return self._shared.recorded_handler(call) or super().handler_for(call)

    def told_tasks(self, sender: Frame) -> Tasks:
        return self.told

    async def restore(self, actor: str, factory: Callable[[], Any], *, afresh: bool) -> Any:
        return await self._log.restore_actor(actor, factory(), afresh=afresh)

    def for_start_hook(self, frame: Frame) -> Frame:
        """Treat a start hook as inside a step, so that it has no place in the order of a replay.

        The hook runs again in each new process.
        """
        frame = frame.child("start")
        frame.within = frame.within or "step"
        return frame

    def reserve(self, frame: Frame, amounts: Mapping[str, float | None]) -> Reservation:
        path = "" if frame.within else frame.child("budget").path

        def counts() -> bool:
            if path and not self.suspended:
                self.record(Applied(path=path))
            self._log.note_change()
            return not (path and self.suspended)  # the handler will reserve it again

        def refused(refusal: BudgetExceeded) -> None:
            if path:
                self.record(Applied(StoredFailure.of(refusal), path=path))

        if (applied := self.replayer.find(Applied, path)) and applied.failure:
            raise applied.failure.rebuild()
        if applied or self.offline:
            return Reservation((), amounts)
        # The charge's id includes when the session was created, since a session's id can be used
        # again, and the count of restarts, since a restarted turn does its work anew.
        id = path and digest(self._session.id, repr((self._log.created, self._restarts)), path)
        return reserve(frame, amounts, counts, refused, id[:16])

    async def send(self, call: ActorCall, message: object, route: Route | None = None) -> None:
        frame, sent = call.frame, self.replayer.find(Sent, call.frame.path)
        self._calls[frame.path] = call
        try:
            if frame.inner and (call.detached or (call.stateful and not call.actor.shared)):
                raise ConfigError(
                    f"{frame.path}: a step, a start hook or a shared stateful actor is not run "
                    "again on resume, so it cannot tell, or ask the session's stateful actors. "
                    "Do that from its caller."
                )
            await (self._reach(sent, frame) if sent else self._until_live(frame, "a message to"))
            if not sent and frame.parent:
                await self._shared.rejoin(frame.parent)
        except BaseException as error:
            call.end(error)
            self._let_go(frame)
            raise
        ended = self.replayer.find(Ended, frame.path)
        self._shared.note(call, sent, ended)
        # A call that ended in time when it was recorded must not time out in the replay.
        if ended and not ended.cut and call.parent:
            call.deadline.extend_to(call.parent.deadline)
        try:
            try:
                call.send(message, route=route)
            finally:
                if not sent:
                    self.record(
                        Sent(call.type, len(call.payload), path=frame.path, inner=frame.inner)
                    )
        except WeirError as error:
            refused = isinstance(error, CapExceeded | SchemaViolation)
            # Suspend the turn as diverged, so that it can still be resumed with the old caps and
            # types.
            if refused and sent and sent.bytes and not self.offline:
                self._diverge(
                    f"the code now refuses the message to {frame.path}, which the journal "
                    f"recorded as having crossed ({error})"
                )
            await self._end(call, None, error)
            raise

    async def run(self, call: ActorCall) -> Any:
        frame = call.frame
        self._calls[frame.path] = call
        try:
            reply = await call.run()
        except WeirError as error:
            await self._end(call, None, error)
            raise
        except BaseException:
            self._let_go(frame)
            raise
        await self._end(call, reply, None)
        return reply

    async def step(self, step: StepRun) -> Any:
        frame, replayer = step.frame, self.replayer
        # Most turns are new, and have nothing to replay.
        if replayer.is_empty and not (self.offline or self.suspended):
            return await self._perform(step)
        intent, ended = replayer.find(Intent, frame.path), replayer.find(Ended, frame.path)
        if (known := ended or intent) and known.digest != frame.digest:
            same = known.subject == step.subject
            recorded = "the same step with other input" if same else f"step {known.subject}"
            raise self._diverge(
                f"the code now runs step {step.subject} at {frame.path} "
                f"where the journal recorded {recorded}"
            )
        if self.offline and step.on_offline:
            step.on_offline(step.ctx)
        try:
            if intent:
                step.offer_reconciler()
                await self._reach(intent, frame)
            if ended:
                frame.note_irreversible(ended.irreversible)
                await self._reach(ended, frame)
                if frame.call:
                    frame.call.influence(ended.influences)
                return self._recall(step, ended)
            if interrupted := replayer.find(Interrupted, frame.path):
                await self._await_cancellation(step, interrupted, bool(intent))
            await self._until_live(frame, f"step {step.subject} at")
            await self._shared.rejoin(frame)
        except BaseException:
            self._let_go(frame)
            raise
        return await self._perform(step)

    def waiting(self, frame: Frame, now: list[Pending]) -> list[Pending]:
        """Record what a handler saw waiting, or in an offline replay give back what was recorded.

        The list goes into prompts, and in an offline replay nothing really waits.
        """
        then = self._overtook.get(frame.path, [])
        if self.offline and frame.call:
            decode = frame.call.route.request.schema._decode
            # If the request's type has changed, the replay reports that the prompt differs.
            with suppress(ValueError):
                return [each._replace(request=decode(Raw(encode(each.request)))) for each in then]
        elif (now or then) and not frame.within:
            self._overtook[frame.path] = now
            stored = [each._replace(request=Raw(encode(each.request))) for each in now]
            self.record(Overtook(frame.path, stored))
        return now

    def went_without(self, step: Frame) -> bool:
        find = self.replayer.find
        handler = find(Ended, step.call.frame.path) if step.call else None
        began = any(find(kind, step.path) for kind in (Intent, Ended, Interrupted))
        return bool(handler and not handler.cut and not began)

    async def intend(self, step: StepRun) -> None:
        """Make the step's intent durable before it acts.

        This write is also the fence. If the session has a new owner, it fails, and the step never
        starts.
        """
        frame = step.frame
        self.record(
            Intent(
                step.subject,
                frame.digest,
                step.effect,
                frame.sender.name,
                step.ctx.idempotency_key if frame.origin else "",
                step.pins_digest if step.effect == "idempotent" else "",
                path=frame.path,
                inner=frame.inner,
            )
        )
        await self._log.flush()
        if frame.call:
            frame.call.check_deadline()

    async def _perform(self, step: StepRun) -> Any:
        frame = step.frame
        if self._log.backed_up:
            await self._log.flush()
        call = frame.call
        before, began = call and call.influences, self._session.loop.time()

        def ended() -> Ended:
            entry = Ended(step.subject, frame.digest, step.effect, path=frame.path)
            entry.inner, entry.irreversible = frame.inner, frame.irreversible or {}
            entry.took = round(self._session.loop.time() - began, TIME_DIGITS)
            if call and call.influences is not before:
                entry.influences = sorted(call.influences)
            return entry

        try:
            result = await step.perform()
        except BaseException as error:
            if self.suspended:
                raise
            if is_crash(error) or isinstance(error, SystemExit):
                self.record(replace(ended(), failure=StoredFailure.of(error)))
            else:
                after = self._session.loop.time() - self._began_at
                self.record(Interrupted(after, path=frame.path))
            raise
        else:
            actor = frame.sender.name if step.guarded else ""
            self.record(replace(ended(), result=step.kept, repeats=step.repeats, actor=actor))
            return result
        finally:
            self._record_checkpoints()

    def _recall(self, step: StepRun, ended: Ended) -> Any:
        step.frame.span.set_attribute("weir.replayed", True)
        if ended.failure:
            raise ended.failure.rebuild()
        try:
            result = step.codec.decode(ended.result)
        except ConfigError:
            raise self._diverge(
                f"step {step.subject} at {ended.path} now returns a type that does not fit "
                "the result which the journal recorded"
            ) from None
        if ended.repeats:
            step.mark_as_repeat(ended.repeats)
        if step.on_replay:
            step.on_replay(result, step.ctx)
        return result

    async def _await_cancellation(
        self, step: StepRun, interrupted: Interrupted, began: bool
    ) -> None:
        """Wait for a step that was cancelled when it was recorded to be cancelled again.

        The cause, such as a sibling's result or a timer, should recur. If it does not, the step
        runs.
        """
        if began and step.effect == "irreversible":
            step.frame.note_irreversible({step.frame.path: step.subject})
        await anyio.sleep(interrupted.after + _MARGIN_S)

    async def _end(self, call: ActorCall, reply: object, error: WeirError | None) -> None:
        frame, ended = call.frame, self.replayer.find(Ended, call.frame.path)
        try:
            if self.suspended or not self.begun:
                return
            if error and self.replaying and (not ended or self.replayer.is_below(frame.path)):
                self._trouble = self._trouble or error
            if ended:
                await self._reach(ended, frame)
            elif not self.offline:
                await self._until_live(frame, "the end of")
        except BaseException:
            self._let_go(frame)
            raise
        finally:
            self._calls.pop(frame.path, None)
        if ended and ended.cut and ended.failure and not ended.inner:
            raise ended.failure.rebuild()
        if ended is None:
            ended = Ended(cut=isinstance(error, _CUTS), path=frame.path, inner=frame.inner)
            if error and (ended.cut or is_opaque(call)):
                ended.failure = StoredFailure.of(error)
            if is_opaque(call):
                ended.result = Codec(Any, "The reply").encode(reply)
                ended.irreversible = frame.irreversible or {}
                ended.influences = sorted(call.influences)
            self.record(ended)
