"""A stream of Anthropic's Messages API, through any pauses in the turn."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ..failures import CutStream, StreamError
from .content import without_blank_text
from .reader import Reader, stream_error
from .request import Json, Request

MAX_PAUSES = 10

_PROVIDER = "anthropic"
# For each kind of delta, the field that holds its piece of the block.
_PIECES = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}
_COUNTS = {
    "input_tokens": "inputTokens",
    "output_tokens": "outputTokens",
    "cache_read_input_tokens": "cacheReadInputTokens",
    "cache_creation_input_tokens": "cacheWriteInputTokens",
}


class MessagesReader(Reader):
    """Keeps every block whole, even a server tool's, since a paused turn has to be sent back."""

    def __init__(self, request: Request, format_chunk: Callable[[Json], Any]) -> None:
        super().__init__(request)
        self._format_chunk = format_chunk
        self._blocks: list[Json] = []
        self._pieces: defaultdict[str, list[str]] = defaultdict(list)  # of the newest block
        self._counts: list[dict[str, int]] = [{}]  # one for each request
        self._reason: str | None = None

    def read(self, event: Json) -> None:
        match event.get("type"):
            case "content_block_delta":
                self._add(event)
            case "content_block_start":
                self._begin(event["content_block"])
            case "content_block_stop":
                self._finish(self._blocks[-1])
            case "message_start":
                self._count(event["message"])
            case "message_delta":
                self._reason = event["delta"].get("stop_reason") or self._reason
                self._count(event)
            case "message_stop":
                self.complete = True
            case "error":
                raise stream_error(event.get("error"))

    def end(self) -> Request | None:
        if not (self.complete and self._reason):
            raise CutStream("the stream ended without a stop reason")
        if self._reason == "pause_turn":
            return self._resume()
        usage = sum(map(Counter, self._counts), Counter[str]())
        totals = {"inputTokens": 0, "outputTokens": 0, **usage, "totalTokens": usage.total()}
        self.stop(self._reason, totals)
        return None

    def _resume(self) -> Request:
        if len(self._counts) > MAX_PAUSES:
            raise StreamError(f"the model's turn was still paused after {MAX_PAUSES} resumptions")
        self._counts.append({})
        self._reason, self.complete = None, False
        if not (blocks := without_blank_text(self._blocks)):
            return self.request
        so_far = {"role": "assistant", "content": blocks}
        return self.request.changed(messages=[*self.request.body["messages"], so_far])

    def _begin(self, block: Json) -> None:
        self.close()
        self._blocks.append(block)
        self._pieces.clear()
        match block:
            case {"type": "tool_use"}:
                self.open_call(block.get("id"), block.get("name"))
            case {"type": "thinking"}:
                self.write("reasoningContent", {"text": block.get("thinking") or ""})
            case {"type": "redacted_thinking", "data": data}:
                self._sign(redactedContent=data.encode())
            case {"type": "text", "text": text} if text:
                self.write("text", text)

    def _add(self, event: Json) -> None:
        delta, block = event["delta"], self._blocks[-1]
        if field := _PIECES.get(delta["type"]):
            self._pieces[field].append(piece := delta[field])
            if field == "text":
                self.write("text", piece)
            elif field == "thinking":
                self.write("reasoningContent", {"text": piece})
            elif block["type"] == "tool_use":
                self.write("toolUse", {"input": piece})
        elif delta["type"] == "citations_delta":
            block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
            self.cite(self._format_chunk(event)["contentBlockDelta"]["delta"]["citation"])

    def _finish(self, block: Json) -> None:
        arguments = "".join(self._pieces.pop("partial_json", ()))
        for field, pieces in self._pieces.items():
            block[field] = (block.get(field) or "") + "".join(pieces)
        if arguments:
            with suppress(ValueError, RecursionError):  # the agent judges what was written
                block["input"] = json.loads(arguments)
        elif block["type"] == "tool_use" and block.get("input"):
            self.write("toolUse", {"input": json.dumps(block["input"])})
        if block["type"] == "thinking" and block.get("signature"):
            self._sign(signature=block["signature"])
        self.close()

    def _sign(self, **delta: Any) -> None:
        self.write("reasoningContent", {**delta, "providerData": self.origin(_PROVIDER, {})})

    def _count(self, holder: Json) -> None:
        """Each report gives the totals so far, and leaves out what has not changed."""
        usage = holder.get("usage") or {}
        self._counts[-1] |= {ours: usage[key] for key, ours in _COUNTS.items() if usage.get(key)}
