"""Undoes the formatting habits of models, such as code fences and numbers in quotes.

Only a habit that can mean just one thing is undone. Nothing is guessed: broken JSON stays broken,
and the result is still checked against the schema as strictly as any other message.
"""

import re
from collections.abc import Iterable
from typing import Any

import msgspec

from .schema_walk import JSON_TYPES, JsonSchema, items_of, members_of, options_of, types_of

MAX_DEPTH = 64

_THINK, _END_THINK = "<think>", "</think>"
_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)
_BEGINS_LIKE_JSON = re.compile(r"\s*(?:[-0-9{[]|true|false)")


def without_thinking(text: str) -> str:
    """Remove the `<think>` block that some servers leave at the start of a model's text."""
    if text.lstrip().startswith(_THINK):
        return text.partition(_END_THINK)[2].lstrip()
    return text


class ThinkingFilter:
    """`without_thinking` for streamed text. It holds back what may be the start of a tag."""

    def __init__(self) -> None:
        self._held = ""
        self._thinking = self._thought = self._passing = False

    def __call__(self, piece: str) -> str:
        if self._passing:
            return piece
        text, self._held = (self._held + piece).lstrip(), ""
        if not self._thought and text.startswith(_THINK):
            self._thinking = self._thought = True
        if self._thinking:
            before, ended, text = text.partition(_END_THINK)
            self._thinking, text = not ended, text.lstrip()
            self._held = "" if ended else before[-len(_END_THINK) :]
        elif not self._thought and _THINK.startswith(text):
            self._held, text = text, ""
        self._passing = bool(text)
        return text

    def rest(self) -> str:
        """What was held back and was no tag after all."""
        return "" if self._thinking else self._held


def unfenced(text: str) -> str:
    """The inside of a Markdown code block, if the whole text is one."""
    fenced = _FENCED.fullmatch(text := text.strip())
    return fenced[1].strip() if fenced else text


def json_object(text: str) -> dict[str, Any]:
    """Read an object that may be fenced, or encoded twice. Raises `ValueError` if it is none."""
    value = _decode(unfenced(text))
    if isinstance(value, str):
        value = _decode(value)
    if not isinstance(value, dict):
        raise ValueError(f"they are a {type(value).__name__}")
    return value


def understood(value: Any, schema: JsonSchema) -> Any:
    """Decode as JSON each string in `value` that stands where the schema allows no string.

    A string is decoded only if the schema allows the type of what it holds.
    """

    def mend(value: Any, schemas: Iterable[object], depth: int) -> Any:
        if not isinstance(value, str | dict | list) or depth > MAX_DEPTH:
            return value
        options = options_of(schemas, schema)
        if isinstance(value, str):
            value = _unquoted(value, options)
        if isinstance(value, dict):
            objects = [option for option in options if "object" in types_of(option)]
            return {k: mend(v, members_of(objects, k), depth + 1) for k, v in value.items()}
        if isinstance(value, list):
            arrays = [option for option in options if "array" in types_of(option)]
            return [mend(v, items_of(arrays, i), depth + 1) for i, v in enumerate(value)]
        return value

    return mend(value, [schema], 0) if _may_be_quoted(value) else value


def _may_be_quoted(value: object) -> bool:
    """Most calls hold no string that begins like JSON, and are spared the walk of the schema."""
    if isinstance(value, dict | list):
        return any(map(_may_be_quoted, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and bool(_BEGINS_LIKE_JSON.match(value))


def _decode(text: str) -> Any:
    try:
        value = msgspec.json.decode(text)
        if text.count("[") + text.count("{") <= MAX_DEPTH or _depth(value) <= MAX_DEPTH:
            return value
    except RecursionError:
        pass
    raise ValueError(f"nested over {MAX_DEPTH} levels deep")


def _depth(value: object) -> int:
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)


def _unquoted(text: str, options: list[JsonSchema]) -> Any:
    allowed = {kind for option in options for kind in types_of(option)}
    if "string" in allowed:
        return text
    try:
        value = _decode(text)
    except ValueError:
        return text
    return value if allowed & JSON_TYPES.get(type(value), set()) else text
