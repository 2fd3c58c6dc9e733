"""Limits the rate and the concurrency of calls to a provider."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext

import anyio

from weir.bus.errors import Overloaded

from .._limits import require_positive


class Throttle:
    """A provider's rate limits, kept across every session and model that shares this object.

    Give it to `Models(throttle=...)`. Calls wait in order and are spaced evenly, and a
    `Retry-After` from the provider holds all of them back.

    Args:
        concurrency: The most calls in flight at once. `None` means no limit.
        requests_per_minute: The most calls that start in a minute. `None` means no limit.
        tokens_per_minute: The most tokens in a minute, by the estimate that each call reserves.
            `None` means no limit.
        max_waiting: The most calls that can wait. One more raises `Overloaded`. Without
            `concurrency`, calls in flight count towards this too.
    """

    def __init__(
        self,
        *,
        concurrency: int | None = None,
        requests_per_minute: float | None = None,
        tokens_per_minute: float | None = None,
        max_waiting: int = 10_000,
    ) -> None:
        require_positive("max_waiting", max_waiting)
        if concurrency is not None:
            require_positive("concurrency", concurrency)
        if requests_per_minute is not None:
            require_positive("requests_per_minute", requests_per_minute, whole=False)
        if tokens_per_minute is not None:
            require_positive("tokens_per_minute", tokens_per_minute, whole=False)
        self._slots = asyncio.Semaphore(concurrency) if concurrency else None
        self._request_gap = 60 / requests_per_minute if requests_per_minute else 0.0
        self._token_gap = 60 / tokens_per_minute if tokens_per_minute else 0.0
        self._max_waiting = max_waiting
        self._max_inside = max_waiting + (concurrency or 0)
        self._inside = 0
        self._line = asyncio.Lock()
        self._next_start = 0.0

    @asynccontextmanager
    async def _admit(self, tokens: int) -> AsyncIterator[None]:
        if self._inside >= self._max_inside:
            raise Overloaded(
                f"The provider's throttle has max_waiting={self._max_waiting} calls in line. "
                "Try again later, or open fewer sessions."
            )
        self._inside += 1
        try:
            async with self._slots or nullcontext():
                async with self._line:
                    while (wait := self._next_start - anyio.current_time()) > 0:
                        await anyio.sleep(wait)
                    self._pause(max(self._request_gap, tokens * self._token_gap))
                yield
        finally:
            self._inside -= 1

    def _pause(self, seconds: float) -> None:
        self._next_start = max(self._next_start, anyio.current_time() + seconds)
