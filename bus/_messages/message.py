"""Messages, and the marks that tell the bus how to treat a field."""

from typing import Annotated, Literal, TypeAlias, TypeVar, dataclass_transform

import msgspec

from .marks import SECRET, mark
from .masking import masked

T = TypeVar("T")

Verdict = Literal["passed", "clipped", "spilled", "refused"]


@dataclass_transform(frozen_default=True, field_specifiers=(msgspec.field,))
class Message(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The base of what crosses a boundary: a frozen msgspec struct that refuses unknown fields."""

    def __repr__(self) -> str:
        return msgspec.Struct.__repr__(masked(self))


class Artifact(Message):
    """A reference to bulky text in the session's store."""

    id: str
    """The text's id in the session's store."""
    chars: int
    """The length of the text, in characters."""


Clippable: TypeAlias = Annotated[str, mark("clip")]
"""Text that is cut, and visibly marked, when its message would be over the cap."""

Spillable: TypeAlias = Annotated[str | Artifact, mark("spill")]
"""Text that moves to the session's artifacts when its message would be over the cap."""

Pinned: TypeAlias = Annotated[T, mark("pin")]
"""A field that the bus fills from the pin of the same name, whatever the sender wrote.

A default of `None` means "no limit". Without it, a missing pin refuses the crossing.
"""

HiddenPin: TypeAlias = Annotated[T, mark("pin"), mark("hide")]
"""A `Pinned` field whose pin no model is shown, wherever else that pin is declared."""

Trusted: TypeAlias = Annotated[T, mark("trust")]
"""A value that has to appear whole in something that the session trusts.

The user's request is one such source. A value that was only read in untrusted text waits for a
person's approval, and one that is made up is refused.
"""

Secret: TypeAlias = Annotated[str, SECRET]
"""Text that handlers get as it is, and that spans, events, logs, errors and models never do.

They see a placeholder, which turns back into the secret when it is put in a `Secret` field.
"""


def gave_up(reply: object) -> bool:
    """Whether a reply says that the work was not done, as `GiveUp` of `weir.actors` does."""
    return getattr(reply, "_gave_up", False) is True
