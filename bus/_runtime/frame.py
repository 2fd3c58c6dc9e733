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
    """The call whose handler this is, if a handler uses the bus or a session instead of `ctx`."""
    call = current_call.get()
    return call if call and not call.ended else None


@dataclass(eq=False, slots=True)
class Frame:
    session: SessionState
    sender: Sender
    turn: int
    path: str
    meters: tuple[Meters, ...]
    pins: Mapping[str, Any]  # those of the turn and the subtree, which cover the session's
    recorder: Recorder = NO_RECORDER
    parent: Frame | None = None
    call: ActorCall | None = None
    lane: str = ""
    span: Span = INVALID_SPAN
    inner: bool = False  # whether it was made within a step
    within: Literal["", "step", "effect"] = ""  # an effect is a step that cannot be run again
    attachments: tuple[Attachment, ...] = ()  # those that came with the handler's request
    digest: str = ""  # of a step's input
    origin: str = ""  # where a step first ran, if its turn has been restarted
    irreversible: dict[str, str] | None = None  # a line for each such step here or below, by path
    counters: dict[str, int] | None = None
    idempotency_key: str = ""  # that of another session's call, while it is reconciled here
    input: object = None  # a step's, which its result may only be repeating
    relays: bool = False  # whether a step has taken in what a model may have written

    def all_pins(self) -> dict[str, Any]:
        return {**self.recorder.session_pins(self).merged(), **self.pins}

    def pins_to_keep(self) -> dict[str, Any]:
        """For a later frame to take as its own, in which no default may pass for a scope."""
        pins, scopes = self.recorder.session_pins(self), self.session.bus.topology.scopes
        defaults = {name: value for name, value in pins.defaults.items() if name not in scopes}
        return {**defaults, **pins.fixed, **self.pins}

    def scope(self, name: str) -> str:
        """The id of the scope here. Only a pin that code has set can name one, and no default."""
        self.session.bus.topology.require_scope(name)
        return scope_id(name, {**self.recorder.session_pins(self).fixed, **self.pins}.get(name))

    def lineage(self) -> Iterator[Frame]:
        """This place and all above it."""
        frame: Frame | None = self
        while frame:
            yield frame
            frame = frame.parent

    def innermost(self) -> Frame:
        """A step's work may use its handler's context, and what it does is still the step's."""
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
        """What a turn does while it is being suspended is no news."""
        if self.session.readers.streams and not self.recorder.suspended:
            self.announce(replace(event, replayed=True) if self.recorder.replaying else event)

    def announce(self, event: Event) -> Any:
        """The one way out for events, so it is where their secrets are hidden."""
        shown = replace(self.session.secrets.redact(event), actor=self.sender.name, path=self.path)
        for reader in self.session.readers.streams:
            reader._offer(shown, self.turn)
        return shown

    def dead_letter(self, sender: str, type: str, payload: bytes, reason: str) -> None:
        if not self.recorder.suspended:  # or it will be delivered when the turn goes on
            replayed = self.recorder.replaying
            letter = DeadLetter(self.session.id, sender, type, payload.decode(), reason)
            self.session.bus.note_dead_letter(self.announce(replace(letter, replayed=replayed)))
