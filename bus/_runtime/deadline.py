"""A call's time: by when it must end, and how much of it was its handler's own work."""

import asyncio
import math
from functools import cache

import anyio


class Deadline:
    """When a call must end. Its clock is stopped while the call waits for a person."""

    __slots__ = ("_at", "_held_since", "_loop", "allowed", "scope")

    def __init__(self, loop: asyncio.AbstractEventLoop, now: float, allowed: float) -> None:
        self.allowed = allowed
        self._loop = loop
        self._at = now + allowed
        self._held_since: float | None = None
        self.scope = _scope_class()(deadline=self._at)

    @property
    def held(self) -> bool:
        return self._held_since is not None

    def left(self, now: float) -> float:
        return self._at - (now if self._held_since is None else self._held_since)

    def renew_scope(self) -> None:
        """Replace the cancel scope, since anyio lets a scope be entered only once."""
        self.scope = anyio.CancelScope(deadline=self.scope.deadline)

    def extend_to(self, other: "Deadline") -> None:
        self._at = self.scope.deadline = self._loop.time() + other.left(self._loop.time())

    def hold(self, held: bool) -> None:
        if held and self._held_since is None:
            self._held_since, self.scope.deadline = self._loop.time(), math.inf
        elif not held and self._held_since is not None:
            self._at += self._loop.time() - self._held_since
            self._held_since, self.scope.deadline = None, self._at


@cache
def _scope_class() -> type[anyio.CancelScope]:
    """anyio's cancel scope for asyncio. It is cached, as finding it is slower than making one."""
    return type(anyio.CancelScope())


class Stopwatch:
    """Adds up seconds.

    Starting it while it runs, or stopping it while it is stopped, does nothing.
    """

    __slots__ = ("_since", "seconds")

    def __init__(self) -> None:
        self.seconds = 0.0
        self._since: float | None = None

    def start(self, now: float) -> None:
        if self._since is None:
            self._since = now

    def stop(self, now: float) -> None:
        if self._since is not None:
            self.seconds += now - self._since
            self._since = None
