"""Starting sessions, in a closed or an open loop, and watching the event loop meanwhile."""

from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle, islice
from typing import Any

import anyio
from anyio.abc import TaskGroup
from anyio.lowlevel import checkpoint

from weir.bus._internal import first_cause

from .._terminal import console
from .report import progress_line
from .tally import Tally
from .tasks import Task

_TICK_S = 0.02
_STARTS_AT_ONCE = 1_000


Play = Callable[[Task, float, Tally], Coroutine[Any, Any, None]]
"""Runs a session that was due at this time, and enters it in the tally."""


class Driver:
    def __init__(self, play: Play, tasks: Sequence[Task]) -> None:
        self._play = play
        self._tasks = cycle(tasks)

    async def run(self, tally: Tally) -> None:
        """A mistake in the set-up or in a task ends the test, since every session would meet it."""
        stage = tally.stage
        tasks = islice(self._tasks, stage.sessions)
        try:
            async with anyio.create_task_group() as watchers:
                watchers.start_soon(_watch, tally)
                async with anyio.create_task_group() as sessions:
                    if stage.rate:
                        await self._arrive(tasks, stage.rate, sessions, tally)
                    for _ in range(stage.concurrency or 0):
                        sessions.start_soon(self._one_after_another, tasks, tally)
                watchers.cancel_scope.cancel()
        except ExceptionGroup as errors:
            raise first_cause(errors) from None
        finally:
            tally.read_gauges()

    async def _arrive(
        self, tasks: Iterator[Task], rate: float, sessions: TaskGroup, tally: Tally
    ) -> None:
        """Time counts from when a session was due, so that falling behind hides nothing."""
        began = anyio.current_time()
        for number, task in enumerate(tasks):
            due = began + number / rate
            if due > anyio.current_time() or number % _STARTS_AT_ONCE == 0:
                await anyio.sleep_until(due)
            sessions.start_soon(self._play, task, due, tally)

    async def _one_after_another(self, tasks: Iterator[Task], tally: Tally) -> None:
        for task in tasks:
            await self._play(task, anyio.current_time(), tally)
            await checkpoint()


async def _watch(tally: Tally) -> None:
    screen = console(stderr=True)
    every, shown = 0.25 if screen.is_terminal else 10.0, 0.0
    with screen.status("Starting") as status, _saying_when_stopped(tally):
        while True:
            due = anyio.current_time() + _TICK_S
            try:
                await anyio.sleep_until(due)
            finally:  # a short test can end during the one long stall that it had
                tally.lag.add(max(anyio.current_time() - due, 0))
            tally.read_gauges()
            if tally.wall_s >= shown + every:
                shown = tally.wall_s
                (status.update if screen.is_terminal else screen.print)(progress_line(tally))


@contextmanager
def _saying_when_stopped(tally: Tally) -> Iterator[None]:
    try:
        yield
    finally:
        if tally.open and (screen := console(stderr=True)).is_terminal:
            screen.print("Stopping. A sync tool that is running has to finish first.")
