"""Who a caller is, which sessions are its own, and what it may ask of a new one."""

import hashlib
import math
import secrets
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from weir.bus import Question, SchemaViolation, WeirError
from weir.bus._internal import DECISIONS, Decision

_PART = 16


class Forbidden(WeirError):
    """The service does not allow this caller the pin, budget or answer that it gave.

    Over HTTP it is status 403.
    """


class BadBody(SchemaViolation):
    """An invalid HTTP body. Its `path` is within the body. Callers see it as `SchemaViolation`."""


class Conflict(WeirError):
    """An idempotency key was reused for another request, or the session's state forbids this one.

    Over HTTP it is status 409.
    """


@dataclass(frozen=True)
class Caller:
    """Who makes a request to a service, and what they are allowed."""

    name: str = ""
    """The name that owns the caller's sessions, such as a user id."""
    pins: Mapping[str, Any] = field(default_factory=dict)
    """Pins for the caller's own sessions, such as its tenant.

    They replace the service's pins of the same name, and are applied whenever the caller starts,
    sends, answers or restarts.
    """
    access: Literal["talk", "own", "all"] = "own"
    """What the caller can reach.

    With `"own"` it sees everything in its own sessions, and with `"all"` in every session of the
    app, as staff do. With `"talk"` it has its own sessions, but sees and answers only what is meant
    for the user.
    """

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or self.access not in ("talk", "own", "all"):
            raise TypeError("A Caller's name must be a str, and its access 'talk', 'own' or 'all'.")


@dataclass(frozen=True)
class Terms:
    app: str
    pins: Mapping[str, Any]
    budget: Mapping[str, float]
    open_pins: Collection[str]

    def prefix(self, caller: Caller) -> str:
        """The prefix of the ids that the caller can reach, so that ownership needs no look-up."""
        return digest(self.app)[:8] + ("" if caller.access == "all" else digest(caller.name))

    def owns(self, caller: Caller, session: str) -> bool:
        return session.startswith(self.prefix(Caller(caller.name)))

    def require_may_answer(self, caller: Caller, question: Question, decision: Decision) -> None:
        if question.to_user and not self.owns(caller, question.session):
            raise Forbidden("This question is for the session's own user. Wait for their answer.")
        if caller.access == "talk" and not question.to_user:
            raise Forbidden("This caller cannot answer this question. Wait for someone who can.")
        if decision not in (decisions := DECISIONS[question.kind]):
            raise Conflict(
                f"The decision {decision!r} does not fit a question of the kind {question.kind!r}. "
                f"Use {' or '.join(decisions)}."
            )

    def new_id(self, caller: Caller, key: str | None) -> str:
        own = secrets.token_hex(_PART // 2) if key is None else digest(key)
        return self.prefix(Caller(caller.name)) + own

    def pins_for(self, caller: Caller, asked: Mapping[str, Any]) -> dict[str, Any]:
        """A new session's pins.

        A caller cannot change a pin that is already set, because nothing says which of two values
        is the stricter.
        """
        allowed = self.settable(caller)
        for name in asked:
            if name not in allowed:
                raise Forbidden(
                    f"A caller cannot set the pin {name[:60]!r}. "
                    f"It can set: {', '.join(allowed) or 'none'}."
                )
        return {**asked, **self.pins, **caller.pins}

    def settable(self, caller: Caller) -> list[str]:
        return [name for name in self.open_pins if name not in {**self.pins, **caller.pins}]

    def budget_for(self, caller: Caller, asked: Mapping[str, float]) -> dict[str, float]:
        for meter, amount in asked.items():
            if amount > (limit := self.budget.get(meter, math.inf)):
                remedy = "less" if caller.access == "talk" else f"0 to {limit:g}"
                raise Forbidden(f"A budget of {amount:g} {meter} is not allowed. Ask for {remedy}.")
        return {**self.budget, **asked}


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:_PART]
