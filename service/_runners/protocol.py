"""What the service needs of whatever runs its sessions."""

import logging
from contextlib import AbstractAsyncContextManager
from typing import Protocol

logger = logging.getLogger("weir.service")


class Runner(Protocol):
    async def start(self) -> None: ...

    async def stop(self) -> None:
        """Let running sessions finish for a while.

        The rest go to another server, or the next start.
        """

    def admit(self, id: str) -> AbstractAsyncContextManager[None]:
        """Reserve a place for the session until it has been notified. Raises `Overloaded`."""

    async def notify(self, id: str) -> None:
        """The session has a new command."""

    async def revive(self, id: str) -> None:
        """The session is not at rest. Run it, unless someone still does."""

    async def check(self) -> None:
        """Raises `Closed` if it cannot take work."""
