"""All that a handler can do besides return its reply."""

from __future__ import annotations

from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from contextlib import AbstractAsyncContextManager, contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

import msgspec
from anyio.lowlevel import checkpoint
from opentelemetry.trace import SpanKind
from opentelemetry.util.types import AttributeValue
from typing_extensions import TypeForm

from .._app.actor import Actor, Approval, Topic
from .._app.checks import require_amount
from .._app.fork import Fork
from .._effects.ledger import Ledger, idempotency_key
from .._effects.options import Effect, check_step_options
from .._effects.questions import Asking
from .._effects.step import LINE_BYTES, StepRun
from .._effects.waiting import Pending
from .._messages.artifacts import Artifacts
from .._messages.attachments import Attachment, File
from .._messages.masking import without_pins
from .._messages.schema import Schema
from .._messages.text import clip
from .._runtime import detached, tracing
from .._runtime.budget import Reservation
from .._runtime.call import ActorCall
from .._runtime.crossing import attach
from .._runtime.frame import Frame
from .._runtime.provenance import PINS
from .._runtime.resources import Resource
from .._runtime.tracing import Recording
from ..errors import Closed, ConfigError, WeirError
from ..events import Event
from .fan_out import Gathered, as_completed
from .scope import Scope

T = TypeVar("T")
Request = TypeVar("Request")
Reply = TypeVar("Reply")


class Context:
    """A handler's place in its session. It can send messages only until the handler returns."""

    __slots__ = ("__weakref__", "_frame", "_ledger")

    def __init__(self, frame: Frame, ledger: Ledger) -> None:
        self._frame, self._ledger = frame, ledger

    @property
    def session_id(self) -> str:
        return self._frame.session.id

    @property
    def actor(self) -> str:
        return self._frame.sender.name

    @property
    def path(self) -> str:
        """Where this is in the session, such as `1/planner/executor#2`, the same on every run."""
        return self._frame.path

    @property
    def lane(self) -> str:
        """Equal for work in sequence and different for parallel work: a key for tabs and such."""
        return self._frame.lane

    @property
    def seconds_left(self) -> float:
        return max(self._call.deadline.left(self._frame.session.loop.time()), 0.0)

    @property
    def idempotency_key(self) -> str:
        """Inside a step, for its target: equal on every try of this call, and for no other."""
        frame = self._frame.innermost()
        own = idempotency_key(self.session_id, frame.origin or frame.path, frame.digest)
        return frame.idempotency_key or own

    @property
    def offline(self) -> bool:
        """Whether this is `Bus.replay`, in which no step runs."""
        return self._frame.recorder.offline

    @property
    def fork(self) -> Fork | None:
        """Where the session parted from another, and what it changed, if it is a fork."""
        lineage = self._frame.session.lineage
        return lineage.fork_in(self._frame.turn) if lineage else None

    @property
    def to_user(self) -> bool:
        """Whether this handler's reply is what the user will read."""
        return self._call.to_user

    def reaches_user(self, reply: type) -> bool:
        """Like `to_user`, but false if an actor on the way cannot reply with this class."""
        calls = {frame.call for frame in self._frame.lineage() if frame.call}
        return self.to_user and all(reply in call.route.reply.schema.classes for call in calls)

    @property
    def max_reply_bytes(self) -> int:
        """The cap on this handler's reply, which its caller may have set below the boundary's."""
        return self._call.route.reply.cap.bytes

    @property
    def irreversible_steps(self) -> tuple[str, ...]:
        """A line for each irreversible step that has begun here, or in an actor asked from here."""
        return self._frame.irreversible_steps

    @property
    def pins(self) -> Mapping[str, Any]:
        """The pins in force here, as JSON values."""
        return self._frame.all_pins()

    @property
    def artifacts(self) -> Artifacts:
        return self._frame.session.artifacts

    @property
    def attachments(self) -> tuple[Attachment, ...]:
        """The files that came with the request. `artifacts.read` gives the bytes of one."""
        return self._frame.attachments

    @property
    def recording(self) -> Recording | None:
        """What this place's span takes, or `None` if it is not recorded."""
        frame = self._frame
        return frame.session.bus.observer.record if frame.span.is_recording() else None

    def dep(self, kind: type[T]) -> T:
        """The session's dependency of this class, or else the one provided to the bus."""
        return self._frame.session.dep(kind)

    async def use(self, resource: Resource[T]) -> T:
        """Open it, unless it is open. It closes with the session, or if shared with the bus."""
        self._call.check_deadline()
        session = self._frame.session
        value: T = await session.instances_of(resource.shared).resource(resource).open()
        await session.owner.recorder.resource_opened()
        return value

    def discard(self, resource: Resource[T], value: T) -> None:
        """Close a `value` that has broken, so that the next `use` opens a new one."""
        self._frame.session.instances_of(resource.shared).discard(resource, value)

    async def ask(
        self,
        actor: Actor[Request, Reply],
        request: Request | msgspec.Raw,
        *,
        timeout: float | None = None,
        pins: Mapping[str, Any] | None = None,
        to_user: bool = False,
        attachments: Sequence[File | Attachment] | None = None,
    ) -> Reply:
        """Send `request` and wait for the reply.

        The call gets what is left of this handler's deadline, or `timeout` if that is sooner.
        Cancelling it cancels everything below. A full mailbox makes it wait or raises
        `Overloaded`, as the receiver declares. Every failure is a `WeirError`.

        `pins` hold for the whole subtree. `to_user` says that the reply goes on to the user
        unchanged. A `msgspec.Raw` request is JSON from someone untrusted, such as a model.
        This handler's own attachments go with the request, unless it gives other `attachments`.
        """
        frame = self._frame
        try:
            to_user = self._call.to_user and to_user
            checked = frame.session.bus.topology.checked_pins(pins) if pins else None
            files = None if attachments is None else attach(self.artifacts, actor, attachments)
            call = ActorCall(
                frame, actor, timeout=timeout, pins=checked, to_user=to_user, attachments=files
            )
            await frame.recorder.send(call, request)
        except WeirError:
            await checkpoint()  # or a loop that retries a refusal could never be cancelled
            raise
        reply: Reply = await frame.recorder.run(call)
        return reply

    async def tell(self, actor: Actor[Request, Any], message: Request) -> None:
        """Put `message` in the actor's mailbox and go on. From then on it belongs to the session.

        A refusal is raised here. Any failure, here or later, also leaves a dead letter.
        """
        try:
            await detached.tell(self._frame, actor, message, held=self._call.held)
        finally:
            await checkpoint()

    async def publish(self, topic: Topic[Request], message: Request) -> int:
        """Tell every subscriber, and return how many took the message into their mailboxes."""
        try:
            forward = partial(detached.tell, held=self._call.held)
            return await detached.publish(self._frame, topic, message, forward)
        finally:
            await checkpoint()

    async def gather(
        self,
        asks: Iterable[tuple[Actor[Request, Reply], Request]],
        *,
        concurrency: int = 8,
        timeout: float | None = None,
    ) -> list[Gathered[Reply]]:
        """Ask up to `concurrency` at once. All come back in order, and one failure spoils no other.

        `timeout` is for all of them together.
        """
        async with self.as_completed(asks, concurrency=concurrency, timeout=timeout) as ended:
            return sorted([each async for each in ended], key=lambda each: each.index)

    def as_completed(
        self,
        asks: Iterable[tuple[Actor[Request, Reply], Request]],
        *,
        concurrency: int = 8,
        timeout: float | None = None,
    ) -> AbstractAsyncContextManager[AsyncIterator[Gathered[Reply]]]:
        """Like `gather`, with each as it finishes. Leaving the block cancels the rest."""
        return as_completed(self, asks, concurrency, timeout)

    def branch(self, key: str) -> Context:
        """A context for one of several parallel tasks, with its own lane and stable paths."""
        return Context(self._frame.child(f"[{self.redact(key)}]", new_lane=True), self._ledger)

    async def step(
        self,
        name: str,
        work: Callable[[Context], Awaitable[T]],
        *,
        effect: Effect | None = None,
        subject: str | None = None,
        input: object = None,
        returns: TypeForm[T] | None = None,
        approval: Approval | None = None,
        once: str | None = None,
        reconcile: Callable[[Context], Awaitable[T | None]] | None = None,
        on_replay: Callable[[T, Context], object] | None = None,
        current: Callable[[], Awaitable[object]] | None = None,
        span_name: str | None = None,
        span_kind: SpanKind = SpanKind.INTERNAL,
        refusals: type[Exception] | Sequence[type[Exception]] | None = None,
        on_repeat: Callable[[str], object] | None = None,
        if_unrecorded: Callable[[], T] | None = None,
        scope: str | None = None,
        trusted: Mapping[str, object] | None = None,
        on_offline: Callable[[Context], object] | None = None,
    ) -> T:
        """Do outside work, under a path and a span of its own. A journal records how it ends.

        It never starts once the handler is cancelled or has returned. `subject` (by default the
        name) and `input` say what the call is: a person is shown them, and a replay checks them.
        If the call has a part that can change, such as a pin, `current` gives the whole input as it
        stands, after each wait.
        `returns` is the type of the result, if `work` is not annotated with it.

        Of the steps that share a `once` key, only the first runs. The rest get its result, and
        their `on_repeat` is called with what that first call was. `refusals` are the exceptions
        which prove that an irreversible step had no effect; any other then leaves it in doubt.
        After an interruption, `reconcile` returns the result if the work did take effect, and
        `None` if not. `on_replay` is called with a result that comes from the journal, and in
        `Bus.replay`, `on_offline` is called before that, also if the step failed or never ended.
        With `scope`, the name of a pin, the key holds in every session that has this pin's value.
        `trusted` has, by name, the values that must be `Trusted` for it to run without a person.

        `if_unrecorded` lets a step be added to code that has stored sessions. It gives the result
        in the replay of a handler that ran to its end without this step, which would otherwise
        diverge. In any other handler the step runs.
        """
        session = self._frame.session
        listed = check_step_options(
            name, session.bus.topology, effect, once, scope, approval, refusals
        )
        session.note_branch()
        await session.checkpoint()
        ctx, span = self._below(name, span_name, span_kind)
        with span:
            frame = ctx._frame
            if if_unrecorded and frame.recorder.went_without(frame):
                return if_unrecorded()
            step = StepRun(
                frame, self._ledger, ctx, self.redact(subject or name), work, effect, input,
                returns, approval, once, reconcile, listed, on_replay, on_repeat, current, scope,
                trusted, on_offline,
            )  # fmt: skip
            if step.effect:
                frame.span.set_attribute("weir.effect", step.effect)
            token = session.step_began(frame)
            try:
                result: T = await frame.recorder.step(step)
            finally:
                session.step_ended(frame, token)
        return result

    @contextmanager
    def span(
        self, name: str, span_name: str | None = None, span_kind: SpanKind = SpanKind.INTERNAL
    ) -> Iterator[Context]:
        """A path and a span for a part of the handler's own work, which is not recorded."""
        ctx, span = self._below(name, span_name, span_kind)
        with span:
            yield ctx

    async def question(
        self,
        text: str,
        returns: TypeForm[T],
        *,
        about: object = None,
        expires: float | None = None,
        to_user: bool = False,
    ) -> T:
        """Ask a person for a value of the type `returns`. `about` is data to show with it.

        The deadline stands still meanwhile. Raises `Denied` if they decline, and `Expired` after
        `expires` seconds. With `to_user`, it is for the session's own user, and not for staff.
        """
        if expires is not None:
            require_amount("expires", expires)
        schema = Schema(returns)

        async def work(ctx: Context) -> T:
            return await Asking(ctx._frame, ctx._ledger).get_answer(
                text, about, schema, expires, ctx, to_user=to_user
            )

        return await self.step("question", work, effect="read_only", returns=returns)

    @property
    def waiting(self) -> list[Pending]:
        """What waits for a person at or below this actor, in the session's other turns.

        A resume sees it as it then is, so a handler that branches on it should read it in a step.
        """
        waiting, frame = self._ledger.waiting, self._frame
        if pending := list(waiting.seen_from(frame)) if waiting.steps else []:
            frame.session.provenance.note_told_of_others(frame)
        return frame.recorder.waiting(frame, pending)

    async def withdraw(self, path: str, note: str = "") -> bool:
        """End the wait of one of those, whose step raises `Denied` with the `note`.

        Returns whether it was still waiting. One that is in doubt cannot be withdrawn.
        """

        async def work(ctx: Context) -> bool:
            found = [each for each in self.waiting if each.path == path and not each.in_doubt]
            for each in found:
                self._ledger.withdraw(
                    path, each.turn, self.actor, clip(self.redact(note), LINE_BYTES)
                )
            return bool(found)

        return await self.step("withdraw", work, effect="read_only", input=path)

    def describe(self, line: str) -> None:
        """Inside an irreversible step, say what it did, for any error above it to pass on."""
        self._frame.note_irreversible({self._frame.path: clip(self.redact(line), LINE_BYTES)})

    @property
    def influences(self) -> frozenset[str]:
        """The untrusted sources that this call has read, or has heard of through other actors."""
        return self._call.influences

    def vouch(self, value: object) -> None:
        """Have the session trust each text and number in `value`, which code has worked out."""
        self._frame.session.provenance.note_said(value, f"the code of {self.actor}", "")

    def note_read(self, source: str, *, trusted: object = None, untrusted: object = None) -> None:
        """Say what a step has read. Tools do this themselves, with their results.

        What is `trusted` counts as a source, unless it only repeats the step's input. Anything
        `untrusted` makes `source` one of this call's `influences`.
        """
        frame = self._frame.innermost()
        if trusted is not None and not frame.within:
            raise ConfigError(
                f"{self.path}: only a step's result can be trusted. Call this inside ctx.step, "
                "or use ctx.vouch for a value that code has worked out."
            )
        frame.session.provenance.note_read(frame, self.redact(source), trusted, untrusted)

    async def require_trusted(self, values: Mapping[str, object], subject: str) -> None:
        """Hold these to the rule for `Trusted`, in a step that does nothing else.

        Raises `SchemaViolation` for one that is made up, and `Denied` if a person refuses one.
        """

        async def nothing(ctx: Context) -> None:
            pass

        if values:
            terms: dict[str, Any] = {"subject": subject, "input": values, "trusted": values}
            await self.step(
                "trust", nothing, effect="read_only", if_unrecorded=lambda: None, **terms
            )

    def check_reply(self, reply: object) -> Any:
        """Try `reply` against the boundary without sending it. Returns what would arrive."""
        return self._call.check_reply(reply).value

    def parse(self, schema: Schema[T], data: bytes, subject: str = "The input") -> T:
        """Decode untrusted JSON as a crossing would, pins and secrets included, but with no cap."""
        pins, secrets = self.pins if schema.pins else {}, self._frame.session.secrets
        value: T = schema._cross(msgspec.Raw(data), None, pins, secrets, None, subject).value
        return value

    def redact(self, value: T) -> T:
        """A copy of text, plain data or a message, with placeholders for the session's secrets."""
        return self._frame.session.secrets.redact(value)

    def hide_pins(self, value: T) -> T:
        """A copy for a model to read, with a mask wherever a `HiddenPin` stands under its name."""
        hidden: T = without_pins(value, self._frame.session.bus.topology.hidden_pins)
        return hidden

    def note_secrets(self, value: object, declared: Any = None, name: str = "value") -> None:
        """Have the session hide what the `Secret` fields of `value` hold, as if it had crossed.

        A bare `Secret` or a TypedDict has no class to go by, so give the type that is `declared`.
        `name` is for the placeholder of a secret that is in no field.
        """
        with suppress(RecursionError):  # what contains itself is shown by its masked repr
            self._frame.session.secrets.learn(value, declared, name)

    @property
    def has_secrets(self) -> bool:
        """Whether the session has met a secret. Until it has, `redact` changes no text."""
        return bool(self._frame.session.secrets.values)

    def pin(self, **pins: Any) -> None:
        """Set or replace pins for the rest of the session."""
        self._pin(pins, defaults=False)

    def pin_defaults(self, **pins: Any) -> None:
        """Like `pin`, but beneath every other pin: for values that a model read or proposed."""
        self._pin(pins, defaults=True)

    def reserve(self, **amounts: float | None) -> Reservation:
        """Hold budget for the `with` block, or raise `BudgetExceeded` and hold none.

        `None` is an unknown amount, which any budget on that meter refuses. If a scope has a
        budget of the meter and the bus has a journal, async code has to use `async with`.
        """
        frame = self._frame.innermost()
        return frame.recorder.reserve(frame, amounts)

    def scope(self, name: str) -> Scope:
        """Inside a tool or a step, the records of the scope that the pin `name` has here."""
        frame = self._frame.innermost()
        if not frame.within:
            raise ConfigError(
                f"{self.path}: a scope's records can change, so a replay could not repeat this. "
                "Use ctx.scope inside ctx.step or a tool."
            )
        return Scope(frame.scope(name), frame.session.bus, inside=frame.session)

    def emit(self, event: Event) -> None:
        """Send an event to the session's readers, without waiting for them."""
        if not isinstance(event, Event):
            raise ConfigError(f"emit takes a subclass of Event, not {type(event).__name__}.")
        self._frame.emit(event)

    def annotate(self, attributes: Mapping[str, AttributeValue | None]) -> None:
        """Add to the span of this handler or step. `None` is left out, and secrets are hidden."""
        tracing.annotate(self._frame, self._frame.span, attributes)

    def count(
        self, name: str, amount: float, unit: str = "", labels: Mapping[str, str] | None = None
    ) -> None:
        """Add to a metric, labelled with this actor. Keep the values of `labels` few."""
        if metrics := self._frame.session.bus.observer.metrics:
            metrics.count(name, amount, unit, {"weir.actor": self.actor, **(labels or {})})

    def _below(
        self, name: str, span_name: str | None, kind: SpanKind
    ) -> tuple[Context, tracing.in_span]:
        self._call.check_deadline()
        frame = self._frame.child(name := self.redact(name))
        span = tracing.in_span(frame, span_name or f"step {name}", kind)
        return Context(frame, self._ledger), span

    def _pin(self, pins: Mapping[str, Any], *, defaults: bool) -> None:
        frame = self._frame.innermost()
        frame.recorder.pin(frame, frame.session.bus.topology.checked_pins(pins), defaults=defaults)
        if pins and frame.call:
            frame.session.provenance.carry(PINS, frame.call.influences)

    @property
    def _call(self) -> ActorCall:
        call = self._frame.call
        if call is None or call.ended:
            raise Closed(
                f"The context at {self.path} is used after its handler ended. "
                "Await the work inside the handler, or hand it to an actor with ctx.tell."
            )
        return call
