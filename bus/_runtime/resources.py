"""Live objects, opened on first use and closed by the task that opened them."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from contextvars import Context
from dataclasses import KW_ONLY, dataclass
from typing import Any, Generic, TypeVar

from .._messages.failures import capped_copy, first_cause, text_of
from .._messages.text import shorten
from ..errors import ActorFailed, Closed, WeirError
from .flag import Flag
from .tasks import Tasks

T = TypeVar("T")

Factory = Callable[[str], AbstractAsyncContextManager[Any]]


@dataclass(frozen=True, eq=False)
class Resource(Generic[T]):
    """A live object, such as a connection, that `ctx.use` opens the first time it is needed."""

    name: str
    """What errors call it. A journal also saves its state under this name."""
    open: Callable[[], AbstractAsyncContextManager[T]]
    """A function that returns an async context manager, which yields the object."""
    _: KW_ONLY
    shared: bool = False
    """Whether one object serves the whole bus. Otherwise each session opens its own."""


class ResourceHandle(Generic[T]):
    def __init__(self, resource: Resource[T], tasks: Tasks) -> None:
        self.is_open = False
        self.value: T
        self.tasks = tasks
        self._resource = resource
        self._holder: asyncio.Task[None] | None = None
        self._settled = Flag()
        self._released = Flag()
        self._failure: WeirError = Closed(f"{resource.name} is closed.")

    async def open(self) -> T:
        """Open it, or wait for whoever is doing so. After a failure, the next call retries."""
        if self._holder is None and not self._released.is_set:
            self._settled = Flag()
            # A shared resource gets an empty context, so that it keeps no session's call alive.
            context = Context() if self._resource.shared else None
            self._holder = self.tasks.spawn(self._hold(), self._resource.name, context)
        await self._settled.wait()
        if not self.is_open:
            raise capped_copy(self._failure, 2_000, str, ())
        return self.value

    def release(self) -> None:
        """Begin to close it. Joining `tasks` waits for that."""
        self._released.set()
        if self._holder and not self.is_open:
            self._holder.cancel()
            self._settled.set()

    async def _hold(self) -> None:
        try:
            async with self._resource.open() as self.value:
                self.is_open = True
                self._settled.set()
                await self._released.wait()
        except Exception as error:
            if isinstance(cause := first_cause(error), WeirError) and not self.is_open:
                self._failure = cause
                return
            why = shorten(f"{type(cause).__name__}: {text_of(cause)}", 160)
            self._failure = ActorFailed(
                f"{self._resource.name} did not open ({why}). The weir.bus log has the traceback."
            )
            raise
        finally:
            self.is_open, self._holder = False, None
            vars(self).pop("value", None)
            self._settled.set()
