"""The reply types that agents and patterns share, and how any reply is worded for a model."""

from typing import Any, Literal

import msgspec

from weir.bus import Clippable, Message, Spillable
from weir.bus.lowlevel import encode

from ._data import Reader, is_json


class Text(Message, tag=True):
    """Plain text. A model reads it, and writes it, as prose."""

    text: str
    """The text itself."""


class GiveUp(Message, tag=True):
    """The task cannot be done as asked. Tell the user why."""

    reason: str
    """Why the task cannot be done, in words for the user."""

    @property
    def _gave_up(self) -> bool:
        return True


class Report(Message):
    """What happened, with every fact that later steps need."""

    ok: bool
    """Whether the work succeeded."""
    summary: str
    """What happened, with every fact that later steps need."""

    @property
    def _gave_up(self) -> bool:
        return not self.ok


# A subclass, since a new field on Report would break its subclasses and change its schema.
class FindingsReport(Report):
    """Keep `summary` short. `findings` is for longer material that later steps or the user need."""

    findings: Spillable = ""
    """Longer material. If the report is over its cap, this is stored as an artifact."""


Status = Literal[
    "done",
    "gave_up",
    "step_budget",
    "bad_reply",
    "failed_verification",
    "revision_limit",
    "escalated",
    "ping_pong",
]


class Outcome(Message, tag=True):
    """How a pattern's run ended, after how many `steps`."""

    status: Status
    """`"done"` if the work was done, and otherwise the reason that the run ended."""
    summary: Clippable
    """The answer, or what went wrong. It is clipped if the reply is over its cap."""
    steps: int
    """How many steps the run took."""

    @property
    def _gave_up(self) -> bool:
        return self.status != "done"


WORDED = (Text, GiveUp, Outcome, Report)
"""The replies that a model is shown as their text, and not as JSON."""


def succeeded(reply: object) -> bool:
    """Return whether a reply says that the work was done.

    It is false for a `GiveUp`, a `Report` that is not `ok`, and an `Outcome` whose status is not
    `"done"`. It is true for anything else.
    """
    return not (isinstance(reply, GiveUp | Report | Outcome) and reply._gave_up)


def as_request(message: object) -> str:
    """Prose for `Text`, and otherwise JSON, since every field of a request matters."""
    return message.text if isinstance(message, Text) else encode(message).decode()


def as_text(value: object) -> str:
    """Return the text of a reply, or its JSON if it is not a reply that has text.

    A string is returned as it is. `Text`, `GiveUp`, `Report` and `Outcome` give their text, reason
    or summary, and a `FindingsReport` adds its findings.
    """
    match value:
        case str():
            return value
        case dict() if is_json(value):
            return encode(value).decode()
        case FindingsReport(summary=text, findings=findings) if findings:
            return f"{text}\n{as_text(findings)}"
        case Text(text) | GiveUp(text) | Outcome(summary=text) | Report(summary=text):
            return text
    return encode(value if is_json(value) else Reader().read(value)).decode()


def as_data(value: object) -> Any:
    """Convert `value` to plain JSON values. A part that has no JSON form becomes text."""
    return msgspec.json.decode(encode(value)) if is_json(value) else Reader().read(value)


def fields_of(message: Any) -> dict[str, Any]:
    """The fields of a struct or a pydantic model, by name."""
    return msgspec.structs.asdict(message) if isinstance(message, msgspec.Struct) else dict(message)


def tag_of(cls: type) -> dict[str, Any]:
    """The field that tells a message from the others of its union. A pydantic model has none."""
    config = getattr(cls, "__struct_config__", None)
    return {config.tag_field: config.tag} if config and config.tag_field else {}
