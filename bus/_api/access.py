"""Access to the private parts of a `Bus` or a `Session`, for Weir's other packages."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from opentelemetry.trace import TracerProvider

from .._app.actor import Actor
from .._app.exposure import UnguardedPath, unguarded_paths
from .._app.topology import EdgeInfo
from .._effects.turns import Decision
from .._messages.artifacts import Artifacts
from .._messages.attachments import Attachment, File
from .._messages.foreign import encode
from .._messages.secrets import Secrets
from .._replay.forking import Changes, Copy, agents_of, models_for_forks
from .._replay.runner import JournalledRunner
from .._replay.session_log import SessionLog
from .._replay.store import Journal, Store
from .._runtime.crossing import attach
from .._runtime.records import Records
from .._runtime.tracing import Recording
from .._runtime.turn import Turn
from ..errors import NotFound, WeirError
from . import recorded
from .bus import Bus
from .session import Session

T = TypeVar("T")


def edges_of(bus: Bus) -> list[EdgeInfo]:
    return bus._state.topology.edges()


def unguarded_paths_of(bus: Bus) -> list[UnguardedPath]:
    return unguarded_paths(bus._state.topology)


def journal_of(bus: Bus) -> Journal | None:
    return bus._journal


def store_of(bus: Bus) -> Store:
    assert bus._journal
    return bus._journal._store


def forget_other_sessions(bus: Bus) -> None:
    """Remove a closed bus's journal, and with it all that the bus's scopes have kept."""
    bus._journal, bus._state.records = None, Records()


def provided_to(bus: Bus, kind: type[T]) -> T | None:
    return next((each for each in bus._state.provided if isinstance(each, kind)), None)


def recording_of(bus: Bus) -> Recording:
    return bus._state.observer.record


def listen_to_spans(bus: Bus, processor: object, otherwise: Callable[[], TracerProvider]) -> None:
    """Add a span processor to the bus's tracer provider.

    A bus that has no provider is given the one that `otherwise` returns, which must already have
    the processor.
    """
    (observer := bus._state.observer).find_global_providers()
    if observer.tracer is None:
        observer.tracer = otherwise().get_tracer("weir")
    elif processors := getattr(observer.tracer, "span_processor", None):
        processors.add_span_processor(processor)


def open_to_forks(bus: Bus) -> tuple[list[Actor[Any, Any]], list[str], list[str]]:
    """The agents, the models and the pins that a fork can name."""
    return agents_of(bus._state), models_for_forks(bus._state), list(bus._state.topology.pin_types)


async def copy_for_fork(bus: Bus, id: str, new_id: str, changes: Changes) -> Copy:
    return await recorded.copy_session(bus._registry, id, new_id, changes)


async def replay_to(bus: Bus, id: str, tracers: TracerProvider) -> None:
    """Replay all that a session has recorded, only to send its spans to `tracers`.

    If a turn diverges, `Diverged` is raised after the last turn.
    """
    await recorded.replay_for_spans(bus._registry, id, tracers)


def open_pin(bus: Bus, name: str) -> None:
    """Declare that a service's callers may set this pin. A scope is refused."""
    bus._state.topology.open_pin(name)


def check_pins(bus: Bus, pins: Mapping[str, Any]) -> dict[str, Any]:
    return bus._state.topology.checked_pins(pins)


def check_budget(bus: Bus, budget: Mapping[str, float] | None) -> dict[str, float]:
    return bus._state.topology.checked_budget(budget)


def check_attachments(
    bus: Bus, actor: Actor[Any, Any], files: Sequence[File], session: str
) -> tuple[Attachment, ...]:
    """Return the references that these files would have in the session, without storing them.

    It raises what a session with no artifacts would refuse them with.
    """
    return attach(Artifacts(session, bus.limits, None), actor, files)


def check_request(
    bus: Bus, actor: Actor[Any, Any], request: object, pins: Mapping[str, Any]
) -> None:
    """Raise what a new session with these pins would refuse it with. The bus can be closed."""
    gate = bus._state.topology.host.routes[actor].request
    spill = Artifacts("", bus.limits, None).put
    gate.schema._cross(request, gate.cap, check_pins(bus, pins), Secrets(), spill, "The request")


async def take_over(bus: Bus, id: str, attempt: int | None) -> Session:
    """Resume a session as `Bus.resume` does.

    If a higher `attempt` has claimed it, raise `Fenced`.
    """
    return await recorded.resume(bus._registry, id, False, 1, attempt)


def require_open(session: Session) -> None:
    """Raise the error that has stopped or closed the session, if there is one."""
    session._opened.require_open()


async def answer(
    session: Session, id: str, decision: Decision, value: object, note: str, by: str
) -> Turn[Any]:
    return await session._answer(id, decision, value, note, by)


async def run_again(session: Session, turn: Turn[Any], *, restart: bool) -> None:
    """Wake a turn that is parked or stalled. `restart` means what it does in `Bus.resume`."""
    if isinstance(runner := session._turns.unfinished.get(turn.number), JournalledRunner):
        await runner.answered(restart=restart)


async def until_at_rest(session: Session) -> None:
    """Wait until each of the session's turns has ended, or waits for a person."""
    while running := [turn for turn in session.turns if turn.status == "running"]:
        with suppress(WeirError):
            await running[0].result()


async def turn_of(session: Session, number: int) -> Turn[Any]:
    """Find a turn among `session.turns`, or else among the ended ones in the journal."""
    held = next((turn for turn in session.turns if turn.number == number), None)
    if found := held or await session._turns.find_ended(number):
        return found
    raise NotFound(f"Session {session.id} has no turn {number}.")


def note(session: Session, name: str, value: object) -> None:
    """Keep a value in the journal, in the same write as all the session does before it awaits."""
    log = session._opened.recorder
    assert isinstance(log, SessionLog)
    log.put(f"note {name}", encode(value))
