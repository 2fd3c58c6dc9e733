"""Putting a question to a person from inside a step, and waiting for the answer."""

import getpass
import math
import time
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeVar, cast

import anyio
import msgspec

from .._app.actor import AnyContext
from .._messages.masking import without_pins
from .._messages.schema import Schema
from .._runtime.frame import Frame
from ..errors import CapExceeded, ConfigError, Denied, Expired, SchemaViolation
from ..events import Question
from .ledger import Answer, Ledger, digest

T = TypeVar("T")

MAX_QUESTION_BYTES = 64_000


class Asking(NamedTuple):
    """The questions of one step."""

    frame: Frame
    ledger: Ledger

    @property
    def can_wait(self) -> bool:
        """Whether this step may wait for a person.

        Under a journal, a turn that has waited is run again from its start. That is impossible if
        the step is inside an effect, which must not run twice.
        """
        frame = self.frame
        return not (frame.recorder.durable and frame.parent and frame.parent.within == "effect")

    @property
    def was_asked(self) -> bool:
        known: list[Answer | Question] = [
            *self.ledger.answers.values(),
            *self.ledger.asked.values(),
        ]
        return any(each.path == self.frame.path for each in known)

    def compose(
        self,
        kind: Literal["approval", "question"],
        subject: str,
        input: object,
        details: str,
        expires: float | None,
        *,
        to_user: bool = False,
    ) -> Question:
        """Make a question. Its id is a digest of all it shows, so an answer covers nothing else."""
        frame, session, now = self.frame, self.frame.session, time.time()
        shown = session.secrets.as_json([subject, input, details])
        require_size("A person would be shown", len(shown), "Show less, or refer to a document.")
        id = digest(session.id, frame.path, shown.decode())[:12]
        # The id, and so the answer, still covers the pins, but the user is not shown their values.
        if to_user:
            input = without_pins(input, session.bus.topology.pin_types)
            shown = session.secrets.as_json([subject, input, details])
        subject, input, details = msgspec.json.decode(shown)
        return Question(
            id, kind, session.id, frame.turn, subject, now, input, details,
            expires_at=expires and now + expires, to_user=bool(to_user), actor=frame.sender.name,
            path=frame.path,
        )  # fmt: skip

    def answer_to(self, question: Question) -> Answer | None:
        """Return the answer, if there is one, or raise `Denied` for a refusal.

        A refusal holds even if what the question shows has changed since.
        """
        for answer in self.ledger.answers.values():
            if answer.path == self.frame.path and not answer.granted:
                self._note_who(answer)
                raise _refusal(question, answer)
        given = self.ledger.answers.get(question.id)
        # The user answered, but the question has since become one for staff.
        if given and given.from_user and not question.to_user:
            self.ledger.forget_answer(question.id)
            return None
        if given:
            self._note_who(given)
        return given

    def _note_who(self, answer: Answer) -> None:
        if answer.by and not answer.withdrawn:
            self.frame.span.set_attribute("weir.answered_by", answer.by)

    async def put(self, question: Question, moot: Callable[[], object] = bool) -> None:
        """Ask, and return once the question has been answered or `moot()` is true."""
        frame, ledger = self
        if not self.can_wait:
            raise ConfigError(
                f"{frame.path} needs a person, but the step around it could not be run again after "
                "the wait. Ask before that step, or declare it read_only or idempotent."
            )
        ledger.drop_questions(lambda other: other.path == frame.path and other.id != question.id)
        frame.emit(question := ledger.ask(question))
        began = time.time()
        try:
            with anyio.move_on_after((question.expires_at or math.inf) - time.time()) as patience:
                while question.id not in ledger.answers and not moot():
                    await ledger.wait(frame, "person")
        finally:
            if not frame.recorder.suspended:
                frame.span.set_attribute("weir.waited_s", time.time() - began)
                ledger.drop_questions(lambda other: other.id == question.id)
        if patience.cancelled_caught and question.id not in ledger.answers:
            raise Expired(f"Nobody answered in time, so it was not done{_named(question)}.")

    async def get_answer(
        self,
        text: str,
        about: Any,
        schema: Schema[T],
        expires: float | None,
        ctx: AnyContext,
        *,
        to_user: bool,
    ) -> T:
        """Ask an actor's question until it gets an answer of the right type."""
        if schema.secret:
            self.frame.session.owner.recorder.expect_secret()
        plain = self.compose("question", text, about, "", expires, to_user=to_user)
        question = msgspec.structs.replace(plain, schema=schema.json_schema(), secret=schema.secret)
        while True:
            if answer := self.answer_to(question):
                try:
                    value = cast(T, ctx.parse(schema, bytes(answer.value), "The answer"))
                except SchemaViolation as error:
                    self.ledger.forget_answer(question.id)
                    question = msgspec.structs.replace(question, problem=str(error))
                else:
                    self.frame.session.provenance.note_said(value, "an answer", "", prose=True)
                    return value
            self.ledger.start_waiting(self.frame, "", None, in_doubt=False)
            await self.put(question)


def local_user() -> str:
    """The name to record for an answer that is given where nobody has had to sign in."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return ""


def _named(question: Question) -> str:
    """The question's subject for an error's text, unless it is the words of a question to staff.

    Models read these errors, and such words may be for staff alone.
    """
    return f" ({question.subject[:80]})" if question.kind == "approval" or question.to_user else ""


def _refusal(question: Question, answer: Answer) -> Denied:
    subject = _named(question)
    if answer.withdrawn:
        return Denied(f"It was withdrawn, and not done{subject}. {answer.note}".strip())
    note = answer.note and f" They said: {answer.note}"
    return Denied(f"A person refused, so it was not done{subject}.{note}")


def require_size(what: str, size: int, remedy: str) -> None:
    """Refuse a question or an answer that is too big.

    It is never cut, since all of it may matter.
    """
    if size > MAX_QUESTION_BYTES:
        over = f"{what} {size:,} bytes, over the limit of {MAX_QUESTION_BYTES:,}."
        raise CapExceeded(f"{over} {remedy}", size, MAX_QUESTION_BYTES)
