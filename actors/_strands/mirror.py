"""`agent.messages`, kept equal to the agent's own transcript in both directions."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from itertools import count
from typing import Any

from weir.bus import Context

from .._attachments import attached
from .._content import ChatMessage, Part, ToolResult, ToolUse, part_of, printable
from .._tools.results import text_of_result
from .agent import HostAgent
from .hooks import Loop


class Mirror:
    """Gives hooks copies of the messages, and takes their edits back with secrets redacted."""

    def __init__(self, agent: HostAgent, loop: Loop, ctx: Context) -> None:
        self._agent, self._loop, self._ctx = agent, loop, ctx
        self._numbers = count(1)
        self._copies: dict[int, Any] = {}  # by the id() of the message that each is a copy of
        self._originals: dict[str, ChatMessage] = {}  # by tracking id
        self._published: list[ChatMessage] = []
        self._unedited: list[Any] = []
        history = loop.messages()
        # A hook may have seeded the agent with messages, which a conversation may have already.
        if seed := [
            message for message in self.adopt_all(agent.messages) if message not in history
        ]:
            loop.rewrite([*seed, *history])
        agent.messages.clear()

    def sync(self) -> None:
        """Adopt what hooks have changed, and then show them what the loop has."""
        if edited := self._agent.messages != self._unedited:
            self._loop.rewrite(self.adopt_all(self._agent.messages))
            self._copies.clear()
        if (messages := self._loop.messages()) != self._published or edited:
            self._publish(messages)

    def _publish(self, messages: list[ChatMessage]) -> None:
        pairs = [(m, self._copies.get(id(m)) or self._new_copy(m)) for m in messages]
        self._published = messages
        self._copies = {id(message): copy for message, copy in pairs}
        self._originals = {copy["tracking_id"]: message for message, copy in pairs}
        self._agent.messages[:] = [copy for _, copy in pairs]
        self._unedited = [{**copy, "content": message.blocks} for message, copy in pairs]

    def copy(self, message: ChatMessage) -> Any:
        """A copy of a message that a hook can change without changing `agent.messages`."""
        published = self._copies.get(id(message))
        return deepcopy(published) if published else self._new_copy(message)

    def adopt_all(self, copies: Iterable[Mapping[str, Any]]) -> list[ChatMessage]:
        return [self.adopt(copy, self._original_of(copy)) for copy in copies]

    def _original_of(self, copy: Mapping[str, Any]) -> ChatMessage | None:
        """Find the original by its tracking id, or else by its calls and its reasoning."""
        if original := self._originals.get(copy.get("tracking_id", "")):
            return original
        blocks = copy.get("content")
        marks = _marks(blocks) if isinstance(blocks, list) else []
        latest_first = reversed(self._originals.values()) if marks else ()
        related = [m for m in latest_first if any(mark in marks for mark in _marks(m.blocks))]
        return next((m for m in related if m.blocks == blocks), related[0] if related else None)

    def adopt(self, copy: Mapping[str, Any], original: ChatMessage | None) -> ChatMessage:
        """Convert a hook's copy back to a message, reusing the unchanged parts of `original`."""
        role, blocks = copy.get("role"), copy.get("content")
        if original and (role, blocks) == (original.role, original.blocks):
            return original
        if role not in ("user", "assistant") or not isinstance(blocks, list):
            remedy = "Give it a role, 'user' or 'assistant', and a list as its content"
            raise self._agent.refuse(f"a message with the role {role!r:.40}", remedy)
        known = list(zip(original.blocks, original.parts, strict=True)) if original else []
        parts = [next((p for b, p in known if b == new), None) or self._part(new) for new in blocks]
        # A call that could not be read must not run on what a hook has added to it.
        broken = {use.id: use for use in original.uses if use.problem} if original else {}
        parts = [broken.get(part.id, part) if isinstance(part, ToolUse) else part for part in parts]
        source = (original.origin, original.prefix) if original else ()
        return ChatMessage(role, tuple(parts), *source)

    def _new_copy(self, message: ChatMessage) -> Any:
        tracking_id = f"message-{next(self._numbers)}"
        self._originals[tracking_id] = message
        return {**deepcopy(message.for_strands()), "tracking_id": tracking_id}

    def _part(self, block: Mapping[str, Any]) -> Part:
        if result := block.get("toolResult"):
            text = self._ctx.redact(printable(text_of_result(result, self._ctx)))
            ok, files = result.get("status") != "error", attached(text, self._ctx)
            return ToolResult(result["toolUseId"], text, ok, files=files)
        for file in attached(str(block.get("text", "")), self._ctx):
            if file.block() == block:  # a hook has copied its label into a new message
                return file
        if part := part_of(self._ctx.redact(deepcopy(block))):
            return part
        remedy = "Use text, or an image or a document given as bytes"
        raise self._agent.refuse(f"a block of {', '.join(block)} in a message", remedy)


def _marks(blocks: Iterable[Mapping[str, Any]]) -> list[object]:
    """The reasoning and the call ids in these blocks, by which their message can be recognised."""
    return [
        (kind, content if kind == "reasoningContent" else content.get("toolUseId"))
        for block in blocks
        for kind, content in block.items()
        if kind in ("reasoningContent", "toolUse", "toolResult")
    ]
