"""The bounds of one agent's work on one message, and how it fails at them."""

import math
from dataclasses import dataclass, replace

from weir.bus import Context, WeirError
from weir.bus.errors import (
    BudgetExceeded,
    Cancelled,
    Closed,
    ConfigError,
    Diverged,
    JournalError,
    MissingPin,
    Waiting,
)

from .events import StopReason

METERS = ("model_calls", "tokens", "dollars")

FATAL = (
    BudgetExceeded,
    Cancelled,
    Closed,
    ConfigError,
    Diverged,
    JournalError,
    MissingPin,
    Waiting,
)
"""Errors that no model can mend, so they end its run instead of becoming text for it."""


class _DefaultAttempts(int):
    """Tells the default of `max_attempts` from the same number given by a user."""


@dataclass(frozen=True, kw_only=True)
class AgentLimits:
    """None of these can be switched off."""

    max_turns: int = 25
    max_tokens: int = 1_000_000
    """Input and output together, over all turns."""
    max_bad_replies: int = 3
    max_tool_calls: int = 16
    """In one turn."""
    max_context_chars: int = 100_000
    """The size of the messages sent in one call, as `len(json.dumps(messages))`.

    An attachment adds three characters for each token that it is estimated to take.
    """
    max_attempts: int = _DefaultAttempts(4)
    """For each model in one turn. Unless this is given, throttling is waited out for a minute."""
    backoff: float = 0.5
    """The longest wait in seconds before the first retry. It doubles with each one."""
    model_timeout: float = 240.0
    """The seconds for which a model may be silent. A stream that keeps coming is not cut."""
    max_repeated_failures: int = 6
    """The turns in which one call may fail, while nothing new succeeds."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            require_positive(name, value, whole=name not in ("backoff", "model_timeout"))
        # Encoders refuse a subclass of int, so only the fact that it was the default is kept.
        by_default = isinstance(self.max_attempts, _DefaultAttempts)
        vars(self).update(max_attempts=int(self.max_attempts), _by_default=by_default)


class AgentStopped(WeirError):
    """An agent ended without a reply, for this `reason`."""

    def __init__(self, text: str, reason: StopReason) -> None:
        super().__init__(text)
        self.reason = reason


def waits_out_throttling(limits: AgentLimits) -> bool:
    return bool(vars(limits)["_by_default"])


def for_one_turn(limits: AgentLimits) -> AgentLimits:
    attempts = AgentLimits.max_attempts if waits_out_throttling(limits) else limits.max_attempts
    return replace(limits, max_turns=1, max_bad_replies=1, max_attempts=attempts)


def stopped(ctx: Context, reason: StopReason, detail: str) -> AgentStopped:
    return AgentStopped(f"{ctx.actor} stopped ({reason}). {detail}", reason)


def budget(
    *, model_calls: int | None = None, tokens: int | None = None, dollars: float | None = None
) -> dict[str, float]:
    """A budget for a turn or a session, on the meters that agents charge."""
    limits = zip(METERS, (model_calls, tokens, dollars), strict=True)
    return {meter: limit for meter, limit in limits if limit is not None}


def require_positive(setting: str, value: object, *, whole: bool = True, of: str = "") -> None:
    """`of` is what has the setting, where that needs saying."""
    if not (isinstance(value, int if whole else int | float) and 0 < value < math.inf):
        kind = "whole number" if whole else "finite number"
        problem = f"{setting} is {value!r}. Use a {kind} above zero."
        raise ConfigError(f"{of}: {problem}" if of else problem, setting=setting)
