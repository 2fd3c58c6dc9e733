"""Who a caller is, which sessions are its own, and what it may ask of a new one."""

import hashlib
import math
import secrets
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from weir.bus import WeirError

_HALF = 20


class Forbidden(WeirError):
    """The caller asked for pins or a budget that the service does not allow."""


class Conflict(WeirError):
    """An idempotency key was used for another request, or an answer does not suit its question."""


@dataclass(frozen=True)
class Caller:
    """A name that owns sessions, with `pins` for those that it starts, such as its tenant."""

    name: str = ""
    pins: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Terms:
    app: str
    pins: Mapping[str, Any]
    budget: Mapping[str, float]
    open_pins: Collection[str]

    def prefix(self, caller: Caller) -> str:
        """The start of its sessions' ids, so that ownership needs no look-up."""
        return digest(self.app, caller.name)

    def new_id(self, caller: Caller, key: str | None) -> str:
        return self.prefix(caller) + (secrets.token_hex(_HALF // 2) if key is None else digest(key))

    def pins_for(self, caller: Caller, asked: Mapping[str, Any]) -> dict[str, Any]:
        """No order is known between two values of a pin, so one that is set cannot be changed."""
        fixed = {**self.pins, **caller.pins}
        allowed = [name for name in self.open_pins if name not in fixed]
        for name in asked:
            if name not in allowed:
                raise Forbidden(
                    f"A caller cannot set the pin {name[:60]!r}. "
                    f"It can set: {', '.join(allowed) or 'none'}."
                )
        return {**asked, **fixed}

    def budget_for(self, asked: Mapping[str, float]) -> dict[str, float]:
        for meter, amount in asked.items():
            if not 0 <= amount <= (limit := self.budget.get(meter, math.inf)) or amount == math.inf:
                raise Forbidden(
                    f"A budget of {amount:g} {meter[:60]} is not allowed. Ask for 0 to {limit:g}."
                )
        return {**self.budget, **asked}


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:_HALF]
