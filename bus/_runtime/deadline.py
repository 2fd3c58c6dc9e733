"""A call's time: by when it must end, and how much of it was its handler's own work."""

import asyncio
import math
from functools import cache

import anyio


class Deadline:
    """It stands still while the call waits for a person."""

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
        """A scope can be entered only once."""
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
    """asyncio's own. Finding it out takes anyio longer than making a scope does."""
    return type(anyio.CancelScope())


class Stopwatch:
    """Starting one that runs, or stopping one that does not, changes nothing."""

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
