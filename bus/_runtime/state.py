"""What calls share at run time: the state of the bus, and of a session."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextvars import Token
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from anyio.lowlevel import checkpoint_if_cancelled

from .._app.actor import AnyContext, Approval
from .._app.fork import Lineage
from .._app.limits import BusLimits
from .._app.topology import Topology
from .._messages.artifacts import Artifacts
from .._messages.schema import Schema
from .._messages.secrets import Secrets
from ..errors import ConfigError, JournalError, WeirError
from ..events import Crashed, DeadLetter
from .budget import Meters
from .frame import Frame, current_step
from .instances import Instances
from .mailbox import Mailbox
from .provenance import Provenance
from .readers import Readers
from .recorder import Recorder
from .records import Address, Change, R, Records
from .resources import Factory, Resource, ResourceHandle
from .tasks import Tasks
from .tracing import Observer

if TYPE_CHECKING:
    from .call import ActorCall

T = TypeVar("T")

_YIELD_EVERY = 16


@dataclass(slots=True)
class BusState:
    topology: Topology
    limits: BusLimits
    deps: Factory | None
    dead_letters: deque[DeadLetter]
    dead_letter_count: int = 0
    observer: Observer = field(default_factory=Observer)
    instances: Instances = field(default_factory=Instances)
    records: Records = field(default_factory=Records)
    carried: dict[str, frozenset[str]] = field(default_factory=dict)
    """What has influenced the state of each shared actor."""
    provided: tuple[object, ...] = ()
    overrides: tuple[object, ...] = ()

    def note_dead_letter(self, letter: DeadLetter) -> None:
        self.dead_letters.append(letter)
        self.dead_letter_count += 1


@dataclass(slots=True)
class SessionPins:
    fixed: dict[str, Any]
    defaults: dict[str, Any]

    def set(self, pins: Mapping[str, Any], *, defaults: bool = False) -> None:
        (self.defaults if defaults else self.fixed).update(pins)

    def lay_over(self, earlier: SessionPins) -> None:
        self.fixed, self.defaults = earlier.fixed | self.fixed, earlier.defaults | self.defaults

    def merged(self) -> dict[str, Any]:
        return self.defaults | self.fixed


class SessionOwner(Protocol):
    """All that the runtime asks of the layers above it."""

    recorder: Recorder
    closing: bool
    stopped: bool

    def context(self, frame: Frame) -> AnyContext: ...

    async def approve(
        self,
        frame: Frame,
        approval: Approval | None,
        request: Callable[[], Awaitable[object]],
        trusted: Mapping[str, object],
    ) -> None: ...

    async def vet_reply(self, frame: Frame, schema: Schema[Any], reply: object) -> None: ...

    def notify(self) -> None:
        """Called when a call or a step has begun or ended."""

    def check_idle(self) -> None: ...

    def stop(self, failure: WeirError) -> None: ...

    def crashed(self, crash: Crashed, frame: Frame) -> None: ...


class SessionState:
    """What the calls of one session share. It is `lasting` unless it serves a single `bus.ask`."""

    def __init__(
        self,
        id: str,
        bus: BusState,
        owner: SessionOwner,
        pins: Mapping[str, Any] | None,
        budget: Mapping[str, float] | None,
        *,
        lasting: bool,
    ) -> None:
        self.id, self.bus, self.owner, self.lasting = id, bus, owner, lasting
        self.loop = asyncio.get_running_loop()
        self.lineage: Lineage | None = None
        self.secrets = Secrets()
        self.pins = SessionPins(bus.topology.checked_pins(pins or {}), {})
        self.meters = Meters("session", bus.topology.checked_budget(budget))
        self.provenance = Provenance(self)
        self.artifacts = Artifacts(
            id, bus.limits, lambda *put: owner.recorder.note_artifact(*put), self.provenance
        )
        self.instances = Instances(self.secrets)
        deps = Resource("The session's dependencies", partial(bus.deps, id)) if bus.deps else None
        self.deps = ResourceHandle(deps, Tasks(self.secrets)) if deps else None
        self.readers = Readers()
        remedy = "Wait for a reply before sending more."
        self.turn_queue = Mailbox(f"session {id}", 1, bus.limits.max_queued_turns, remedy)
        self.tasks = Tasks(self.secrets)  # one for each turn and told message
        self.calls: set[ActorCall] = set()
        self._checkpoints = count(1)
        self.steps: set[Frame] = set()
        self.branches: set[asyncio.Task[Any] | None] = set()
        """The tasks that have made calls or steps, since the session was last idle."""

    def descend_from(self, lineage: Lineage | None) -> None:
        """Mark the session as a fork, whose artifacts keep the ids that its copied turns use."""
        if lineage:
            self.lineage = lineage
            self.artifacts._name_after(lineage.root)

    def instances_of(self, shared: bool) -> Instances:
        return self.bus.instances if shared else self.instances

    async def read_record(self, at: Address, kind: type[R]) -> R | None:
        try:
            return await self.bus.records.read(at, kind)
        # Stop the session, or the step would be recorded as having failed for good.
        except JournalError as error:
            self.owner.recorder.fail(error)
            raise

    def change_record(self, at: Address, kind: type[R], change: Change[R]) -> asyncio.Future[None]:
        """Change a scope's record, and make the session's next journal write wait for that."""
        done = self.bus.records.change(at, kind, change)
        self.owner.recorder.write_after(done)
        return done

    def call_began(self, call: ActorCall) -> None:
        self.calls.add(call)
        self.owner.notify()

    def call_ended(self, call: ActorCall) -> None:
        if call in self.calls:
            self.calls.remove(call)
            if not self.calls:
                self.branches.clear()
            self.owner.notify()

    def checkpoint(self) -> Awaitable[None]:
        """Raises if the task is cancelled, and now and then lets other sessions run."""
        if next(self._checkpoints) % _YIELD_EVERY:
            return checkpoint_if_cancelled()
        return _yield_and_check()

    def note_branch(self) -> None:
        self.branches.add(asyncio.current_task(self.loop))
        if len(self.branches) > 2 * len(self.calls) + 1_000:
            self.branches = {task for task in self.branches if task and not task.done()}

    def step_began(self, step: Frame) -> Token[Frame | None]:
        self.steps.add(step)
        return current_step.set(step)

    def step_ended(self, step: Frame, token: Token[Frame | None]) -> None:
        current_step.reset(token)
        self.steps.remove(step)
        self.owner.notify()

    def turn_frame(
        self,
        number: int,
        pins: Mapping[str, Any] | None = None,
        budget: Mapping[str, float] | None = None,
    ) -> Frame:
        topology = self.bus.topology
        meters = (self.meters, Meters("turn", topology.checked_budget(budget)))
        checked = topology.checked_pins(pins) if pins else {}
        self.bus.observer.find_global_providers()
        return Frame(self, topology.host, number, str(number), meters, checked)

    @property
    def own_deps(self) -> Sequence[Any]:
        own = self.deps.value if self.deps and self.deps.is_open else ()
        return own if type(own) in (tuple, list) else [own]

    def dep(self, kind: type[T]) -> T:
        for value in (*self.bus.overrides, *self.own_deps, *self.bus.provided):
            if isinstance(value, kind):
                return value
        raise ConfigError(
            f"No {kind.__name__} is available. Give one to bus.provide(...), "
            "or yield one for each session from Bus(deps=...)."
        )


async def _yield_and_check() -> None:
    await asyncio.sleep(0)
    await checkpoint_if_cancelled()
