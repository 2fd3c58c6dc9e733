"""All that a handler can do besides return its reply."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any, Literal, TypeVar

import msgspec
from anyio.lowlevel import checkpoint
from opentelemetry.trace import SpanKind
from opentelemetry.util.types import AttributeValue

from . import _detached, _fan_out
from ._actor import Actor, Topic
from ._artifacts import Artifacts
from ._budget import Reservation
from ._call import Call
from ._errors import Closed, ConfigError, WeirError
from ._events import Event
from ._fan_out import Answer
from ._observer import Recording, in_span
from ._resources import Held, Resource
from ._schema import Schema
from ._state import Frame
from ._text import clip

T = TypeVar("T")
Request = TypeVar("Request")
Reply = TypeVar("Reply")

Effect = Literal["read_only", "idempotent", "irreversible"]
_DESCRIPTION_BYTES = 400


class Context:
    """A handler's place in its session. It can send messages only until the handler returns."""

    __slots__ = ("_frame",)

    def __init__(self, frame: Frame) -> None:
        self._frame = frame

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
        return max(self._call.deadline - self._frame.session.loop.time(), 0.0)

    @property
    def answering(self) -> bool:
        """Whether this handler's reply is what the user will read."""
        return self._call.answering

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
    def max_reply_bytes(self) -> int:
        """The cap that the reply must meet, which this caller may have tightened."""
        return self._call.route.reply.cap.bytes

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
        home = self._frame.session.home_of(resource.shared)
        if resource not in home.held:
            home.held[resource] = Held(resource, home.tasks)
        value: T = await home.held[resource].open()
        return value

    def discard(self, resource: Resource[T], value: T) -> None:
        """Close a `value` that has broken, so that the next `use` opens a new one."""
        held = self._frame.session.home_of(resource.shared).held
        if resource in held and held[resource].is_open and held[resource].value is value:
            held.pop(resource).release()

    async def ask(
        self,
        actor: Actor[Request, Reply],
        request: Request | msgspec.Raw,
        *,
        timeout: float | None = None,
        pins: Mapping[str, Any] | None = None,
        answer: bool = False,
    ) -> Reply:
        """Send `request` and wait for the reply.

        The call gets what is left of this handler's deadline, or `timeout` if that is sooner.
        Cancelling it cancels everything below. A full mailbox makes it wait or raises
        `Overloaded`, as the receiver declares. Every failure is a `WeirError`.

        `pins` hold for the whole subtree. `answer` says that the reply goes on to the user
        unchanged. A `msgspec.Raw` request is JSON from someone untrusted, such as a model.
        """
        try:
            answering = self._call.answering and answer
            checked = self._frame.session.bus.topology.checked_pins(pins) if pins else None
            call = Call(self._frame, actor, Context, timeout=timeout, answering=answering)
            if checked:
                call.frame.pins = {**call.frame.pins, **checked}
            call.send(request)
        except WeirError:
            await checkpoint()  # or a loop that retries a refusal could never be cancelled
            raise
        reply: Reply = await call.run()
        return reply

    async def tell(self, actor: Actor[Request, Any], message: Request) -> None:
        """Put `message` in the actor's mailbox and go on. From then on it belongs to the session.

        A refusal is raised here. Any failure, here or later, also leaves a dead letter.
        """
        try:
            await _detached.tell(self._frame, actor, message, Context, self._call.held)
        finally:
            await checkpoint()

    async def publish(self, topic: Topic[Request], message: Request) -> int:
        """Tell every subscriber, and return how many took the message into their mailboxes."""
        try:
            return await _detached.publish(self._frame, topic, message, Context, self._call.held)
        finally:
            await checkpoint()

    async def gather(
        self, asks: Iterable[tuple[Actor[Request, Reply], Request]], *, limit: int = 8
    ) -> list[Answer[Reply]]:
        """Ask up to `limit` at once. The answers come in order, and one failure spoils no other."""
        async with self.as_completed(asks, limit=limit) as answers:
            return sorted([answer async for answer in answers], key=lambda answer: answer.index)

    def as_completed(
        self, asks: Iterable[tuple[Actor[Request, Reply], Request]], *, limit: int = 8
    ) -> AbstractAsyncContextManager[AsyncIterator[Answer[Reply]]]:
        """Like `gather`, with answers as they finish. Leaving the block cancels the rest."""
        return _fan_out.as_completed(self, asks, limit)

    def branch(self, key: str) -> Context:
        """A context for one of several parallel tasks, with its own lane and stable paths."""
        return Context(self._frame.child(f"[{self.redact(key)}]", new_lane=True))

    async def step(
        self,
        name: str,
        work: Callable[[Context], Awaitable[T]],
        *,
        effect: Effect | None = None,
        span_name: str | None = None,
        span_kind: SpanKind = SpanKind.INTERNAL,
    ) -> T:
        """Do outside work, such as a model or tool call, under a path and a span of its own.

        It never starts once the handler is cancelled or has returned.
        """
        await checkpoint()
        self._call.check_deadline()
        name = self.redact(name)
        frame = self._frame.child(name)
        if effect == "irreversible":
            frame.note_irreversible(name)
        with in_span(frame, span_name or f"step {name}", span_kind):
            if effect:
                frame.span.set_attribute("weir.effect", effect)
            return await work(Context(frame))

    def describe(self, line: str) -> None:
        """Inside an irreversible step, say what it did, for any error above it to pass on."""
        self._frame.note_irreversible(clip(self.redact(line), _DESCRIPTION_BYTES))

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
        return self._frame.session.secrets.hide_in(value)

    def note_secrets(self, value: object) -> None:
        """Have the session hide what the `Secret` fields of `value` hold, as if it had crossed."""
        with suppress(RecursionError):  # what contains itself is shown by its masked repr
            self._frame.session.secrets.learn(value)

    def pin(self, **pins: Any) -> None:
        """Set or replace pins for the rest of the session."""
        session = self._frame.session
        session.pins.update(session.bus.topology.checked_pins(pins))

    def pin_defaults(self, **pins: Any) -> None:
        """Like `pin`, but beneath every other pin: for values that a model read or proposed."""
        session = self._frame.session
        session.default_pins.update(session.bus.topology.checked_pins(pins))

    def reserve(self, **amounts: float | None) -> Reservation:
        """Hold budget for the `with` block, or raise `BudgetExceeded` and hold none.

        `None` is an unknown amount, which any budget on that meter refuses.
        """
        return Reservation(self._frame.meters, amounts)

    def emit(self, event: Event) -> None:
        """Send an event to the session's readers, without waiting for them."""
        if not isinstance(event, Event):
            raise ConfigError(f"emit takes a subclass of Event, not {type(event).__name__}.")
        self._frame.emit(event)

    def annotate(self, attributes: Mapping[str, AttributeValue | None]) -> None:
        """Add to the span of this handler or step. `None` is left out, and secrets are hidden."""
        if self._frame.span.is_recording():
            known = {key: value for key, value in attributes.items() if value is not None}
            secrets = self._frame.session.secrets
            self._frame.span.set_attributes(secrets.hide_in(known) if secrets.values else known)

    def count(
        self, name: str, amount: float, unit: str = "", labels: Mapping[str, str] | None = None
    ) -> None:
        """Add to a metric, labelled with this actor. Keep the values of `labels` few."""
        if metrics := self._frame.session.bus.observer.metrics:
            metrics.count(name, amount, unit, {"weir.actor": self.actor, **(labels or {})})

    @property
    def _call(self) -> Call:
        call = self._frame.call
        if call is None or call.ended:
            raise Closed(
                f"The context at {self.path} is used after its handler ended. "
                "Await the work inside the handler, or hand it to an actor with ctx.tell."
            )
        return call
