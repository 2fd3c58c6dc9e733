"""A piece of outside work, and all that must hold before it may start."""

import inspect
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

from .._app.actor import AnyContext, Approval
from .._messages.doubt import may_have_acted
from .._messages.failures import text_of
from .._messages.marks import if_secret
from .._messages.masking import without_pins
from .._messages.text import clip
from .._runtime.frame import Frame
from ..errors import ActorFailed, InDoubt, WeirError
from ..events import Question
from .codec import Codec, result_type
from .ledger import EffectRecord, Ledger, digest, effect_id
from .questions import Asking
from .reconciling import try_to_settle
from .scoped_key import ScopedKey, StartOver
from .trust import doubts_about
from .waiting import WaitingStep

Effect = Literal["read_only", "idempotent", "irreversible"]

LINE_BYTES = 400
_CALL_BYTES = 2_000
_SUPERSEDED = "A later request has corrected it. Do not make the call again."


@dataclass(eq=False, slots=True)
class StepRun:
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
    """The earlier call whose result it got, if it did not run because of its `once`."""
    _shown: str = ""
    _key: ScopedKey | None = None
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
            self._key = ScopedKey(frame, self.scope, self.once, self.subject, self._duplicate)
        if frame.recorder.durable or self.effect != "read_only":
            self._show(self.input)
            frame.digest = digest(self.subject, self._shown)
            self._unpinned = self.input
        if frame.within != "effect":
            frame.within = "effect" if self.guarded else "step"

    @property
    def guarded(self) -> bool:
        """An undeclared effect is taken for irreversible wherever it could be run again."""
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
        """To whichever step first has to get past a doubt that this one left."""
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
            while True:  # each further round is one in which another call has had its scoped key
                with suppress(StartOver):
                    result = await self._perform()
                    self._serve_rivals()
                    return result
        finally:
            if self.ledger.waiting.steps and not self.frame.recorder.suspended:
                self.ledger.stop_waiting(self.frame.path)

    async def _perform(self) -> Any:
        if self.once is not None:
            self._supersede()
        asking, question = Asking(self.frame, self.ledger), None
        while self.guarded or self.approval or self.trusted or self._warning_in_fork():
            if self.current:
                self._show(await self.current())
            if self.guarded and (earlier := await self._earlier_effect()):
                return self._claim(earlier)
            if self._key and (
                result := await self._key.earlier_result(self._shown, self.codec, self.reconcile)
            ):
                return self._repeat(result, self._key.first_call)
            question = await self._question(asking)
            if question and not asking.answer_to(question):
                self.ledger.start_waiting(self.frame, self._call, self.once, in_doubt=False)
                await asking.put(question, moot=self._duplicate)
            elif not (self.guarded and (self.ledger.in_state("doubt") or self._duplicate())):
                self.ledger.stop_waiting(self.frame.path)  # it is too late to withdraw it
                break
        self._note_start(approved=bool(question))
        if self.guarded:
            return await self._do_guarded()
        duplicate = None
        if self.effect == "idempotent":
            if duplicate := self._duplicate():  # from before its turn was restarted
                self.frame.origin = duplicate.path
            self.frame.idempotency_key = self._key_of_parent()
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

    def _warning_in_fork(self) -> list[str]:
        """A fork shares the world with its parent, so a person decides what it changes there."""
        lineage = self.frame.session.lineage
        if not (lineage and Asking(self.frame, self.ledger).can_wait):
            return []
        if self.guarded or (self.effect == "idempotent" and not self._key_of_parent()):
            return lineage.warning(self.subject, self.effect, self.frame.digest)
        return []

    def _key_of_parent(self) -> str:
        frame, lineage = self.frame, self.frame.session.lineage
        path = frame.origin or frame.path
        return lineage.key_for(path, frame.digest, self.pins_digest) if lineage else ""

    def _rivals(self) -> list[tuple[str, WaitingStep]]:
        """The steps of other turns that wait under its `once` key, each after its path."""
        frame, share_keys = self.frame, self.frame.session.bus.topology.share_once_keys
        return [
            (path, other)
            for path, other in self.ledger.waiting.steps.items()
            if other.once == self.once and other.turn != frame.turn
            if share_keys(self.subject, other.actor, frame.sender.name)
        ]

    def _supersede(self) -> None:
        """Of two different calls under one `once` key, only that of the later turn may go on."""
        frame = self.frame
        for path, other in self._rivals():
            if other.digest != frame.digest:
                older = (path, other.turn) if other.turn < frame.turn else (frame.path, frame.turn)
                self.ledger.withdraw(*older, frame.sender.name, _SUPERSEDED)

    def _serve_rivals(self) -> None:
        """Its result is theirs too, which one that a journal has parked cannot see for itself."""
        if self.once is not None and self.frame.recorder.durable:
            for path, other in self._rivals():
                self.ledger.end_wait(path, other.turn)

    def _show(self, input: object) -> None:
        self.input, secrets = input, self.frame.session.secrets
        self._shown = "" if input is None else secrets.as_json(input).decode()

    @property
    def _call(self) -> str:
        return clip(self._line_for(self._unpinned), LINE_BYTES)

    def _line_for(self, input: object) -> str:
        """Models are told such lines."""
        session, hidden = self.frame.session, self.frame.session.bus.topology.hidden_pins
        if input is self.input and not hidden:
            return f"{self.subject} {self._shown}".strip()
        shown = b"" if input is None else session.secrets.as_json(without_pins(input, hidden))
        return f"{self.subject} {shown.decode()}".strip()

    @property
    def _id(self) -> str:
        return effect_id(self.frame.session.id, self.frame.path, self.frame.digest)

    def _keep(self, result: Any) -> Any:
        """With a journal, the caller gets what a replay would give it."""
        returns, durable = self._returns, self.frame.recorder.durable or bool(self._key)
        # With no journal, a struct that declares no secret is taken at its word, and not walked.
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
        for seen in self._unconfirmed():
            ledger.enter(seen, unconfirmed=False)
        record = EffectRecord(
            self._id, "running", frame.turn, frame.sender.name, frame.path, frame.lane,
            self.subject, frame.digest, clip(call, LINE_BYTES), time.time(), self.once,
            shown=digest(self._shown), pins=frame.pins_to_keep(), call=clip(call, _CALL_BYTES),
            hold=self._key.new_hold() if self._key else None,
        )  # fmt: skip
        ledger.enter(record)
        try:
            await frame.recorder.intend(self)
            if self._key:
                await self._key.take(record, self._shown, self.ctx.idempotency_key)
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
        ledger.tell_scope_done(record, self.kept, self._key.claim if self._key else None)
        ledger.finish(record, self.kept, (frame.irreversible or {}).get(frame.path, ""))
        return result

    async def _renew_if_stalled(self, record: EffectRecord) -> None:
        """A successor waits only so long for this call to land, so a late one asks again first."""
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

    def _orphans(self) -> list[EffectRecord]:
        """The unclaimed effects, but for those whose own step is about to claim them."""
        if not (unclaimed := self.ledger.in_state("unclaimed")):
            return []
        others = {(f.path, f.digest) for f in self.frame.session.steps if f is not self.frame}
        return [record for record in unclaimed if (record.path, record.digest) not in others]

    def _unconfirmed(self) -> list[EffectRecord]:
        """In an order that a restart keeps, since a question's id comes from what it shows."""
        unseen = (record for record in self._orphans() if record.unconfirmed and self.guarded)
        return sorted(unseen, key=lambda record: (record.since, record.id))

    def _is_like(self, record: EffectRecord) -> bool:
        """At another place, the same input under other pins is another call."""
        same = record.path == self.frame.path or record.shown in ("", digest(self._shown))
        return same and record.digest == self.frame.digest and self._has_my_code(record)

    def _has_my_code(self, record: EffectRecord) -> bool:
        topology = self.frame.session.bus.topology
        if self._key and record.hold and record.hold.scope != self._key.at.scope:
            return False
        return topology.share_once_keys(self.subject, record.actor, self.frame.sender.name)

    def _duplicate(self) -> EffectRecord | None:
        """An earlier effect whose result is this step's too."""
        found = list(filter(self._is_like, self._orphans()))
        found += filter(self._has_my_code, self.ledger.with_once(self.once))
        return min(found, key=lambda record: record.path != self.frame.path, default=None)

    async def _earlier_effect(self) -> EffectRecord | None:
        """Wait until nothing is in doubt, and no duplicate is running."""
        while True:
            doubts, duplicate = self.ledger.in_state("doubt"), self._duplicate()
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
        own = self.reconcile if self._is_like(record) else None
        await try_to_settle(record, self.frame, self.ledger, own)

    def _fits(self, record: EffectRecord) -> bool:
        """A person may have given a result of the wrong type, and is then asked again."""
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
        self.kept = record.result
        if self.effect:
            self.frame.note_irreversible({self.frame.path: record.line})
        self.frame.span.set_attribute("weir.result_of", record.path)
        # An unclaimed effect is this very call, whose result nobody has heard yet.
        if record.state == "done" or not self._is_like(record):
            self.mark_as_repeat(record.call or record.line)
        self.ledger.finish(record, record.result)
        return self._result_of(record)

    def _repeat(self, result: msgspec.Raw, first_call: str) -> Any:
        """Take the result of a call that another session has made."""
        self.kept = result
        self.frame.note_irreversible({self.frame.path: first_call})
        self.mark_as_repeat(first_call)
        return self.codec.decode(result)

    async def _question(self, asking: Asking) -> Question | None:
        """What a person has to agree to, as things stand at this moment."""
        said: object = self.approval is not None
        if self.approval and self.approval.rule:
            try:
                said = self.approval.rule(self.input, self.ctx)
                said = await said if inspect.isawaitable(said) else said
            except WeirError:
                raise
            except Exception as error:
                why = f"{type(error).__name__}: {text_of(error)}"
                raise ActorFailed(f"Not run: the approval rule raised {why}") from error
        lines = [f"Already done, unknown to the caller: {r.line}" for r in self._unconfirmed()]
        lines += doubts_about(self.trusted, self.subject, self.frame) if self.trusted else []
        warning = self._warning_in_fork()
        # Those lines quote other calls and their results, and only staff can judge them.
        to_user = bool(self.approval and self.approval.to_user and not (lines or warning))
        if not (said or lines or warning):
            if not asking.was_asked:
                return None
            lines.append("Things have changed since this was last shown.")
        details = "\n".join([*lines, *([said] if isinstance(said, str) else []), *warning]).strip()
        expires = self.approval.expires if self.approval else None
        return asking.compose(
            "approval", self.subject, self.input, details, expires, to_user=to_user
        )


def _is_plain_struct(cls: type) -> bool:
    return issubclass(cls, msgspec.Struct) and not if_secret(cls)
