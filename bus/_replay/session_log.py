"""One session's side of the journal: what it has yet to write, and waiting until that is safe."""

import asyncio
import secrets
import time
from collections.abc import Callable, Mapping
from itertools import islice
from typing import Any

import msgspec
from msgspec.structs import replace

from .._effects.ledger import EffectRecord, SavedLedger
from .._effects.turns import Turns
from .._runtime.evidence import Gaps, Passage
from .._runtime.recorder import Recorder
from .._runtime.state import SessionPins
from .._runtime.tasks import logger
from ..errors import ConfigError, JournalError, WeirError
from .checkpoints import Checkpoints, is_saveable, restore, save
from .format import Answered, Entry, Finished, OpenTurn, Parts, Snapshot
from .store import UNFINISHED, SessionInfo, SessionStatus, Update
from .table import Table
from .writer import Writer

MAX_UNWRITTEN_BYTES = 4_000_000

_encode = msgspec.json.Encoder().encode


class SessionLog(Recorder):
    """The session's recorder. With no `writer` it stores nothing, as in an offline replay."""

    durable = True

    def __init__(self, turns: Turns, writer: Writer | None, labels: Mapping[str, str]) -> None:
        self.turns, self.session, self.writer = turns, turns.session, writer
        self.offline = writer is None
        self.checkpoints = Checkpoints(self.session, {})
        self.failure: WeirError | None = None
        self._info = SessionInfo(self.session.id, "done", time.time(), 0, 0, "", dict(labels), ())
        self._owner, self._new = secrets.token_hex(16), True
        self._snapshot = Snapshot(models_as_data=True)
        # Each actor's state, as of the last turn to end.
        self._actors: dict[str, msgspec.Raw] = {}
        self._effects, self._passages = Table("effects"), Table("evidence")
        if evidence := self.session.provenance.evidence:
            evidence.restore([], Gaps())
        self._saved_secrets = 0
        self._record_pins: Callable[[], None] | None = None
        self.record_changes: set[asyncio.Future[None]] = set()
        """The changes to scopes' records that its next write has to wait for."""
        self._rows: dict[tuple[str, int], bytes] = {}
        self._bytes = 0
        self._next: asyncio.Event | None = None  # set once what is pending has been written
        self._in_flight: asyncio.Event | None = None

    @property
    def open_turns(self) -> Mapping[int, OpenTurn]:
        return self._snapshot.open

    @property
    def created(self) -> float:
        return self._info.created

    @property
    def actor_states(self) -> Mapping[str, msgspec.Raw]:
        return self._actors

    @property
    def backed_up(self) -> bool:
        return self._bytes > MAX_UNWRITTEN_BYTES

    def load(self, owner: str, info: SessionInfo, parts: Parts) -> None:
        """Have each part of the session take up what was saved of it."""
        session, snapshot = self.session, parts.value("standing", Snapshot)
        self._owner, self._info, self._snapshot, self._new = owner, info, snapshot, False
        self._saved_secrets = load_secrets(self, snapshot, parts)
        session.descend_from(parts.lineage())
        session.pins.lay_over(SessionPins(snapshot.pins, snapshot.default_pins))
        session.meters.restore(snapshot.budget, snapshot.spent)
        stored = snapshot.artifacts.items()
        artifacts = ((id, parts.bytes_of(f"artifact {id}")[0], goes) for id, goes in stored)
        session.artifacts._restore(artifacts, all_fit=False)
        self.checkpoints = Checkpoints(session, snapshot.checkpoints)
        self._actors = {n: msgspec.Raw(parts.bytes_of(f"actor {n}")[0]) for n in snapshot.actors}
        effects = parts.values("effects", EffectRecord | None)
        self._effects.load([record and record.id for record in effects])
        ledger = parts.value("ledger", SavedLedger)
        self.turns.ledger.restore(ledger, filter(None, effects), snapshot.turns)
        session.provenance.carried = {k: frozenset(v) for k, v in snapshot.carried.items()}
        if evidence := session.provenance.evidence:
            passages = parts.values("evidence", Passage | None)
            self._passages.load([passage and passage.number for passage in passages])
            # With no gaps on record, the session ran under an app that kept no evidence.
            evidence.restore(filter(None, passages), snapshot.gaps or Gaps(some=True))

    def append(self, turn: int, position: int, entry: Entry) -> None:
        self.put(f"turn {turn}", _encode(entry), position)

    def put(self, part: str, data: bytes, position: int = 0) -> None:
        if self.writer and not self.failure:
            self._rows[part, position] = data
            self._bytes += len(data)
            self.note_change()

    def note_change(self) -> None:
        if self.writer and not (self.failure or self._next):
            self._next = asyncio.Event()
            self.writer.wake(self)

    def follow_pins_with(self, record: Callable[[], None] | None) -> None:
        """Set the function by which the running turn records each change to the session's pins."""
        self._record_pins = record

    def note_pins(self) -> None:
        if self._record_pins:
            self._record_pins()
        self.note_change()

    def note_artifact(self, id: str, data: bytes, evictable: bool) -> None:
        if id not in self._snapshot.artifacts:
            self.put(f"artifact {id}", data)
        self._snapshot.artifacts[id] = evictable

    def note_answer(self, answered: Answered) -> None:
        self.put("answers", _encode(answered), self._snapshot.answers)
        self._snapshot.answers += 1

    def note_request(self, request: bytes) -> None:
        if not self._info.request:
            shown = self.session.secrets.redact_text(request.decode())[:200]
            self._info = replace(self._info, request=shown)

    def note_open(self, turn: int, state: OpenTurn) -> None:
        # Open turns are kept in the order in which they will run, so this one moves to the end.
        if state.status == "running":
            self._snapshot.open.pop(turn, None)
        self._snapshot.open[turn] = state
        self.note_change()

    def note_finished(self, finished: Finished, *, ran: bool) -> Finished:
        """Save the state that a turn leaves, while nothing runs, and give the turn its rank."""
        snapshot = self._snapshot
        if ran:
            self._save_actors()
            kept = self.session.artifacts
            snapshot.artifacts = {id: goes for id, goes in snapshot.artifacts.items() if id in kept}
            snapshot.finished += 1
            finished = replace(finished, rank=snapshot.finished)
        del snapshot.open[finished.turn]
        snapshot.last = "failed" if finished.failure else "done"
        self._info = replace(self._info, gave_up=finished.gave_up)
        self.put("last", _encode(finished))
        return finished

    def expect_secret(self) -> None:
        self._snapshot.sealed = True

    def write_after(self, change: asyncio.Future[None]) -> None:
        def ended(_: object) -> None:
            self.record_changes.discard(change)
            if isinstance(error := change.exception(), JournalError):
                self.fail(error)

        self.record_changes.add(change)
        change.add_done_callback(ended)

    async def resource_opened(self) -> None:
        if not self.offline:
            await self.checkpoints.restore()

    async def restore_actor(self, name: str, state: Any, *, afresh: bool) -> Any:
        if not is_saveable(state):
            raise ConfigError(
                f"{name} has state that a restart would lose. Give it `def save_state(self)` "
                "and `def restore_state(self, saved)`, or take the journal off the bus."
            )
        if name in self._actors and not afresh:
            await restore(state, name, self._actors[name])
        return state

    async def flush(self) -> None:
        if self._next and self.writer:
            self.writer.wake(self, hurry=True)
        if written := self._next or self._in_flight:
            await written.wait()
        if self.failure:
            raise type(self.failure)(*self.failure.args)

    def fail(self, error: WeirError) -> None:
        """Stop the session and write nothing more, so that the journal can still be resumed."""
        if not self.failure:
            logger.error("Session %s is stopped. %s", self.session.id, error)
            self.failure = error
            self._rows.clear()
            self.session.owner.stop(error)

    def take_update(self) -> Update:
        """Take all that is unwritten, with a new snapshot.

        It runs on the event loop without awaiting, so the rows and the snapshot are of the same
        moment.
        """
        session, ledger, snapshot = self.session, self.turns.ledger, self._snapshot
        self._save_secrets()
        self._save_ledger()
        self._save_provenance()
        snapshot.budget, snapshot.spent = session.meters.limits, session.meters.spent
        snapshot.pins, snapshot.default_pins = session.pins.fixed, session.pins.defaults
        snapshot.turns, snapshot.checkpoints = ledger.turns_taken, self.checkpoints.saved
        self._rows["standing", 0] = _encode(snapshot)
        self._info = replace(
            self._info,
            status=self._status(),
            updated=time.time(),
            turns=snapshot.turns,
            questions=ledger.questions,
        )
        rows = [(part, position, data) for (part, position), data in self._rows.items()]
        update = Update(self._info, self._owner, self._new, snapshot.sealed, rows)
        self._rows, self._bytes, self._new = {}, 0, False
        self._in_flight, self._next = self._next, None
        return update

    def written(self, error: JournalError | None) -> None:
        if error:
            self.fail(error)
        for event in (self._in_flight, self._next if self.failure else None):
            if event:
                event.set()
        self._in_flight = None

    def _save_actors(self) -> None:
        try:
            for name, state in self.session.instances.take_changes().items():
                if state is None:
                    self._actors.pop(name, None)
                elif (saved := save(state, name, self.session.secrets)) != self._actors.get(name):
                    self._actors[name] = saved
                    self.put(f"actor {name}", bytes(saved))
        except ConfigError as error:
            self.fail(error)
        self._snapshot.actors = list(self._actors)

    def _save_secrets(self) -> None:
        """Add rows for the new secrets. The store encrypts every row of a session that has any."""
        known, self._snapshot.secrets = self.session.secrets.values, {}
        self._snapshot.sealed |= bool(known)
        for pair in islice(known.items(), self._saved_secrets, None):
            self._rows["secrets", self._saved_secrets] = _encode(pair)
            self._saved_secrets += 1

    def _save_ledger(self) -> None:
        questions, effects = self.turns.ledger.take_unsaved()
        if questions or self._new:
            self._rows["ledger", 0] = _encode(questions or SavedLedger())
        self._rows.update(self._effects.rows_for(effects))

    def _save_provenance(self) -> None:
        provenance, snapshot = self.session.provenance, self._snapshot
        snapshot.carried = {what: sorted(each) for what, each in provenance.carried.items()}
        snapshot.gaps = provenance.evidence.gaps if provenance.evidence else None
        if provenance.evidence:
            self._rows.update(self._passages.rows_for(provenance.evidence.take_unsaved()))

    def _status(self) -> SessionStatus:
        found: set[str] = {turn.status for turn in self._snapshot.open.values()}
        found |= {"in_doubt"} if self.turns.ledger.in_state("doubt") else set()
        return next((status for status in UNFINISHED if status in found), self._snapshot.last)


def load_secrets(log: SessionLog, snapshot: Snapshot, parts: Parts) -> int:
    """Restore a session's secrets, and return how many of them have rows of their own."""
    rows = parts.values("secrets", tuple[str, str])
    log.session.secrets.restore(snapshot.secrets | dict(rows))
    log.session.secrets.models_as_data = snapshot.models_as_data
    return len(rows)
