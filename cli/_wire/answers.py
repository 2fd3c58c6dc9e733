"""What the server can answer, in terms that suit every provider."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import msgspec

from weir.actors.testing import Call

CHARS_PER_TOKEN = 4


@dataclass
class Thinks:
    text: str = ""


@dataclass
class Redacted:
    """Thinking that the provider shows only in encrypted form."""

    text = ""


class Aside(str):
    """Text on the way to an answer, which the Responses API marks as commentary."""


Part: TypeAlias = str | Call | Thinks | Redacted


@dataclass(frozen=True)
class Usage:
    """In tokens. Those that were read from the cache, or written to it, are among the `input`."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0

    @property
    def total(self) -> int:
        return self.input + self.output


@dataclass
class Says:
    move: str | Call | Sequence[Part]
    stop: str = "finished"  # "length", "filtered", a provider's own word, "cut" or "dropped"
    usage: Usage = field(default_factory=Usage)

    @property
    def parts(self) -> Sequence[Part]:
        return [self.move] if isinstance(self.move, str | Call) else self.move

    @property
    def calls(self) -> list[Call]:
        return [part for part in self.parts if isinstance(part, Call)]

    @property
    def whole(self) -> bool:
        """Whether the stream is complete.

        A cut stream ends early but in good order, and a dropped one loses its connection.
        """
        return self.stop not in ("cut", "dropped")

    def reason(self, *, finished: str, called: str, length: str, filtered: str) -> str:
        """Why it stopped, in a provider's words."""
        words = {"finished": called if self.calls else finished, "length": length}
        return (words | {"filtered": filtered}).get(self.stop, self.stop)

    def pieces(self, text: str) -> list[str]:
        """`text` as it is streamed, a token at a time."""
        return [text[at : at + CHARS_PER_TOKEN] for at in range(0, len(text), CHARS_PER_TOKEN)]


@dataclass
class Fails(Exception):
    """An error status. A dialect raises it for a request that breaks a rule."""

    status: int
    message: str = "failed"
    code: str | None = None
    headers: dict[str, str] = field(default_factory=dict)


@dataclass
class Breaks:
    """An error inside a stream that began with status 200."""

    code: str | int | None
    message: str = "failed"


def require(condition: object, message: str, status: int = 400, code: str | None = None) -> None:
    if not condition:
        raise Fails(status, message, code)


def arguments_of(call: Call) -> str:
    if isinstance(call.arguments, str):
        return call.arguments
    return msgspec.json.format(msgspec.json.encode(call.arguments), indent=0).decode()
