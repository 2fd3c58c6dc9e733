"""Reading what has been said: a caller's sessions, and the messages of one."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Generic, Literal, TypeVar

import msgspec

from weir.bus import Actor, Attachment, Question, SchemaViolation, _internal
from weir.bus._internal import Answered, Decision, Secrets, SessionInfo
from weir.bus.errors import JournalError, NotFound
from weir.journal import Journal

from ._commands.notes import Notes
from ._commands.records import (
    FIRST_COMMAND,
    Ask,
    Command,
    Problem,
    State,
    Status,
    command_note,
    state_note,
    turn_note,
)
from ._commands.snapshot import Snapshot
from ._commands.terms import Caller
from ._privacy import Screen
from ._runners.protocol import logger

T = TypeVar("T")

MAX_PAGE = 100
SESSIONS_CURSOR = r"[0-9]{1,12}\.[0-9]{1,20}-[0-9a-f]{40}"
MESSAGES_CURSOR = r"[0-9]{1,15}"
# The most commands that are read for one page. Many of them may be answers and not messages.
_MAX_SCANNED = 1_000
_STATUSES: dict[str, Status] = {"interrupted": "running", "diverged": "stalled"}


class Page(msgspec.Struct, Generic[T]):
    """One page of a list. Give `next` as the cursor to get the following page."""

    items: list[T]
    """The items on this page."""
    next: str | None = None
    """The cursor of the next page, or `None` if this is the last."""


class SessionSummary(msgspec.Struct):
    """One session, as it appears in a list of a caller's sessions."""

    session: str
    """The session's id."""
    status: Status
    """The status of the session as a whole."""
    request: Any
    """Its first request as plain data, for use as a title. Secrets are placeholders."""
    created: float
    """When it began, in seconds since the epoch."""
    updated: float
    """When it last changed, in seconds since the epoch."""


class AnsweredQuestion(msgspec.Struct):
    """A question that a message raised, and what a person said to it."""

    question: Question
    """The question, as the caller may see it."""
    decision: Decision | Literal["withdrawn"]
    """What was decided, or `"withdrawn"` if the question was taken back unanswered."""
    value: Any
    """The answer to a question, or the result of an effect that happened, as plain data."""
    note: str
    """The remark that came with the decision, if any."""
    answered_at: float
    """When it was decided, in seconds since the epoch."""


class Exchange(msgspec.Struct):
    """A message as it was sent, and what came of it. Secrets are replaced by placeholders."""

    message: int
    """The message's number."""
    request: Any
    """The request as plain data. It is `None` for a `"talk"` caller if staff sent the message."""
    status: Status
    """How far the message has come, as in `State.status`."""
    reply: Any = None
    """The actor's reply, or `None` if there is none yet."""
    error: Problem | None = None
    """Why the message failed or stalled, if it did."""
    answers: tuple[AnsweredQuestion, ...] = ()
    """The questions of this message that have been decided."""
    sent_at: float | None = None
    """When it was sent, in seconds since the epoch, or `None` if Weir 0.1 stored it."""
    from_user: bool = True
    """Whether the session's owner sent it. It is false if staff did."""
    attachments: tuple[Attachment, ...] = ()
    """The files that were sent with it. They are withheld whenever `request` is."""


class History:
    def __init__(self, journal: Journal, actor: Actor[Any, Any], screen: Screen) -> None:
        self._journal = journal
        self._actor = actor
        self._screen = screen

    async def sessions(self, prefix: str, cursor: str | None, limit: int) -> Page[SessionSummary]:
        check_paging(cursor, SESSIONS_CURSOR, limit)
        time, _, id = (cursor or "").partition("-")
        before = (float(time), id) if cursor else None
        rows = await self._journal._store.page(prefix, before, limit + 1)
        page = Page([s for _, info in rows[:limit] if (s := await self._summary(info))])
        if len(rows) > limit:
            updated, last = rows[limit - 1]
            page.next = f"{updated!r}-{last.id}"
        return page

    async def messages(
        self, notes: Notes, caller: Caller, cursor: str | None, limit: int
    ) -> Page[Exchange]:
        check_paging(cursor, MESSAGES_CURSOR, limit)
        snapshot = await Snapshot.at(notes)
        asks, reached = await _asks(notes, int(cursor or 0), snapshot.latest, limit)
        kinds = {state_note(n): State for n in asks} | {turn_note(n): int for n in asks}
        # Secrets are read last, so that they include all that the rest can hold.
        found, answers = await notes.get(kinds), await self._answers(notes.session)
        secrets = await self._secrets(notes.session)
        page = Page[Exchange]([], str(reached) if reached < snapshot.latest else None)
        for number, ask in asks.items():
            kept = found.get(state_note(number)) or State(notes.session, number, "queued")
            state = self._screen.state(snapshot.up_to_date(kept), caller)
            own = answers.get(found.get(turn_note(number), 0), [])
            answered = tuple(self._shown_answers(own, caller, secrets))
            said = Exchange(number, None, state.status, state.reply, state.error, answered, ask.at)
            said.from_user = not ask.by_staff
            if ask.is_shown_to(caller):
                said.request = _internal.hidden_request(self._actor, ask.request, secrets)
                said.attachments = secrets.redact(ask.attachments)
            page.items.append(said)
        return page

    async def _summary(self, info: SessionInfo) -> SessionSummary | None:
        """The request comes from the first command, because `info.request` has the pins in it."""
        request = None
        try:
            if not (first := await Notes(self._journal, info.id).one(FIRST_COMMAND, Ask)):
                return None
            secrets = await self._secrets(info.id)
            request = _internal.hidden_request(self._actor, first.request, secrets)
        except JournalError as error:  # a damaged session must not hide the others
            logger.error("%s", error)
        status: Any = _STATUSES.get(info.status, info.status)
        return SessionSummary(info.id, status, request, info.created, info.updated)

    async def _secrets(self, id: str) -> Secrets:
        try:
            return await _internal.stored_secrets(self._journal._store, id)
        except NotFound:  # nobody has begun it yet
            return Secrets()

    async def _answers(self, id: str) -> dict[int, list[Answered]]:
        by_turn: dict[int, list[Answered]] = {}
        with suppress(NotFound):
            for answered in await _internal.stored_answers(self._journal._store, id):
                by_turn.setdefault(answered.question.turn, []).append(answered)
        return by_turn

    def _shown_answers(
        self, answers: list[Answered], caller: Caller, secrets: Secrets
    ) -> Iterable[AnsweredQuestion]:
        for each in answers:
            for question in self._screen.questions([each.question], caller):
                answer = each.redacted(secrets).answer
                value, note = msgspec.json.decode(answer.value), answer.note
                if caller.access == "talk" and not answer.from_user:
                    value, note = None, ""  # they are not the user's words
                yield AnsweredQuestion(question, each.decision, value, note, each.at)


async def _asks(notes: Notes, after: int, latest: int, limit: int) -> tuple[dict[int, Ask], int]:
    """The next messages by number, and the number of the last command that was looked at."""
    asks: dict[int, Ask] = {}
    end = min(latest, after + _MAX_SCANNED)
    while after < end and len(asks) < limit:
        numbers = range(after + 1, min(end, after + limit - len(asks)) + 1)
        found = await notes.get({command_note(number): Command for number in numbers})
        asks |= {n: ask for n in numbers if isinstance(ask := found.get(command_note(n)), Ask)}
        after = numbers[-1]
    return asks, after


def check_paging(cursor: str | None, pattern: str, limit: int) -> None:
    if type(limit) is not int or not 1 <= limit <= MAX_PAGE:
        raise SchemaViolation(f"limit must be a whole number from 1 to {MAX_PAGE}.")
    if cursor is not None and not (isinstance(cursor, str) and re.fullmatch(pattern, cursor)):
        raise SchemaViolation("The cursor is not valid. Give the `next` of the page before.")
