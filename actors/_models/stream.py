"""A model's stream, read to its end and checked before anything acts on it."""

import asyncio
from collections.abc import AsyncIterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import anyio

from .._content import ChatMessage, ModelResponse, Part, Prose, Reasoning, ToolUse, printable
from .failures import CutStream
from .habits import ThinkingFilter, json_object, without_thinking

MAX_RESPONSE_CHARS = 2_000_000
_CHUNK_CHARS = 8  # the least that a chunk counts for, so that endless empty ones end too
_YIELD_EVERY = 64  # chunks, so that a stream that never waits still shares the event loop


class Listener:
    """Receives the pieces of a response as they are streamed. This base class ignores them."""

    def show(self, text: str, commentary: bool = False) -> None:
        """A piece of prose."""

    def show_arguments(self, tool: str, piece: str) -> None:
        """A piece of the arguments of the response's first call."""


class RunawayStream(Exception):
    pass


async def read(
    stream: AsyncIterable[Any], origin: str, listener: Listener, max_silence: float
) -> ModelResponse:
    """Read a stream into a response. Raise `CutStream` if it lacks a stop reason or token count.

    Strands' OpenAI and Ollama models report a broken connection as a normal end of turn. The count
    comes last in the stream, so its absence is what gives that away.
    """
    reader, size, chunks, now = _Reader(listener), 0, 0, asyncio.get_running_loop().time
    patience = max_silence * 1.01  # a little more, so that the timer is not reset for every chunk
    with anyio.CancelScope(deadline=(heard := now()) + patience) as silence:
        try:
            async for chunk in stream:
                size += max(reader.take(chunk), _CHUNK_CHARS)
                if size > MAX_RESPONSE_CHARS:
                    raise RunawayStream(f"its output ran past {MAX_RESPONSE_CHARS:,} characters")
                if now() - heard > patience - max_silence:
                    silence.deadline = (heard := now()) + patience
                if (chunks := chunks + 1) % _YIELD_EVERY == 0:
                    await asyncio.sleep(0)
        finally:
            if close := getattr(stream, "aclose", None):
                await close()
    if silence.cancelled_caught:
        raise TimeoutError(f"it was silent for {max_silence:g} s, which is model_timeout")
    return reader.response(origin)


@dataclass
class _ProseDraft:
    phase: str = ""
    pieces: list[str] = field(default_factory=list)

    def part(self) -> Prose:
        return Prose(printable("".join(self.pieces)), self.phase)


@dataclass
class _ReasoningDraft:
    pieces: list[str] = field(default_factory=list)
    signature: str | None = None
    redacted: bytes = b""
    provider_data: dict[str, Any] | None = None

    def takes(self, delta: Mapping[str, Any]) -> bool:
        """Whether `delta` continues this block. Some providers do not mark where one block ends."""
        if "redactedContent" in delta:
            return not self.pieces and self.signature is None
        return not self.redacted and not (delta.get("text") and self.signature)

    def add(self, delta: Mapping[str, Any]) -> int:
        text, signature = delta.get("text") or "", delta.get("signature")
        redacted = delta.get("redactedContent") or b""
        self.pieces += [text] * bool(text)
        if signature is not None:
            self.signature = (self.signature or "") + signature
        self.redacted += redacted
        self.provider_data = delta.get("providerData") or self.provider_data
        return len(text) + len(signature or "") + len(redacted)

    def part(self) -> Reasoning:
        text = printable("".join(self.pieces))
        return Reasoning(text, self.signature, self.redacted, self.provider_data)


@dataclass
class _UseDraft:
    start: dict[str, Any]
    pieces: list[str] = field(default_factory=list)

    def part(self) -> ToolUse:
        """Broken JSON becomes a `problem`. Strands would turn it into `{}` and run the tool."""
        id, name = (printable(self.start.get(key) or "") for key in ("toolUseId", "name"))
        text, signature = "".join(self.pieces), self.start.get("reasoningSignature")
        try:
            return ToolUse(id, name, json_object(text.strip() or "{}"), signature)
        except ValueError as error:
            problem = f"The arguments are not a JSON object ({error}). Send them again."
            return ToolUse(id, name, {}, signature, unreadable=printable(text), problem=problem)


_Draft = _ProseDraft | _ReasoningDraft | _UseDraft


class _Reader:
    """Puts the chunks of a Strands stream together into parts, in the order that they came."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._first_use: _UseDraft | None = None
        self._previewed = False
        self._visible = ThinkingFilter()
        self._drafts: list[_Draft] = []
        self._open: _Draft | None = None
        self._stop = ""
        self._usage: Mapping[str, int] = {}

    def take(self, chunk: Mapping[str, Any]) -> int:
        """Returns the size of the chunk's content."""
        if "contentBlockDelta" in chunk:
            return self._add(chunk["contentBlockDelta"]["delta"])
        if "contentBlockStart" in chunk:
            start = chunk["contentBlockStart"].get("start", {})
            if use := start.get("toolUse"):
                self._begin(draft := _UseDraft(use))
                self._first_use = self._first_use or draft
            elif phase := start.get("phase"):
                self._begin(_ProseDraft(phase))
        elif preview := chunk.get("toolUsePreview"):  # from a provider that writes its calls last
            self._previewed = True
            self._listener.show_arguments(preview["name"], preview["input"])
        elif "contentBlockStop" in chunk:
            self._open = None
        elif "messageStop" in chunk:
            self._stop = chunk["messageStop"].get("stopReason") or ""
        elif "metadata" in chunk:
            self._usage = chunk["metadata"].get("usage") or self._usage
        return 0

    def _add(self, delta: Mapping[str, Any]) -> int:
        draft = self._open
        if text := delta.get("text"):
            if not isinstance(draft, _ProseDraft):
                self._begin(draft := _ProseDraft())
            draft.pieces.append(text)
            if visible := self._visible(text):
                self._listener.show(visible, draft.phase == "commentary")
            return len(text)
        if "toolUse" in delta and isinstance(draft, _UseDraft):
            draft.pieces.append(piece := delta["toolUse"].get("input") or "")
            if draft is self._first_use and not self._previewed:
                self._listener.show_arguments(draft.start.get("name") or "", piece)
            return len(piece)
        if thought := delta.get("reasoningContent"):
            if not (isinstance(draft, _ReasoningDraft) and draft.takes(thought)):
                self._begin(draft := _ReasoningDraft())
            return draft.add(thought)
        return 0

    def _begin(self, draft: _Draft) -> None:
        self._drafts.append(draft)
        # Text that comes in the middle of a call does not end the call.
        if isinstance(draft, _UseDraft) or not isinstance(self._open, _UseDraft):
            self._open = draft

    def response(self, origin: str) -> ModelResponse:
        usage = self._usage
        written = usage.get("outputTokens") or 0
        # Only the total includes cached tokens with every provider.
        read = max((usage.get("totalTokens") or 0) - written, usage.get("inputTokens") or 0)
        if not (self._stop and read + written):
            raise CutStream("the stream ended without a stop reason and a token count")
        if rest := self._visible.rest():
            self._listener.show(rest)
        return ModelResponse(
            ChatMessage("assistant", self._parts(), origin),
            self._stop,
            read,
            written,
            usage.get("cacheReadInputTokens") or 0,
            usage.get("cacheWriteInputTokens") or 0,
        )

    def _parts(self) -> tuple[Part, ...]:
        """Neighbouring texts are joined, and blank ones left out, since providers refuse them."""
        parts: list[Part] = []
        for draft in self._drafts:
            part, last = draft.part(), parts[-1] if parts else None
            if isinstance(part, Prose) and isinstance(last, Prose) and part.phase == last.phase:
                parts[-1] = Prose(last.text + part.text, last.phase)
            else:
                parts.append(part)
        for index, first in enumerate(parts):
            if isinstance(first, Prose):
                parts[index] = Prose(without_thinking(first.text), first.phase)
                break
        return tuple(p for p in parts if not isinstance(p, Prose) or p.text.strip())
