"""Messages, and the marks that tell the bus how to treat a field."""

from typing import Annotated, Literal, TypeAlias, TypeVar, dataclass_transform

import msgspec

T = TypeVar("T")

Mark = Literal["pin", "clip", "spill"]
MARK_KEY = "weir"


@dataclass_transform(frozen_default=True, field_specifiers=(msgspec.field,))
class Message(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    # No docstring: msgspec would show it to a model as the description of each subclass.
    pass


class Artifact(Message):
    """A reference to bulky text in the session's store."""

    id: str
    chars: int


Clippable: TypeAlias = Annotated[str, msgspec.Meta(extra={MARK_KEY: "clip"})]
"""Text that is cut, and visibly marked, when its message would be over the cap."""

Spillable: TypeAlias = Annotated[str | Artifact, msgspec.Meta(extra={MARK_KEY: "spill"})]
"""Text that moves to the session's artifacts when its message would be over the cap."""

Pinned: TypeAlias = Annotated[T, msgspec.Meta(extra={MARK_KEY: "pin"})]
"""A field that the bus fills from the pin of the same name, whatever the sender wrote.

A default of `None` means "no limit". Without it, a missing pin refuses the crossing.
"""
