"""A model's stream, read to its end and checked before anything acts on it."""

from collections.abc import AsyncIterable, AsyncIterator, Callable
from dataclasses import dataclass, field
from typing import Any, cast

import msgspec
from strands.event_loop.streaming import process_stream
from strands.middleware import ModelStopReason
from strands.types.streaming import StreamEvent

MAX_RESPONSE_CHARS = 2_000_000
_CHUNK_CHARS = 8  # the least that a chunk counts for, so that endless empty ones end too


class CutStream(Exception):
    """The stream ended before the provider said that it was complete."""


class RunawayStream(Exception):
    pass


@dataclass
class ToolRequest:
    """A call as the model wrote it. With a `problem`, it must not run."""

    id: str
    name: str
    signature: dict[str, Any]
    pieces: list[str] = field(default_factory=list)
    arguments: dict[str, Any] = field(default_factory=dict)
    problem: str = ""
    key: str = ""
    parallel: bool = False
    irreversible: bool = False

    def parse(self) -> None:
        """Strands would turn broken JSON into `{}` and run the tool."""
        try:
            text = "".join(self.pieces).strip() or "{}"
            self.arguments = msgspec.json.decode(text, type=dict[str, Any])
            if text.count("[") + text.count("{") > 64 and _depth(self.arguments) > 64:
                raise RecursionError("nested over 64 levels deep")
        except (ValueError, RecursionError) as error:
            self.arguments = {}
            self.problem = f"The arguments are not a JSON object ({error}). Send them again."


@dataclass
class Response:
    text: str = ""
    reasoning: list[StreamEvent] = field(default_factory=list)
    requests: list[ToolRequest] = field(default_factory=list)
    stop: str = ""
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0

    async def for_strands(self) -> ModelStopReason:
        """The checked response, which Strands takes its next move from."""
        content: list[Any] = await _reasoning_blocks(self.reasoning) if self.reasoning else []
        content += [{"text": self.text}] * bool(self.text.strip())
        content += (
            {"toolUse": {**r.signature, "toolUseId": r.id, "name": r.name, "input": r.arguments}}
            for r in self.requests
        )
        return ModelStopReason(
            "tool_use" if self.requests else "end_turn",
            {"role": "assistant", "content": content},
            {"inputTokens": 0, "outputTokens": 0, "totalTokens": 0},
            {"latencyMs": 0},
        )


async def _reasoning_blocks(chunks: list[StreamEvent]) -> list[Any]:
    """Strands knows each provider's signatures, which have to go back as they came."""

    async def replay() -> AsyncIterator[StreamEvent]:
        for chunk in chunks:
            yield chunk

    *_, last = [event async for event in process_stream(replay())]
    return list(last["stop"][1]["content"])


async def read(stream: AsyncIterable[StreamEvent], on_text: Callable[[str], None]) -> Response:
    """Raise `CutStream` unless there is both a stop reason and a count of tokens.

    Strands' OpenAI and Ollama models report a broken connection as a normal end of turn. The
    count comes last in the stream, so its absence is what gives that away.
    """
    response, texts, size = Response(), [], 0
    request: ToolRequest | None = None
    reasoning = False
    try:
        async for event in stream:
            chunk, piece = cast(dict[str, Any], event), ""
            if "contentBlockStart" in chunk:
                if use := chunk["contentBlockStart"].get("start", {}).get("toolUse"):
                    signed = {key: use[key] for key in use.keys() & {"reasoningSignature"}}
                    request = ToolRequest(use.get("toolUseId") or "", use.get("name") or "", signed)
                    response.requests.append(request)
            elif "contentBlockDelta" in chunk:
                delta = chunk["contentBlockDelta"]["delta"]
                if "toolUse" in delta and request:
                    request.pieces.append(piece := delta["toolUse"].get("input") or "")
                elif piece := delta.get("text"):
                    texts.append(piece)
                    on_text(piece)
                elif "reasoningContent" in delta:
                    piece, reasoning = delta["reasoningContent"].get("text"), True
                    response.reasoning.append(event)
            elif "contentBlockStop" in chunk:
                if reasoning:
                    response.reasoning.append(event)
                request, reasoning = None, False
            elif "messageStop" in chunk:
                response.stop = chunk["messageStop"].get("stopReason") or ""
            elif "metadata" in chunk:
                _count(response, chunk["metadata"].get("usage") or {})
            size += max(len(piece or ""), _CHUNK_CHARS)
            if size > MAX_RESPONSE_CHARS:
                raise RunawayStream(f"its output ran past {MAX_RESPONSE_CHARS:,} characters")
    finally:
        if close := getattr(stream, "aclose", None):
            await close()
    if not (response.stop and response.input_tokens + response.output_tokens):
        raise CutStream("the stream ended without a stop reason and a token count")
    if reasoning:
        response.reasoning.append({"contentBlockStop": {}})
    response.text = printable("".join(texts))
    return response


def printable(text: str) -> str:
    """Replace lone surrogates, which no encoder takes."""
    mended = text.encode(errors="replace").decode()
    return text if mended == text else mended  # the original, so that a page is not held twice


def _count(response: Response, usage: dict[str, int]) -> None:
    # Only the total includes cached tokens with every provider.
    response.output_tokens = usage.get("outputTokens") or 0
    prompt = (usage.get("totalTokens") or 0) - response.output_tokens
    response.input_tokens = max(prompt, usage.get("inputTokens") or 0)
    response.cache_read_tokens = usage.get("cacheReadInputTokens") or 0
    response.cache_write_tokens = usage.get("cacheWriteInputTokens") or 0


def _depth(value: object) -> int:
    children = value.values() if isinstance(value, dict) else value
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_depth, cast(list[object], children)), default=0)
