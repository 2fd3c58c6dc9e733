"""`weir resume`, `approve` and `deny`: a session from the journal, carried on here."""

from collections.abc import Callable
from functools import partial
from typing import Any

import anyio

from weir.bus import Question, Session, Turn
from weir.bus.errors import ConfigError, NotFound
from weir.journal import Journal, SessionInfo

from .._app.journal import existing_journal, options_of
from .._app.target import Target
from .._options import ResumeOptions, TraceOptions
from .._output.questions import Answer, read_answer
from .._output.record import Record
from .listing import find
from .run import Following

Say = Callable[[Question], Answer]
"""Raises `ConfigError` for a question that this command cannot answer."""


def target_of(id: str, options: ResumeOptions) -> tuple[Target, SessionInfo]:
    """Rebuild a session's app without resuming it, so an error cannot take it from its process."""

    async def look(journal: Journal) -> SessionInfo:
        async with journal:
            return await find(journal, id)

    info = anyio.run(look, existing_journal(options.journal))
    journal = existing_journal(options.journal)
    return Target.choose(options_of(info, options), journal=journal), info


def resume(
    id: str,
    options: ResumeOptions,
    tracing: TraceOptions,
    as_json: bool,
    say: Say | None = None,
    restart: bool = False,
) -> Record:
    target, info = target_of(id, options)
    question = _question(id, info) if say else None
    answer = say(question) if say and question else None

    async def begin(session: Session) -> Turn[Any]:
        if answer and question:
            return await answer.give(session, question)
        running = [turn for turn in session.turns if turn.status == "running"]
        if not session.turns:
            raise ConfigError(f"Session {session.id} has no turn. Go on with `weir chat --resume`.")
        return (running or session.turns)[-1]

    session = partial(target.bus.resume, info.id, restart=restart, buffer=1)
    return Following(target, session, begin, options.journal, as_json).report(tracing)


def approving(text: str | None, question: Question) -> Answer:
    _require_no_doubt(question)
    if question.kind == "approval" and text is not None:
        raise ConfigError(f"{question.id} is an approval, of what it shows. Leave out --answer.")
    if question.kind == "question" and text is None:
        raise ConfigError(f"{question.id} is a question. Give --answer, or use `weir deny`.")
    return Answer(True, None if text is None else read_answer(text, question))


def denying(note: str, question: Question) -> Answer:
    _require_no_doubt(question)
    return Answer(False, note=note)


def settling(happened: bool, result: str | None, question: Question) -> Answer:
    if question.kind != "doubt":
        raise ConfigError(f"{question.id} is not in doubt. Use `weir approve` or `weir deny`.")
    return Answer(happened, result and read_answer(result, question))


def _require_no_doubt(question: Question) -> None:
    if question.kind == "doubt":
        raise ConfigError(
            f"{question.id} is an effect in doubt. Find out how it ended, and say so with "
            f"`weir resume {question.id}` and --happened or --did-not-happen."
        )


def _question(id: str, info: SessionInfo) -> Question:
    questions = [
        question for question in info.questions if id == question.id or info.id.endswith(id)
    ]
    if not questions:
        hint = " After a crash, a plain `weir resume` finds what is in doubt." * (
            info.status == "running"
        )
        raise NotFound(f"Session {id} has no pending question. Its status is {info.status}.{hint}")
    if len(questions) > 1:
        raise ConfigError(
            f"Session {id} has several questions: {', '.join(q.id for q in questions)}. "
            f"See them with `weir sessions {id}`, and name one."
        )
    return questions[0]
