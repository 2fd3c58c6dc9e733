"""A session's turns under a journal, and how stored turns are resumed or replayed."""

import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec

from .._app.actor import Actor, Topic
from .._app.topology import Route
from .._effects.ledger import Answer
from .._effects.turns import BUFFER, Turns
from .._messages.foreign import encode
from .._runtime.frame import Frame
from .._runtime.state import SessionState
from .._runtime.turn import Turn
from ..errors import WeirError
from ..events import Event, Question
from .failures import StoredFailure
from .format import Answered, Began, Finished, Parts, Snapshot, TurnEntry, ending_of
from .runner import JournalledRunner, route_of
from .session_log import SessionLog, load_secrets
from .store import SessionInfo, Store
from .writer import Writer

REPLAY_BUFFER = 100_000


@dataclass(frozen=True)
class Replayed:
    """The outcome of one turn that `Bus.replay` has run again."""

    number: int
    """The turn's number in its session."""
    reply: Any
    """The reply of the replay, or `None` if it failed."""
    redacted_reply: Any
    """The reply with placeholders for secrets, to be shown or logged."""
    error: WeirError | None
    """The error of the replay, which is `Diverged` if the code departed from the record."""
    same: bool
    """Whether it ended with the same reply, or the same error, as when it was recorded."""
    events: list[Event]
    """The events of the replay."""
    trace_id: str | None
    """The id of the replay's trace in hex, or `None` if it is not traced."""


async def read_unfinished(store: Store, id: str) -> Parts:
    """Read all that a resume needs, which leaves out the turns that have ended."""
    fixed = ["standing", "ledger", "effects", "evidence", "secrets", "last", "lineage"]
    first = await store.read(id, fixed)
    snapshot = Parts(id, first).value("standing", Snapshot)
    names = [f"turn {number}" for number in snapshot.open]
    names += (f"actor {name}" for name in snapshot.actors)
    names += (f"artifact {name}" for name in snapshot.artifacts)
    return Parts(id, {**first, **await store.read(id, names)})


class JournalledTurns(Turns):
    """A session's turns under a journal, where a told or published message is a turn too."""

    def __init__(
        self, session: SessionState, writer: Writer | None, labels: Mapping[str, str] | None
    ) -> None:
        super().__init__(session)
        self.recorder: SessionLog = SessionLog(self, writer, labels or {})

    def runner(self, frame: Frame, buffer: int = BUFFER) -> JournalledRunner:
        return JournalledRunner(frame, self.recorder, buffer)

    async def tell(
        self, frame: Frame, actor: Actor[Any, Any], message: object, route: Route | None = None
    ) -> None:
        self.runner(frame).tell(actor, message, None, None)

    def forwarder(self, topic: Topic[Any]) -> Callable[..., Awaitable[None]]:
        async def forward(_: Frame, actor: Actor[Any, Any], message: object, route: Route) -> None:
            self.runner(self.next_frame()).tell(actor, message, route, topic.name)

        return forward

    async def find_ended(self, number: int) -> Turn[Any] | None:
        if (held := await super().find_ended(number)) or not (writer := self.recorder.writer):
            return held
        await self.recorder.flush()
        rows = await writer.store.read(self.session.id, [f"turn {number}"])
        entries = Parts(self.session.id, rows).turn(number)[1] if rows else []
        return self._ended_turn(finished) if (finished := ending_of(entries)) else None

    async def resume_stopped(self, restart: bool) -> None:
        """Carry on the turns of an open session that have stopped short of their end."""
        runners = (each for each in self.unfinished.values() if isinstance(each, JournalledRunner))
        for runner in _due([runner for runner in runners if runner.at_rest], restart):
            await runner.answered(restart=restart)

    def resume_stored(
        self, owner: str, info: SessionInfo, parts: Parts, restart: bool, buffer: int
    ) -> None:
        """Load a session that was just claimed from the journal, and carry on its turns."""
        self.recorder.load(owner, info, parts)
        if "last" in parts.rows:
            self.latest = self._ended_turn(parts.value("last", Finished))
        recorded = {}
        for number, left in self.recorder.open_turns.items():
            frame, (began, entries) = self.session.turn_frame(number), parts.turn(number)
            frame.meters[-1].restore(began.budget, left.spent)
            route_of(began, frame)
            recorded[self.runner(frame, buffer)] = began, entries
        due = _due(list(recorded), restart)
        for runner, (began, entries) in recorded.items():
            if runner in due:
                runner.listen()
                runner.run_from_record(began, entries, restart=restart)
            else:
                runner.stay_parked()

    def prepare_replay(self, parts: Parts) -> None:
        """Load all the secrets and artifacts that the session has ever had."""
        load_secrets(self.recorder, parts.value("standing", Snapshot), parts)
        self.session.descend_from(parts.lineage())
        stored = ((id, data, False) for id, data in parts.artifacts().items())
        self.session.artifacts._restore(stored, all_fit=True)

    async def replay(self, number: int, began: Began, entries: Sequence[TurnEntry]) -> Replayed:
        """Run one turn again. An unfinished turn stops where its record does, with `Waiting`."""
        session, finished = self.session, ending_of(entries)
        runner = self.runner(session.turn_frame(number), REPLAY_BUFFER)
        runner.listen()
        runner.run_from_record(began, entries)
        turn = runner.turn
        events = [event async for event in turn.events]
        await session.tasks.wait()
        same, shown = bool(finished and _same(turn, finished)), session.secrets.redact(turn.reply)
        return Replayed(number, turn.reply, shown, turn.error, same, events, turn.trace_id)

    def _note_answer(self, question: Question, answer: Answer) -> None:
        self.recorder.note_answer(Answered(question, answer, time.time()))

    def _ended_turn(self, finished: Finished) -> Turn[Any]:
        frame, reply = self.session.turn_frame(finished.turn), msgspec.json.decode(finished.reply)
        for route in frame.sender.routes.values():
            if route.node.name == finished.actor:
                # If the reply's type has changed since it was stored, it stays plain data.
                with suppress(ValueError):
                    reply = route.reply.schema._decode(finished.reply)
        turn, error = (
            Turn[Any](frame),
            finished.failure.as_weir_error() if finished.failure else None,
        )
        turn._end(self.ledger.status_of(finished.turn, failed=bool(error)), reply, error)
        return turn


def ended_in_order(turns: Mapping[int, tuple[Began, Sequence[TurnEntry]]]) -> list[int]:
    """The turns that ran to their end, in the order in which they did."""
    ranks = {n: end.rank for n, (_, entries) in turns.items() if (end := ending_of(entries))}
    return sorted((number for number in ranks if ranks[number]), key=ranks.__getitem__)


def _due(runners: list[JournalledRunner], restart: bool) -> list[JournalledRunner]:
    """The turns to carry on. A parked turn is restarted only if no other turn can be meant."""
    return [runner for runner in runners if runner.worth_resuming] or (runners if restart else [])


def _same(turn: Turn[Any], finished: Finished) -> bool:
    if turn.error or finished.failure:
        then, now = finished.failure, turn.error and StoredFailure.of(turn.error)
        return bool(then and now and (then.kind, then.text) == (now.kind, now.text))
    reply = encode(turn.reply)
    return bool(msgspec.json.decode(reply) == msgspec.json.decode(finished.reply))
