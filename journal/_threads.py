"""The threads in which the journal's blocking calls are made, off the event loop."""

import asyncio
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from weir.bus.errors import ConfigError, Fenced, JournalError

T = TypeVar("T")

_STALL_S = 8.0
"""A call that fails after this many seconds is taken to have stalled."""


class Threads:
    """A thread pool. When a call stalls, those queued behind it fail at once with its error."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._executor: ThreadPoolExecutor | None = None
        self._stall = -math.inf, ""

    def start(self) -> None:
        self._executor = ThreadPoolExecutor(self._count, "weir-journal")

    def stop(self) -> None:
        if self._executor:
            self._executor.shutdown(wait=False)
            self._executor = None

    async def run(self, work: Callable[..., T], *arguments: object, always: bool = False) -> T:
        if self._executor is None:
            raise ConfigError("The journal is not open. Use it inside `async with journal:`.")
        queued_at = time.monotonic()

        def call() -> T:
            stalled_at, why = self._stall
            if stalled_at > queued_at and not always:
                raise JournalError(why)
            began = time.monotonic()
            try:
                return work(*arguments)
            except JournalError as error:
                if time.monotonic() - began > _STALL_S and not isinstance(error, Fenced):
                    self._stall = time.monotonic(), str(error)
                raise

        return await asyncio.get_running_loop().run_in_executor(self._executor, call)
