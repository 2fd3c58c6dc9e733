"""A session's account of its effects, and of what it has asked people."""

from __future__ import annotations

import asyncio
import hashlib
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from ._errors import Overloaded
from ._events import Status
from ._questions import Question, Ruling

if TYPE_CHECKING:
    from ._context import Context
    from ._frame import Frame
    from ._state import SessionState
    from ._watch import Wait

MAX_EFFECTS = 10_000
MAX_QUESTIONS = 256


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="surrogatepass")).hexdigest()[:32]


def deed_id(session: str, path: str, input_digest: str) -> str:
    return digest(session, path, input_digest)[:12]


class Deed(msgspec.Struct, omit_defaults=True):
    """An effect that must not be repeated.

    It is `running` from intent to result, and in `doubt` if no result came. An `unclaimed` one
    took place, but whoever asked for it was never told. One that is `done` stays for its `once`.
    """

    id: str
    state: Literal["running", "doubt", "unclaimed", "done"]
    turn: int
    actor: str
    path: str
    lane: str
    subject: str
    digest: str
    line: str
    since: float
    once: str | None = None
    result: msgspec.Raw = msgspec.Raw(b"null")  # with no journal, the value itself
    unconfirmed: bool = False  # no other irreversible call runs until a person has seen this
    problem: str = ""
    shown: str = ""  # a digest of its input with the pins
    pins: dict[str, Any] = {}
    until: int = 0  # the last turn that may be waiting to claim it


class Books(msgspec.Struct, omit_defaults=True):
    deeds: dict[str, Deed] = {}
    asked: dict[str, Question] = {}
    rulings: dict[str, Ruling] = {}


class Ledger:
    def __init__(self, session: SessionState, books: Books | None = None) -> None:
        self.books = books or Books()
        self.reconcilers: dict[str, Callable[[Context], Awaitable[Any]]] = {}
        self._session = session
        self._change: asyncio.Event | None = None
        for deed in self.deeds("running"):  # by a process that has died
            deed.state = "doubt"

    @property
    def questions(self) -> tuple[Question, ...]:
        return (*self.books.asked.values(), *map(self.question_about, self.deeds("doubt")))

    def deeds(self, state: str) -> list[Deed]:
        return [deed for deed in self.books.deeds.values() if deed.state == state]

    def question_about(self, deed: Deed) -> Question:
        """If the same call falls into doubt again, the word on the first time cannot settle it."""
        return Question(
            digest(deed.id, repr(deed.since))[:12], "doubt", self._session.id, deed.turn,
            deed.subject, deed.since, details=deed.line, problem=deed.problem,
            actor=deed.actor, path=deed.path,
        )  # fmt: skip

    def status_of(self, turn: int, *, failed: bool) -> Status:
        if any(deed.turn == turn for deed in self.deeds("doubt")):
            return "in_doubt"
        return "failed" if failed else "done"

    def enter(self, deed: Deed) -> None:
        if len(self.books.deeds) >= MAX_EFFECTS:
            raise Overloaded(f"A session keeps at most {MAX_EFFECTS:,} effects. Open another.")
        self.books.deeds[deed.id] = deed
        self.changed()

    def strike(self, deed: Deed) -> None:
        self.books.deeds.pop(deed.id, None)
        self.reconcilers.pop(deed.id, None)
        self.changed()

    def doubt(self, deed: Deed, problem: str = "") -> None:
        deed.state, deed.since, deed.problem = "doubt", time.time(), problem
        self.changed()

    def settle(self, deed: Deed, happened: bool, result: Any) -> None:
        """The first word counts, if a person and a reconcile function both give one."""
        if deed.state != "doubt" or self.books.deeds.get(deed.id) is not deed:
            return
        if not happened:
            self.strike(deed)
            return
        deed.state, deed.result, deed.unconfirmed = "unclaimed", result, True
        deed.until = self._session.turns_taken
        self.reconcilers.pop(deed.id, None)
        self.changed()

    def finish(self, deed: Deed, result: Any) -> None:
        if deed.once is None:
            self.strike(deed)
        else:
            deed.state, deed.result = "done", result
            self.changed()

    def ask(self, question: Question) -> Question:
        """One that is already pending keeps its place and its expiry."""
        asked = self.books.asked
        if question.id not in asked:
            if len(asked) >= MAX_QUESTIONS:
                raise Overloaded(f"{MAX_QUESTIONS} questions are pending. Answer some first.")
            asked[question.id] = question
            self.changed()
        return asked[question.id]

    def withdraw(self, outdated: Callable[[Question], bool]) -> None:
        for question in [q for q in self.books.asked.values() if outdated(q)]:
            del self.books.asked[question.id]
            self.changed()

    def rule(self, question: Question, ruling: Ruling) -> None:
        del self.books.asked[question.id]
        self.books.rulings[question.id] = ruling
        self.changed()

    def close_turn(self, turn: int) -> None:
        """What was asked, or settled, for this turn binds no later one."""
        self.withdraw(lambda question: question.turn == turn)
        for id in [id for id, ruling in self.books.rulings.items() if ruling.turn == turn]:
            del self.books.rulings[id]
            self.changed()
        for deed in self.deeds("unclaimed"):
            if not any(n == deed.turn or n <= deed.until for n in self._session.unfinished):
                self.finish(deed, deed.result)

    def changed(self) -> None:
        if self._change:
            self._change.set()
            self._change = None
        if log := self._session.log:
            log.ledger_changed()
        if watch := self._session.watch:
            watch.stir()

    async def wait(self, frame: Frame, why: Wait) -> None:
        """Until anything here changes."""
        self._change = self._change or asyncio.Event()
        with self._session.watched().blocked(frame, why):
            await self._change.wait()
