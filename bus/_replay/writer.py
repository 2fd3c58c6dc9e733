"""One task that takes what all sessions have to write, and hands it to the store in batches."""

from __future__ import annotations

import asyncio
import contextvars
from collections.abc import Mapping
from itertools import islice
from typing import TYPE_CHECKING

import anyio

from .._messages.failures import text_of
from .._runtime.tasks import Tasks
from ..errors import JournalError
from .store import Store

if TYPE_CHECKING:
    from .session_log import SessionLog

MAX_BATCH = 256
LINGER_S = 0.01
"""How long rows that nobody waits for are held, so that more can join the same batch."""
WRITE_TIMEOUT_S = 60.0


class Writer:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._due: dict[SessionLog, None] = {}
        self._hurry = asyncio.Event()
        self._tasks = Tasks()
        self._writing = False

    def wake(self, log: SessionLog, *, hurry: bool = False) -> None:
        self._due[log] = None
        if hurry:
            self._hurry.set()
        if not self._writing:
            self._writing = True
            self._tasks.spawn(self._write_all(), "writing the journal", contextvars.Context())

    async def drain(self) -> None:
        await self._tasks.join(WRITE_TIMEOUT_S)

    async def _write_all(self) -> None:
        try:
            while self._due:
                with anyio.move_on_after(LINGER_S):
                    await self._hurry.wait()
                logs = list(islice(self._due, MAX_BATCH))
                for log in logs:
                    del self._due[log]
                if not self._due:
                    self._hurry = asyncio.Event()
                refused = await self._write(logs)
                for log in logs:
                    log.written(refused.get(log))
        finally:
            self._writing = False

    async def _write(self, logs: list[SessionLog]) -> Mapping[SessionLog, JournalError]:
        refused: dict[SessionLog, JournalError] = {}
        updates = {}
        for log in logs:
            try:
                if not log.failure:
                    updates[log] = log.take_update()
            # A session that cannot be encoded must not stop the others in the batch.
            except Exception as error:
                refused[log] = _as_journal_error(error)
        try:
            with anyio.fail_after(WRITE_TIMEOUT_S):
                if changes := [change for log in updates for change in log.record_changes]:
                    await asyncio.wait(changes)
                    updates = {log: update for log, update in updates.items() if not log.failure}
                errors = await self.store.write(list(updates.values())) if updates else {}
        except Exception as error:
            return refused | dict.fromkeys(updates, _as_journal_error(error))
        return refused | {log: errors[u.owner] for log, u in updates.items() if u.owner in errors}


def _as_journal_error(error: Exception) -> JournalError:
    if isinstance(error, JournalError):
        return error
    return JournalError(
        f"The journal cannot be written ({type(error).__name__}: {text_of(error)[:200]}). "
        "Mend that, and resume the session."
    )
