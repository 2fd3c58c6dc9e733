"""Resuming, replaying and forking the sessions in a bus's journal."""

import asyncio
import secrets
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from opentelemetry.trace import TracerProvider

from .._replay.forking import Changes, Copy, ForkPlan
from .._replay.format import Parts
from .._replay.resume import JournalledTurns, Replayed, ended_in_order, read_unfinished
from .._runtime.tracing import Observer, silent_observer
from ..errors import ConfigError, Diverged, WeirError
from .registry import SessionRegistry
from .session import Session


async def resume(
    registry: SessionRegistry, id: str, restart: bool, buffer: int, attempt: int | None
) -> Session:
    """Do the work of `Bus.resume`. `Store.claim` says what `attempt` means."""
    store = registry.store_for(id)
    while (session := registry.sessions.get(id)) or id in registry.resuming:
        if session is None:
            await registry.resuming[id].wait()
        elif session.closed:
            await session.close()
        else:
            await _journalled(session).resume_stopped(restart)
            return session
    registry.require_room()
    registry.resuming[id] = done = asyncio.Event()
    try:
        owner = secrets.token_hex(16)
        info = await store.claim(id, owner, attempt)
        parts = await read_unfinished(store, id)
        session = registry.open_session(id, None, None, lasting=True)
    finally:
        del registry.resuming[id]
        done.set()
    try:
        _journalled(session).resume_stored(owner, info, parts, restart, buffer)
    except WeirError:
        await session.close(timeout=0)
        raise
    return session


async def replay(registry: SessionRegistry, id: str) -> list[Replayed]:
    parts = await _read_whole(registry, id)
    if not (ended := ended_in_order(turns := parts.turns())):
        raise ConfigError(f"Session {id} has no turn that has ended. Resume it first.")
    async with _offline(registry, id, parts, None) as offline:
        return [await offline.replay(number, *turns[number]) for number in ended]


async def replay_for_spans(registry: SessionRegistry, id: str, tracers: TracerProvider) -> None:
    """Replay every turn, ended or not, and only then raise `Diverged` if one has diverged."""
    parts = await _read_whole(registry, id)
    ended = ended_in_order(turns := parts.turns())
    async with _offline(registry, id, parts, silent_observer(tracers)) as offline:
        order = dict.fromkeys([*ended, *turns])
        errors = [(await offline.replay(number, *turns[number])).error for number in order]
    for error in errors:
        if isinstance(error, Diverged):
            raise error


async def write_fork(registry: SessionRegistry, id: str, changes: Changes) -> str:
    """Store a fork of the session under a new id, and return that id."""
    registry.require_room()
    copy = await copy_session(registry, id, secrets.token_hex(16), changes)
    await copy.write(registry.store_for(id))
    return copy.id


async def copy_session(registry: SessionRegistry, id: str, new_id: str, changes: Changes) -> Copy:
    parts = await _read_whole(registry, id)
    plan = ForkPlan(id, parts, changes, registry.state)
    async with _offline(registry, id, parts, silent_observer()) as offline:
        return await plan.copy_as(new_id, offline)


async def _read_whole(registry: SessionRegistry, id: str) -> Parts:
    return Parts(id, await registry.store_for(id).read(id, None))


@asynccontextmanager
async def _offline(
    registry: SessionRegistry, id: str, parts: Parts, observer: Observer | None
) -> AsyncIterator[JournalledTurns]:
    """Open a session in which to replay turns.

    With an `observer`, the replay reports to that alone, and leaves no dead letter on the bus.
    """
    state = registry.state
    if observer:
        state = replace(state, observer=observer, dead_letters=deque(maxlen=0))
    async with registry.open_session(id, None, None, lasting=True, offline=state) as session:
        (turns := _journalled(session)).prepare_replay(parts)
        yield turns


def _journalled(session: Session) -> JournalledTurns:
    assert isinstance(session._turns, JournalledTurns)
    return session._turns
