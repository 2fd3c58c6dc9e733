"""Reading a session from the journal, whichever process runs it, and adding its next command."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from msgspec.structs import replace

from weir.bus import File, Question
from weir.bus.errors import NotFound, Overloaded
from weir.bus.lowlevel import encode

from .files import notes_for
from .notes import Notes
from .records import (
    FIRST_COMMAND,
    MAX_UNREAD,
    STALL,
    VIEW,
    Ask,
    Cancel,
    Command,
    Decide,
    Problem,
    Restart,
    Stall,
    State,
    View,
    command_note,
    state_note,
)
from .terms import Conflict


@dataclass(frozen=True)
class Snapshot:
    """A session's notes at one moment.

    `kept` is the stored state of the message that was asked for. `stale` is true if the session has
    moved on outside the service, as under `weir approve`. `stall` is why the session could not be
    opened, unless it has had another command since that attempt.
    """

    notes: Notes
    first: Ask
    view: View
    unread: dict[int, Command]
    kept: State | None
    stale: bool
    stall: Problem | None

    @classmethod
    async def at(cls, notes: Notes, message: int = 1, taken: int = 1) -> Self:
        """Read a snapshot. `taken` is a guess at `view.taken`, and a right guess saves a query."""
        kinds = {FIRST_COMMAND: Ask, VIEW: View, state_note(message): State, STALL: Stall | None}
        taken = max(taken, 1)
        found = await notes.get({**kinds, (following := command_note(taken + 1)): Command})
        if FIRST_COMMAND not in found:
            raise no_session(notes.session)
        view = found.get(VIEW) or View()
        unread: dict[int, Command]
        if following in found or max(view.taken, 1) != taken:
            unread = await notes.unread(view)
        else:
            unread = {} if view.taken else {1: found[FIRST_COMMAND]}
        stalled, stale = any(entry.status == "stalled" for entry in view.open.values()), False
        if view.resting and (view.questions or stalled):
            try:
                info = await notes.journal.session(notes.session)
            except NotFound:  # it has just been deleted, and that error names the journal
                raise no_session(notes.session) from None
            answered = {q.id for q in view.questions} != {q.id for q in info.questions}
            stale = answered or stalled != (info.status in ("diverged", "interrupted"))
        stall = found.get(STALL)
        problem = stall.problem if stall and stall.commands >= view.taken + len(unread) else None
        kept = found.get(state_note(message))
        return cls(notes, found[FIRST_COMMAND], view, unread, kept, stale, problem)

    @property
    def latest(self) -> int:
        asks = (number for number, command in self.unread.items() if isinstance(command, Ask))
        return max(asks, default=self.view.latest)

    @property
    def pins(self) -> dict[str, Any]:
        """The pins that the service has given the session, with those of its unread commands."""
        pins = self.first.pins | self.view.pins
        for command in self.unread.values():
            pins |= {} if isinstance(command, Cancel) else command.pins
        return pins

    @property
    def resting(self) -> bool:
        return self.view.resting and not (self.unread or self.stale)

    @property
    def questions(self) -> tuple[Question, ...]:
        """The pending questions, except those that have an unread answer."""
        answered = self.answered
        return () if self.stale else tuple(q for q in self.view.questions if q.id not in answered)

    @property
    def answered(self) -> set[str]:
        """The ids of the questions that have an unread answer."""
        return {each.question for each in self.unread.values() if isinstance(each, Decide)}

    def pending(self, id: str) -> Question:
        for question in self.questions:
            if question.id == id and (question.expires_at or math.inf) > time.time():
                return question
        raise NotFound(
            f"The session has no pending question {id[:40]!r}. It has been answered, "
            "has expired, or what it showed has changed. Get the session's state again."
        )

    def message_of(self, question: Question) -> int:
        entry = self.view.open.get(question.turn)
        return entry.message if entry else self.view.latest

    def state(self, message: int) -> State:
        id, state = self.notes.session, self.kept
        if state is None and not isinstance(self.unread.get(message), Ask):
            raise NotFound(f"Session {id} has no message {message}. Its latest is {self.latest}.")
        return self.up_to_date(state or State(id, message, "queued"))

    def up_to_date(self, state: State) -> State:
        """A message's stored state, corrected for what has happened to the session since."""
        prompted = any(
            isinstance(command, Decide | Cancel)
            or (isinstance(command, Restart) and command.message == state.message)
            for command in self.unread.values()
        )
        if self.stall and state.status not in ("done", "failed"):
            state = replace(state, status="stalled", error=self.stall)
        elif state.status == "in_doubt" and self._settled_since(state.message):
            state = replace(state, status="failed" if state.error else "done")
        elif (prompted or self.stale) and state.status in ("waiting", "in_doubt", "stalled"):
            state = replace(state, status="queued")
        return replace(state, questions=self.questions, spent=self.view.spent)

    def _settled_since(self, message: int) -> bool:
        """Whether a message that is stored as in doubt has been settled since.

        A runner stops updating an ended message once the next one ends, and an effect can stay in
        doubt for longer than that.
        """
        followed = self.view.open
        doubted = {question.turn for question in self.view.questions if question.kind == "doubt"}
        return doubted <= followed.keys() and all(e.message != message for e in followed.values())

    def require_stalled(self, message: int) -> None:
        if (status := self.state(message).status) != "stalled":
            raise Conflict(f"Message {message} is {status}. Only a stalled one can be restarted.")
        if self.stall:
            raise Conflict(
                "The whole session cannot be opened by the app as it now is, so a restart would "
                "not help. Wait until the app is mended, or start another session."
            )

    async def post(
        self, command: Command, key: str | None, secret: bool, files: Sequence[File] = ()
    ) -> int | None:
        """Add a command, and return its number.

        Returns `None` if another command has taken that number, or the same key, meanwhile.
        """
        if len(self.unread) >= MAX_UNREAD + isinstance(command, Cancel):
            raise Overloaded(f"The session has {MAX_UNREAD} unread messages. Wait for a reply.")
        number = self.view.taken + len(self.unread) + 1
        notes: dict[str, Any] = {command_note(number): encode(command)}
        notes |= notes_for(number, command, files)
        notes |= {} if key is None else {key: encode(number)}
        added = await self.notes.journal._store.add_notes(self.notes.session, notes, secret=secret)
        return number if added else None


def no_session(id: str) -> NotFound:
    return NotFound(f"You have no session {id[:60]!r}. It may have been deleted. Start another.")
