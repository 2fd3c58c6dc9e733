"""Which failures of a node are worth another attempt, and how long to wait before it."""

from weir.bus.errors import ActorDown, CallCycle, CapExceeded, Denied, NotFound, SchemaViolation

from ..._limits import FATAL, AgentStopped

FIRST_PAUSE_S = 0.25
_MAX_DOUBLINGS = 5

_REFUSALS = (ActorDown, CallCycle, CapExceeded, Denied, NotFound, SchemaViolation)
_REFUSED_STOPS = ("context_overflow", "refusal", "content_filtered", "guardrail_intervened", "hook")


def is_worth_retrying(error: Exception) -> bool:
    """Whether a retry could succeed. A refusal would only recur, and a fatal error ends the run."""
    if isinstance(error, AgentStopped):
        return error.reason not in _REFUSED_STOPS
    return not isinstance(error, (*FATAL, *_REFUSALS))


def pause_after(attempt: int) -> float:
    return FIRST_PAUSE_S * 2.0 ** min(attempt - 1, _MAX_DOUBLINGS)
