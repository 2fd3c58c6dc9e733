"""Rate limits, as providers keep them: a minute's allowance, which refills continuously."""

import math
import time
from collections.abc import Callable, Mapping

from .answers import Fails

_MINUTE_S = 60


class Quota:
    def __init__(
        self, limits: Mapping[str, float], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._limits, self._left = limits, dict(limits)
        self._clock, self._filled_at = clock, clock()

    def take(self, **asked: int) -> None:
        """Raises a 429 that says how long to wait. A request that is refused uses up nothing."""
        now = self._clock()
        minutes, self._filled_at = (now - self._filled_at) / _MINUTE_S, now
        waits = {}
        for name, limit in self._limits.items():
            self._left[name] = min(self._left[name] + minutes * limit, limit)
            if (lacking := asked[name] - self._left[name]) > 0:
                waits[name] = min(lacking / limit, 1) * _MINUTE_S
        if waits:
            name = max(waits, key=waits.__getitem__)
            message = (
                f"Rate limit reached for {name} per minute: "
                f"limit {self._limits[name]:,.0f}, requested {asked[name]:,}."
            )
            raise Fails(429, message, headers={"Retry-After": str(math.ceil(waits[name]))})
        for name in self._limits:
            self._left[name] -= asked[name]
