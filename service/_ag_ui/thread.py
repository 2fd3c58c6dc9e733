"""An AG-UI thread: a session of the caller's, with a note of the client's id for each message."""

from contextlib import suppress
from typing import Any

import msgspec
from ag_ui import core as ag

from weir.bus import Question
from weir.bus._internal import DECISIONS
from weir.bus.errors import NotFound
from weir.bus.lowlevel import encode

from .._commands.records import BATCH, Decide, key_note, turn_note
from .._commands.snapshot import Snapshot
from .._commands.terms import Caller, Conflict, Forbidden, digest
from .._commands.wording import wording_of
from .._core import Core
from .._history import Exchange
from .request import Said

MAX_SHOWN = 200
"""How far back the history goes, in messages and answers. It is sent whole with every run."""


class Sent(msgspec.Struct):
    """The client's id for a message, and the id of the last event before it. This is stored."""

    id: str
    after: int


def sent_note(message: int) -> str:
    return f"ag-ui {message}"


def last_event(snapshot: Snapshot | None) -> int:
    return snapshot.view.batches * BATCH + BATCH - 1 if snapshot else 0


class Thread:
    def __init__(self, service: Core, id: str, caller: Caller) -> None:
        self._service, self._caller = service, caller
        self.wording = wording_of(service._actor.boundary.request)
        self._key = f"ag-ui {id}"
        self.session = service._terms.new_id(caller, self._key)

    async def snapshot(self) -> Snapshot | None:
        """The session's snapshot, or `None` if the thread has had no message yet."""
        with self._service._reach(self.session, self._caller) as notes, suppress(NotFound):
            return await Snapshot.at(notes)
        return None

    async def number_of(self, said: Said) -> int | None:
        """The number of the message that has this id, if it has been sent before."""
        if (own := said.id.removeprefix(f"{self.session}-message-")) != said.id:
            return int(own) if own.isdecimal() else None
        key = key_note(digest(f"ag-ui {said.id}"))
        found = await self._read({key: int, sent_note(1): Sent})
        first = found.get(sent_note(1))
        return 1 if first and first.id == said.id else found.get(key)

    async def send(self, said: Said, request: msgspec.Raw, after: int) -> int:
        """Send the message, and return its number.

        Duplicates of one run can both get here. The idempotency keys make them one message.
        """
        service, number = self._service, None
        options: dict[str, Any] = {"caller": self._caller, "attachments": said.files}
        if (first := await self.sent(1)) is None or first.id == said.id:
            with suppress(Conflict):  # another message has begun the thread
                number = (
                    await service.start(request, idempotency_key=self._key, **options)
                ).message
        if number is None:
            key = f"ag-ui {said.id}"
            state = await service.send(self.session, request, idempotency_key=key, **options)
            number = state.message
        with service._reach(self.session, self._caller) as notes:
            note = {sent_note(number): encode(Sent(said.id, after))}
            await notes.journal._store.add_notes(self.session, note)
        return number

    async def sent(self, message: int) -> Sent | None:
        return (await self._read({sent_note(message): Sent})).get(sent_note(message))

    def can_answer(self, question: Question) -> bool:
        try:
            self._service._terms.require_may_answer(
                self._caller, question, DECISIONS[question.kind][0]
            )
        except Forbidden:
            return False
        return True

    async def answer(self, given: Decide) -> int:
        """Returns the number of the message that asked."""
        state = await self._service.answer(
            self.session,
            given.question,
            given.decision,
            given.value,
            note=given.note,
            caller=self._caller,
        )
        return state.message

    async def history(self) -> list[tuple[int, ag.UserMessage | None, ag.AssistantMessage | None]]:
        """The number of each of the latest messages, the message if it is shown, and its reply."""
        exchanges: list[Exchange] = []
        snapshot = await self.snapshot()
        cursor = snapshot and str(max(snapshot.latest - MAX_SHOWN, 0))
        while cursor and len(exchanges) < MAX_SHOWN:
            page = await self._service.messages(self.session, caller=self._caller, cursor=cursor)
            exchanges, cursor = exchanges + page.items, page.next
        numbers = [exchange.message for exchange in exchanges]
        kinds = {sent_note(n): Sent for n in numbers} | {turn_note(n): int for n in numbers}
        notes = await self._read(kinds) if kinds else {}
        return [
            (n, self._said(e, notes.get(sent_note(n))), self._reply(e, notes.get(turn_note(n))))
            for n, e in zip(numbers, exchanges, strict=True)
        ]

    def reply_id(self, turn: object) -> str:
        """A reply's id. It is made from the turn, since events do not carry a message's number."""
        return f"{self.session}-reply-{turn}"

    def _said(self, exchange: Exchange, sent: Sent | None) -> ag.UserMessage | None:
        if exchange.request is None and not exchange.from_user:
            return None
        about: dict[str, Any] = {
            "message": exchange.message,
            "status": exchange.status,
            "attachments": _plain(exchange.attachments),
        }
        return ag.UserMessage(
            id=sent.id if sent else f"{self.session}-message-{exchange.message}",
            name=None if exchange.from_user else "staff",
            content=self.wording.of_request(exchange.request),
            metadata={"weir": about},
        )

    def _reply(self, exchange: Exchange, turn: int | None) -> ag.AssistantMessage | None:
        if (reply := _plain(exchange.reply)) is None:
            return None
        return ag.AssistantMessage(
            id=self.reply_id(turn or f"to-{exchange.message}"),
            content=self.wording.of_reply(reply),
            metadata={"weir": {"reply": reply}},
        )

    async def _read(self, kinds: dict[str, Any]) -> dict[str, Any]:
        with self._service._reach(self.session, self._caller) as notes:
            return await notes.get(kinds)


def _plain(value: object) -> Any:
    return msgspec.json.decode(encode(value))
