"""Converting between a chat's text and an actor's typed requests and replies."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import msgspec

from weir.bus import SchemaViolation
from weir.bus.lowlevel import Schema, encode

_REPLY_WORDS = ("text", "summary", "reason")


class Wording:
    """Text fills a request that needs one text field. Any other request is written as JSON."""

    def __init__(self, request: Any) -> None:
        schema = Schema(request)
        self._name, whole = schema.name, schema.json_schema()
        members = (_resolved(member, whole) for member in whole.get("anyOf", [whole]))
        self.field, self._tag = next(filter(None, map(_text_field, members)), ("", {}))

    def request(self, text: str) -> msgspec.Raw:
        if self.field:
            return msgspec.Raw(encode({**self._tag, self.field: text}))
        try:
            return msgspec.Raw(encode(msgspec.json.decode(text)))
        except (ValueError, RecursionError):
            raise SchemaViolation(
                f"{self._name} is not one field of text, so the message must be its JSON."
            ) from None

    def of_request(self, request: Any) -> str:
        words = request.get(self.field) if isinstance(request, dict) else None
        return words if isinstance(words, str) else encode(request).decode()

    def of_reply(self, reply: Any) -> str:
        fields = reply if isinstance(reply, dict) else {}
        words = (fields[name] for name in _REPLY_WORDS if isinstance(fields.get(name), str))
        return next(words, None) or encode(reply).decode()


wording_of: Callable[[Any], Wording] = lru_cache(maxsize=64)(Wording)


def _resolved(member: dict[str, Any], whole: dict[str, Any]) -> dict[str, Any]:
    name = member.get("$ref", "").rpartition("/")[2]
    return dict(whole.get("$defs", {}).get(name, member))


def _text_field(member: dict[str, Any]) -> tuple[str, dict[str, Any]] | None:
    """The field's name, and the fields that can have only one value, as a tag can."""
    fields = member.get("properties", {})
    tag = {name: field["enum"][0] for name, field in fields.items() if _is_fixed(field)}
    needed = [name for name in member.get("required", ()) if name not in tag]
    needed = needed or [name for name in fields if name not in tag][:1]
    if len(needed) != 1:
        return None
    options = fields[needed[0]].get("anyOf", [fields[needed[0]]])
    return (needed[0], tag) if any(o.get("type") == "string" for o in options) else None


def _is_fixed(field: dict[str, Any]) -> bool:
    return len(field.get("enum", ())) == 1
