"""A call that stops until a person has answered, in the form that outlasts the wait.

A journal cannot park a turn inside a step that may be irreversible. So a server's question ends
the tool's step, as a failure that had no effect, and the answers go on in a step of their own.
"""

from typing import Self

import msgspec

from weir.bus.lowlevel import clip

from ..._tools.drafts import Json
from ..._tools.results import ToolFailed

DECLINED: Json = {"action": "decline"}

_MAX_BYTES = 60_000  # a journal cuts the text of a failure that is much longer


class Pause(msgspec.Struct, omit_defaults=True):
    """A server's questions, by key, and what is needed to resume the call. Journals hold it.

    From version 2026-07-28 of the protocol, the call has ended and is sent again with its `state`.
    Before that it stays open, and `held` is its id.
    """

    questions: dict[str, Json]
    state: str | None = None
    held: str = ""


class Answers(msgspec.Struct):
    """A person's answers to the questions of a `pause`, under the same keys."""

    pause: Pause
    by_key: dict[str, Json]


class InputNeeded(ToolFailed):
    """Its text carries the pause, since that is the part of an error that a journal keeps."""

    @classmethod
    def of(cls, pause: Pause) -> Self:
        text = f"The server has a question for a person.\n{msgspec.json.encode(pause).decode()}"
        if clip(text, _MAX_BYTES) != text:
            raise ToolFailed(f"The server asked a question of over {_MAX_BYTES:,} bytes.")
        return cls(text)

    @property
    def pause(self) -> Pause:
        return msgspec.json.decode(str(self).partition("\n")[2], type=Pause)


class CallForgotten(ToolFailed):
    """The server cannot go on with a paused call, as after a restart or a long wait."""
