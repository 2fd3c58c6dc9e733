"""A JSON object that is still being written, without the parts that a user must not be shown."""

import json
import re
from dataclasses import dataclass
from typing import Literal

from weir.bus import Context

from .._content import printable
from .._models.habits import MAX_DEPTH
from .._models.schema_walk import JsonSchema, items_of, members_of, options_of, types_of

_MAX_UNFINISHED = 400  # characters of a number or an escape that wait for the next piece
_HEX, _HIGH = "[0-9a-fA-F]", "[dD][89abAB]"
# Only whole escapes, and both halves of a surrogate pair, so that a piece can end after any match.
_IN_STRING = re.compile(
    rf'(?:[^"\\\x00-\x1f]++|\\["\\/bfnrt]|\\u{_HIGH}{_HEX}{{2}}\\u{_HEX}{{4}}'
    rf"|\\u(?!{_HIGH}){_HEX}{{4}})*+"
)
_SCALAR = r"true|false|null|-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?"
# Commas and colons are skipped, and written anew between the parts that are shown.
_TOKEN = re.compile(rf'[\s,:]*+([][{{}}"]|(?:{_SCALAR})(?=[]}}\s,]))?')


@dataclass
class _Container:
    kind: Literal["object", "array"]
    options: list[JsonSchema]
    """The schemas that it may match. If there are none, it is left out with all its contents."""
    key: str | None = None
    read: int = 0
    shown: int = 0


@dataclass
class _String:
    role: Literal["key", "shown", "left out"]
    held: list[str]


class PartialJson:
    """Filters streamed JSON, passing on only the values that `schema` has a place for.

    That leaves out pinned fields, which are in no schema that a model is given. The output is
    always the start of valid JSON, and each character is read once. It stops at anything that it
    cannot parse, and leaves the boundary to report the problem.
    """

    def __init__(self, schema: JsonSchema, has_pins: bool, ctx: Context) -> None:
        self._schema, self._has_pins, self._ctx = schema, has_pins, ctx
        self._open: list[_Container] = []
        self._string: _String | None = None
        self._unread = ""
        self._out: list[str] = []
        self.ended = False

    def feed(self, piece: str) -> str:
        """Take the next piece of the JSON, and return the text that can be shown because of it."""
        text, at = self._unread + printable(piece), 0
        while not self.ended and (after := self._read(text, at)) > at:
            at = after
        self.ended |= len(text) - at > _MAX_UNFINISHED
        self._unread = "" if self.ended else text[at:]
        shown, self._out = "".join(self._out), []
        return shown

    def _read(self, text: str, at: int) -> int:
        match = (_IN_STRING if self._string else _TOKEN).match(text, at)
        assert match  # both can match nothing
        if self._string:
            closed = text.startswith('"', match.end())
            self._add_to_string(self._string, match[0], closed)
            return match.end() + closed
        if match[1]:
            self._take(match[1])
        return match.end()

    def _take(self, token: str) -> None:
        inside = self._open[-1] if self._open else None
        if inside is None:
            self.ended = token != "{"
            self._begin("object", [] if self.ended else options_of([self._schema], self._schema))
        elif token in "]}":
            self._out.append(("}" if inside.kind == "object" else "]") * bool(inside.options))
            self._open.pop()
            self.ended = not self._open
        elif inside.kind == "object" and inside.key is None:
            self._string, self.ended = _String("key", []), token != '"'
        elif token in "[{":
            kind: Literal["object", "array"] = "object" if token == "{" else "array"
            self._begin(kind, self._place(inside, kind))
        elif token == '"':
            shown = bool(self._place(inside, "string"))
            self._string = _String("shown" if shown else "left out", [])
            self._out.append('"' * shown)
        elif self._place(inside, None):
            hidden = self._ctx.redact(token)
            self._out.append(token if hidden == token else json.dumps(hidden))

    def _begin(self, kind: Literal["object", "array"], options: list[JsonSchema]) -> None:
        self._open.append(_Container(kind, options))
        self._out.append(("{" if kind == "object" else "[") * bool(options))
        self.ended |= len(self._open) > MAX_DEPTH

    def _place(self, inside: _Container, kind: str | None) -> list[JsonSchema]:
        """The schemas that the next value may match. If there are any, write its comma and key."""
        key, index = inside.key, inside.read
        inside.key, inside.read = None, index + 1
        schemas = items_of(inside.options, index) if key is None else self._member(inside, key)
        options = [o for o in options_of(schemas, self._schema) if not kind or kind in types_of(o)]
        if options:
            name = "" if key is None else f'"{self._redacted(key)}":'
            self._out.append("," * bool(inside.shown) + name)
            inside.shown += 1
        return options

    def _member(self, inside: _Container, key: str) -> list[object]:
        """The schemas for the value at `key`, or none if it must be left out.

        Until an object's class is known, a key that one of its possible classes lacks may be a
        pinned field of that class.
        """
        having = [o for o in inside.options if "properties" not in o or key in o["properties"]]
        doubtful = self._has_pins and len(having) < len(inside.options)
        return [] if doubtful else members_of(having, key)

    def _add_to_string(self, string: _String, escaped: str, closed: bool) -> None:
        """Half a secret cannot be redacted, so if there are any, only whole strings are shown."""
        if string.role != "left out":
            string.held.append(escaped)
        if string.role == "shown" and (closed or not self._ctx.has_secrets):
            self._out.append(self._redacted(_unescaped(string.held)) + '"' * closed)
            string.held.clear()
        if closed:
            self._string = None
            if string.role == "key":
                self._open[-1].key = _unescaped(string.held)

    def _redacted(self, text: str) -> str:
        """`text` without secrets, escaped for use inside a JSON string."""
        return json.dumps(self._ctx.redact(text), ensure_ascii=False)[1:-1]


def _unescaped(pieces: list[str]) -> str:
    return printable(json.loads(f'"{"".join(pieces)}"'))
