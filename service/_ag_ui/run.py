"""One AG-UI run: act on what the client sent, and stream events until the session is at rest."""

from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import suppress

import msgspec
from ag_ui import core as ag
from ag_ui.encoder import EventEncoder

from weir.bus import WeirError, _internal
from weir.bus.errors import Closed, JournalError, NotFound
from weir.bus.lowlevel import encode

from .._commands.records import Decide, Problem, State, problem_of
from .._commands.snapshot import Snapshot
from .._commands.terms import BadBody, Caller
from .._core import Core
from .._privacy import JOURNAL_FAILED
from .._runners.protocol import logger
from .interrupts import decision_in, interrupt_for
from .request import Said, last_said, parse, unused
from .thread import Thread, last_event
from .view import ClientView, custom

_UNDER_WAY = ("queued", "running")
_FAILED = ("failed", "stalled")
_KEEP_ALIVE = ":\n\n"
_ENCODER = EventEncoder()


class AgUiRun:
    """An error in `begin` becomes an HTTP error. A later one becomes the stream's last event."""

    def __init__(self, service: Core, body: msgspec.Raw, caller: Caller) -> None:
        self._service, self._caller = service, caller
        self._given = parse(body)
        self._thread = Thread(service, self._given.thread_id, caller)
        self._ignored = list(unused(self._given))
        self._before: Snapshot | None = None
        self._after, self._acted = 0, False
        self._reported: list[int] = []  # the messages whose outcome this run reports

    async def begin(self) -> None:
        thread = self._thread
        self._before = before = await thread.snapshot()
        self._after = last_event(before)
        boundary, limits = self._service._actor.boundary, self._service._bus.limits
        said = last_said(self._given, limits.attachment_types if boundary.attachments else ())
        repeated = await thread.number_of(said) if said and before else None
        new = self._usable(said) if said and not repeated else None
        request = thread.wording.request(new.text) if new else None
        for decision in self._decisions():
            with suppress(NotFound):  # a duplicate of this run has just answered it
                self._reported.append(await thread.answer(decision))
        if new and request:
            self._reported.append(await thread.send(new, request, self._after))
        entries = before.view.open.values() if before else ()
        running = sorted(entry.message for entry in entries if entry.status in _UNDER_WAY)
        if running and (sent := await thread.sent(running[0])):
            self._after = sent.after  # a client that comes back is shown the reply from its start
        self._acted = bool(self._reported)
        self._reported = self._reported or ([repeated] if repeated else running)

    async def frames(self) -> AsyncIterator[str]:
        """Server-sent events, joined where several are ready at once."""
        given, about = self._given, {"weir": {"session": self._thread.session}}
        started = ag.RunStartedEvent(
            thread_id=given.thread_id,
            run_id=given.run_id,
            protocol_version=ag.PROTOCOL_VERSION,
            metadata=about,
        )
        yield _ENCODER.encode(started)
        try:
            async for events in self._events():
                yield "".join(map(_ENCODER.encode, events)) or _KEEP_ALIVE
        except WeirError as error:
            problem = problem_of(error)
            if isinstance(error, JournalError):  # its text names the store
                logger.error("%s", error.__cause__ or error)
                problem = Problem(problem.type, JOURNAL_FAILED)
            yield _ENCODER.encode(_error(problem))

    def _usable(self, said: Said) -> Said | None:
        self._ignored += said.skipped
        if said.text.strip() or said.files:
            return said
        self._ignored.append("The message has no text and no file, so it was not sent.")
        return None

    def _decisions(self) -> list[Decide]:
        """The client's answers. All of them are checked before any is given."""
        pending = self._before.questions if self._before else ()
        theirs = {q.id: q for q in pending if self._thread.can_answer(q)}
        entries = {entry.interrupt_id: entry for entry in self._given.resume or ()}
        if len(entries) < len(self._given.resume or ()):
            raise BadBody("An interrupt has two entries. Give it one.", path="$.resume")
        if closed := [id[:40] for id in entries if id not in theirs]:
            self._ignored.append(f"No open interrupt has the id {', '.join(closed[:10])}.")
        found = (decision_in(entry, theirs[id]) for id, entry in entries.items() if id in theirs)
        decisions = [decision for decision in found if decision]
        for decision in decisions:
            decision.check()
        return decisions

    async def _events(self) -> AsyncIterator[Iterable[ag.BaseEvent]]:
        service, thread, caller = self._service, self._thread, self._caller
        earlier = await self._history(replies_to_come=False)
        view = ClientView(thread.reply_id(""), earlier, _internal.edges_of(service._bus))
        yield self._opening(view, earlier)
        if not earlier:
            yield [self._finished(ag.RunFinishedSuccessOutcome(), None)]
            return
        async for batch in service._batches(thread.session, caller, self._after):
            yield [
                translated
                for number, event in batch
                if isinstance(event, dict)
                for translated in view.follow(f"{thread.session}-{number}", event)
            ]
        numbers: list[int | None] = [*self._reported] or [None]
        states = [await service.state(thread.session, n, caller=caller) for n in numbers]
        if service._draining and any(state.status in _UNDER_WAY for state in states):
            raise Closed("The service is stopping, and the message is kept. Send this run again.")
        interrupts = await self._interrupts(states[-1])
        history = await self._history(replies_to_come=True)
        yield [
            *view.close(history, interrupted=bool(interrupts)),
            custom("State", msgspec.json.decode(encode(states[-1]))),
            self._ending(states, interrupts),
        ]

    async def _history(self, *, replies_to_come: bool) -> list[ag.Message]:
        """The thread's messages.

        Without `replies_to_come`, replies that had not ended when the run began are left out,
        because the run's events will deliver them.
        """
        view, messages = self._before.view if self._before else None, list[ag.Message]()
        unended = {e.message for e in view.open.values() if e.status != "done"} if view else ()
        for number, said, reply in await self._thread.history():
            if said:
                messages.append(said)
            had_ended = view and number <= view.taken and number not in unended
            if reply and (replies_to_come or had_ended):
                messages.append(reply)
        return messages

    def _opening(self, view: ClientView, earlier: list[ag.Message]) -> Iterator[ag.BaseEvent]:
        ours, sent = {message.id for message in earlier}, self._given.messages
        foreign = (m for m in sent[:-1] if m.role in ("system", "developer", "user"))
        if any(message.id not in ours for message in foreign):
            self._ignored.append(
                "The agent is given the last message, and no other from the client."
            )
        if self._ignored:
            yield custom("Ignored", self._ignored)
        # A client keeps the messages that it has in place, and appends the others. If that would
        # give the wrong order, its list is emptied first.
        kept = [message.id for message in sent if message.id in ours]
        if kept != [message.id for message in earlier[: len(kept)]]:
            yield ag.MessagesSnapshotEvent(messages=[])
        yield view.snapshot()

    async def _interrupts(self, state: State) -> list[ag.Interrupt]:
        """The questions that this caller is shown and can answer."""
        now = await self._thread.snapshot() if state.questions else None
        theirs = {q.id for q in now.questions if self._thread.can_answer(q)} if now else set()
        return [interrupt_for(question) for question in state.questions if question.id in theirs]

    def _ending(self, states: list[State], interrupts: list[ag.Interrupt]) -> ag.BaseEvent:
        problems = [_problem_in(s) for s in states if self._reported and s.status in _FAILED]
        if failure := next(filter(self._is_error, problems), None):
            return _error(failure)
        if interrupts:
            return self._finished(ag.RunFinishedInterruptOutcome(interrupts=interrupts), None)
        if problems:
            return self._finished(ag.RunFinishedCancelledOutcome(), None)
        return self._finished(ag.RunFinishedSuccessOutcome(), states[-1].reply)

    def _is_error(self, problem: Problem) -> bool:
        """Whether to end the run with RUN_ERROR.

        After a RUN_ERROR, a client keeps its interrupts open and must resume them again. So a
        failure that follows the user's own refusal is not an error, and nor is one that a repeated
        resume finds.
        """
        if self._given.resume and (not self._acted or problem.type in ("Denied", "Expired")):
            return False
        return problem.type != "Cancelled"

    def _finished(self, outcome: ag.RunFinishedOutcome, reply: object) -> ag.BaseEvent:
        return ag.RunFinishedEvent(
            thread_id=self._given.thread_id,
            run_id=self._given.run_id,
            outcome=outcome,
            result=msgspec.json.decode(encode(reply)),
        )


def _problem_in(state: State) -> Problem:
    """The state's error, or a general one if the host's `show` filter has withheld it."""
    return state.error or Problem("ActorFailed", "The message could not be handled. Try again.")


def _error(problem: Problem) -> ag.BaseEvent:
    return ag.RunErrorEvent(message=problem.message, code=problem.type)
