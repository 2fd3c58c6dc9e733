"""A scope's record of one `once` key, which mirrors the state of the effect that holds the key."""

import time
from typing import Literal, Self

import msgspec
from msgspec.structs import replace

from .._runtime.records import Address, Change, Record, Row
from .._runtime.state import SessionState

PREFIX = "once "
MAX_RESULT_BYTES = 64_000


class Hold(msgspec.Struct, frozen=True, array_like=True):
    """An effect's hold on a scoped key. Each try has a `token` of its own."""

    scope: str
    name: str
    token: str

    @property
    def at(self) -> Address:
        return Address(self.scope, self.name)


class Claim(Record):
    """The record that a scoped key is taken. A key is free only while it has no claim.

    Other sessions read it, so it holds none of the call's arguments except the key.
    """

    token: str
    state: Literal["running", "doubt", "done"]
    session: str
    turn: int
    actor: str
    path: str
    subject: str
    key: str
    since: float
    deadline: float
    call: str
    """A digest that is equal only for the very same call, or empty if the call has a secret."""
    idempotency_key: str
    result: bytes = b""
    """Empty if other sessions may not have the result, or if its session has been deleted."""

    @classmethod
    def of(cls, row: Row) -> Self:
        return replace(super().of(row), result=row.detail)

    def row(self) -> Row:
        data = msgspec.json.encode(replace(self, result=b""))
        return Row(data, self.state == "done", self.session, self.result)

    @property
    def overdue(self) -> bool:
        """Whether it is in doubt or past its deadline, so that waiting for it is pointless.

        Its call may still be running.
        """
        return self.state == "doubt" or (self.state == "running" and self.deadline < time.time())


def freed(token: str) -> Change[Claim]:
    return lambda claim: None if claim and claim.token == token and claim.state != "done" else claim


def doubted(token: str) -> Change[Claim]:
    def change(claim: Claim | None) -> Claim | None:
        if claim and claim.token == token and claim.state == "running":
            return replace(claim, state="doubt", since=time.time())
        return claim

    return change


def completed(result: bytes, token: str, made: Claim | None = None) -> Change[Claim]:
    """The change that marks a claim as done.

    Given the claim as it was `made`, it takes the key back if the key was wrongly freed while the
    call ran.
    """

    def change(claim: Claim | None) -> Claim | None:
        if claim and claim.token == token:
            return replace(claim, state="done", result=result)
        if made and not (claim and claim.state == "done"):
            return replace(made, state="done", result=result)
        return claim

    return change


def shareable(result: msgspec.Raw, session: SessionState) -> bytes:
    """The result for other sessions to read, or empty if it cannot be shared.

    It cannot if it is too big, or has a secret or an artifact, which only its own session knows.
    """
    if len(result) > MAX_RESULT_BYTES:
        return b""
    text = bytes(result).decode()
    private = "<secret:" in session.secrets.redact_text(f"[{text}]")
    return b"" if private or any(id in text for id in session.artifacts._ids()) else bytes(result)
