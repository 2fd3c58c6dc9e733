"""What a turn has recorded, given back in the order in which it happened."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from typing import TypeVar

from .._effects.idle import IdleDetector
from .._runtime.frame import Frame
from .._runtime.state import SessionPins
from .format import Checkpoint, Ended, Intent, Pins, Placed, Sent, TurnEntry, since_restart

P = TypeVar("P", bound=Placed)


class Replayer:
    """Makes each branch wait at its next entry until all earlier entries have been reached.

    So all that a handler can see of timing, such as which ask finished first, is as it was
    recorded.
    """

    def __init__(
        self,
        entries: Sequence[TurnEntry],
        idle: IdleDetector,
        on_cut: Callable[[str], object],
        on_caught_up: Callable[[], object],
    ) -> None:
        entries = since_restart(entries)
        self.pins = _pins_of(entries[0] if entries and isinstance(entries[0], Pins) else Pins())
        self.checkpoints = {e.name: e for e in entries if isinstance(e, Checkpoint)}
        self._waiting_at: list[str] = []
        self._caught_up = asyncio.Event()
        self._idle, self._on_cut, self._on_caught_up = idle, on_cut, on_caught_up
        self._recorded: dict[tuple[type, str], Placed] = {}
        self._ahead: deque[Placed | Pins] = deque()
        self._unordered: set[int] = set()
        self._waiting: dict[int, asyncio.Event] = {}
        for entry in entries:
            if isinstance(entry, Placed):
                first = self._recorded.setdefault((type(entry), entry.path), entry) is entry
                if first and isinstance(entry, Sent | Intent | Ended) and not entry.inner:
                    self._ahead.append(entry)
            elif isinstance(entry, Pins):
                self._ahead.append(entry)
        self.is_empty = not (self._recorded or self._ahead)

    @property
    def next(self) -> Placed | Pins | None:
        return self._ahead[0] if self._ahead else None

    def find(self, kind: type[P], path: str) -> P | None:
        return self._recorded.get((kind, path))  # type: ignore[return-value]

    def has_below(self, path: str) -> bool:
        return any(recorded.startswith(f"{path}/") for _, recorded in self._recorded)

    def is_below(self, path: str) -> bool:
        """Whether what comes next is a part of the call at `path`."""
        return isinstance(entry := self.next, Placed) and entry.path.startswith(f"{path}/")

    def all(self, kind: type[P]) -> list[P]:
        return [entry for entry in self._recorded.values() if isinstance(entry, kind)]

    async def reach(self, entry: Placed, frame: Frame) -> None:
        if entry.inner or id(entry) in self._unordered:
            return
        if self.next is not entry:
            self._waiting[id(entry)] = its_turn = asyncio.Event()
            try:
                await self._wait(its_turn, frame, _described(entry))
            finally:
                del self._waiting[id(entry)]
        self._unordered.add(id(entry))
        self.advance()

    async def catch_up(self, frame: Frame, what: str) -> None:
        """Wait until the whole record has been replayed, since new work must come after it.

        `what` describes that work, for the text of a `Diverged` error.
        """
        await self._wait(self._caught_up, frame, what)

    def stop(self) -> None:
        for event in (*self._waiting.values(), self._caught_up):
            event.set()

    def let_go(self, path: str) -> None:
        """Stop waiting for the entries at or below the path of work that has been cancelled.

        That work may have got a little further when it was recorded. An `Intent` is never passed
        over in this way.
        """
        for entry in self._ahead:
            if isinstance(entry, Sent | Ended) and f"{entry.path}/".startswith(f"{path}/"):
                self._unordered.add(id(entry))
                if its_turn := self._waiting.get(id(entry)):
                    its_turn.set()
        self.advance()

    def advance(self) -> None:
        while (entry := self.next) and (isinstance(entry, Pins) or id(entry) in self._unordered):
            self._ahead.popleft()
            if isinstance(entry, Pins):
                self.pins = _pins_of(entry)
        if isinstance(entry, Ended) and entry.cut:
            self._on_cut(entry.path)
        if its_turn := self._waiting.get(id(entry)):
            its_turn.set()
        if entry is None and not self._caught_up.is_set():
            self._caught_up.set()
            self._on_caught_up()

    def describe_divergence(self) -> str:
        """Say what the code is waiting to do, and what the journal has in its place."""
        reached = " and ".join(self._waiting_at[:3]) or "nothing more"
        return f"the code now reaches {reached} where the journal recorded {_described(self.next)}"

    async def _wait(self, event: asyncio.Event, frame: Frame, what: str) -> None:
        self._waiting_at.append(what)
        try:
            with self._idle.blocked(frame, "journal"):
                await event.wait()
        finally:
            self._waiting_at.remove(what)


def _described(entry: Placed | Pins | None) -> str:
    match entry:
        case Sent(path=path):
            return f"a message to {path}"
        case Intent(subject, path=path) | Ended(subject, path=path) if subject:
            return f"step {subject} at {path}"
        case _:
            return f"the end of {getattr(entry, 'path', 'the turn')}"


def _pins_of(entry: Pins) -> SessionPins:
    return SessionPins(dict(entry.pins), dict(entry.default_pins))
