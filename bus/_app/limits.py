"""The bounds of a bus."""

from collections.abc import Sequence
from dataclasses import dataclass

from .._messages.attachments import MEDIA_TYPES
from ..errors import ConfigError
from .checks import require_amount, require_count

_MAY_BE_ZERO = ("max_queued_turns", "max_attachments")


@dataclass(frozen=True, kw_only=True)
class BusLimits:
    """The timeouts and bounds of a bus. Times are in seconds."""

    timeout: float = 600.0
    """The deadline of a turn or a told message that is given none."""
    idle_timeout: float = 1800.0
    """A session with nothing to do for this long is closed."""
    drain_timeout: float = 10.0
    """How long closing waits for running work before it cancels it."""
    max_sessions: int = 10_000
    """How many sessions can be open at once. One more raises `Overloaded`."""
    max_queued_turns: int = 32
    """How many turns can wait behind a session's running turn. One more raises `Overloaded`."""
    max_depth: int = 32
    """The longest chain of messages, each sent while handling the one before.

    A longer one raises `CallCycle`.
    """
    max_artifact_bytes: int = 16_000_000
    """The room for one session's artifacts, including its attachments."""
    max_dead_letters: int = 1_000
    """How many dead letters the bus keeps. Older ones are dropped, and still counted."""
    reconcile_delay: float = 5.0
    """How long a call in doubt is given to arrive at its target.

    Until then, a reconcile function that says "it did not happen" is not believed, and is asked
    again.
    """
    max_attachment_bytes: int = 3_750_000
    """The largest image or PDF. The default is the most that every provider takes."""
    max_attachments: int = 5
    """How many files one request can have."""
    attachment_types: Sequence[str] = MEDIA_TYPES
    """The media types that a file can have. The default lists all that are supported."""
    once_timeout: float = 10.0
    """How long a call waits for one in another session that holds its scoped `once` key."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name == "attachment_types":
                _require_types(value)
            elif name.endswith(("timeout", "delay")):
                require_amount(name, value, zero=name not in ("timeout", "idle_timeout"))
            else:
                require_count(name, value, least=int(name not in _MAY_BE_ZERO))


def _require_types(types: object) -> None:
    if not (isinstance(types, list | tuple) and all(kind in MEDIA_TYPES for kind in types)):
        raise ConfigError(f"attachment_types is {types!r}. List some of: {', '.join(MEDIA_TYPES)}.")
