"""One case on one side, in a session of its own: the task that pydantic-evals runs."""

from collections.abc import AsyncIterable, Sequence
from contextlib import suppress
from typing import Any

import anyio
import msgspec

from weir.actors import as_text, succeeded
from weir.actors.events import ToolCall
from weir.bus import Question, Session, WeirError
from weir.bus._internal import answer, forget_other_sessions
from weir.bus.errors import BudgetExceeded, ConfigError
from weir.bus.events import Event
from weir.bus.lowlevel import clip, encode
from weir.journal._cases import output_of

from .._output.questions import read_answer
from .._output.record import Record
from .fitting import Sending
from .purse import Purse, Spending
from .results import Run, Status
from .script import Response
from .sides import Side

_EVENT_BUFFER = 100_000


class Unfinished(Exception):
    """The run has no reply that is worth judging."""

    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(reason)
        self.status = status


async def play(sendings: Sequence[Sending], side: Side, purse: Purse, run: Run) -> object:
    """The last reply, as evaluators see it. `run` gets the figures, however it ends."""
    bus, budget = side.target.bus, side.budget_from(purse.left())
    forget_other_sessions(bus)
    async with bus:
        session = bus.session(budget=budget)
        record, failure = side.target.new_record(session), None
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(_watch, session.events(buffer=_EVENT_BUFFER), record, run)
                try:
                    async with session:
                        reply = await _converse(session, sendings, side.target.timeout, run)
                except (WeirError, Unfinished) as error:
                    failure = error  # raised below, or the task group would wrap it
        finally:
            purse.charge(spent := session.spent)
            dollars = None if record.total.dollars is None else spent.get("dollars", 0.0)
            calls, tokens = (int(spent.get(meter, 0)) for meter in ("model_calls", "tokens"))
            run.spending = Spending(calls, tokens, dollars)
    if isinstance(failure, BudgetExceeded) and failure.meter in budget and _is_ours(failure):
        raise Unfinished("stopped", purse.run_out(failure.meter))
    if isinstance(failure, Unfinished | ConfigError):
        raise failure
    if failure:
        raise Unfinished("error", f"{type(failure).__name__}: {failure}")
    for letter in record.dead_letters:
        raise Unfinished("error", f"A message to {letter.actor} was not handled: {letter.reason}")
    return _named_as(reply, run.output)


def _is_ours(error: BudgetExceeded) -> bool:
    """Whether it is the comparison's budget. Only the text tells it from a turn's or a scope's."""
    return "session's budget" in str(error)


async def _converse(
    session: Session, sendings: Sequence[Sending], timeout: float | None, run: Run
) -> object:
    began, reply = anyio.current_time(), None
    try:
        for number, sending in enumerate(sendings, 1):
            where = f"Message {number}: " if len(sendings) > 1 else ""
            run.output = None
            try:
                reply = await _send(session, sending, timeout)
            except Unfinished as error:
                await session.close(timeout=0)  # draining would wait for the person too
                raise Unfinished(error.status, f"{where}{error}") from None
            shown = session.redact(reply)
            run.output = output_of(msgspec.json.decode(encode(shown)))
            if not (succeeded(reply) or sending.line.may_give_up):
                raise Unfinished("gave_up", f"{where}{as_text(shown)}")
    finally:
        run.seconds = anyio.current_time() - began
    return reply


async def _send(session: Session, sending: Sending, timeout: float | None) -> object:
    session.pin(**sending.session_pins)
    turn = session.start(
        sending.actor,
        sending.request,
        timeout=timeout,
        pins=sending.turn_pins,
        buffer=1,
        attachments=sending.files,
    )
    unused = list(sending.line.responses)
    while True:  # each round uses up one of the responses
        with suppress(WeirError):
            await turn.result()
        if not session.questions:
            break
        question = session.questions[0]
        unused.remove(response := _response_to(question, unused))
        value = response.value
        if response.from_environment:
            value = read_answer(value, question)
        await answer(session, question.id, response.decision, value, response.note, "weir compare")
    reply = await turn.result()
    # An app that has lost an approval would otherwise pass, having acted without it.
    for response in (each for each in unused if each.decision != "answer" and succeeded(reply)):
        expected = f"{response.decision} {response.subject}".strip()
        raise Unfinished("failed", f"The case has the answer `{expected}`, and nobody was asked.")
    return reply


def _response_to(question: Question, unused: Sequence[Response]) -> Response:
    subject = clip(question.subject, 200)
    if question.kind == "doubt":
        raise Unfinished("waiting", f"{subject} may or may not have taken effect. Check by hand.")
    fitting = [response for response in unused if response.fits(question)]
    if fitting:
        return max(fitting, key=lambda response: bool(response.subject))
    if question.problem:
        raise Unfinished("waiting", f"The answer to {subject!r} was refused. {question.problem}")
    if question.kind == "approval":
        asked, remedy = f"approval of {subject}", f"`approve: {subject}` or `deny: {subject}`"
    else:
        asked, remedy = f"an answer to {subject!r}", "`answer: VALUE`"
    raise Unfinished("waiting", f"It needs {asked}. Add {remedy} to the message's answers.")


async def _watch(events: AsyncIterable[Event], record: Record, run: Run) -> None:
    async for event in events:
        record.add(event)
        if isinstance(event, ToolCall):
            run.tools.append(event.tool)


def _named_as(reply: object, output: Any) -> object:
    """Give the output its reply's class name, which the `IsInstance` evaluator looks at."""
    if not isinstance(output, str | dict):
        return output
    return type(type(reply).__name__, (type(output),), {})(output)
