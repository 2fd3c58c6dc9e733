"""A session's account of its effects, and of what it has asked people."""

import asyncio
import hashlib
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterable
from functools import partial
from typing import Any, Literal

import msgspec

from .._app.actor import AnyContext
from .._runtime.frame import Frame
from .._runtime.records import Change
from .._runtime.state import SessionState
from ..errors import Overloaded
from ..events import Question, Status
from . import claims
from .claims import Claim, Hold
from .idle import IdleDetector, Wait
from .waiting import WaitingSteps

MAX_EFFECTS = 10_000
MAX_QUESTIONS = 256


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="surrogatepass")).hexdigest()[:32]


def idempotency_key(session: str, path: str, input_digest: str) -> str:
    return digest(session, path, input_digest)


def effect_id(session: str, path: str, input_digest: str) -> str:
    return idempotency_key(session, path, input_digest)[:12]


class EffectRecord(msgspec.Struct, omit_defaults=True):
    """An effect that must not be repeated. Only the ledger changes it.

    It is `running` from its intent to its result, and in `doubt` if no result came. It is
    `unclaimed` if it took place, but the step that asked for it was never told. A record that is
    `done` is kept only if it has a `once` key.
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
    result: msgspec.Raw = msgspec.Raw(b"null")
    """The result as JSON. With no journal, it is the value itself."""
    unconfirmed: bool = False
    """Whether a person has to be shown this effect before any other irreversible call runs."""
    problem: str = ""
    shown: str = ""
    """A digest of its input, including the pins."""
    pins: dict[str, Any] = {}
    until: int = 0
    """The last turn that may be waiting to claim it."""
    call: str = ""
    """Its subject and input, which a later step with the same `once` key is told."""
    hold: Hold | None = None
    """Its reference to a scope's claim, if its `once` key has a scope."""


class Answer(msgspec.Struct, omit_defaults=True):
    """What a person has said to one question."""

    turn: int
    path: str
    granted: bool
    by: str = ""
    note: str = ""
    value: msgspec.Raw = msgspec.Raw(b"null")
    withdrawn: bool = False
    """Whether a later turn withdrew the question, so that no person refused it."""
    from_user: bool = False


class SavedLedger(msgspec.Struct, omit_defaults=True):
    """The ledger as a journal stores it. Only format 1 has `effects` here, and not in rows."""

    effects: dict[str, EffectRecord] = {}
    asked: dict[str, Question] = {}
    answers: dict[str, Answer] = {}
    waiting: WaitingSteps | None = None


class Ledger:
    """The effects, the pending questions and the answers of one session.

    When one turn ends another's wait, the ledger calls `note_answer` if a question was withdrawn,
    and then `wake` with the number of the waiting turn.
    """

    def __init__(
        self,
        session: SessionState,
        idle: IdleDetector,
        note_answer: Callable[[Question, Answer], None],
        wake: Callable[[int], None],
    ) -> None:
        self.waiting, self._note_answer, self._wake = WaitingSteps(), note_answer, wake
        self.effects: dict[str, EffectRecord] = {}
        self.asked: dict[str, Question] = {}
        self.answers: dict[str, Answer] = {}
        self.reconcilers: dict[str, Callable[[AnyContext], Awaitable[Any]]] = {}
        self.turns_taken = 0
        self._session, self._idle = session, idle
        self._unfinished: dict[str, EffectRecord] = {}
        self._by_once: defaultdict[str | None, set[str]] = defaultdict(set)
        # The ids of the effects that have changed. `None` stands for the questions and answers.
        self._unsaved: dict[str | None, None] = {}
        self._change: asyncio.Event | None = None

    @property
    def questions(self) -> tuple[Question, ...]:
        return (*self.asked.values(), *map(self.question_about, self.in_state("doubt")))

    def in_state(self, state: Literal["doubt", "unclaimed"]) -> list[EffectRecord]:
        return [record for record in self._unfinished.values() if record.state == state]

    def with_once(self, key: str | None) -> list[EffectRecord]:
        return [self.effects[id] for id in self._by_once.get(key, ())] if key is not None else []

    def question_about(self, record: EffectRecord) -> Question:
        """The question for an effect in doubt.

        Its id depends on when the doubt arose, so that an answer to one doubt cannot settle a later
        doubt about the same call.
        """
        return Question(
            digest(record.id, repr(record.since))[:12], "doubt", self._session.id, record.turn,
            record.subject, record.since, details=record.line, problem=record.problem,
            actor=record.actor, path=record.path,
        )  # fmt: skip

    def status_of(self, turn: int, *, failed: bool) -> Status:
        if any(record.turn == turn for record in self.in_state("doubt")):
            return "in_doubt"
        return "failed" if failed else "done"

    def next_turn(self) -> None:
        self.turns_taken += 1

    def enter(self, record: EffectRecord, **fields: Any) -> None:
        """Add an effect, or change these fields of one that is already here."""
        if record.id not in self.effects and len(self.effects) >= MAX_EFFECTS:
            raise Overloaded(f"A session keeps at most {MAX_EFFECTS:,} effects. Open another.")
        for name, value in fields.items():
            setattr(record, name, value)
        self._index(record)
        self._changed(record.id)

    def remove(self, record: EffectRecord) -> None:
        for by_id in (self.effects, self._unfinished, self.reconcilers):
            by_id.pop(record.id, None)
        self._by_once[record.once].discard(record.id)
        self.tell_scope(record, claims.freed)
        self._changed(record.id)

    def doubt(self, record: EffectRecord, problem: str = "") -> None:
        self.enter(record, state="doubt", since=time.time(), problem=problem)
        self.tell_scope(record, claims.doubted)

    def in_doubt(self, record: EffectRecord) -> bool:
        return record.state == "doubt" and self.effects.get(record.id) is record

    def settle(self, record: EffectRecord, happened: bool, result: Any) -> None:
        """Resolve a doubt. If a person and a reconcile function both do so, the first counts."""
        if self.in_doubt(record) and happened:
            self.reconcilers.pop(record.id, None)
            until = self.turns_taken
            self.enter(record, state="unclaimed", result=result, unconfirmed=True, until=until)
            self.tell_scope_done(record, result)
        elif self.in_doubt(record):
            self.remove(record)

    def finish(self, record: EffectRecord, result: Any, line: str = "") -> None:
        if record.once is None:
            self.remove(record)
        else:
            self.enter(record, state="done", result=result, line=line or record.line)

    def tell_scope(self, record: EffectRecord, change: Callable[[str], Change[Claim]]) -> None:
        if record.hold:
            self._session.change_record(record.hold.at, Claim, change(record.hold.token))

    def tell_scope_done(self, record: EffectRecord, result: Any, made: Claim | None = None) -> None:
        if record.hold:
            shared = claims.shareable(result, self._session)
            self.tell_scope(record, partial(claims.completed, shared, made=made))

    def ask(self, question: Question) -> Question:
        """Add a question. One that is already pending keeps its place and its expiry."""
        if question.id not in self.asked:
            if len(self.asked) >= MAX_QUESTIONS:
                raise Overloaded(f"{MAX_QUESTIONS} questions are pending. Answer some first.")
            self.asked[question.id] = question
            self._changed()
        return self.asked[question.id]

    def drop_questions(self, outdated: Callable[[Question], bool]) -> None:
        for question in [q for q in self.asked.values() if outdated(q)]:
            del self.asked[question.id]
            self._changed()

    def answer(self, question: Question, answer: Answer) -> None:
        del self.asked[question.id]
        self.answers[question.id] = answer
        self._changed()

    def start_waiting(self, step: Frame, call: str, once: str | None, *, in_doubt: bool) -> None:
        self._session.provenance.note_shown_to_others(step)
        known = self.waiting.steps.get(step.path)
        if known is None or known.in_doubt != in_doubt:
            self.waiting.add(step, call, once, in_doubt=in_doubt)
            self._changed()

    def stop_waiting(self, path: str) -> None:
        if path in self.waiting.steps:
            self.waiting.remove(path)
            self._changed()

    def stop_all_waiting(self, turn: int) -> None:
        for path in [path for path, step in self.waiting.steps.items() if step.turn == turn]:
            self.stop_waiting(path)

    def withdraw(self, path: str, turn: int, by: str, note: str) -> None:
        """Refuse the step at this path, even if it has been approved and has yet to go on."""
        refusal = Answer(turn, path, False, by, note, withdrawn=True)
        for question in [question for question in self.asked.values() if question.path == path]:
            self.answer(question, refusal)
            self._note_answer(question, refusal)
        self.answers[f"withdrawn {path}"] = refusal
        self._changed()
        self.end_wait(path, turn)

    def end_wait(self, path: str, turn: int) -> None:
        """Wake the turn of a parked step, so that the step makes its checks again."""
        self.drop_questions(lambda question: question.path == path)
        self.stop_waiting(path)
        self._wake(turn)

    def forget_answer(self, id: str) -> None:
        del self.answers[id]
        self._changed()

    def close_turn(self, turn: int, unfinished: Collection[int]) -> None:
        """Drop an ended turn's questions, answers and unclaimed effects. They bind no other."""
        self.drop_questions(lambda question: question.turn == turn)
        self.stop_all_waiting(turn)
        for id in [id for id, answer in self.answers.items() if answer.turn == turn]:
            self.forget_answer(id)
        for record in self.in_state("unclaimed"):
            if not any(number == record.turn or number <= record.until for number in unfinished):
                self.finish(record, record.result)

    async def wait(self, frame: Frame, why: Wait) -> None:
        """Block until anything in the ledger changes."""
        self._change = self._change or asyncio.Event()
        with self._idle.blocked(frame, why):
            await self._change.wait()

    def take_unsaved(self) -> tuple[SavedLedger | None, dict[str, EffectRecord | None]]:
        """The questions if they have changed, and each effect that has, with `None` if removed."""
        unsaved, self._unsaved = self._unsaved, {}
        waiting = self.waiting if self.waiting.steps else None
        rest = SavedLedger({}, self.asked, self.answers, waiting) if None in unsaved else None
        return rest, {id: self.effects.get(id) for id in unsaved if id}

    def restore(self, saved: SavedLedger, effects: Iterable[EffectRecord], turns: int) -> None:
        self.asked, self.answers, self.turns_taken = saved.asked, saved.answers, turns
        self.waiting = saved.waiting or WaitingSteps()
        self._unsaved = dict.fromkeys([None, *saved.effects])
        for record in (*saved.effects.values(), *effects):
            # An effect that was stored as running belongs to a process that has stopped.
            record.state = "doubt" if record.state == "running" else record.state
            self._index(record)

    def _index(self, record: EffectRecord) -> None:
        self.effects[record.id] = self._unfinished[record.id] = record
        self._by_once[record.once].add(record.id)
        if record.state == "done":
            del self._unfinished[record.id]

    def _changed(self, effect: str | None = None) -> None:
        if self._change:
            self._change.set()
            self._change = None
        if (recorder := self._session.owner.recorder).durable:
            self._unsaved[effect] = None
            recorder.note_change()
        self._idle.notify()
