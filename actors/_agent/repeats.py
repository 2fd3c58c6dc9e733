"""Noticing a model that makes one failing call again and again."""

import msgspec
from msgspec.structs import replace

from weir.bus import Context

from .._content import ToolUse
from .._limits import stopped
from .._tools.results import first_line
from .exchange import Action, Exchange

_TOLD_FROM = 3


class RepeatedFailures:
    """Counts the turns in which a call has failed with the same arguments.

    A success with a result not seen before starts every count again, since it may have changed
    what the calls depend on: a model can edit a file and run its tests as often as it needs to.
    """

    def __init__(self, limit: int, ctx: Context) -> None:
        self._limit, self._ctx = limit, ctx
        self._failures: dict[bytes, int] = {}
        self._successes: set[int] = set()
        self._stuck = ""

    def note(self, exchange: Exchange) -> Exchange:
        """Count the failures in `exchange`, and add a warning to each call that keeps failing."""
        uses, actions = exchange.message.uses, exchange.actions
        if not self._failures and all(action.ok for action in actions):
            return exchange
        self._stuck = ""
        keys = [_key(use) for use in uses]
        successes = {hash((key, a.result)) for key, a in zip(keys, actions, strict=True) if a.ok}
        if not successes <= self._successes:
            self._successes |= successes
            self._failures.clear()
        for key in {key for key, a in zip(keys, actions, strict=True) if not a.ok}:
            self._failures[key] = self._failures.get(key, 0) + 1
        return Exchange(exchange.message, tuple(map(self._warned, keys, uses, actions)))

    def check(self) -> None:
        if self._stuck:
            raise stopped(self._ctx, "repeated_failure", self._stuck)

    def _warned(self, key: bytes, use: ToolUse, action: Action) -> Action:
        times = 0 if action.ok else self._failures[key]
        if times >= self._limit:
            self._stuck = (
                f"The same call to {use.name} failed {times} times, which is "
                f"max_repeated_failures. Mend the tool or the instructions, or raise the limit. "
                f"The last failure was: {first_line(action.result)}"
            )
        if times < min(_TOLD_FROM, max(self._limit - 1, 2)):
            return action
        warning = (
            f"This same call has now failed {times} times. Do not make it again. "
            "Change the arguments, try another way, or reply that you cannot do it."
        )
        return replace(action, result=f"{action.result}\n{warning}")


def _key(use: ToolUse) -> bytes:
    return msgspec.json.encode([use.name, use.unreadable or use.input], order="sorted")
