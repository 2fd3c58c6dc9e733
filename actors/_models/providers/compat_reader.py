"""A Chat Completions stream. Every server bends the format in some way of its own."""

import json
from dataclasses import dataclass, field

from ..failures import CutStream, StreamError
from .content import estimate_tokens
from .lines import DONE
from .reader import Reader, stream_error, usage_of
from .request import Json, Request
from .settings import merged

PROVIDER = "chat_completions"
REASONING_FIELDS = ("reasoning_content", "reasoning")

# Any other reason, such as vLLM's "abort", means that the answer was broken off.
_STOP_REASONS = {
    "stop": "end_turn",
    "eos": "end_turn",
    "eos_token": "end_turn",
    "stop_sequence": "end_turn",
    "tool_calls": "end_turn",  # whether there are calls is known from the calls themselves
    "length": "max_tokens",
    "content_filter": "content_filtered",
}
_DETAIL_TEXT = {"reasoning.text": "text", "reasoning.summary": "summary"}


@dataclass
class _ToolCallDraft:
    id: str | None
    index: int | None
    name: str | None = None
    arguments: list[str] = field(default_factory=list)
    extra: Json = field(default_factory=dict)


class CompatReader(Reader):
    """Emits tool calls at the end, since their pieces can be interleaved and signed late."""

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._calls: list[_ToolCallDraft] = []
        self._details: list[Json] = []
        self._written: list[str] = []
        self._usage: Json = {}
        self._finish = ""
        self._refused = False
        self._previewed = 0  # pieces of the first call

    def read(self, event: Json) -> None:
        if event is DONE:
            self.complete = True
        elif error := event.get("error") or (event.get("x_groq") or {}).get("error"):
            raise stream_error(error)
        elif choices := event.get("choices"):
            if error := choices[0].get("error"):
                raise stream_error(error)
            if not choices[0].get("index"):
                self._read_delta(choices[0].get("delta") or {})
                self._finish = choices[0].get("finish_reason") or self._finish
        self._usage = event.get("usage") or self._usage

    def end(self) -> None:
        if "malformed_function_call" in self._finish.lower():
            raise StreamError("the model wrote a malformed tool call", "malformed_tool_use")
        reason = _STOP_REASONS.get(self._finish.partition(":")[0])  # Gemini adds a cause
        if reason is None:
            raise CutStream("the stream ended without a normal finish reason")
        if self._details:
            origin = self.origin(PROVIDER, {"details": self._details})
            self.open("reasoningContent")
            self.write("reasoningContent", {"providerData": origin})
        for call in self._calls:
            self.open_call(call.id, call.name, json.dumps(call.extra) if call.extra else None)
            self.write("toolUse", {"input": "".join(call.arguments)})
        if reason == "end_turn" and (self._refused or self._calls):
            reason = "refusal" if self._refused else "tool_use"
        self.stop(reason, self._count())

    def _read_delta(self, delta: Json) -> None:
        for name in REASONING_FIELDS:
            if (thought := delta.get(name)) and isinstance(thought, str):
                origin = self.origin(PROVIDER, {"field": name})
                self.write("reasoningContent", {"text": thought, "providerData": origin})
                self._written.append(thought)
                break  # some servers send the same text under both names
        if refusal := delta.get("refusal"):
            self._refused = True
        if text := delta.get("content") or refusal:
            if not isinstance(text, str):  # Mistral's reasoning models send a list of parts
                text = "".join(part.get("text", "") for part in text)
            self.write("text", text)
            self._written.append(text)
        for detail in delta.get("reasoning_details") or ():
            self._read_detail(detail)
        for piece in delta.get("tool_calls") or ():
            self._read_call(piece)

    def _read_detail(self, piece: Json) -> None:
        """OpenRouter streams a block in pieces, and its signature holds only for the whole."""
        last = self._details[-1] if self._details else {}
        key = _DETAIL_TEXT.get(piece.get("type", ""))
        same = all(last.get(name) == piece.get(name) for name in ("type", "index"))
        if key and same and not (last.get("signature") and piece.get(key)):
            text = (last.get(key) or "") + (piece.get(key) or "")
            last |= {name: value for name, value in piece.items() if value} | {key: text}
        else:
            self._details.append(piece)

    def _read_call(self, piece: Json) -> None:
        function = piece.get("function") or {}
        id, index, name = piece.get("id"), piece.get("index"), function.get("name")
        call = self._continued(id, index, name)
        if call is None:
            self._calls.append(call := _ToolCallDraft(id, index))
        call.id, call.name = call.id or id, call.name or name
        if (arguments := function.get("arguments")) not in (None, ""):
            call.arguments.append(
                arguments if isinstance(arguments, str) else json.dumps(arguments)
            )
        if call is self._calls[0] and call.name and len(call.arguments) > self._previewed:
            self.preview(call.name, "".join(call.arguments[self._previewed :]))
            self._previewed = len(call.arguments)
        if extra := piece.get("extra_content"):
            call.extra = merged(call.extra, extra)

    def _continued(
        self, id: str | None, index: int | None, name: str | None
    ) -> _ToolCallDraft | None:
        """The call that a piece belongs to. Calls can share an index, or have none, or no id."""
        candidates = [call for call in self._calls if index is None or call.index == index]
        if known := [call for call in candidates if id and call.id == id]:
            return known[-1]
        if not candidates:
            return None
        last = candidates[-1]
        # Only a name can begin another call: some servers give every piece an id of its own.
        another = name and last.name and ((id and last.id) or _is_whole(last.arguments))
        return None if another else last

    def _count(self) -> Json:
        usage = self._usage
        prompt, output = usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0
        # Gemini bills its thinking as output, but shows it only in the total.
        output = max(output, (usage.get("total_tokens") or 0) - prompt)
        if prompt or output:
            return usage_of(prompt, output, usage.get("prompt_tokens_details"))
        sent = [self.request.body["messages"], self.request.body.get("tools")]
        written = [self._written, *(call.arguments for call in self._calls)]
        return usage_of(estimate_tokens(sent), estimate_tokens(written))


def _is_whole(arguments: list[str]) -> bool:
    try:
        return isinstance(json.loads("".join(arguments)), dict)
    except (ValueError, RecursionError):
        return False
