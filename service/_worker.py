"""A process that runs an app's sessions for Temporal."""

from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager

from weir.bus import Bus
from weir.bus.errors import ConfigError, MissingExtra

from ._commands.notes import journal_of


def worker(
    bus: Bus, temporal: str, *, concurrency: int = 50, labels: Mapping[str, str] | None = None
) -> AbstractAsyncContextManager[None]:
    """Run an app's sessions for Temporal, for as long as an `async with` block lasts.

    It opens the bus, and needs the extra `temporal`. When the block ends, running sessions get the
    bus's `drain_timeout` to finish, and the rest go to another worker.

    Args:
        bus: A bus that is not open, with the same app and journal as the `Service`.
        temporal: The `HOST:PORT` of the Temporal server.
        concurrency: The most sessions to run at once, up to the bus's `max_sessions`.
        labels: Labels to store with each session that this worker begins.
    """
    journal_of(bus)
    if type(concurrency) is not int or not 0 < concurrency <= bus.limits.max_sessions:
        raise ConfigError(
            f"concurrency is {concurrency!r}. Use a whole number, from 1 to the bus's max_sessions."
        )
    try:
        from ._runners.temporal import working
    except ImportError as error:
        raise MissingExtra("temporal", error) from None

    return working(bus, temporal, concurrency, labels or {})
