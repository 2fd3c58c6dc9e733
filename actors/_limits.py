"""The limits on an agent's work on one request, and the error that it raises at a limit."""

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
    """Marks the default of `max_attempts`, to tell it from the same number given by a user."""


@dataclass(frozen=True, kw_only=True)
class AgentLimits:
    """The limits on one agent's work on one request. Pass them to an agent as `limits=`.

    Every limit must be a finite number above zero, so none can be switched off. An agent that
    cannot go on within them raises `AgentStopped` in its caller.
    """

    max_turns: int = 25
    """The most calls to the model, not counting the retries of a failed call."""
    max_tokens: int = 1_000_000
    """The most tokens, counting input and output together over all turns."""
    max_bad_replies: int = 3
    """The agent stops once this many replies have been refused by the boundary or by `check`."""
    max_tool_calls: int = 16
    """The most tool calls that run in one turn. The model is told that the rest did not run."""
    max_context_chars: int = 100_000
    """The largest size of the messages in one call, measured as `len(json.dumps(messages))`.

    A longer history is compacted. An attachment adds three characters for each token that it is
    estimated to take.
    """
    max_attempts: int = _DefaultAttempts(4)
    """The most attempts at one call, for each model.

    Unless you set this, a provider's throttling is waited out for about a minute, even if that
    takes more attempts.
    """
    backoff: float = 0.5
    """The longest random wait before the first retry, in seconds.

    It doubles with each retry, up to 60 seconds.
    """
    model_timeout: float = 240.0
    """The seconds for which a model may send nothing. It does not limit a whole response."""
    max_repeated_failures: int = 6
    """The agent stops once the same tool call has failed in this many turns.

    The count starts again whenever any call succeeds with a result that has not been seen before.
    """

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            require_positive(name, value, whole=name not in ("backoff", "model_timeout"))
        # Encoders refuse a subclass of int, so only the fact that it was the default is kept.
        by_default = isinstance(self.max_attempts, _DefaultAttempts)
        vars(self).update(max_attempts=int(self.max_attempts), _by_default=by_default)


class AgentStopped(WeirError):
    """An agent ended without a reply.

    Args:
        text: The error's message.
        reason: Why the agent stopped, such as `"turn_limit"`, `"bad_reply"` or `"model_error"`. It
            is kept as the attribute `reason`.
    """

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
    """Make a budget for a turn or a session, to pass as `budget=`.

    A model call that would not fit in the budget raises `BudgetExceeded`.

    Args:
        model_calls: The most requests to models, retries included. `None` means no limit.
        tokens: The most tokens, input and output together. `None` means no limit.
        dollars: The most US dollars, which needs a known price for every model that is called.
            `None` means no limit.
    """
    limits = zip(METERS, (model_calls, tokens, dollars), strict=True)
    return {meter: limit for meter, limit in limits if limit is not None}


def require_positive(setting: str, value: object, *, whole: bool = True, of: str = "") -> None:
    """Raise `ConfigError` unless `value` is above zero. `of` names the setting's owner."""
    if not (isinstance(value, int if whole else int | float) and 0 < value < math.inf):
        kind = "whole number" if whole else "finite number"
        problem = f"{setting} is {value!r}. Use a {kind} above zero."
        raise ConfigError(f"{of}: {problem}" if of else problem, setting=setting)
