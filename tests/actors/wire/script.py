"""What a test tells the server to answer, in terms that suit every provider."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import count

from weir.actors.testing import Call


@dataclass
class Thinks:
    text: str = ""


@dataclass
class Redacted:
    """Thinking that the provider shows only in encrypted form."""


class Aside(str):
    """Text on the way to an answer, which the Responses API marks as commentary."""


@dataclass
class Says:
    move: str | Call | list[str | Call | Thinks | Redacted]
    stop: str = "finished"  # "length", "filtered", a provider's own word, "cut" or "dropped"
    usage: bool = True

    @property
    def parts(self):
        return self.move if isinstance(self.move, list) else [self.move]

    @property
    def calls(self):
        return [part for part in self.parts if isinstance(part, Call)]

    @property
    def whole(self):
        """A cut stream ends early but in good order. A dropped one loses its connection."""
        return self.stop not in ("cut", "dropped")

    def reason(self, *, finished, called, length, filtered):
        words = {"finished": called if self.calls else finished, "length": length}
        return (words | {"filtered": filtered}).get(self.stop, self.stop)


@dataclass
class Fails(Exception):
    """An error status. A dialect raises it for a request that breaks a rule."""

    status: int
    message: str = "failed"
    code: str | None = None
    headers: dict = field(default_factory=dict)


@dataclass
class Breaks:
    """An error inside a stream that began with status 200."""

    code: str | int | None
    message: str = "failed"


@dataclass
class Raw:
    """Exactly these bytes, each piece sent on its own. A generator can wait between them."""

    pieces: Iterable[bytes]


class Dialect:
    """One service's protocol. An instance remembers what it has sent that must come back."""

    def __init__(self):
        self.ids = count(1)
        self.owed = {}
        self.files = []  # the bytes of the images and documents in the latest request

    def check(self, body, headers, path):
        """Raise `Fails` if the service would."""

    def says(self, says, body):
        """The frames of an answer."""

    def breaks(self, error):
        """The frames of a stream that fails."""

    def fails(self, failure):
        """The body that goes with an error status."""
        error = {"message": failure.message, "code": failure.code, "type": "invalid_request_error"}
        return {"error": error}


def require(condition, message, status=400, code=None):
    if not condition:
        raise Fails(status, message, code)


def require_plain_root(schema):
    """As OpenAI does, in both of its APIs."""
    require(
        schema.keys().isdisjoint({"oneOf", "anyOf", "allOf", "enum", "const", "not"}),
        "Invalid schema for function: it must be a plain object at the top level.",
    )


def arguments_of(call):
    return call.arguments if isinstance(call.arguments, str) else json.dumps(call.arguments)


def halves(text):
    return filter(None, [text[: len(text) // 2], text[len(text) // 2 :]])


def sse(event):
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()
