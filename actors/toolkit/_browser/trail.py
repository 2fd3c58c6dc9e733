"""The gestures made on a page since it loaded, which lead to a commit again after a restart."""

from collections.abc import Sequence
from functools import partial

import msgspec
from msgspec.structs import replace

from .acting import answering, follow, perform
from .gestures import Gesture, Open
from .hands import Hands
from .origins import origin_of
from .reading import Reading

MAX_MOVES = 100

Landmark = tuple[str, int]
"""A control's role and name, and how many before it share them. Unlike a ref, this survives a
reload.
"""


class Move(msgspec.Struct, frozen=True):
    gesture: Gesture
    landmarks: dict[str, Landmark]

    @classmethod
    def of(cls, gesture: Gesture, reading: Reading) -> "Move":
        wanted = {gesture.ref, gesture.to}
        return cls(gesture, {r: mark for mark, r in _landmarks(reading).items() if r in wanted})

    def on(self, reading: Reading) -> Gesture | None:
        """The same gesture with the refs of this reading, if the page still has its controls."""
        refs, gesture = _landmarks(reading), self.gesture
        now = {old: refs.get(mark) for old, mark in self.landmarks.items()} | {"": ""}
        ref, to = now.get(gesture.ref), now.get(gesture.to)
        return None if ref is None or to is None else replace(gesture, ref=ref, to=to)


class Trail:
    def __init__(self) -> None:
        self.url = ""
        self.moves: list[Move] = []
        self._page: tuple[str, str] | None = None

    def add(self, gesture: Gesture, reading: Reading) -> None:
        """Note a gesture, with a `reading` of the page just before it. A new page starts afresh."""
        if self._page != (page := (reading.document, reading.url)):
            self._page, self.url, self.moves = page, reading.url, []
        self.moves = [*self.moves[-MAX_MOVES + 1 :], Move.of(gesture, reading)]

    def take_back(self) -> None:
        """Forget the last gesture, which failed or was a commit, so that it is not retraced."""
        self.moves = self.moves[:-1]


async def retrace(url: str, moves: Sequence[Move], hands: Hands) -> str:
    """Load the page, and make the moves until a commit is stopped. Returns why none was."""
    window, guard = hands.window, hands.window.guard
    await follow(partial(window.page.goto, "about:blank"), hands)
    if origin_of(url):
        await perform(Open(url), hands)
    try:
        for number, move in enumerate(moves, 1):
            if guard.stopped:
                break
            async with answering(hands):
                gesture = move.on(await window.read(hands.ctx.redact))
            if not gesture:
                return "the page no longer has the controls that led to it"
            guard.rehearsing = number < len(moves)
            await perform(gesture, hands)
    finally:
        guard.rehearsing = False
    return "" if guard.stopped else "the same steps no longer lead to it"


def _landmarks(reading: Reading) -> dict[Landmark, str]:
    found: dict[Landmark, str] = {}
    counts: dict[str, int] = {}
    for ref, control in reading.controls.items():
        counts[control.label] = count = counts.get(control.label, -1) + 1
        found[control.label, count] = ref
    return found
