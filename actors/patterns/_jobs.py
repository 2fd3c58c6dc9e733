"""Running work in parallel, and taking each result as it arrives."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any, Generic, TypeVar

import anyio
from anyio.abc import TaskGroup

T = TypeVar("T")


class Jobs(Generic[T]):
    """Work in flight, whose results are taken one at a time, as each one finishes."""

    def __init__(self, tasks: TaskGroup) -> None:
        self.running = 0
        self._tasks = tasks
        self._results: list[T] = []
        self._finished = anyio.Semaphore(0)

    def start(self, work: Callable[[], Awaitable[T]]) -> None:
        async def run() -> None:
            self._results.append(await work())
            self._finished.release()

        self.running += 1
        self._tasks.start_soon(run)

    async def next(self) -> T:
        await self._finished.acquire()
        self.running -= 1
        return self._results.pop(0)


@asynccontextmanager
async def open_jobs() -> AsyncIterator[Jobs[Any]]:
    """Leaving the block cancels what still runs, and so does the first job that raises."""
    try:
        async with anyio.create_task_group() as tasks:
            yield Jobs(tasks)
            tasks.cancel_scope.cancel()
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
