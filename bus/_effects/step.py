"""Running one step, from the checks before it may start to the record of its effect."""

import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import msgspec

from .._app.actor import AnyContext, Approval
from .._messages.doubt import may_have_acted
from .._messages.marks import if_secret
from .._messages.masking import without_pins
from .._messages.text import clip
from .._runtime.frame import Frame
from ..errors import InDoubt, WeirError
from .approvals import approval_question, fork_warning, key_of_parent
from .codec import Codec, result_type
from .duplicates import (
    duplicate_of,
    is_same_call,
    supersede_rivals,
    unconfirmed_effects,
    wake_rivals,
)
from .ledger import EffectRecord, Ledger, digest, effect_id
from .options import Effect
from .questions import Asking
from .reconciling import try_to_settle
from .scoped_key import ScopedKey, StartOver

LINE_BYTES = 400
_CALL_BYTES = 2_000


@dataclass(eq=False, slots=True)
class StepRun:
    """One run of `ctx.step`. The fields up to `on_offline` are its context and its arguments."""

    frame: Frame
    ledger: Ledger
    ctx: AnyContext
    subject: str
    work: Callable[[AnyContext], Awaitable[Any]]
    effect: Effect | None
    input: object
    returns: Any
    approval: Approval | None
    once: str | None
    reconcile: Callable[[AnyContext], Awaitable[Any]] | None
    refusals: tuple[type[BaseException], ...] | None
    on_replay: Callable[[Any, AnyContext], object] | None
    on_repeat: Callable[[str], object] | None
    current: Callable[[], Awaitable[object]] | None
    scope: str | None = None
    trusted: Mapping[str, object] | None = None
    on_offline: Callable[[AnyContext], object] | None = None
    kept: Any = None
    """The result as the ledger and the journal hold it."""
    repeats: str = ""
    """The earlier call whose result it got, if it did not run because of its `once` key."""
    shown: str = ""
    """The input as JSON, with placeholders for secrets."""
    scoped_key: ScopedKey | None = None
    _unpinned: object = None
    _tried: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        frame = self.frame
        can_be_doubted = self.reconcile or self.refusals is not None
        if self.effect == "read_only":
            self.once = None
        elif self.once is not None or (can_be_doubted and not self.effect):
            self.effect = "irreversible"
        if self.scope and self.once is not None:
            held_here = partial(duplicate_of, self)
            self.scoped_key = ScopedKey(frame, self.scope, self.once, self.subject, held_here)
        if frame.recorder.durable or self.effect != "read_only":
            self._show(self.input)
            frame.digest = digest(self.subject, self.shown)
            self._unpinned = self.input
        if frame.within != "effect":
            frame.within = "effect" if self.guarded else "step"

    @property
    def guarded(self) -> bool:
        """Whether the ledger has to keep this step from running twice.

        Under a journal, that includes a step with no declared effect, since a resume could repeat
        it.
        """
        return self.effect == "irreversible" or (not self.effect and self.frame.recorder.durable)

    @property
    def codec(self) -> Codec:
        return Codec(self._returns, f"The result of {self.subject}", "Name its type with returns=")

    @property
    def _returns(self) -> Any:
        if self.returns is None:
            self.returns = result_type(self.work)
        return self.returns

    @property
    def pins_digest(self) -> str:
        return digest(msgspec.json.encode(self.frame.all_pins(), order="sorted").decode())[:8]

    def offer_reconciler(self) -> None:
        """Leave this step's reconcile function for whichever step next meets its doubt."""
        if self.reconcile and self._id in self.ledger.effects:
            self.ledger.reconcilers[self._id] = self.reconcile

    def mark_as_repeat(self, first_call: str) -> None:
        self.repeats = first_call
        self.frame.session.provenance.note_told_of_others(self.frame)
        self.frame.span.set_attribute("weir.repeat_of", first_call)
        if self.on_repeat:
            self.on_repeat(first_call)

    async def perform(self) -> Any:
        try:
            # The step starts over whenever another call takes or frees its scoped key.
            while True:
                with suppress(StartOver):
                    result = await self._perform()
                    wake_rivals(self)
                    return result
        finally:
            if self.ledger.waiting.steps and not self.frame.recorder.suspended:
                self.ledger.stop_waiting(self.frame.path)

    async def _perform(self) -> Any:
        if self.once is not None:
            supersede_rivals(self)
        asking, question = Asking(self.frame, self.ledger), None
        while self.guarded or self.approval or self.trusted or fork_warning(self):
            if self.current:
                self._show(await self.current())
            if self.guarded and (earlier := await self._earlier_effect()):
                return self._claim(earlier)
            if (key := self.scoped_key) and (
                result := await key.earlier_result(self.shown, self.codec, self.reconcile)
            ):
                return self._repeat(result, key.first_call)
            question = await approval_question(self, asking)
            if question and not asking.answer_to(question):
                self.ledger.start_waiting(self.frame, self._call, self.once, in_doubt=False)
                await asking.put(question, moot=partial(duplicate_of, self))
            elif not (self.guarded and (self.ledger.in_state("doubt") or duplicate_of(self))):
                # The step is about to run, so no other turn may withdraw it from here on.
                self.ledger.stop_waiting(self.frame.path)
                break
        self._note_start(approved=bool(question))
        if self.guarded:
            return await self._do_guarded()
        duplicate = None
        if self.effect == "idempotent":
            # If the same call was made before the turn was restarted, reuse its idempotency key.
            if duplicate := duplicate_of(self):
                self.frame.origin = duplicate.path
            self.frame.idempotency_key = key_of_parent(self)
            await self.frame.recorder.intend(self)
        result = self._keep(await self.work(self.ctx))
        if duplicate:
            self.ledger.remove(duplicate)
        return result

    def _note_start(self, *, approved: bool) -> None:
        frame = self.frame
        if (provenance := frame.session.provenance).evidence:
            frame.input = self.input
            if approved:
                provenance.note_said([self.input, self.trusted], "an approval", frame.path)
            if self.effect != "read_only":
                provenance.note_sent(self.input)
        if self.once is not None:
            provenance.note_shown_to_others(frame)
        if self.effect != "read_only" and frame.call and frame.call.influences:
            frame.span.set_attribute("weir.influences", sorted(frame.call.influences))
        if guard := "approval" if self.approval else "trusted" * bool(self.trusted):
            frame.span.set_attribute("weir.guard", guard)

    def _show(self, input: object) -> None:
        self.input, secrets = input, self.frame.session.secrets
        self.shown = "" if input is None else secrets.as_json(input).decode()

    @property
    def _call(self) -> str:
        return clip(self._line_for(self._unpinned), LINE_BYTES)

    def _line_for(self, input: object) -> str:
        """The subject and the input in one line. Models read it, so hidden pins are masked."""
        session, hidden = self.frame.session, self.frame.session.bus.topology.hidden_pins
        if input is self.input and not hidden:
            return f"{self.subject} {self.shown}".strip()
        shown = b"" if input is None else session.secrets.as_json(without_pins(input, hidden))
        return f"{self.subject} {shown.decode()}".strip()

    @property
    def _id(self) -> str:
        return effect_id(self.frame.session.id, self.frame.path, self.frame.digest)

    def _keep(self, result: Any) -> Any:
        """Learn the result's secrets, and keep the result for the ledger and the journal.

        With a journal, it returns the result as decoded from JSON, so that the caller gets just
        what a replay would give it.
        """
        returns, durable = self._returns, self.frame.recorder.durable or bool(self.scoped_key)
        # With no journal, a struct whose type declares no secret is not searched for any.
        if durable or not (type(result) is returns and _is_plain_struct(returns)):
            with suppress(RecursionError):
                self.frame.session.secrets.learn(result, returns)
        if not durable:
            self.kept = result
            return result
        self.kept, again = self.codec.round_trip(result)
        return again

    async def _do_guarded(self) -> Any:
        frame, ledger, call = self.frame, self.ledger, self._line_for(self.input)
        for seen in unconfirmed_effects(self):
            ledger.enter(seen, unconfirmed=False)
        record = EffectRecord(
            self._id, "running", frame.turn, frame.sender.name, frame.path, frame.lane,
            self.subject, frame.digest, clip(call, LINE_BYTES), time.time(), self.once,
            shown=digest(self.shown), pins=frame.pins_to_keep(), call=clip(call, _CALL_BYTES),
            hold=self.scoped_key.new_hold() if self.scoped_key else None,
        )  # fmt: skip
        ledger.enter(record)
        try:
            await frame.recorder.intend(self)
            if self.scoped_key:
                await self.scoped_key.take(record, self.shown, self.ctx.idempotency_key)
            await self._renew_if_stalled(record)
        except BaseException:
            ledger.remove(record)
            raise
        if self.effect:
            frame.note_irreversible({frame.path: self.subject})
        finished = False
        try:
            result = await self.work(self.ctx)
            finished = True
            result = self._keep(result)
        except BaseException as error:
            if not (finished or self._may_have_acted(error)):
                ledger.remove(record)
                raise
            ledger.doubt(record)
            self.offer_reconciler()
            if isinstance(error, Exception) and not finished:
                await self._reconcile(record)
            if record.state == "unclaimed":
                return self._claim(record)
            if ledger.in_doubt(record):
                frame.emit(ledger.question_about(record))
            raise
        ledger.tell_scope_done(
            record, self.kept, self.scoped_key.claim if self.scoped_key else None
        )
        ledger.finish(record, self.kept, (frame.irreversible or {}).get(frame.path, ""))
        return result

    async def _renew_if_stalled(self, record: EffectRecord) -> None:
        """Write the intent again if writing it was slow, to check that the session is still ours.

        A process that takes the session over waits only `reconcile_delay` for this call to arrive,
        so a call must not start long after its last successful write.
        """
        session = self.frame.session
        for _ in range(3):
            if 0 < session.bus.limits.reconcile_delay / 2 < time.time() - record.since:
                self.ledger.enter(record, since=time.time())
                await session.owner.recorder.flush()

    def _may_have_acted(self, error: BaseException) -> bool:
        if self.frame.recorder.suspended or self.effect is None:
            return bool(self.frame.recorder.suspended)
        below = (self.frame.irreversible or {}).keys() - {self.frame.path}
        cancelled = not isinstance(error, Exception | SystemExit)
        return bool(below) or cancelled or may_have_acted(error, self.refusals)

    async def _earlier_effect(self) -> EffectRecord | None:
        """Return the earlier effect that this step would repeat, if there is one.

        It first waits until nothing is in doubt, and no duplicate is running.
        """
        while True:
            doubts, duplicate = self.ledger.in_state("doubt"), duplicate_of(self)
            if untried := next((r for r in doubts if r.id not in self._tried), None):
                await self._reconcile(untried)
            elif doubts and not Asking(self.frame, self.ledger).can_wait:
                raise InDoubt(
                    f"{self.subject} was not run, since {doubts[0].subject} may or may not have "
                    "taken effect. A person has to settle that first."
                )
            elif doubts or (duplicate and duplicate.state == "running"):
                if doubts:
                    self.ledger.start_waiting(self.frame, self._call, self.once, in_doubt=True)
                await self.ledger.wait(self.frame, "doubt" if doubts else "other")
            elif duplicate is None or self._fits(duplicate):
                return duplicate

    async def _reconcile(self, record: EffectRecord) -> None:
        self._tried.add(record.id)
        own = self.reconcile if is_same_call(self, record) else None
        await try_to_settle(record, self.frame, self.ledger, own)

    def _fits(self, record: EffectRecord) -> bool:
        """Whether an earlier effect's result has this step's type.

        A person who settled a doubt may have given the wrong type, and is then asked again.
        """
        try:
            self._result_of(record)
        except WeirError as error:
            if record.state == "done":
                raise
            self._tried.add(record.id)
            self.ledger.doubt(record, f"{error} Settle it again, with its result.")
            return False
        return True

    def _result_of(self, record: EffectRecord) -> Any:
        result = record.result
        return self.codec.decode(result) if isinstance(result, msgspec.Raw) else result

    def _claim(self, record: EffectRecord) -> Any:
        """Take the result of an earlier effect of this session, in place of running."""
        self.kept = record.result
        if self.effect:
            self.frame.note_irreversible({self.frame.path: record.line})
        self.frame.span.set_attribute("weir.result_of", record.path)
        # An unclaimed effect of this very call is no repeat, since nobody has had its result yet.
        if record.state == "done" or not is_same_call(self, record):
            self.mark_as_repeat(record.call or record.line)
        self.ledger.finish(record, record.result)
        return self._result_of(record)

    def _repeat(self, result: msgspec.Raw, first_call: str) -> Any:
        """Take the result of a call that another session has made."""
        self.kept = result
        self.frame.note_irreversible({self.frame.path: first_call})
        self.mark_as_repeat(first_call)
        return self.codec.decode(result)


def _is_plain_struct(cls: type) -> bool:
    return issubclass(cls, msgspec.Struct) and not if_secret(cls)
