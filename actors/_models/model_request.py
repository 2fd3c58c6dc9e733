"""A request to a model, and how a history is adapted to the model that is sent it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from msgspec.structs import replace
from strands.types.tools import ToolSpec

from .._content import ChatMessage, Injected, Part, Prose, Reasoning, ToolResult, ToolUse


@dataclass(frozen=True)
class ModelRequest:
    instructions: str | None
    messages: Sequence[ChatMessage]
    tools: list[ToolSpec]
    tool_chars: int
    options: Mapping[str, Any] = field(default_factory=dict)
    """Further arguments for Strands' `Model.stream`, which only plugins set."""
    tool_checksum: int | None = None
    """The `checksum_of` the tools, if it is known."""

    def messages_for(self, origins: Sequence[str]) -> list[ChatMessage]:
        """The history as it is sent to the model whose own messages have one of these `origins`.

        Providers want the roles to alternate, beginning with the user's.
        """
        sent: list[ChatMessage] = []
        old_ids: list[str] = []
        for message in self.messages:
            if message.origin not in origins:
                message = message.with_parts(_unsigned(message.parts, old_ids))
            if sent and sent[-1].role == message.role:
                sent[-1] = message.with_parts(sent[-1].parts + message.parts)
            else:
                sent.append(message)
        if not sent or sent[0].role != "user":
            sent.insert(0, ChatMessage.from_user("[earlier messages]"))
        return [m if m.is_sendable else _sendable(m, latest=m is sent[-1]) for m in sent]


class _InjectedProse(Prose, frozen=True):
    """The form in which a model is sent an `Injected` part. It is never stored."""

    fleeting: ClassVar[bool] = True


def _unsigned(parts: Iterable[Part], old_ids: list[str]) -> list[Part]:
    """Another model's parts, without what only that model can verify.

    Calls are numbered anew, since providers differ on what an id may look like.
    """
    plain: list[Part] = []
    for part in parts:
        match part:
            case ToolUse(id, name, arguments):
                old_ids.append(id)
                plain.append(ToolUse(f"c{len(old_ids):08}", name, arguments))
            case ToolResult(id):
                number = next((n for n in range(len(old_ids), 0, -1) if old_ids[n - 1] == id), 0)
                plain.append(replace(part, id=f"c{number:08}"))
            case Prose(text):
                plain.append(Prose(text))
            case Reasoning():
                pass
            case _:
                plain.append(part)
    return plain


def _sendable(message: ChatMessage, *, latest: bool) -> ChatMessage:
    """Make injected text prose, or drop it if it is old. Fill a message that would be empty."""
    kept = (part for part in message.parts if latest or not isinstance(part, Injected))
    parts = [_InjectedProse(part.text) if isinstance(part, Injected) else part for part in kept]
    silent = all(isinstance(part, Reasoning) for part in parts)
    return message.with_parts(parts + [Prose("(nothing)")] * silent)
