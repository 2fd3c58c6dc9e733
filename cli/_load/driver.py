"""Starting sessions, in a closed or an open loop, and watching the event loop meanwhile."""

from collections.abc import Callable, Coroutine, Iterator, Sequence
from typing import Any

import anyio
from anyio.abc import TaskGroup
from anyio.lowlevel import checkpoint

from weir.bus._internal import first_cause

from .plan import Share
from .tally import Tally
from .tasks import Task

_TICK_S, _SHOW_S = 0.02, 0.25
_STARTS_AT_ONCE = 1_000


Play = Callable[[Task, float, Tally], Coroutine[Any, Any, None]]
"""Runs a session that was due at this time, and enters it in the tally."""


class Driver:
    def __init__(self, play: Play, tasks: Sequence[Task], share: Share) -> None:
        self._play, self._tasks, self._share = play, tasks, share
        self._played = 0  # the sessions of earlier stages, over all generators

    async def run(self, tally: Tally, show: Callable[[Tally], None]) -> None:
        """Play one stage. An error in the set-up or a task ends it, as all sessions would fail."""
        stage = tally.stage
        numbers = self._share.numbers(stage)
        try:
            async with anyio.create_task_group() as watchers:
                watchers.start_soon(_watch, tally, show)
                async with anyio.create_task_group() as sessions:
                    if stage.rate:
                        await self._arrive(numbers, stage.rate, sessions, tally)
                    for _ in range(self._share.of(stage.concurrency or 0)):
                        sessions.start_soon(self._one_after_another, numbers, tally)
                watchers.cancel_scope.cancel()
        except ExceptionGroup as errors:
            raise first_cause(errors) from None
        finally:
            self._played += stage.sessions
            tally.read_gauges()

    def _task(self, number: int) -> Task:
        return self._tasks[(self._played + number) % len(self._tasks)]

    async def _arrive(
        self, numbers: Iterator[int], rate: float, sessions: TaskGroup, tally: Tally
    ) -> None:
        """Start sessions at a fixed rate.

        Latency counts from when each was due, even if it is late.
        """
        began = anyio.current_time()
        for started, number in enumerate(numbers):
            due = began + number / rate
            if due > anyio.current_time() or started % _STARTS_AT_ONCE == 0:
                await anyio.sleep_until(due)
            sessions.start_soon(self._play, self._task(number), due, tally)

    async def _one_after_another(self, numbers: Iterator[int], tally: Tally) -> None:
        for number in numbers:
            await self._play(self._task(number), anyio.current_time(), tally)
            await checkpoint()


async def _watch(tally: Tally, show: Callable[[Tally], None]) -> None:
    shown = 0.0
    while True:
        due = anyio.current_time() + _TICK_S
        try:
            await anyio.sleep_until(due)
        # A short test can end during its only long stall, so that is recorded on cancellation too.
        finally:
            tally.lag.add(max(anyio.current_time() - due, 0))
        tally.read_gauges()
        if tally.wall_s >= shown + _SHOW_S:
            shown = tally.wall_s
            show(tally)
