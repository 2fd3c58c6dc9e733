"""Starting sessions, in a closed or an open loop, and watching the event loop meanwhile."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle, islice

import anyio
from anyio.abc import TaskGroup
from anyio.lowlevel import checkpoint

from weir.actors import Outcome, as_text, succeeded
from weir.bus import (
    CapExceeded,
    ConfigError,
    DeadLetter,
    Overloaded,
    SchemaViolation,
    Session,
    WeirError,
)
from weir.shopsite import Shop, judge_orders

from .._target import Target
from .._terminal import console
from .faults import Unreliable
from .report import progress_line
from .tally import Tally
from .tasks import Task

_TICK_S = 0.02
_EVENT_BUFFER = 20_000
_STARTS_AT_ONCE = 1_000


class Driver:
    def __init__(self, target: Target, tasks: Sequence[Task]) -> None:
        self._target = target
        self._tasks = cycle(tasks)

    async def run(self, tally: Tally) -> None:
        """A mistake in the set-up or in a task ends the test, since every session would meet it."""
        stage = tally.stage
        tasks = islice(self._tasks, stage.sessions)
        if isinstance(model := self._target.simulation, Unreliable):
            model.injected = tally.faults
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
            first: BaseException = errors
            while isinstance(first, BaseExceptionGroup):
                first = first.exceptions[0]
            raise first from None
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
            if session := self._admit(tally):
                sessions.start_soon(self._play, session, task, due, tally)

    async def _one_after_another(self, tasks: Iterator[Task], tally: Tally) -> None:
        for task in tasks:
            if session := self._admit(tally):
                await self._play(session, task, anyio.current_time(), tally)
            await checkpoint()

    def _admit(self, tally: Tally) -> Session | None:
        try:
            session = self._target.session()
        except Overloaded as error:
            tally.shed += 1
            tally.examples.setdefault("shed", f"Overloaded: {error}")
            return None
        tally.open += 1
        tally.peak_open = max(tally.peak_open, tally.open)
        return session

    async def _play(self, session: Session, task: Task, due: float, tally: Tally) -> None:
        events, shop = session.events(buffer=_EVENT_BUFFER), None
        try:
            async with session:
                shop = session.dep(Shop) if self._target.is_shop else None
                reply = await self._ask(session, task)
                seconds = anyio.current_time() - due
            kind, text = _kind_of(reply), as_text(session.redact(reply))
        except ConfigError:
            raise
        except WeirError as error:
            reason = getattr(error, "reason", None)
            kind, text = type(error).__name__ + (f" ({reason})" if reason else ""), str(error)
            seconds = anyio.current_time() - due
        async for event in events:  # only now, so that reading them adds nothing to the latency
            tally.add(event)
            if isinstance(event, DeadLetter) and kind == "done":
                kind, text = "dead_letter", event.reason
        tally.end_session(kind, text, seconds)
        if shop:
            claimed = kind in ("done", "failed_verification")
            tally.orders[judge_orders(task.text, shop, claimed)] += 1

    async def _ask(self, session: Session, task: Task) -> object:
        target = self._target
        try:
            turn = session.start(target.actor, task.request, timeout=target.timeout, buffer=1)
        except (CapExceeded, SchemaViolation) as refusal:
            raise ConfigError(f"{task.source} is refused. {refusal}") from None
        turn.events.close()
        return await turn.result()


def _kind_of(reply: object) -> str:
    if isinstance(reply, Outcome):
        return reply.status
    return "done" if succeeded(reply) else "gave_up"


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
