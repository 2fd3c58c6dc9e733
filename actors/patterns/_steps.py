"""Small helpers that several patterns share."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from functools import reduce
from operator import or_
from typing import Any, Generic, TypeVar

import anyio
from anyio.abc import TaskGroup

from weir.bus import Actor, Context, Message
from weir.bus.errors import ConfigError
from weir.bus.lowlevel import Schema, clip

from .._replies import Status

T = TypeVar("T")


class Done(Message, tag=True):
    """The task is complete. `summary` is the user's answer."""

    summary: str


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


def conclude(ctx: Context, status: Status, summary: str) -> str:
    """Put a run's status on its span, and return its summary.

    The summary of a failed run begins with its irreversible steps, which a caller must know of
    before a retry.
    """
    ctx.annotate({"weir.stop": status})
    if status == "done" or not (done := ctx.irreversible_steps):
        return summary
    return f"[Irreversible steps so far: {clip('; '.join(done), 2_000)}] {summary}"


def require_request(owner: str, actor: Actor[Any, Any], kind: type) -> None:
    if not any(issubclass(cls, kind) for cls in Schema(actor.boundary.request).classes):
        raise ConfigError(f"{owner}: {actor.name} must take {kind.__name__} as its request.")


def cut_to(text: str, chars: int) -> str:
    return text if len(text) <= chars else text[: chars - 1] + "…"


def union_of(members: Iterable[Any]) -> Any:
    return reduce(or_, dict.fromkeys(members))


def by_name(owner: str, kind: str, pairs: Iterable[tuple[str, T]]) -> dict[str, T]:
    named: dict[str, T] = {}
    for name, value in pairs:
        if name in named:
            raise ConfigError(f"{owner} has two {kind}s named {name!r}. Rename one of them.")
        named[name] = value
    if not named:
        raise ConfigError(f"{owner} has no {kind}. Give it at least one.")
    return named
