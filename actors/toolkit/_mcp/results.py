"""A server's result, in the shape that tools from outside give."""

import base64
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
from jsonschema.exceptions import best_match
from mcp.types import CallToolResult

from weir.bus.lowlevel import clip

from ..._content import PDF
from ..._replies import as_text
from ..._tools.drafts import Json
from ..._tools.validation import validator_for


def shaped(result: CallToolResult, schema: Json | None) -> Json:
    """Convert a result to the status and content blocks that `outside_tool` takes.

    One that breaks the tool's own `schema` is still shown, with a warning, since the call has taken
    effect.
    """
    content, data = [_block(part) for part in result.content], result.structured_content
    texts = [block["text"] for block in content if "text" in block]
    if data is not None and not _is_said(data, texts):
        content.append({"text": as_text(data)})
    checked = validator_for(schema) if schema and not result.is_error else None
    if checked and (error := best_match(checked.iter_errors(data))):
        problem = f"{clip(error.message, 200)} at `{clip(error.json_path, 200)}`"
        content.append({"text": f"[This does not fit the tool's own output schema: {problem}.]"})
    return {"status": "error" if result.is_error else "success", "content": content}


def _block(part: Any) -> Json:
    if part.type == "image":
        kind = part.mime_type.rpartition("/")[2]
        return {"image": {"format": kind, "source": {"bytes": base64.b64decode(part.data)}}}
    resource = getattr(part, "resource", part)
    if (blob := getattr(resource, "blob", None)) and (kind := resource.mime_type or "").startswith(
        (PDF, "image/")
    ):
        source, name = {"bytes": base64.b64decode(blob)}, str(resource.uri)
        if kind == PDF:
            return {"document": {"format": "pdf", "name": name, "source": source}}
        return {"image": {"format": kind.removeprefix("image/"), "source": source}}
    text = getattr(resource, "text", None) or getattr(part, "uri", None)
    return {part.type: None} if text is None and part.type != "text" else {"text": str(text or "")}


def _is_said(data: object, texts: Sequence[str]) -> bool:
    """Whether the texts hold all of the data already, in any of the ways that servers write it."""
    if any(_spells(text, data) for text in texts):
        return True
    match data:
        case {"result": inner, **others} if not others:  # how the SDK wraps what is not an object
            return _is_said(inner, texts)
        case list(items) if items and len(items) == len(texts):
            return all(map(_spells, texts, items))
    return False


def _spells(text: str, value: object) -> bool:
    with suppress(ValueError, RecursionError):
        return bool(text == value or msgspec.json.decode(text) == value)
    return False
