"""What an app declares about scopes: the pins under which records outlive a session."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

from .._messages.text import shorten
from ..errors import MissingPin

Period = Literal["hour", "day", "week", "month"]

MAX_VALUE_CHARS = 200


class ScopeBudget(NamedTuple):
    """What each value of a scope may spend in a period, unless the host has set its own limits."""

    limits: Mapping[str, float]
    per: Period

    def period_at(self, time: float) -> float:
        """The start of the period that contains this time, by the calendar in UTC."""
        hour = datetime.fromtimestamp(time, UTC).replace(minute=0, second=0, microsecond=0)
        day = hour.replace(hour=0)
        monday = day - timedelta(days=day.weekday())
        starts = {"hour": hour, "day": day, "week": monday, "month": day.replace(day=1)}
        return starts[self.per].timestamp()


def scope_id(name: str, value: object) -> str:
    """The id under which a scope's records are stored.

    7 and "7" are one scope, since either may come from a URL.
    """
    if value is None:
        raise MissingPin(
            f"This needs the scope {name}, and no code has set that pin. Set it with "
            f"pins={{{name!r}: ...}}. A value from pin_defaults does not count."
        )
    text = str(value) if type(value) in (str, int) else ""
    if not (text.strip() and text.isprintable() and len(text) <= MAX_VALUE_CHARS):
        raise MissingPin(
            f"The pin {name} is {shorten(repr(value), 60)}, which cannot be a scope. "
            f"Use a whole number, or 1 to {MAX_VALUE_CHARS} printable characters."
        )
    return f"{name}={text}"
