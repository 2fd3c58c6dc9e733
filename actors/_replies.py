"""The replies that patterns share, and how any reply reads to a model."""

from typing import Any, Literal

import msgspec

from weir.bus import Clippable, Message, Spillable
from weir.bus.lowlevel import encode

from ._data import Reader, is_json


class Text(Message, tag=True):
    """Plain text. A model reads it, and writes it, as prose."""

    text: str


class GiveUp(Message, tag=True):
    """The task cannot be done as asked. Tell the user why."""

    reason: str

    @property
    def _gave_up(self) -> bool:
        return True


class Report(Message):
    """What happened, with every fact that later steps need."""

    ok: bool
    summary: str

    @property
    def _gave_up(self) -> bool:
        return not self.ok


# A subclass, since a new field on Report would break its subclasses and change its schema.
class FindingsReport(Report):
    """Keep `summary` short. `findings` is for longer material that later steps or the user need."""

    findings: Spillable = ""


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
    summary: Clippable
    steps: int

    @property
    def _gave_up(self) -> bool:
        return self.status != "done"


WORDED = (Text, GiveUp, Outcome, Report)
"""The replies that read as their words, and not as JSON."""


def succeeded(reply: object) -> bool:
    """False for a reply that says, in good order, that the work was not done."""
    return not (isinstance(reply, GiveUp | Report | Outcome) and reply._gave_up)


def as_request(message: object) -> str:
    """Prose for `Text`, and otherwise JSON, since every field of a request matters."""
    return message.text if isinstance(message, Text) else encode(message).decode()


def as_text(value: object) -> str:
    """The words of a reply that has some, and otherwise its JSON."""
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
    """Plain JSON values, as far as `value` has them."""
    return msgspec.json.decode(encode(value)) if is_json(value) else Reader().read(value)


def fields_of(message: Any) -> dict[str, Any]:
    """Those of a struct or a pydantic model."""
    return msgspec.structs.asdict(message) if isinstance(message, msgspec.Struct) else dict(message)


def tag_of(cls: type) -> dict[str, Any]:
    """The field that tells a message from the others of its union. A pydantic model has none."""
    config = getattr(cls, "__struct_config__", None)
    return {config.tag_field: config.tag} if config and config.tag_field else {}
