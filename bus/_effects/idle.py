"""Noticing that a turn can go no further by itself.

Calls and steps form a tree. A turn is at rest when each leaf of the tree is blocked in
`IdleDetector.blocked`, and none of the tasks that have made a call or a step can run.

A handler can also start tasks that the bus cannot see into, so two limits count rounds of the event
loop. One gives a new task time to make its first call. The other stops a task that polls in a loop
from keeping the turn awake for ever.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, TypeAlias

from .._runtime.frame import Frame
from .._runtime.state import SessionState

Wait = Literal["person", "doubt", "journal", "other"]
"""What a leaf waits for, which is an answer, a settled doubt, its place in a replay or other work.
"""

Waits: TypeAlias = defaultdict[int, set[Wait | None]]
"""What the leaves of each turn wait for. `None` is a leaf that is at work."""

_ROUNDS_FOR_UNMET_TASKS = 16
_ROUNDS_FOR_SPINNING_TASKS = 1_000


class IdleDetector:
    """Watches one session. It costs nothing until the session first blocks on a `Wait`."""

    def __init__(self, session: SessionState, report: Callable[[Waits, bool], None]) -> None:
        self.changes = 0
        self._session, self._report = session, report
        self._waits: dict[Frame, Wait] = {}
        self._in_use = self._looking = False

    @contextmanager
    def blocked(self, frame: Frame, why: Wait) -> Iterator[None]:
        self._waits[frame], self._in_use = why, True
        self.notify()
        try:
            yield
        finally:
            del self._waits[frame]
            self.notify()

    def notify(self) -> None:
        """Look again, because a call, a step or a wait has begun, ended or changed."""
        self.changes += 1
        if self._in_use and not self._looking:
            self._looking = True
            self._session.loop.call_soon(self._look, 0, 0, 0)

    def _look(self, changes_seen: int, unchanged_rounds: int, still_rounds: int) -> None:
        changed = changes_seen != self.changes
        unchanged_rounds = 0 if changed else unchanged_rounds + 1
        running = changed or any(map(_can_run, self._session.branches))
        still_rounds = 0 if running else still_rounds + 1
        at_rest = (
            still_rounds >= _ROUNDS_FOR_UNMET_TASKS
            or unchanged_rounds >= _ROUNDS_FOR_SPINNING_TASKS
        )
        self._looking = not at_rest
        if self._looking:
            self._session.loop.call_soon(self._look, self.changes, unchanged_rounds, still_rounds)
        if changed or at_rest:
            self._report(self._hold_deadlines(), at_rest)

    def _hold_deadlines(self) -> Waits:
        """Stop the deadlines of calls that only wait for a person, and return each turn's waits."""
        session = self._session
        frames: dict[Frame, Wait | None] = dict.fromkeys(session.steps)
        frames |= {call.frame: "other" if call.queued else None for call in session.calls}
        frames |= self._waits
        above = {f for frame in frames if frame.parent for f in frame.parent.lineage()}
        waits: Waits = defaultdict(set)
        working: set[Frame] = set()
        for leaf in frames.keys() - above:
            waits[leaf.turn].add(frames[leaf])
            working.update(() if frames[leaf] else leaf.lineage())
        for call in session.calls:
            call.deadline.hold(needs_a_person(waits[call.frame.turn]) and call.frame not in working)
        return waits


def needs_a_person(waits: set[Wait | None]) -> bool:
    return "person" in waits or "doubt" in waits


def _can_run(task: Any) -> bool:
    """Whether a task is ready to run. This reads a private attribute of asyncio, as anyio does."""
    return not task.done() and (task._fut_waiter is None or task._fut_waiter.done())
