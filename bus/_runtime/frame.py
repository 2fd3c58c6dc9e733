"""A place in a turn's tree of work: a handler, or a branch or step inside one."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from msgspec.structs import replace
from opentelemetry.trace import INVALID_SPAN, Span

from .._app.scopes import scope_id
from .._app.topology import Sender
from .._messages.attachments import Attachment
from ..events import DeadLetter, Event
from .budget import Meters
from .recorder import NO_RECORDER, Recorder

if TYPE_CHECKING:
    from .call import ActorCall
    from .state import SessionState

current_step: ContextVar[Frame | None] = ContextVar("weir_step", default=None)
current_call: ContextVar[ActorCall | None] = ContextVar("weir_call", default=None)


def running_call() -> ActorCall | None:
    """The call whose handler is running in this task, if any.

    It is how the bus knows that a handler has called a session or the bus, and not its `ctx`.
    """
    call = current_call.get()
    return call if call and not call.ended else None


@dataclass(eq=False, slots=True)
class Frame:
    session: SessionState
    sender: Sender
    turn: int
    path: str
    meters: tuple[Meters, ...]
    pins: Mapping[str, Any]
    """The pins of the turn and of the calls above, which override the session's."""
    recorder: Recorder = NO_RECORDER
    parent: Frame | None = None
    call: ActorCall | None = None
    lane: str = ""
    span: Span = INVALID_SPAN
    inner: bool = False
    """Whether this frame was made inside a step."""
    within: Literal["", "step", "effect"] = ""
    """Whether it is at or inside a step, and whether that is an effect, which cannot run again."""
    attachments: tuple[Attachment, ...] = ()
    """The files that came with the handler's request."""
    digest: str = ""
    """A digest of a step's subject and input."""
    origin: str = ""
    """The path at which a step first ran, if its turn has been restarted."""
    irreversible: dict[str, str] | None = None
    """A line for each irreversible step here or below, by path."""
    counters: dict[str, int] | None = None
    """How many children of each name it has had."""
    idempotency_key: str = ""
    """A key in place of the step's own, from a fork's parent or from a call being reconciled."""
    input: object = None
    """A step's input, kept to tell whether its result only repeats it."""
    relays: bool = False
    """Whether a step has taken in something that a model may have written."""

    def all_pins(self) -> dict[str, Any]:
        return {**self.recorder.session_pins(self).merged(), **self.pins}

    def pins_to_keep(self) -> dict[str, Any]:
        """The pins to store with an effect, for the frame in which it may later be reconciled.

        That frame takes them all as set by code, so a default for a scope's pin is left out.
        """
        pins, scopes = self.recorder.session_pins(self), self.session.bus.topology.scopes
        defaults = {name: value for name, value in pins.defaults.items() if name not in scopes}
        return {**defaults, **pins.fixed, **self.pins}

    def scope(self, name: str) -> str:
        """The id of a scope here.

        Only a pin that code has set can name one, and a default cannot.
        """
        self.session.bus.topology.require_scope(name)
        return scope_id(name, {**self.recorder.session_pins(self).fixed, **self.pins}.get(name))

    def lineage(self) -> Iterator[Frame]:
        """This place and all above it."""
        frame: Frame | None = self
        while frame:
            yield frame
            frame = frame.parent

    def innermost(self) -> Frame:
        """The frame of the step that is running below this one, or else this frame.

        A step's work may use its handler's context, and what it does then still belongs to the
        step.
        """
        step = current_step.get()
        inside = step and step.call is self.call and step in self.session.steps
        return step if step and inside and self in step.lineage() else self

    def child(self, name: str, *, new_lane: bool = False) -> Frame:
        """The next place called `name`. Its path does not depend on how siblings interleave."""
        if (step := self.innermost()) is not self:
            return step.child(name, new_lane=new_lane)
        if self.counters is None:
            self.counters = {}
        count = self.counters[name] = self.counters.get(name, 0) + 1
        path = f"{self.path}/{name}" if count == 1 else f"{self.path}/{name}#{count}"
        return Frame(
            self.session,
            self.sender,
            self.turn,
            path,
            self.meters,
            self.pins,
            self.recorder,
            self,
            self.call,
            path if new_lane else self.lane,
            self.span,
            bool(self.within),
            self.within,
            self.attachments,
        )

    @property
    def irreversible_steps(self) -> tuple[str, ...]:
        return tuple(self.irreversible.values()) if self.irreversible else ()

    def note_irreversible(self, lines: Mapping[str, str]) -> None:
        for frame in self.lineage() if lines else ():
            frame.irreversible = frame.irreversible or {}
            frame.irreversible.update(lines)

    def emit(self, event: Event) -> None:
        """Send an event, unless the turn is being suspended and will do this work again."""
        if self.session.readers.streams and not self.recorder.suspended:
            self.announce(replace(event, replayed=True) if self.recorder.replaying else event)

    def announce(self, event: Event) -> Any:
        """Hide an event's secrets, and give it to the readers. Every event passes through here."""
        shown = replace(self.session.secrets.redact(event), actor=self.sender.name, path=self.path)
        for reader in self.session.readers.streams:
            reader._offer(shown, self.turn)
        return shown

    def dead_letter(self, sender: str, type: str, payload: bytes, reason: str) -> None:
        # A suspended turn delivers the message when it goes on, so that is no dead letter.
        if not self.recorder.suspended:
            replayed = self.recorder.replaying
            letter = DeadLetter(self.session.id, sender, type, payload.decode(), reason)
            self.session.bus.note_dead_letter(self.announce(replace(letter, replayed=replayed)))
