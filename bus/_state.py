"""What calls share at run time: the state of the bus, of a session, and of a place in a turn."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakSet

from msgspec.structs import replace
from opentelemetry.trace import INVALID_SPAN, Span

from ._artifacts import Artifacts
from ._budget import Meters
from ._checks import require_amount, require_count
from ._errors import ConfigError
from ._events import DeadLetter, Event, EventStream
from ._home import Home
from ._mailbox import Ticket
from ._observer import Observer
from ._resources import Factory, Held
from ._secrets import Secrets
from ._tasks import Tasks
from ._topology import Sender, Topology

if TYPE_CHECKING:
    from ._call import Call

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class BusLimits:
    """The bounds of a bus. Times are in seconds."""

    timeout: float = 600.0
    """The deadline of a turn or a told message that is given none."""
    idle_timeout: float = 1800.0
    """A session with nothing to do for this long is closed."""
    drain_timeout: float = 10.0
    """How long closing waits for work in hand before it cancels it."""
    max_sessions: int = 10_000
    max_queued_turns: int = 32
    max_depth: int = 32
    """The longest chain of messages, each sent while handling the one before."""
    max_artifact_bytes: int = 16_000_000
    max_dead_letters: int = 1_000

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name.endswith("timeout"):
                require_amount(name, value, zero=name == "drain_timeout")
            else:
                require_count(name, value, least=0 if name == "max_queued_turns" else 1)


@dataclass(slots=True)
class BusState:
    topology: Topology
    limits: BusLimits
    observer: Observer
    deps: Factory | None
    home: Home
    dead_letters: deque[DeadLetter]
    dead_letter_count: int = 0
    provided: tuple[object, ...] = ()
    overrides: tuple[object, ...] = ()


@dataclass(eq=False, slots=True)
class SessionState:
    id: str
    bus: BusState
    secrets: Secrets
    home: Home
    pins: dict[str, Any]
    meters: Meters
    artifacts: Artifacts
    deps: Held[Any] | None
    lasting: bool  # False for the session of one `bus.ask`
    on_idle: Callable[[], None] | None
    loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop)
    tasks: Tasks = field(default_factory=Tasks)  # one for each turn and told message
    default_pins: dict[str, Any] = field(default_factory=dict)
    calls: set[Call] = field(default_factory=set)
    calls_made: int = 0
    stopped: bool = False
    # Weak, so that a reader that is dropped stops costing anything, unless a task waits on it.
    readers: WeakSet[EventStream] | None = None
    awaited_readers: list[EventStream] = field(default_factory=list)

    def home_of(self, shared: bool) -> Home:
        return self.bus.home if shared else self.home

    def dep(self, kind: type[T]) -> T:
        own = self.deps.value if self.deps and self.deps.is_open else ()
        own = own if type(own) in (tuple, list) else [own]
        for value in (*self.bus.overrides, *own, *self.bus.provided):
            if isinstance(value, kind):
                return value
        raise ConfigError(
            f"No {kind.__name__} is available. Give one to bus.provide(...), "
            "or yield one for each session from Bus(deps=...)."
        )


@dataclass(eq=False, slots=True)
class Frame:
    """A place in a turn's tree of work: a handler, or a branch or step inside one."""

    session: SessionState
    sender: Sender
    turn: int
    path: str
    meters: tuple[Meters, ...]
    pins: Mapping[str, Any]  # those of the turn and the subtree, which cover the session's
    parent: Frame | None = None
    call: Call | None = None
    lane: str = ""
    span: Span = INVALID_SPAN
    irreversible: dict[str, str] | None = None  # a line for each such step here or below, by path
    counters: dict[str, int] | None = None

    @property
    def held(self) -> tuple[Ticket, ...]:
        return self.call.held if self.call else ()

    def all_pins(self) -> dict[str, Any]:
        return {**self.session.default_pins, **self.session.pins, **self.pins}

    def child(self, name: str, *, new_lane: bool = False) -> Frame:
        """The next place called `name`. Its path does not depend on how siblings interleave."""
        if self.counters is None:
            self.counters = {}
        count = self.counters[name] = self.counters.get(name, 0) + 1
        path = f"{self.path}/{name}" if count == 1 else f"{self.path}/{name}#{count}"
        lane = path if new_lane else self.lane
        return Frame(
            self.session,
            self.sender,
            self.turn,
            path,
            self.meters,
            self.pins,
            self,
            self.call,
            lane,
            self.span,
        )

    @property
    def irreversible_steps(self) -> tuple[str, ...]:
        return tuple(self.irreversible.values()) if self.irreversible else ()

    def note_irreversible(self, line: str) -> None:
        above: Frame | None = self
        while above:
            above.irreversible = above.irreversible or {}
            above.irreversible[self.path] = line
            above = above.parent

    def emit(self, event: Event) -> None:
        if self.session.readers:
            hidden = self.session.secrets.hide_in(event)
            labelled = replace(hidden, actor=self.sender.name, path=self.path)
            for reader in self.session.readers:
                reader._offer(labelled, self.turn)

    def dead_letter(self, sender: str, type: str, payload: bytes, reason: str) -> None:
        hide = self.session.secrets.hide
        letter = DeadLetter(
            self.session.id, sender, type, hide(payload.decode()), hide(reason),
            actor=self.sender.name, path=self.path,
        )  # fmt: skip
        self.session.bus.dead_letters.append(letter)
        self.session.bus.dead_letter_count += 1
        self.emit(letter)
