"""A process that runs an app's sessions for Temporal."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractAsyncContextManager, contextmanager

from weir.bus import Bus, ConfigError

from ._attendant import journal_of


def work(
    bus: Bus, temporal: str, *, concurrency: int = 50, labels: Mapping[str, str] | None = None
) -> AbstractAsyncContextManager[None]:
    """Open the bus, and run up to `concurrency` of its sessions at once until the block ends.

    Those that do not drain by then go to another worker.
    """
    journal_of(bus)
    if type(concurrency) is not int or not 0 < concurrency <= bus.limits.max_sessions:
        raise ConfigError(
            f"concurrency is {concurrency!r}. Use a whole number, from 1 to the bus's max_sessions."
        )
    with needing("temporal"):
        from ._temporal import working

    return working(bus, temporal, concurrency, labels or {})


@contextmanager
def needing(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise ConfigError(
            f"This needs {error.name}, from the {extra!r} extra. "
            f"In Weir's checkout, run: {sys.executable} -m pip install '.[{extra}]'"
        ) from None
