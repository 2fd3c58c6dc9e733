"""Reading notes for many sessions in one statement, however many streams are open."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from itertools import chain
from typing import Any

from weir.bus.errors import JournalError

from ._database import PER_STATEMENT, Database, Unstorable, chunks, values
from ._seal import Seal

Wanted = tuple[str, Sequence[str]]
"""A session, and the names of parts of it."""
Found = dict[str, bytes] | JournalError
Batch = list[tuple[Wanted, asyncio.Future[dict[str, bytes]]]]


class NoteReader:
    """Combines the reads that are requested in one round of the event loop into one query.

    One write can wake many readers. Separate queries would fill the journal's threads, and delay
    the next write.
    """

    def __init__(self, fetch: Callable[[Sequence[Wanted]], Awaitable[list[Found]]]) -> None:
        self._fetch = fetch
        self._batch: Batch = []
        self._parts = 0
        self._tasks: set[asyncio.Task[None]] = set()

    async def read(self, session: str, parts: Sequence[str]) -> dict[str, bytes]:
        if not self._batch or self._parts + len(parts) > PER_STATEMENT:
            self._batch, self._parts = [], 0
            task = asyncio.create_task(self._answer(self._batch), context=contextvars.Context())
            self._tasks.add(task)
            task.add_done_callback(partial(self._clear_up, self._batch))
        answer: asyncio.Future[dict[str, bytes]] = asyncio.get_running_loop().create_future()
        self._batch.append(((session, parts), answer))
        self._parts += len(parts)
        return await answer

    async def _answer(self, batch: Batch) -> None:
        if self._batch is batch:
            self._batch = []
        results: Sequence[dict[str, bytes] | Exception]
        try:
            results = await self._fetch([wanted for wanted, _ in batch])
        except Exception as error:
            results = [error] * len(batch)
        for (_, answer), result in zip(batch, results, strict=True):
            if answer.cancelled():
                continue
            if isinstance(result, Exception):
                answer.set_exception(result)
            else:
                answer.set_result(result)

    def _clear_up(self, batch: Batch, task: asyncio.Task[None]) -> None:
        """Leave no reader waiting on a task that was cancelled, even before it had started."""
        self._tasks.discard(task)
        if self._batch is batch:
            self._batch = []
        for _, answer in batch:
            answer.cancel()  # which does nothing to one that has been answered


def single_rows(database: Database, seal: Seal, wanted: Sequence[Wanted]) -> list[Found]:
    """Read parts that have a single row, and return those that exist for each request.

    A name that the engine refuses, or a damaged row, fails only the request that asked for it.
    """
    try:
        stored = _rows_of(database, list({(id, p): None for id, parts in wanted for p in parts}))
    except Unstorable as error:
        if len(wanted) == 1:
            return [error]
        return [found for each in wanted for found in single_rows(database, seal, [each])]

    def opened(session: str, parts: Sequence[str]) -> Found:
        try:
            return {p: seal.open(*stored[session, p]) for p in parts if (session, p) in stored}
        except JournalError as error:
            return error

    return [opened(*each) for each in wanted]


def _rows_of(database: Database, parts: Sequence[tuple[str, str]]) -> dict[tuple[str, str], Any]:
    rows = []
    with database.transaction(writing=False) as tx:
        for chunk in chunks(parts):
            rows += tx.run(
                f"SELECT session, part, position, sealed, checksum, data FROM ({values(chunk)}) "
                "AS wanted CROSS JOIN weir_rows WHERE session = column1 AND part = column2",
                *chain.from_iterable(chunk),
            )
    return {(row[0], row[1]): row for row in rows}
