"""Replaces the session's secrets with placeholders in a request to a model."""

import dataclasses
from typing import Any

from msgspec.structs import replace

from weir.bus import Context

from .._content import (
    Attached,
    ChatMessage,
    Directive,
    Document,
    Part,
    Prose,
    Reasoning,
    ToolResult,
    ToolUse,
)
from .model_request import ModelRequest

# These keys hold a schema's syntax, so a password such as "string" must not change their values.
_SYNTAX = frozenset({"name", "type", "required", "format", "pattern", "$ref", "propertyName"})
_CHOICES = frozenset({"enum", "const"})
_WEAK_CHARS = 12  # a choice this short that equals a secret, such as "admin", does so by chance


def redacted(request: ModelRequest, ctx: Context) -> ModelRequest:
    """Redact the whole request. Old messages are included, as a text can become secret later."""
    return dataclasses.replace(
        request,
        instructions=ctx.redact(request.instructions),
        messages=[_message(message, ctx) for message in request.messages],
        tools=_words(request.tools, ctx),
        tool_checksum=None,
        options=_words(dict(request.options), ctx),
    )


def _message(message: ChatMessage, ctx: Context) -> ChatMessage:
    parts = tuple(_part(part, ctx) for part in message.parts)
    return message if parts == message.parts else message.with_parts(parts)


def _part(part: Part, ctx: Context) -> Part:
    """Redact a part, unless it is signed. That goes only to its author, which verifies it."""
    match part:
        case Prose() | ToolResult() | Reasoning(signature=None, redacted=b"", provider_data=None):
            return replace(part, text=ctx.redact(part.text))
        case ToolUse(signature=None):
            return replace(part, arguments=ctx.redact(part.arguments))
        case Attached(file):
            return replace(part, file=replace(file, name=ctx.redact(file.name)))
        case Directive():
            return Directive(_words(part.content, ctx))
        case Document(format="txt" | "md" | "csv" | "html"):
            text = ctx.redact(part.data.decode(errors="surrogateescape"))
            return replace(part, data=text.encode(errors="surrogateescape"))
    return part


def _words(value: Any, ctx: Context, key: str = "") -> Any:
    """Redact the words in a tool's specification or a provider's option, and not its syntax."""
    if isinstance(value, dict):
        return {name: _words(item, ctx, name) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_words(item, ctx, key) for item in value]
    if not isinstance(value, str) or key in _SYNTAX:
        return value
    return value if key in _CHOICES and len(value) < _WEAK_CHARS else ctx.redact(value)
