"""Making a fork's rows from the start of a recorded session. An ordinary resume then runs it."""

import secrets
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from .._app.actor import Actor
from .._app.checks import require_labels, require_mapping
from .._app.fork import Fork, Lineage
from .._effects.ledger import SavedLedger
from .._messages.message import Artifact
from .._messages.text import shorten
from .._runtime.evidence import Gaps
from .._runtime.state import BusState
from ..errors import ConfigError, Diverged, NotFound
from .format import (
    Answered,
    Began,
    Finished,
    OpenTurn,
    Parts,
    Pins,
    Placed,
    Snapshot,
    TurnEntry,
    since_restart,
)
from .inheritance import calls_of, taken_keys
from .resume import JournalledTurns, ended_in_order
from .runner import route_of
from .store import SessionInfo, Store, Update

MAX_INSTRUCTION_CHARS = 200_000

_encode = msgspec.json.encode


class Changes(NamedTuple):
    """The arguments of `Bus.fork`."""

    at: int | str | None
    request: object
    pins: Mapping[str, Any]
    model: str | None
    instructions: Mapping[str, str]
    labels: Mapping[str, str]


@dataclass(frozen=True)
class Copy:
    """A fork that is yet to be stored. `began` is the request of the turn that goes on."""

    id: str
    began: Began
    lineage: Lineage
    snapshot: Snapshot
    info: SessionInfo
    rows: Mapping[str, Sequence[bytes]]

    async def write(self, store: Store, notes: Mapping[str, bytes] | None = None) -> None:
        rows = [(part, n, data) for part, each in self.rows.items() for n, data in enumerate(each)]
        rows += [(f"note {name}", 0, data) for name, data in (notes or {}).items()]
        rows.append(("standing", 0, _encode(self.snapshot)))
        update = Update(self.info, secrets.token_hex(16), True, self.snapshot.sealed, rows)
        for refusal in (await store.write([update])).values():
            raise refusal


def models_for_forks(bus: BusState) -> list[str]:
    """The ids in the `Models` that the agents would find."""
    provided = (each for each in (*bus.overrides, *bus.provided) if hasattr(each, "_by_id"))
    return next((list(models._by_id()) for models in provided), [])


def agents_of(bus: BusState) -> list[Actor[Any, Any]]:
    return [actor for actor in bus.topology.actors if "model_calls" in actor.meters]


class ForkPlan:
    """What to copy for a fork. Making it checks all that can be checked without a replay."""

    def __init__(self, id: str, parts: Parts, changes: Changes, bus: BusState) -> None:
        _check(changes, bus)
        self._id, self._parts, self._changes = id, parts, changes
        self._models = models_for_forks(bus)
        self._parent, self._turns = parts.value("standing", Snapshot), parts.turns()
        self._artifacts = parts.artifacts()
        self._pins = bus.topology.checked_pins(changes.pins)
        self._turn, self._step = self._place(changes.at)
        self._began, entries = self._turns[self._turn]
        self._entries = since_restart(entries)
        self._copied = self._entries[: self._count_before(self._step)] if self._step else []
        self._reached = {entry.path for entry in self._copied if isinstance(entry, Placed)}
        self._answers = parts.values("answers", Answered)
        self._earlier = self._turns_before()
        if self._step and changes.request is not None:
            raise ConfigError(
                f"A fork at {self._step} cannot have a new request, because it copies steps that "
                f"ran for the old one. To give another, fork at the start of turn {self._turn}."
            )
        if self._step and (own := self._pins.keys() & self._began.pins.keys()):
            raise ConfigError(
                f"Turn {self._turn} was sent with its own pin {min(own)}. "
                "To change that, fork at the start of the turn."
            )

    async def copy_as(self, id: str, offline: JournalledTurns) -> Copy:
        """Make the copy. The earlier turns are replayed, as only that gives the actors' state."""
        for number in self._earlier:
            await self._replay(offline, number, *self._turns[number])
        began, log = self._new_beginning(offline), offline.recorder
        rows: dict[str, list[bytes]] = {}
        for part, _, data in sorted(log.take_update().rows):
            rows.setdefault(part, []).append(data)
        left = msgspec.json.decode(rows.pop("standing")[0], type=Snapshot)
        rows |= {f"actor {name}": [bytes(state)] for name, state in log.actor_states.items()}
        offline.session.descend_from(lineage := self._lineage())
        if self._copied:
            await self._replay(offline, self._turn, self._began, self._copied)
        rows |= self._copied_rows(began) | {"lineage": [_encode(lineage)]}
        snapshot = self._snapshot(left)
        snapshot.answers = len(rows["answers"])
        first = self._turns[min(self._earlier)][0] if self._earlier else began
        request = offline.session.secrets.redact_text(bytes(first.request).decode())[:200]
        labels, now = {**self._changes.labels, "fork_of": self._id}, time.time()
        info = SessionInfo(id, "interrupted", now, now, snapshot.turns, request, labels, ())
        return Copy(id, began, lineage, snapshot, info, rows)

    def _place(self, at: object) -> tuple[int, str]:
        if not self._turns:
            raise ConfigError(f"Session {self._id} has no turn, so there is nothing to fork.")
        turn, slash, _ = (text := str(max(self._turns) if at is None else at)).partition("/")
        if (number := {str(number): number for number in self._turns}.get(turn)) is None:
            raise NotFound(
                f"Session {self._id} has no turn or step {shorten(repr(at), 80)}. Give a turn from "
                f"{min(self._turns)} to {max(self._turns)}, or the weir.path of a step."
            )
        is_whole_turn = not slash or text == f"{number}/{self._turns[number][0].actor}"
        return number, "" if is_whole_turn else text

    def _count_before(self, step: str) -> int:
        placed = [(n, e.path) for n, e in enumerate(self._entries) if isinstance(e, Placed)]
        for count, path in placed:
            if f"{path}/".startswith(f"{step}/"):
                return count
        asked = self._parts.value("ledger", SavedLedger).asked.values()
        if any(question.path == step for question in asked):
            return len(self._entries)  # it waits for a person, and has recorded nothing yet
        known = ", ".join(list(dict.fromkeys(path for _, path in placed))[:20]) or "none"
        raise NotFound(
            f"Turn {self._turn} has recorded no step {shorten(repr(step), 120)}. "
            f"Give the weir.path of one. The first are: {known}."
        )

    def _turns_before(self) -> list[int]:
        """The turns to copy whole, in the order in which they ended.

        They can include later turns, which ended while the forked turn waited for a person.
        """
        ended = ended_in_order(self._turns)
        ended = ended[: ended.index(self._turn)] if self._turn in ended else ended
        has_waited = any(answered.question.path in self._reached for answered in self._answers)
        return [number for number in ended if number < self._turn or has_waited]

    async def _replay(
        self, offline: JournalledTurns, number: int, began: Began, entries: Sequence[TurnEntry]
    ) -> None:
        if isinstance(error := (await offline.replay(number, began, entries)).error, Diverged):
            raise Diverged(
                f"Session {self._id} cannot be forked there with this code. {error} "
                f"Fork it at the start of turn {number}, or go back to the old code."
            )

    def _new_beginning(self, offline: JournalledTurns) -> Began:
        """The first entry of the forked turn, dated so that the copied steps end at this moment."""
        began, session = self._began, offline.session
        pins = {name: self._pins.get(name, value) for name, value in began.pins.items()}
        elapsed = max((entry.t for entry in self._copied if isinstance(entry, Placed)), default=0)
        began = replace(began, pins=pins, traceparent="", at=time.time() - elapsed)
        gate = route_of(began, session.turn_frame(self._turn)).request
        if self._step:
            return began
        request = began.request if self._changes.request is None else self._changes.request
        then = self._pins_then()
        given = then.default_pins | then.pins | self._pins | pins

        def spill(text: str) -> Artifact:
            artifact = session.artifacts.put(text)
            self._artifacts[artifact.id] = text.encode(errors="surrogatepass")
            return artifact

        crossed = gate.schema._cross(
            request, gate.cap, given, session.secrets, spill, "The request"
        )
        return replace(began, request=msgspec.Raw(crossed.payload))

    def _pins_then(self) -> Pins:
        """The session's pins at the fork's point.

        A turn's first entry has them, if there are any.
        """
        if all(isinstance(entry, Finished) for entry in self._entries):  # it never began
            return Pins(self._parent.pins, self._parent.default_pins)
        known = (entry for entry in self._copied or self._entries[:1] if isinstance(entry, Pins))
        return [Pins(), *known][-1]

    def _copied_rows(self, began: Began) -> dict[str, list[bytes]]:
        turns = {n: [self._turns[n][0], *self._turns[n][1]] for n in self._earlier}
        turns[self._turn] = [began, *self._copied]
        rows = {f"turn {n}": list(map(_encode, turns[n])) for n in turns}
        rows |= {f"artifact {id}": [data] for id, data in self._artifacts.items()}
        rows["effects"] = list(map(_encode, taken_keys(self._parts)))
        rows["answers"] = list(map(_encode, self._copied_answers()))
        return rows

    def _copied_answers(self) -> Iterator[Answered]:
        for answered in self._answers:
            if answered.question.turn in self._earlier or answered.question.path in self._reached:
                yield answered

    def _lineage(self) -> Lineage:
        """A fork of a fork keeps its parent's changes, except a model that this bus lacks."""
        changes, older = self._changes, self._parts.lineage()
        before = older.fork if older else Fork("", 0)
        model = changes.model or (before.model if before.model in self._models else None)
        instructions = before.instructions | dict(changes.instructions)
        own = calls_of(self._id, (entries for _, entries in self._turns.values()), self._answers)
        return Lineage(
            Fork(self._id, self._turn, self._step, model, instructions),
            older.root if older else self._id,
            {number: older.fork_in(number) if older else None for number in self._earlier},
            len(self._copied),
            self._pins,
            changes.request is not None,
            (*(older.calls if older else ()), *own),
        )

    def _snapshot(self, left: Snapshot) -> Snapshot:
        """The fork's first snapshot, made from the one that the replay of earlier turns `left`."""
        parent, pins = self._parent, self._pins_then()
        return replace(
            left,
            turns=max([self._turn, *self._earlier]),
            finished=parent.finished,
            open={self._turn: OpenTurn("interrupted", {})},
            budget=parent.budget,
            spent={},
            pins=pins.pins | self._pins,
            default_pins=pins.default_pins,
            sealed=left.sealed or parent.sealed,
            models_as_data=parent.models_as_data,
            artifacts={id: parent.artifacts.get(id, True) for id in self._artifacts},
            # The evidence has gaps, because a replayed tool does not note what it has read.
            gaps=left.gaps and Gaps(some=True),
        )


def _check(changes: Changes, bus: BusState) -> None:
    require_labels(changes.labels)
    require_mapping("instructions", changes.instructions)
    if changes.model is not None and changes.model not in (models := models_for_forks(bus)):
        raise ConfigError(
            f"The bus has no model {shorten(repr(changes.model), 80)}. It has: "
            f"{', '.join(models) or 'none'}. Give it others with Models(spare=[...])."
        )
    for name, text in changes.instructions.items():
        if name not in (agents := [agent.name for agent in agents_of(bus)]):
            raise ConfigError(
                f"There is no agent {shorten(repr(name), 80)} to give instructions to. "
                f"The agents are: {', '.join(agents) or 'none'}."
            )
        if not isinstance(text, str) or len(text) > MAX_INSTRUCTION_CHARS:
            raise ConfigError(
                f"The instructions for {name} must be text of up to {MAX_INSTRUCTION_CHARS:,} "
                "characters."
            )
