"""A piece of outside work, and all that must hold before it may start."""

from __future__ import annotations

import inspect
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

import anyio
import msgspec

from . import _people
from ._durable.values import Codec, result_type
from ._errors import ActorFailed, InDoubt, WeirError, may_have_acted, text_of
from ._frame import Frame
from ._ledger import Deed, deed_id, digest
from ._questions import Approval, Question
from ._tasks import log_failure
from ._text import clip

if TYPE_CHECKING:
    from ._context import Context

Effect = Literal["read_only", "idempotent", "irreversible"]

LINE_BYTES = 400


@dataclass(eq=False, slots=True)
class Step:
    ctx: Context
    subject: str
    work: Callable[[Context], Awaitable[Any]]
    effect: Effect | None
    input: object
    returns: Any
    reconcile: Callable[[Context], Awaitable[Any]] | None
    once: str | None
    approval: Approval | None
    on_replay: Callable[[Any, Context], object] | None
    current: Callable[[], Awaitable[object]] | None
    kept: Any = None
    """The result as the ledger and the journal hold it."""
    _shown: str = ""
    _tried: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        frame = self.frame
        if self.effect == "read_only":
            self.once = None
        elif self.once is not None:
            self.effect = "irreversible"
        if frame.tape or self.effect != "read_only":
            self._show(self.input)
            frame.digest = digest(self.subject, self._shown)
        if frame.within != "effect":
            frame.within = "effect" if self.guarded else "step"

    @property
    def frame(self) -> Frame:
        return self.ctx._frame

    @property
    def guarded(self) -> bool:
        """An undeclared effect is taken for irreversible wherever it could be run again."""
        return self.effect == "irreversible" or (self.effect is None and bool(self.frame.tape))

    @property
    def codec(self) -> Codec:
        returns = result_type(self.work) if self.returns is None else self.returns
        return Codec(returns, f"The result of {self.subject}", "Name its type with returns=")

    def offer_reconciler(self) -> None:
        """To whichever step first has to get past a doubt that this one left."""
        ledger = self.frame.session.ledger
        if self.reconcile and self._id in ledger.books.deeds:
            ledger.reconcilers[self._id] = self.reconcile

    async def perform(self) -> Any:
        while self.guarded or self.approval:
            if self.current:
                self._show(await self.current())
            if self.guarded and (earlier := await self._earlier_deed()):
                return self._claim(earlier)
            question = await self._question()
            if question and not _people.ruling_on(self.frame, question):
                await _people.put(self.frame, question, moot=self._twin)
            elif not (self.guarded and (self._doubts() or self._twin())):
                break
        if self.guarded:
            return await self._do_guarded()
        twin = None
        if self.frame.tape and self.effect != "read_only":
            if twin := self._twin():  # from before its turn was restarted
                self.frame.origin = twin.path
            await self.frame.tape.intend(self)
        result = self._keep(await self.work(self.ctx))
        if twin:
            self.frame.session.ledger.strike(twin)
        return result

    def _show(self, input: object) -> None:
        self.input, secrets = input, self.frame.session.secrets
        self._shown = "" if input is None else secrets.as_json(input).decode()

    @property
    def _id(self) -> str:
        return deed_id(self.frame.session.id, self.frame.path, self.frame.digest)

    def _keep(self, result: Any) -> Any:
        """With a journal, the caller gets what a replay would give it."""
        if not self.frame.tape:
            self.kept = result
            return result
        codec = self.codec
        self.kept, again = codec.round_trip(result)
        codec.learn(result, self.kept, self.frame.session.secrets)
        return again

    async def _do_guarded(self) -> Any:
        frame, ledger = self.frame, self.frame.session.ledger
        for seen in self._unconfirmed():
            seen.unconfirmed = False
        line = clip(f"{self.subject} {self._shown}".strip(), LINE_BYTES)
        deed = Deed(
            self._id, "running", frame.turn, frame.sender.name, frame.path, frame.lane,
            self.subject, frame.digest, line, time.time(), self.once,
            shown=digest(self._shown), pins=frame.all_pins(),
        )  # fmt: skip
        ledger.enter(deed)
        try:
            if frame.tape:
                await frame.tape.intend(self)
                await self._renew_if_stalled(deed)
        except BaseException:
            ledger.strike(deed)
            raise
        if self.effect:
            frame.note_irreversible(self.subject)
        finished = False
        try:
            result = await self.work(self.ctx)
            finished = True
            result = self._keep(result)
        except BaseException as error:
            if not (finished or self._may_have_acted(error)):
                ledger.strike(deed)
                raise
            ledger.doubt(deed)
            self.offer_reconciler()
            if isinstance(error, Exception) and not finished:
                await self._reconcile(deed)
            if deed.state == "unclaimed":
                return self._claim(deed)
            if deed.id in ledger.books.deeds:
                frame.emit(ledger.question_about(deed))
            raise
        deed.line = frame.own_line or line
        ledger.finish(deed, self.kept)
        return result

    async def _renew_if_stalled(self, deed: Deed) -> None:
        """A successor waits only so long for this call to land, so a late one asks again first."""
        session = self.frame.session
        patience = session.bus.limits.reconcile_delay / 2
        for _ in range(3):
            if not (session.log and 0 < patience < time.time() - deed.since):
                return
            deed.since = time.time()
            session.ledger.changed()
            await session.log.flush()

    def _may_have_acted(self, error: BaseException) -> bool:
        if self.frame.tape and self.frame.tape.suspended:
            return True
        if self.effect is None:
            return False
        below = (self.frame.irreversible or {}).keys() - {self.frame.path}
        return bool(below) or may_have_acted(error) or not isinstance(error, Exception | SystemExit)

    def _doubts(self) -> list[Deed]:
        return self.frame.session.ledger.deeds("doubt")

    def _orphans(self) -> list[Deed]:
        """The unclaimed deeds, but for those whose own step is about to claim them."""
        session = self.frame.session
        if not (unclaimed := session.ledger.deeds("unclaimed")):
            return []
        others = {(f.path, f.digest) for f in session.busy if f is not self.frame}
        return [deed for deed in unclaimed if (deed.path, deed.digest) not in others]

    def _unconfirmed(self) -> list[Deed]:
        return [deed for deed in self._orphans() if deed.unconfirmed] if self.guarded else []

    def _is_like(self, deed: Deed) -> bool:
        """At another place, the same input under other pins is another call."""
        same = deed.path == self.frame.path or deed.shown in ("", digest(self._shown))
        return same and deed.digest == self.frame.digest

    def _twin(self) -> Deed | None:
        """An earlier deed whose result is this step's too."""
        twins = [deed for deed in self._orphans() if self._is_like(deed)]
        if self.once is not None:
            deeds = self.frame.session.ledger.books.deeds.values()
            twins += (deed for deed in deeds if deed.once == self.once)
        return min(twins, key=lambda deed: deed.path != self.frame.path, default=None)

    async def _earlier_deed(self) -> Deed | None:
        """Wait until nothing is in doubt, and no twin is running."""
        frame, ledger = self.frame, self.frame.session.ledger
        while True:
            doubts, twin = self._doubts(), self._twin()
            if untried := next((d for d in doubts if d.id not in self._tried), None):
                await self._reconcile(untried)
            elif doubts:
                await self._wait_for_a_person(doubts)
            elif twin and twin.state == "running":
                await ledger.wait(frame, "other")
            elif twin is None or self._fits(twin):
                return twin

    async def _wait_for_a_person(self, doubts: list[Deed]) -> None:
        frame = self.frame
        if frame.tape and frame.parent and frame.parent.within == "effect":
            raise InDoubt(
                f"{self.subject} was not run, since {doubts[0].subject} may or may not have "
                "taken effect. A person has to settle that first."
            )
        await frame.session.ledger.wait(frame, "doubt")

    async def _reconcile(self, deed: Deed) -> None:
        frame, session = self.frame, self.frame.session
        self._tried.add(deed.id)
        own = self.reconcile if self._is_like(deed) else None
        if not (reconcile := session.ledger.reconcilers.get(deed.id, own)):
            return
        there = replace(frame, path=deed.path, lane=deed.lane, digest=deed.digest, tape=None)
        there.parent, there.counters, there.irreversible, there.pins = frame, None, None, deed.pins
        ctx, delay = type(self.ctx)(there), session.bus.limits.reconcile_delay
        try:
            result = await reconcile(ctx)
            # The call may still be on its way, so "no" counts only after a while.
            if result is None and (wait := deed.since + delay - time.time()) > 0:
                await anyio.sleep(min(wait, delay))
                result = await reconcile(ctx)
            kept = Codec(Any, "Its result").encode(result) if frame.tape else result
        except Exception as error:
            log_failure(f"reconciling {deed.path} failed", error, session.secrets)
            why = f"Its reconcile function raised {type(error).__name__}: {text_of(error)}"
            deed.problem = clip(session.secrets.hide(why), LINE_BYTES)
            session.ledger.changed()
        else:
            session.ledger.settle(deed, result is not None, kept)

    def _fits(self, deed: Deed) -> bool:
        """A person may have given a result of the wrong type, and is then asked again."""
        try:
            self._result_of(deed)
        except WeirError as error:
            if deed.state == "done":
                raise
            self._tried.add(deed.id)
            self.frame.session.ledger.doubt(deed, f"{error} Settle it again, with its result.")
            return False
        return True

    def _result_of(self, deed: Deed) -> Any:
        result = deed.result
        return self.codec.decode(result) if isinstance(result, msgspec.Raw) else result

    def _claim(self, deed: Deed) -> Any:
        self.kept = deed.result
        if self.effect:
            self.frame.note_irreversible(deed.line)
        self.frame.span.set_attribute("weir.result_of", deed.path)
        self.frame.session.ledger.finish(deed, deed.result)
        return self._result_of(deed)

    async def _question(self) -> Question | None:
        """What a person has to agree to, as things stand at this moment."""
        said: object = self.approval is not None
        if self.approval and self.approval.when:
            try:
                said = self.approval.when(self.input, self.ctx)
                said = await said if inspect.isawaitable(said) else said
            except WeirError:
                raise
            except Exception as error:
                why = f"{type(error).__name__}: {text_of(error)}"
                raise ActorFailed(f"Not run: the approval rule raised {why}") from error
        lines = [f"Already done, unknown to the caller: {d.line}" for d in self._unconfirmed()]
        if not (said or lines) and _people.was_asked(self.frame):
            lines.append("Things have changed since this was last shown.")
        if not (said or lines):
            return None
        lines += [said] if isinstance(said, str) else []
        expires = self.approval.expires if self.approval else None
        details = "\n".join(lines).strip()
        return _people.compose(self.frame, "approval", self.subject, self.input, details, expires)
