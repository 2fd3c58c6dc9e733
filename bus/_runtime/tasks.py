"""Background tasks with an owner.

A task group must be left by the task that entered it, and web frameworks open and close things
from different tasks. So a session or bus owns its tasks in this set, and joins them as it closes.
"""

import asyncio
import logging
import traceback
from collections.abc import Coroutine
from contextvars import Context
from typing import Any

import anyio

from .._messages.secrets import Secrets

logger = logging.getLogger("weir.bus")

GRACE_S = 10.0
"""How long a stop hook, a dependency's exit or a cancelled handler is waited for."""


def log_failure(what: str, error: BaseException, secrets: Secrets | None) -> None:
    # Only redacted text is logged, since a log handler could find secrets in the exception itself.
    if secrets and secrets.values:
        logger.error(
            "%s\n%s", what, secrets.redact_text("".join(traceback.format_exception(error)))
        )
    else:
        logger.error("%s", what, exc_info=error)


class Tasks:
    __slots__ = ("_running", "_secrets")

    def __init__(self, secrets: Secrets | None = None) -> None:
        self._secrets = secrets
        self._running: set[asyncio.Task[None]] = set()

    def __bool__(self) -> bool:
        return bool(self._running)

    def spawn(
        self, work: Coroutine[Any, Any, None], name: str, context: Context | None = None
    ) -> asyncio.Task[None]:
        task = asyncio.create_task(work, name=f"weir: {name}", context=context)
        self._running.add(task)
        task.add_done_callback(self._forget)
        return task

    async def wait(self) -> None:
        """Wait for all the tasks with no time limit. It is for tasks that have deadlines."""
        while self._running:
            await asyncio.wait(self._running)

    async def join(self, timeout: float = GRACE_S) -> None:
        """Wait up to `timeout` seconds for the tasks, then cancel and log those that are left."""
        if not self._running:
            return
        with anyio.move_on_after(timeout):
            await self.wait()
        for task in self._running:
            if not task.done():
                logger.warning("%s does not end, so it is cancelled and left", task.get_name())
                task.cancel()

    def _forget(self, task: asyncio.Task[None]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log_failure(f"{task.get_name()} failed", error, self._secrets)
