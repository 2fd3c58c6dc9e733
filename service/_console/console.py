"""What staff can see and do. A session that the service does not run is reached through the bus."""

import asyncio
import math
import secrets
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from weir.bus import File, Question, Session, _internal
from weir.bus._internal import UNFINISHED, Changes, Decision, SessionInfo, StoredSession
from weir.bus.errors import NotFound
from weir.bus.lowlevel import encode
from weir.journal._cases import case_of

from .._commands.notes import Notes
from .._commands.records import (
    FIRST_COMMAND,
    VIEW,
    Ask,
    Decide,
    Open,
    State,
    View,
    state_note,
    turn_note,
)
from .._commands.snapshot import Snapshot, no_session
from .._commands.terms import Caller, Conflict
from .._core import Core
from .listing import is_shown
from .session import shown
from .traces import Traces

_MAX_INBOX = 1_000
_MAX_READS_KEPT = 8


class Console:
    def __init__(self, service: Core) -> None:
        self._service, self._bus, self._journal = service, service._bus, service._journal
        self._app, self._traces = service._actor.name, Traces(service._bus)
        self._reads: dict[tuple[str, float], tuple[float, StoredSession]] = {}
        self._closers: set[asyncio.Task[None]] = set()
        service._on_delete.append(self._forget)

    async def session(self, id: str, caller: Caller) -> dict[str, Any]:
        info, stored = await self._read(id)
        served = await self._served(info)
        return await shown(info, stored, served, own=self._is_own(info, caller))

    async def trace(self, id: str, first: int) -> Any:
        info, stored = await self._read(id)
        return await self._traces.of(info, stored.turns, first)

    async def content(self, id: str, path: str) -> Any:
        """The prompt or result at a path. A step that a fork inherited is read from its parent."""
        info, stored = await self._read(id)
        if stored.lineage and any(path in turn.inherited for turn in stored.turns):
            with suppress(NotFound):
                return await self.content(stored.lineage.fork.parent, path)
        return await self._traces.content(info, stored.turns, path)

    async def case(self, id: str) -> dict[str, Any]:
        return {"name": self._app, "cases": [case_of(id, (await self._read(id))[1].turns)]}

    async def attachment(self, id: str, attachment: str) -> File:
        _, stored = await self._read(id)
        for sent in (a for turn in stored.turns for a in turn.attachments if a.id == attachment):
            if data := await _internal.stored_file(self._journal._store, id, attachment):
                return File(data, sent.name)
        raise NotFound(f"The session has no stored attachment {attachment[:40]!r}.")

    async def inbox(self, caller: Caller) -> dict[str, Any]:
        self._service._require_open()
        pending = [
            question
            for info in await self._journal.sessions(*UNFINISHED)
            for question in info.questions
            if self._can_answer(info, question, caller)
        ]
        pending.sort(key=lambda question: question.asked_at)
        return {"questions": pending[:_MAX_INBOX], "more": len(pending) > _MAX_INBOX}

    async def start(
        self,
        request: object,
        caller: Caller,
        key: str | None,
        pins: Mapping[str, Any],
        files: Sequence[File],
    ) -> State:
        """Start a session.

        It always gets a key, which fixes its id, so its first span can be watched.
        """
        key = key or secrets.token_hex(16)
        self._traces.watch(self._service._terms.new_id(caller, key))
        return await self._service.start(
            request, caller=caller, idempotency_key=key, pins=pins, attachments=files
        )

    async def send(
        self, id: str, request: object, caller: Caller, key: str | None, files: Sequence[File]
    ) -> None:
        await self._require_served(id)
        await self._service.send(
            id, request, caller=_without_pins(caller), idempotency_key=key, attachments=files
        )

    async def cancel(self, id: str, caller: Caller) -> None:
        await self._require_served(id)
        await self._service.cancel(id, caller=caller)

    async def answer(
        self, id: str, question: str, decision: Decision, value: object, note: str, caller: Caller
    ) -> None:
        info = await self._info(id)
        self._traces.watch(id)
        if "service" in info.labels:
            caller = _without_pins(caller)
            await self._service.answer(id, question, decision, value, note=note, caller=caller)
            return
        self._require_resumable(info, question, decision, caller)
        Decide(question, decision, value, note, caller.name).check()
        was_open = self._is_open_here(id)
        session = await self._bus.resume(id, buffer=1)
        try:
            await _internal.answer(session, question, decision, value, note, caller.name)
        finally:
            if not was_open:
                self._closers.add(closing := asyncio.create_task(_close_at_rest(session)))
                closing.add_done_callback(self._closers.discard)

    async def fork(self, id: str, changes: Changes, caller: Caller, key: str | None) -> str:
        """The fork is the caller's own session, whose first message is the turn that goes on."""
        service, new_id = self._service, self._service._terms.new_id(caller, key)
        service._require_open(writing=True)
        await self._info(id)
        with suppress(NotFound):
            if (await self._info(new_id)).labels.get("fork_of") != id:
                raise Conflict("This idempotency key was used for another request. Use a new one.")
            return new_id
        labels = {**service._labels, "service": self._app, "by": caller.name}
        async with service._dispatch.runner.admit(new_id):
            changes = changes._replace(labels=labels)
            copy = await _internal.copy_for_fork(self._bus, id, new_id, changes)
            # The parent may have begun without the service's pins and budget.
            terms, snapshot = service._terms, copy.snapshot
            snapshot.pins = _internal.check_pins(self._bus, terms.pins) | snapshot.pins
            snapshot.budget = dict(terms.budget) | snapshot.budget
            await copy.write(self._journal._store, _first_notes(copy))
            await service._dispatch.runner.notify(new_id)
        return new_id

    async def _info(self, id: str) -> SessionInfo:
        self._service._require_open()
        with suppress(NotFound):
            if is_shown(info := await self._journal.session(id), self._app):
                return info
        if id.startswith(self._service._terms.prefix(Caller(access="all"))):
            with suppress(NotFound):  # its first message waits for a worker
                at = (await Snapshot.at(Notes(self._journal, id))).first.at or 0.0
                return SessionInfo(id, "running", at, at, 0, "", {"service": self._app}, ())
        self._forget(id)
        raise no_session(id)

    def _forget(self, id: str) -> None:
        self._traces.forget(id)
        self._reads = {key: read for key, read in self._reads.items() if key[0] != id}

    async def _read(self, id: str) -> tuple[SessionInfo, StoredSession]:
        """Read a session through a cache, since the page polls and little of a session changes."""
        info = await self._info(id)
        if not info.turns:
            return info, StoredSession([], {}, {}, None, 0)
        version, stored = self._reads.pop(key := (id, info.created), (None, None))
        if version != info.updated or stored is None:
            stored = await _internal.stored_session(self._journal._store, id, stored)
        self._reads[key] = info.updated, stored
        if len(self._reads) > _MAX_READS_KEPT:
            del self._reads[next(iter(self._reads))]
        return info, stored

    async def _served(self, info: SessionInfo) -> Snapshot | None:
        """The service's snapshot, if it serves the session.

        Taking one also revives a stopped session.
        """
        if "service" not in info.labels:
            return None
        notes = Notes(self._journal, info.id)
        return await anext(
            self._service._dispatch.snapshots(notes, (await Snapshot.at(notes)).latest, 0)
        )

    async def _require_served(self, id: str) -> None:
        if "service" not in (await self._info(id)).labels:
            raise Conflict("This session was not begun through the service. Fork it to go on here.")
        self._traces.watch(id)

    def _is_own(self, info: SessionInfo, caller: Caller) -> bool:
        return self._service._terms.owns(caller, info.id)

    def _can_answer(self, info: SessionInfo, question: Question, caller: Caller) -> bool:
        pending = is_shown(info, self._app) and (question.expires_at or math.inf) > time.time()
        return pending and (not question.to_user or self._is_own(info, caller))

    def _require_resumable(
        self, info: SessionInfo, question: str, decision: Decision, caller: Caller
    ) -> None:
        """Check an answer before resuming, which takes the session from any process that has it."""
        self._service._require_open(writing=True)
        pending = {q.id: q for q in info.questions if self._can_answer(info, q, caller)}
        if question not in pending:
            raise NotFound(f"The session has no question {question[:40]!r} that you can answer.")
        self._service._terms.require_may_answer(caller, pending[question], decision)
        remedy = f"Answer it with `weir approve {question}` or `weir deny {question}`."
        if self._service._temporal:
            raise Conflict(f"Workers run only the sessions that the service began. {remedy}")
        for name, value in self._service._labels.items():
            if (then := info.labels.get(name, value)) != value:
                raise Conflict(
                    f"The session was begun with the {name} {then}, and this server has {value}. "
                    f"{remedy}"
                )

    def _is_open_here(self, id: str) -> bool:
        with suppress(NotFound):
            return bool(self._bus.find(id))
        return False


def _without_pins(caller: Caller) -> Caller:
    """The caller without its pins, so that they cannot replace those of the session.

    This matters in a fork of a customer's session, which a member of staff owns.
    """
    return Caller(caller.name, access="all")


def _first_notes(copy: _internal.Copy) -> dict[str, bytes]:
    snapshot, began, turn = copy.snapshot, copy.began, copy.lineage.fork.turn
    first = Ask(began.request, "", began.timeout, snapshot.pins, snapshot.budget, time.time())
    first.attachments, first.root = began.attachments, copy.lineage.root
    notes = {
        FIRST_COMMAND: first,
        VIEW: View(taken=1, open={turn: Open(1, "queued")}),
        state_note(1): State(copy.id, 1, "queued"),
        turn_note(1): turn,
    }
    return {name: encode(note) for name, note in notes.items()}


async def _close_at_rest(session: Session) -> None:
    await _internal.until_at_rest(session)
    await session.close()
