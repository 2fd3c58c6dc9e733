"""One scope's records, as the host and tools see them."""

import asyncio
import time
from collections.abc import Mapping
from typing import Protocol

import msgspec

from .._app.checks import require_amount
from .._app.scopes import ScopeBudget
from .._effects import claims
from .._effects.claims import Claim
from .._effects.codec import Codec
from .._effects.questions import require_size
from .._effects.turns import CONFIRMED
from .._messages.secrets import Secrets
from .._messages.text import shorten
from .._runtime import spending
from .._runtime.records import Address, Change, R, Record
from .._runtime.spending import Spending
from .._runtime.state import BusState, SessionState
from ..errors import CapExceeded, ConfigError, NotFound, SchemaViolation
from ..events import Question

MAX_NOTES = 64
MAX_MEMORY_BYTES = 8_000
MAX_TOPIC_CHARS = 80
_MAX_LISTED = 1_000
_MEMORY = "memory"


class _Memory(Record):
    notes: dict[str, str] = msgspec.field(default_factory=dict)
    influences: dict[str, list[str]] = msgspec.field(default_factory=dict)
    """By topic, the untrusted sources that had influenced whoever wrote the note."""

    def keeping(self, notes: dict[str, str]) -> "_Memory":
        return _Memory(notes, {t: known for t, known in self.influences.items() if t in notes})


class _Session(Protocol):
    """The part of `Session` that a scope needs. Importing the class would make a cycle."""

    async def _settle_key(self, token: str, happened: bool, result: object, by: str) -> None: ...


class Scope:
    """The budget, memory and `once` keys that outlive the sessions of one tenant or customer.

    Get one from `Bus.scope`, or inside a step from `ctx.scope`.
    """

    def __init__(
        self,
        id: str,
        bus: BusState,
        *,
        inside: SessionState | None = None,
        open_sessions: Mapping[str, _Session] | None = None,
    ) -> None:
        self._id, self._bus, self._inside, self._sessions = id, bus, inside, open_sessions

    def __repr__(self) -> str:
        return f"<Scope {self._id}>"

    async def budget(self) -> dict[str, float]:
        """Return the scope's limits for one period, by meter.

        Raises:
            ConfigError: `Bus.with_scope` has given the scope no budget.
        """
        return (await self._spending()).limits_under(self._budget)

    async def spent(self) -> dict[str, float]:
        """Return what is spent or reserved in this period, on each meter of the budget."""
        spent = (await self._spending()).spent
        return {meter: spent.get(meter, 0.0) for meter in self._budget.limits}

    async def set_budget(self, budget: Mapping[str, float] | None) -> None:
        """Give this value of the scope limits of its own, which hold in every process.

        Args:
            budget: The limits, by meter. A meter that is left out has the limit that was given to
                `Bus.with_scope`, and `None` goes back to those for all meters.
        """
        declared, limits = self._budget, self._bus.topology.checked_budget(budget)
        if unknown := limits.keys() - declared.limits.keys():
            raise ConfigError(
                f"The scope's budget has no meter {unknown.pop()!r}, so that limit would not be "
                "enforced. Add the meter to the budget in Bus.with_scope."
            )

        def change(stored: Spending | None) -> Spending:
            record = Spending.current(stored, declared)
            record.limits = limits
            return record

        await self._change(spending.NAME, Spending, change)

    async def memory(self) -> dict[str, str]:
        """Return the scope's notes by topic, the oldest first."""
        stored = await self._read(_MEMORY, _Memory) or _Memory()
        if self._inside and stored.notes:
            self._inside.provenance.relay({s for each in stored.influences.values() for s in each})
            self._inside.provenance.note_unvouched(stored.notes, "an agent's memory")
        return stored.notes

    async def remember(self, topic: str, text: str) -> None:
        """Keep a note, in place of any earlier note on this topic.

        Raises:
            CapExceeded: The memory would hold more than 64 notes, or more than 8,000 bytes.
            SchemaViolation: The topic is not one line of up to 80 characters, or the note has one
                of the session's secrets in it.
        """
        self._check_note(topic, text)
        influences = sorted(self._inside.provenance.influences()) if self._inside else []

        def change(stored: _Memory | None) -> _Memory:
            notes = _without(stored, topic) | {topic: text}
            size = sum(len(topic.encode()) + len(text.encode()) for topic, text in notes.items())
            if len(notes) > MAX_NOTES or size > MAX_MEMORY_BYTES:
                raise CapExceeded(
                    f"The memory would have {len(notes)} notes of {size:,} bytes, and it holds "
                    f"{MAX_NOTES} of {MAX_MEMORY_BYTES:,} in all. Shorten this, or forget another.",
                    size,
                    MAX_MEMORY_BYTES,
                )
            memory = (stored or _Memory()).keeping(_without(stored, topic))
            return _Memory(notes, memory.influences | ({topic: influences} if influences else {}))

        await self._change(_MEMORY, _Memory, change)

    async def forget(self, topic: str | None = None) -> None:
        """Erase a note, if there is one, or all of them.

        Args:
            topic: The topic of the note. `None` erases every note.
        """

        def change(stored: _Memory | None) -> _Memory | None:
            notes = {} if topic is None else _without(stored, topic)
            return stored.keeping(notes) if stored and notes else None

        await self._change(_MEMORY, _Memory, change)
        # Purging the database's own copies blocks every writer, so a tool must not set it off.
        if not self._inside:
            await self._bus.records.forget_deleted()

    async def questions(self) -> list[Question]:
        """Return a question for each `once` key whose call is in doubt or past its deadline."""
        return [_question(claim) for _, claim in await self._overdue()]

    async def settle(self, id: str, *, happened: bool, result: object = None, by: str = "") -> None:
        """Say whether the call behind one of `questions` took effect. Its session may be gone.

        Args:
            id: The id of the question.
            happened: Whether the call took effect. If not, its key is freed.
            result: What the call would have returned. `None` stands for a sentence which says that
                a person has confirmed it.
            by: Who says so. It is recorded if the call's session is open on this bus.

        Raises:
            NotFound: No key is in doubt under this id.
        """
        found = [(name, claim) for name, claim in await self._overdue() if claim.token == id]
        gone = NotFound(
            f"The scope has no key in doubt with the id {shorten(repr(id), 40)}. "
            "It may have been settled. List its questions again."
        )
        if not found:
            raise gone
        [(name, claim)], secrets = found, Secrets()
        secrets.learn(result)
        data = Codec(object, "The result").encode(CONFIRMED if result is None else result)
        require_size("The result is", len(data), "Shorten it.")
        shared = b"" if secrets.values else bytes(data)
        verdict = claims.completed(shared, id) if happened else claims.freed(id)

        def change(now: Claim | None) -> Claim | None:
            if not (now and now.token == id and now.overdue):
                raise gone
            return verdict(now)

        await self._change(name, Claim, change)
        # The call's session may be open here and waiting. Otherwise it finds out when it is
        # resumed.
        if session := (self._sessions or {}).get(claim.session):
            await session._settle_key(id, happened, result, by)

    async def prune(self, older_than: float) -> int:
        """Free the `once` keys whose calls ended at least `older_than` seconds ago.

        Returns how many were freed. Keys that are in doubt stay.
        """
        require_amount("older_than", older_than, zero=True)
        return await self._bus.records.prune(self._id, claims.PREFIX, time.time() - older_than)

    @property
    def _budget(self) -> ScopeBudget:
        name = self._id.partition("=")[0]
        if (budget := self._bus.topology.scope_budgets.get(name)) is None:
            raise ConfigError(
                f"The scope {name} has no budget, so nothing is counted for it. "
                f"Give it one with bus.with_scope({name!r}, budget=...)."
            )
        return budget

    async def _spending(self) -> Spending:
        return Spending.current(await self._read(spending.NAME, Spending), self._budget)

    async def _overdue(self) -> list[tuple[str, Claim]]:
        rows = await self._bus.records.unended(self._id, _MAX_LISTED)
        return [(name, claim) for name, row in rows if (claim := Claim.of(row)).overdue]

    async def _read(self, name: str, kind: type[R]) -> R | None:
        """Inside a step this goes through the session, so that a journal failure stops it."""
        read = self._inside.read_record if self._inside else self._bus.records.read
        return await read(Address(self._id, name), kind)

    async def _change(self, name: str, kind: type[R], change: Change[R]) -> None:
        make = self._inside.change_record if self._inside else self._bus.records.change
        await asyncio.shield(make(Address(self._id, name), kind, change))

    def _check_note(self, topic: str, text: str) -> None:
        if not (isinstance(topic, str) and topic.strip() and topic.isprintable()):
            raise SchemaViolation("A note's topic is one line of text. Give it one.")
        if len(topic) > MAX_TOPIC_CHARS:
            raise SchemaViolation(f"A topic has at most {MAX_TOPIC_CHARS} characters. Shorten it.")
        if not isinstance(text, str) or text.encode(errors="replace").decode() != text:
            raise SchemaViolation("A note is Unicode text. Give it as that.")
        if self._inside and "<secret:" in str(self._inside.secrets.redact([topic, text])):
            raise SchemaViolation("A secret cannot outlive its session. Leave it out of the note.")


def _without(stored: _Memory | None, topic: str) -> dict[str, str]:
    return {other: text for other, text in stored.notes.items() if other != topic} if stored else {}


def _question(claim: Claim) -> Question:
    late = "Its call is past its deadline. Make sure that its process has stopped."
    return Question(
        claim.token, "doubt", claim.session, claim.turn, claim.subject, claim.since,
        details=claim.key, problem=late if claim.state == "running" else "", actor=claim.actor,
        path=claim.path,
    )  # fmt: skip
