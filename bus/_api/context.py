"""The `Context`, through which a handler does everything besides return its reply."""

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
    """What a handler is given to ask other actors, run steps and reach its session.

    The bus makes one for each call. Once the handler has returned, sending a message or running a
    step with it raises `Closed`.
    """

    __slots__ = ("__weakref__", "_frame", "_ledger")

    def __init__(self, frame: Frame, ledger: Ledger) -> None:
        self._frame, self._ledger = frame, ledger

    @property
    def session_id(self) -> str:
        """The id of the session."""
        return self._frame.session.id

    @property
    def actor(self) -> str:
        """The name of the actor whose handler this is."""
        return self._frame.sender.name

    @property
    def path(self) -> str:
        """Where this is in the session, such as `1/planner/executor#2`, the same on every run."""
        return self._frame.path

    @property
    def lane(self) -> str:
        """A key that is equal for work in sequence, and different for work in parallel.

        Use it to give each parallel task its own browser tab, for example.
        """
        return self._frame.lane

    @property
    def seconds_left(self) -> float:
        """The seconds until this handler's deadline.

        Time spent waiting for a person is not counted.
        """
        return max(self._call.deadline.left(self._frame.session.loop.time()), 0.0)

    @property
    def idempotency_key(self) -> str:
        """Inside a step, a key that is equal on every try of this call, and for no other call.

        Send it to the system that the step acts on, so that the system can drop a repeat.
        """
        frame = self._frame.innermost()
        own = idempotency_key(self.session_id, frame.origin or frame.path, frame.digest)
        return frame.idempotency_key or own

    @property
    def offline(self) -> bool:
        """Whether this is an offline replay, as in `Bus.replay`, in which no step's work runs."""
        return self._frame.recorder.offline

    @property
    def fork(self) -> Fork | None:
        """Where this session parted from its parent and what it changed, or `None` if no fork."""
        lineage = self._frame.session.lineage
        return lineage.fork_in(self._frame.turn) if lineage else None

    @property
    def to_user(self) -> bool:
        """Whether this handler's reply is what the user will read."""
        return self._call.to_user

    def reaches_user(self, reply: type) -> bool:
        """Return whether a reply of this class would reach the user unchanged.

        It is like `to_user`, but false if an actor on the way cannot reply with that class.
        """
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
        """The session's store of bulky text and files."""
        return self._frame.session.artifacts

    @property
    def attachments(self) -> tuple[Attachment, ...]:
        """The files that came with the request. `artifacts.read` gives the bytes of one."""
        return self._frame.attachments

    @property
    def recording(self) -> Recording | None:
        """How much the span here records (see `Bus.observe`), or `None` if it is not traced."""
        frame = self._frame
        return frame.session.bus.observer.record if frame.span.is_recording() else None

    def dep(self, kind: type[T]) -> T:
        """Return the session's dependency of this class, or else the one provided to the bus.

        Raises:
            ConfigError: There is no object of this class.
        """
        return self._frame.session.dep(kind)

    async def use(self, resource: Resource[T]) -> T:
        """Return a resource's value, opening the resource if it is not open yet.

        It closes with the session, or with the bus if it is shared. If opening it fails, the error
        is raised as a `WeirError`, and the next call tries again.
        """
        self._call.check_deadline()
        session = self._frame.session
        value: T = await session.instances_of(resource.shared).resource(resource).open()
        await session.owner.recorder.resource_opened()
        return value

    def discard(self, resource: Resource[T], value: T) -> None:
        """Close a resource's broken `value`, so that the next `use` opens a new one."""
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
        """Send a request to another actor, and wait for its reply.

        Cancelling the call cancels everything below it. A full mailbox makes it wait or raises
        `Overloaded`, as the receiver declares.

        Args:
            actor: An actor that is listed in this actor's `calls`.
            request: The request. A `msgspec.Raw` is JSON from an untrusted writer, such as a model.
            timeout: The seconds to allow, which can only shorten this handler's own deadline.
                `None` allows all that is left of that deadline.
            pins: Pins that hold for this call and all calls below it.
            to_user: Whether the reply goes on to the user unchanged, so that it can be streamed to
                them. It counts only if this handler's own reply is for the user.
            attachments: The files to send with the request. `None` passes on those that came with
                this handler's request.

        Raises:
            WeirError: The request or the reply was refused, or the call failed. An exception of
                another class arrives as `ActorFailed`.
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
            # Yield to the loop, or a handler that keeps retrying a refusal could not be cancelled.
            await checkpoint()
            raise
        reply: Reply = await frame.recorder.run(call)
        return reply

    async def tell(self, actor: Actor[Request, Any], message: Request) -> None:
        """Put a message in an actor's mailbox, and go on without waiting for it to be handled.

        From then on the message belongs to the session, and outlives this handler. A full mailbox
        makes the call wait or raises `Overloaded`, as the receiver declares. A refusal is raised
        here. Any failure, here or later, also leaves a dead letter.
        """
        try:
            await detached.tell(self._frame, actor, message, held=self._call.held)
        finally:
            await checkpoint()

    async def publish(self, topic: Topic[Request], message: Request) -> int:
        """Tell every subscriber of a topic, and return how many took the message."""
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
        """Make many asks in parallel, and return their outcomes in the order given.

        An ask that fails does not affect the others. Its error is in its `Gathered`.

        Args:
            asks: Pairs of an actor and a request.
            concurrency: The most asks that run at once.
            timeout: The seconds to allow for all of them together. `None` allows all that is left
                of this handler's deadline.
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
        """Make many asks in parallel, and iterate over their outcomes as they finish.

        Use it with `async with`. Leaving the block cancels the asks that have not finished.

        Args:
            asks: Pairs of an actor and a request.
            concurrency: The most asks that run at once.
            timeout: The seconds to allow for all of them together. `None` allows all that is left
                of this handler's deadline.
        """
        return as_completed(self, asks, concurrency, timeout)

    def branch(self, key: str) -> Context:
        """Return a context for one of several tasks that the handler runs in parallel.

        It has its own lane, and `key` becomes part of its paths, so that those do not depend on
        which task runs first.
        """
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
        """Do work that touches the outside world, and return its result.

        The step has a path and a span of its own. A journal records how it ends, so that a resumed
        turn gets the result without doing the work again. It never starts once the handler has been
        cancelled or has returned.

        Args:
            name: The step's name in paths.
            work: An async function that takes the step's own context and does the work.
            effect: What running it twice would do, which is `"read_only"`, `"idempotent"` or
                `"irreversible"`. With `None`, it is irreversible if `once`, `reconcile` or
                `refusals` is given, and under a journal it is treated as irreversible in any case.
            subject: What people and errors call the step. `None` means its name.
            input: What the call is made with. A person is shown it, and a replay checks it.
            returns: The type of the result. `None` takes it from the annotation of `work`.
            approval: When a person has to agree before it runs. `None` asks for no approval.
            once: A business key, such as an order's number. Of the steps that share a key, only the
                first runs, and the rest get its result. A key makes the step irreversible, except
                that a read-only step ignores it.
            reconcile: An async function that is called after an interruption, to find out whether
                the work took effect. It returns the result if so, and `None` if not. Without one, a
                person has to settle the doubt.
            on_replay: A function that is called with the result and the context when the result
                comes from the journal.
            current: An async function that returns the whole input as it stands, for a call with a
                part that can change, such as a pin. It is called before the step is checked for
                duplicates and approval, and again after each wait.
            span_name: The name of the span. `None` means `step NAME`.
            span_kind: OpenTelemetry's kind for the span.
            refusals: The exception classes which prove that an irreversible step had no effect. Any
                other then leaves it in doubt. With `None`, Weir judges by the exception, and a
                timeout or a lost connection, for example, leaves the step in doubt.
            on_repeat: A function that is called when the step does not run because of its `once`
                key. It is given the first call, as text.
            if_unrecorded: A function that lets you add a step to code that has stored sessions. It
                gives the result in the replay of a handler that ran to its end without this step,
                which would otherwise diverge. In any other handler the step runs.
            scope: The name of a scope. The `once` key then holds in every session that has the same
                value of that pin. With `None`, it holds in this session alone.
            trusted: The values, by name, that must pass the rule for `Trusted` if the step is to
                run without a person.
            on_offline: A function that is called with the context in `Bus.replay`, before
                `on_replay`. It is also called if the step failed or never ended.

        Raises:
            Denied: A person refused the step, or nobody answered in time.
            KeyTaken: Another session holds the scoped `once` key, and has no result to give.
            SchemaViolation: A `trusted` value seems to be made up.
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
        """Give a part of the handler's own work a path and a span, for a `with` block.

        The block gets a context at that path. Unlike a step, it is not recorded in a journal.

        Args:
            name: The block's name in paths.
            span_name: The name of the span. `None` means `step NAME`.
            span_kind: OpenTelemetry's kind for the span.
        """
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
        """Ask a person a question, and return their answer.

        The deadline stands still during the wait. An answer of the wrong type leaves the question
        open.

        Args:
            text: The question.
            returns: The type of the answer.
            about: Data to show with the question.
            expires: The seconds to wait for an answer. `None` sets no limit.
            to_user: Whether it is for the session's own user to answer, and not for staff.

        Raises:
            Denied: The person declined to answer.
            Expired: Nobody answered in time.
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
        """The calls at or below this actor that wait for a person in the session's other turns.

        The list can be different when a turn is resumed, so a handler that branches on it should
        read it inside a step.
        """
        waiting, frame = self._ledger.waiting, self._frame
        if pending := list(waiting.seen_from(frame)) if waiting.steps else []:
            frame.session.provenance.note_told_of_others(frame)
        return frame.recorder.waiting(frame, pending)

    async def withdraw(self, path: str, note: str = "") -> bool:
        """End the wait of a call in `waiting`, and return whether it was still waiting.

        The call's step raises `Denied`. A call that waits behind a doubt cannot be withdrawn.

        Args:
            path: The `path` of the waiting call.
            note: The reason, which is added to the text of `Denied`.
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
        """Inside an irreversible step, say in one line what the step did.

        The line is shown in `irreversible_steps`, and added to any later error that passes up from
        here, so that whoever gets the error knows what has already been done.
        """
        self._frame.note_irreversible({self._frame.path: clip(self.redact(line), LINE_BYTES)})

    @property
    def influences(self) -> frozenset[str]:
        """The untrusted sources that this call has read, or has heard of through other actors."""
        return self._call.influences

    def vouch(self, value: object) -> None:
        """Have the session trust each text and number in `value`, which code has worked out."""
        self._frame.session.provenance.note_said(value, f"the code of {self.actor}", "")

    def note_read(self, source: str, *, trusted: object = None, untrusted: object = None) -> None:
        """Tell the session what a step has read. Tools do this themselves, with their results.

        Args:
            source: The name of what was read, as a person will be shown it.
            trusted: Data from which a `Trusted` value may be taken, except where it only repeats
                the step's input. It can be given only inside a step.
            untrusted: Data that others could have written. Giving any makes `source` one of this
                call's `influences`.
        """
        frame = self._frame.innermost()
        if trusted is not None and not frame.within:
            raise ConfigError(
                f"{self.path}: only a step's result can be trusted. Call this inside ctx.step, "
                "or use ctx.vouch for a value that code has worked out."
            )
        frame.session.provenance.note_read(frame, self.redact(source), trusted, untrusted)

    async def require_trusted(self, values: Mapping[str, object], subject: str) -> None:
        """Check values against the rule for `Trusted`, in a step that does nothing else.

        A value that was only read in untrusted text waits for a person's approval.

        Args:
            values: The values, by name.
            subject: What they are for, as a person will be shown it.

        Raises:
            SchemaViolation: A value seems to be made up.
            Denied: A person refused a value.
        """

        async def nothing(ctx: Context) -> None:
            pass

        if values:
            terms: dict[str, Any] = {"subject": subject, "input": values, "trusted": values}
            await self.step(
                "trust", nothing, effect="read_only", if_unrecorded=lambda: None, **terms
            )

    def check_reply(self, reply: object) -> Any:
        """Try a reply against the boundary without sending it, and return what would arrive.

        Raises:
            CapExceeded: The reply is over the cap.
            SchemaViolation: The reply is not of the declared type.
        """
        return self._call.check_reply(reply).value

    def parse(self, schema: Schema[T], data: bytes, subject: str = "The input") -> T:
        """Decode untrusted JSON as a boundary would, with pins and secrets, but with no cap.

        Args:
            schema: The type to decode it as.
            data: The JSON.
            subject: What the text of an error calls the data.

        Raises:
            SchemaViolation: The data does not fit the type.
        """
        pins, secrets = self.pins if schema.pins else {}, self._frame.session.secrets
        value: T = schema._cross(msgspec.Raw(data), None, pins, secrets, None, subject).value
        return value

    def redact(self, value: T) -> T:
        """Return a copy of text, plain data or a message, with placeholders for any secrets."""
        return self._frame.session.secrets.redact(value)

    def hide_pins(self, value: T) -> T:
        """Return a copy for a model to read, with a mask for the value of each `HiddenPin`.

        A value is found by the pin's name, as a key in a dict or as a pinned field.
        """
        hidden: T = without_pins(value, self._frame.session.bus.topology.hidden_pins)
        return hidden

    def note_secrets(self, value: object, declared: Any = None, name: str = "value") -> None:
        """Have the session hide what the `Secret` fields of a value hold, as if it had crossed.

        Args:
            value: A message or other data.
            declared: The type that is declared for it, which is needed for a bare `Secret` or a
                TypedDict. With `None`, secrets are found only by the classes in `value`.
            name: The name in the placeholder of a secret that is in no field.
        """
        # A value that contains itself cannot be walked. It is shown by its masked repr instead.
        with suppress(RecursionError):
            self._frame.session.secrets.learn(value, declared, name)

    @property
    def has_secrets(self) -> bool:
        """Whether the session has met a secret. Until it has, `redact` changes no text."""
        return bool(self._frame.session.secrets.values)

    def pin(self, **pins: Any) -> None:
        """Set or replace pins for the rest of the session."""
        self._pin(pins, defaults=False)

    def pin_defaults(self, **pins: Any) -> None:
        """Set pins that any other pin of the same name overrides, for the rest of the session.

        Use it for values that a model has read or proposed.
        """
        self._pin(pins, defaults=True)

    def reserve(self, **amounts: float | None) -> Reservation:
        """Hold budget for a `with` block, as in `ctx.reserve(searches=1)`.

        If a scope has a budget of the meter and the bus has a journal, async code has to use
        `async with`.

        Args:
            **amounts: The amount to hold on each meter. `None` is an unknown amount, which any
                budget on that meter refuses with `ConfigError`.

        Raises:
            BudgetExceeded: A budget has no room for it. Nothing is held then.
        """
        frame = self._frame.innermost()
        return frame.recorder.reserve(frame, amounts)

    def scope(self, name: str) -> Scope:
        """Inside a tool or a step, return the records of the scope that the pin `name` has here.

        Raises:
            MissingPin: No code has set the pin.
            ConfigError: The scope is not declared, or this is not inside a step.
        """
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
        """Add attributes to the span of this handler or step.

        An attribute whose value is `None` is left out, and secrets are hidden.
        """
        tracing.annotate(self._frame, self._frame.span, attributes)

    def count(
        self, name: str, amount: float, unit: str = "", labels: Mapping[str, str] | None = None
    ) -> None:
        """Add an amount to an OpenTelemetry counter, labelled with this actor's name.

        Args:
            name: The name of the counter.
            amount: What to add.
            unit: The counter's unit, which is set by the first call with this name.
            labels: Further labels. Keep their values few, since each makes a time series.
        """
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
