"""How a server fails."""

from weir.bus import WeirError
from weir.bus.lowlevel import clip

UNSURE = "The call may or may not have taken effect."


class ServerDown(WeirError):
    """An MCP server did not start, or was lost. The next call starts it again."""


def first_cause(error: BaseException) -> BaseException:
    return first_cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def reason_for(error: BaseException) -> str:
    return clip(str(error), 600).rstrip(".") or type(error).__name__
