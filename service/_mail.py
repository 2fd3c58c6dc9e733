"""A session as someone sees it who does not run it, and how they leave it a letter."""

import math
import time
from dataclasses import dataclass
from typing import Any, Self

from msgspec.json import encode
from msgspec.structs import replace

from weir.bus import Question
from weir.bus._internal import DECISIONS
from weir.bus.errors import NotFound, Overloaded

from ._records import MAX_UNREAD, Ask, Cancel, Decide, Letter, Notes, State, View
from ._terms import Conflict


@dataclass(frozen=True)
class Glance:
    """`kept` is what has been noted of the message that was looked for.

    It is `stale` if the session has moved on outside the service, as under `weir approve`.
    """

    notes: Notes
    first: Ask
    view: View
    unread: dict[int, Letter]
    kept: State | None
    stale: bool

    @classmethod
    async def at(cls, notes: Notes, message: int = 1) -> Self:
        found = await notes.get({"letter 1": Ask, "view": View, f"message {message}": State})
        if "letter 1" not in found:
            raise no_session(notes.session)
        view = found.get("view") or View()
        unread = await notes.letters(view.letters)
        stalled, stale = any(entry.status == "stalled" for entry in view.open.values()), False
        if view.resting and (view.questions or stalled):
            info = await notes.journal.session(notes.session)
            answered = {q.id for q in view.questions} != {q.id for q in info.questions}
            stale = answered or stalled != (info.status in ("diverged", "interrupted"))
        return cls(notes, found["letter 1"], view, unread, found.get(f"message {message}"), stale)

    @property
    def latest(self) -> int:
        asks = (number for number, letter in self.unread.items() if isinstance(letter, Ask))
        return max(asks, default=self.view.latest)

    @property
    def resting(self) -> bool:
        return self.view.resting and not (self.unread or self.stale)

    @property
    def questions(self) -> tuple[Question, ...]:
        """Without those whose answer is on its way."""
        if self.stale:
            return ()
        answered = {
            letter.question for letter in self.unread.values() if isinstance(letter, Decide)
        }
        return tuple(question for question in self.view.questions if question.id not in answered)

    def pending(self, letter: Decide) -> Question:
        """The question that this letter decides."""
        for question in self.questions:
            if question.id == letter.question and (question.expires_at or math.inf) > time.time():
                if letter.decision not in (decisions := DECISIONS[question.kind]):
                    raise Conflict(
                        f"This is of the kind {question.kind!r}. Use {' or '.join(decisions)}."
                    )
                return question
        raise NotFound(
            f"The session has no pending question {letter.question[:40]!r}. It has been answered, "
            "has expired, or what it showed has changed. Get the session's state again."
        )

    def message_of(self, question: Question) -> int:
        entry = self.view.open.get(question.turn)
        return entry.message if entry else self.view.latest

    def state(self, message: int) -> State:
        id, state = self.notes.session, self.kept
        if state is None and not isinstance(self.unread.get(message), Ask):
            raise NotFound(f"Session {id} has no message {message}. Its latest is {self.latest}.")
        state = state or State(id, message, "queued")
        stirred = any(isinstance(letter, Decide | Cancel) for letter in self.unread.values())
        if (stirred or self.stale) and state.status in ("waiting", "in_doubt", "stalled"):
            state = replace(state, status="queued")
        return replace(state, questions=self.questions, spent=self.view.spent)

    async def post(self, letter: Letter, key: str | None, secret: bool) -> int | None:
        """Its number, or `None` if another letter has taken its place or its key meanwhile."""
        if len(self.unread) >= MAX_UNREAD + isinstance(letter, Cancel):
            raise Overloaded(f"The session has {MAX_UNREAD} unread messages. Wait for a reply.")
        number = self.view.letters + len(self.unread) + 1
        notes: dict[str, Any] = {f"letter {number}": encode(letter)}
        notes |= {} if key is None else {key: encode(number)}
        added = await self.notes.journal._store.add_notes(self.notes.session, notes, secret=secret)
        return number if added else None


def no_session(id: str) -> NotFound:
    return NotFound(f"You have no session {id[:60]!r}. It may have been pruned. Start another.")
