"""A session's live objects, opened on first use and closed by the task that opened them."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any

from ._errors import ActorFailed, first_cause, text_of
from ._secrets import Secrets
from ._tasks import Tasks
from ._text import shorten

Factory = Callable[[str], AbstractAsyncContextManager[Any]]


class Dependencies:
    def __init__(self, factory: Factory, session_id: str, secrets: Secrets) -> None:
        self.values: tuple[object, ...] | None = None
        self.tasks = Tasks(secrets)
        self._factory = factory
        self._session_id = session_id
        self._holder: asyncio.Task[None] | None = None
        self._settled = asyncio.Event()
        self._released = asyncio.Event()
        self._failure = ""

    async def open(self) -> None:
        """Open them, or wait for whoever is doing so. After a failure, the next call retries."""
        if self._holder is None:
            self._settled = asyncio.Event()
            name = f"the dependencies of session {self._session_id}"
            self._holder = self.tasks.spawn(self._hold(), name)
        await self._settled.wait()
        if self.values is None:
            raise ActorFailed(
                f"The session's dependencies did not open ({self._failure}). "
                "The weir.bus log has the traceback."
            )

    async def close(self) -> None:
        self._released.set()
        if self._holder and self.values is None:
            self._holder.cancel()
        await self.tasks.join()

    async def _hold(self) -> None:
        try:
            async with self._factory(self._session_id) as given:
                self.values = tuple(given) if type(given) in (tuple, list) else (given,)
                self._settled.set()
                await self._released.wait()
        except BaseException as error:
            cause = first_cause(error)
            self._failure = shorten(f"{type(cause).__name__}: {text_of(cause)}", 160)
            raise
        finally:
            self.values = self._holder = None
            self._settled.set()
