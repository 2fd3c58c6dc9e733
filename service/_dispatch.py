"""Leaving commands for a session's runner, wherever that is, and waiting for what comes of them."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing, nullcontext, suppress

import anyio

from weir.bus import File, _internal
from weir.bus.errors import Closed, JournalError, NotFound, Overloaded
from weir.journal import Journal

from ._commands.changes import Changes
from ._commands.notes import Notes
from ._commands.records import Cancel, Command, Decide, State
from ._commands.snapshot import Snapshot
from ._commands.terms import Conflict
from ._runners.protocol import Runner, logger

_MAX_RACES = 64
_MAX_WAITING = 10_000
_QUIET_S = 15.0
_READY_S = 5.0
_STOP_S, _RETRY_S = 20.0, 0.05

Compose = Callable[[Snapshot], Awaitable[Command | int]]
"""Builds the command for a snapshot, or returns the number of an existing one that it repeats."""


class Dispatch:
    """Adds commands to the journal, notifies their runner, and waits for the results.

    `remembers` says that the runner's notifications survive a crash, as Temporal's do. A command is
    then safe as soon as the runner has been notified.
    """

    def __init__(self, journal: Journal, runner: Runner, *, remembers: bool) -> None:
        self.runner = runner
        self._store = journal._store
        self._remembers = remembers
        self._changes = Changes(journal, "updated", wake_on_failure=True)

    async def check(self) -> None:
        with anyio.move_on_after(_READY_S):
            await self._store.check()
            await self.runner.check()
            return
        raise Closed(f"The journal or Temporal gave no answer in {_READY_S:g} s. Check them.")

    async def stop(self) -> None:
        try:
            await self.runner.stop()
        finally:
            await self._changes.close()

    async def post(
        self,
        notes: Notes,
        compose: Compose,
        key: str | None = None,
        secret: Callable[[], bool] = bool,
        files: Sequence[File] = (),
    ) -> int:
        """Add a command and return its number. It is built again if another takes that number."""
        for _ in range(_MAX_RACES):
            command = await compose(snapshot := await Snapshot.at(notes))
            number = (
                command
                if isinstance(command, int)
                else await snapshot.post(command, key, secret(), files)
            )
            if number:
                await self.runner.notify(notes.session)
                return number
        raise Overloaded("Too many requests are writing to this session at once. Try again.")

    async def cancel(self, notes: Notes) -> int:
        async def compose(snapshot: Snapshot) -> Command:
            return Cancel()

        return await self.post(notes, compose)

    async def taken(self, notes: Notes, command: int, message: int | None) -> State:
        """Wait until a command is safe from a crash, and return the message's state.

        If `message` is `None`, it is the state of the latest message.
        """
        seconds = 0 if self._remembers else _QUIET_S
        async with aclosing(self.snapshots(notes, 1, seconds)) as snapshots:
            async for snapshot in snapshots:
                if self._remembers or snapshot.view.taken >= command or snapshot.stall:
                    break
            else:
                raise Closed(
                    "The request is kept, but was not begun. Send it again with the same key."
                )
        message = message or snapshot.latest
        snapshot = snapshot if message == 1 else await Snapshot.at(notes, message)
        return snapshot.state(message)

    async def snapshots(
        self, notes: Notes, message: int, seconds: float
    ) -> AsyncGenerator[Snapshot, None]:
        """Yield a snapshot at once, and another after each change or quiet spell, for `seconds`.

        A caller that stops early must close the generator, which ends its watch.
        """
        id, deadline, changed = notes.session, anyio.current_time() + seconds, asyncio.Event()
        with self._changes.watch(id, changed.set) if seconds else nullcontext():
            snapshot = await Snapshot.at(notes, message)
            if caught_up := snapshot.stale:
                await self.runner.notify(id)
            elif snapshot.stall or not snapshot.resting:
                await self.runner.revive(id)
            yield snapshot
            while (left := deadline - anyio.current_time()) > 0 and not self._changes.closed:
                if self._changes.waiting >= _MAX_WAITING:
                    raise Overloaded(
                        f"{_MAX_WAITING:,} requests are waiting for sessions. Try again."
                    )
                quiet = not await self._changes.wait(changed, min(left, _QUIET_S))
                snapshot = await Snapshot.at(notes, message, snapshot.view.taken)
                if snapshot.stale and not caught_up:
                    caught_up = True
                    await self.runner.notify(id)
                elif quiet and left > _QUIET_S:
                    await self.runner.revive(id)
                yield snapshot

    async def erase(self, notes: Notes) -> None:
        """Erase a session once its runner has stopped it, so that no effect goes unrecorded."""
        with self._changes.watch(notes.session, (changed := asyncio.Event()).set):
            await self._stop_and_erase(notes, changed)

    async def _stop_and_erase(self, notes: Notes, changed: asyncio.Event) -> None:
        id, deadline, cancelled = notes.session, anyio.current_time() + _STOP_S, 0
        while (left := deadline - anyio.current_time()) > 0 and not self._changes.closed:
            seen = (await self._store.versions("updated", [id])).get(id)
            snapshot = await Snapshot.at(notes)
            if seen is None or await self._has_stopped(snapshot):
                if seen is not None and await self._in_doubt(id):
                    raise Conflict(
                        "The session is kept, since it holds the only record of an action that may "
                        "or may not have taken effect. Delete it once staff have settled that."
                    )
                if await self._store.erase(id, seen):
                    return await self._clear_up(id)
                await anyio.sleep(_RETRY_S)  # a runner has just opened it
            elif cancelled < snapshot.latest:
                pending = [n for n, c in snapshot.unread.items() if isinstance(c, Cancel)]
                covered = max(pending, default=0) > snapshot.latest
                cancelled = pending[-1] if covered else await self.cancel(notes)
            else:
                await self.runner.revive(id)
                await self._changes.wait(changed, min(left, _QUIET_S))
        raise Closed("The session is being cancelled, but has not stopped yet. Delete it again.")

    async def _clear_up(self, id: str) -> None:
        """Tidy up after an erasure. The session is gone, so nothing here may fail the request."""
        with suppress(Closed):
            await self.runner.notify(id)  # which ends a workflow that waits for an answer
        try:
            await self._store.forget_deleted()
        except JournalError as error:
            logger.warning("Session %s is erased, but its bytes may remain. %s", id, error)

    async def _has_stopped(self, snapshot: Snapshot) -> bool:
        """Whether the session has stopped. It may run outside the service, under `weir resume`."""
        answered = any(isinstance(command, Decide) for command in snapshot.unread.values())
        if answered or not snapshot.view.resting:  # an answer may be about to settle a doubt
            return bool(snapshot.stall)
        with suppress(NotFound):  # another request has just erased it
            info = await snapshot.notes.journal.session(snapshot.notes.session)
            return bool(snapshot.stall) or info.status != "running"
        return False

    async def _in_doubt(self, id: str) -> bool:
        with suppress(NotFound):
            return await _internal.has_unsettled_effect(self._store, id)
        return False
