"""Many asks at once, under a limit."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import anyio

from .._app.actor import Actor, AnyContext
from .._app.checks import require_amount, require_count
from .._messages.failures import first_cause
from ..errors import WeirError

Reply = TypeVar("Reply", covariant=True)


@dataclass(frozen=True)
class Gathered(Generic[Reply]):
    """The outcome of one ask of `ctx.gather` or `ctx.as_completed`."""

    index: int
    """The position of the ask among those given, from 0."""
    reply: Reply | None = None
    """The reply, or `None` if the ask failed."""
    error: WeirError | None = None
    """Why the ask failed, or `None` if it did not."""


@asynccontextmanager
async def as_completed(
    ctx: AnyContext,
    asks: Iterable[tuple[Actor[Any, Reply], Any]],
    concurrency: int,
    timeout: float | None,
) -> AsyncIterator[AsyncIterator[Gathered[Reply]]]:
    require_count("concurrency", concurrency)
    if timeout is not None:
        require_amount("timeout", timeout)
    # The timeout is measured against the handler's deadline, which stops while a person is asked.
    spare = ctx.seconds_left - timeout if timeout else 0.0
    # Branches are made here, in order, so that their paths do not depend on timing.
    todo = [(i, ctx.branch(str(i)), actor, request) for i, (actor, request) in enumerate(asks)]
    remaining = iter(todo)
    send, receive = anyio.create_memory_object_stream[Gathered[Reply]](len(todo))

    async def work() -> None:
        for index, branch, actor, request in remaining:
            try:
                left = timeout and max(ctx.seconds_left - spare, 1e-9)
                gathered = Gathered(index, await branch.ask(actor, request, timeout=left))
            except WeirError as error:
                gathered = Gathered(index, None, error)
            send.send_nowait(gathered)

    async def work_all() -> None:
        with send:
            async with anyio.create_task_group() as workers:
                for _ in range(min(concurrency, len(todo))):
                    workers.start_soon(work)

    try:
        with receive:
            async with anyio.create_task_group() as group:
                group.start_soon(work_all)
                yield receive
                group.cancel_scope.cancel()
    except ExceptionGroup as wrapped:
        raise first_cause(wrapped) from None
    finally:
        send.close()
