"""Background tasks with an owner.

A task group must be left by the task that entered it, and web frameworks open and close things
from different tasks. So a session or bus owns its tasks in this set, and joins them as it closes.
"""

import asyncio
import logging
from collections.abc import Coroutine
from typing import Any

logger = logging.getLogger("weir.bus")

GRACE_S = 10.0
"""How long a stop hook, a dependency's exit or a cancelled handler is waited for."""


class Tasks:
    __slots__ = ("_running",)

    def __init__(self) -> None:
        self._running: set[asyncio.Task[None]] = set()

    def __bool__(self) -> bool:
        return bool(self._running)

    def spawn(self, work: Coroutine[Any, Any, None], name: str) -> asyncio.Task[None]:
        task = asyncio.create_task(work, name=f"weir: {name}")
        self._running.add(task)
        task.add_done_callback(self._forget)
        return task

    async def join(self, timeout: float = GRACE_S) -> None:
        if self._running:
            _, stuck = await asyncio.wait(self._running, timeout=timeout)
            for task in stuck:
                logger.warning("%s does not end, so it is cancelled and left", task.get_name())
                task.cancel()

    def _forget(self, task: asyncio.Task[None]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            logger.error("%s failed", task.get_name(), exc_info=error)
