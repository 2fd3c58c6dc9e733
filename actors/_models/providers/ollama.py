"""Ollama's chat API, posted directly, since its SDK strips most of a tool's schema."""

import json
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import httpx
import msgspec
from ollama import ResponseError
from strands.models.ollama import OllamaModel
from strands.types.content import Messages
from strands.types.tools import ToolSpec

from ..failures import CutStream
from . import content
from .http import HttpModel
from .reader import Reader, stream_error, usage_of
from .request import Json, Quirk, Request
from .schemas import inlined, plain_root, rewritten
from .settings import merged

# Every other setting is one of the model's `options`.
_TOP_LEVEL = {
    "extra_headers",
    "format",
    "keep_alive",
    "logprobs",
    "options",
    "shift",
    "think",
    "top_logprobs",
    "truncate",
}
_OUTPUT_ROOM = 8_192
_IMAGE_TOKENS = 2_048
_USUAL_BYTES_PER_TOKEN = 3


@dataclass
class _Window:
    """Ollama loads the model anew for each new size, so the window only grows, by doubling."""

    tokens: int = 4_096

    def fit(self, request: Request, bytes_per_token: int) -> Request:
        if "num_ctx" in request.declared.get("options", {}):
            return request
        messages = request.body["messages"]
        images = sum(len(message.get("images", ())) for message in messages)
        text = [request.body.get("tools"), *({**message, "images": ()} for message in messages)]
        limit = request.body.get("options", {}).get("num_predict", 0)
        needed = len(msgspec.json.encode(text)) // bytes_per_token + images * _IMAGE_TOKENS
        needed += limit if limit > 0 else _OUTPUT_ROOM
        self.tokens = max(self.tokens, 1 << (needed - 1).bit_length())
        return request.changed(options={"num_ctx": self.tokens})


class OllamaChatModel(HttpModel, OllamaModel):
    OVERFLOW_MESSAGES = OllamaModel.OVERFLOW_MESSAGES

    def __init__(
        self, client: httpx.AsyncClient, transport: httpx.AsyncBaseTransport, model_id: str
    ) -> None:
        self._http, self._window = client, _Window()
        # Strands makes a client for a call of its own and never closes it, so it shares our pool.
        shared = {"transport": transport}
        super().__init__(str(client.base_url), ollama_client_args=shared, model_id=model_id)

    def takes_file(self, media_type: str, in_result: bool) -> bool:
        return media_type.startswith("image/")

    def fields(self) -> Json:
        fields = self.declared(
            temperature="options.temperature",
            reasoning_effort="think",
            max_output_tokens="options.num_predict",
        )
        if fields.get("think") == "none":
            fields["think"] = False
        options = {name: fields.pop(name) for name in fields.keys() - _TOP_LEVEL}
        return merged(fields, {"options": options})

    def quirks(self) -> list[Quirk]:
        # Digits can take a token for each byte, and no text takes more.
        overflow = "|".join(self.OVERFLOW_MESSAGES)
        return [Quirk(overflow, lambda request: self._window.fit(request, 1), lasting=False)]

    def config_with_settings(self) -> Json:
        return merged(self.config, {"options": self.fields()["options"]})

    def format_request(
        self,
        messages: Messages,
        tool_specs: list[ToolSpec] | None = None,
        system_prompt: str | None = None,
    ) -> Json:
        # The server drops a `$ref` too, along with every keyword that it does not know.
        tools = rewritten(tool_specs, lambda schema: plain_root(inlined(schema)))
        request = super().format_request([], tools, system_prompt)
        return request | {"messages": [*request["messages"], *_messages(messages)]}

    def request(
        self, messages: Messages, tools: list[ToolSpec], system: str | None, extras: Json
    ) -> Request:
        arguments = self.format_request(messages, tools, content.system_text(system, extras))
        # By default, the server drops the oldest messages in silence, and the task is the oldest.
        arguments = {"truncate": False, "shift": False, **arguments}
        request = Request.of(arguments, {"options": arguments["options"]}, self.fields())
        return self._window.fit(request, _USUAL_BYTES_PER_TOKEN)

    @asynccontextmanager
    async def post(self, request: Request) -> AsyncIterator[AsyncIterator[bytes]]:
        if any("images" in message for message in request.body["messages"]):
            await self._require_vision(request)
        sending = self._http.stream("POST", "api/chat", json=request.body, headers=request.headers)
        async with sending as sent:
            if not sent.is_success:
                await sent.aread()
                error: Any = ResponseError(sent.text, sent.status_code)
                error.response = sent  # for its Retry-After
                raise error
            yield sent.aiter_bytes()

    async def _require_vision(self, request: Request) -> None:
        """The server can answer for a model without vision as if it had been sent no image."""
        model = request.body["model"]
        shown = await self._http.post("api/show", json={"model": model}, headers=request.headers)
        capabilities = shown.json().get("capabilities") if shown.is_success else None
        if capabilities and "vision" not in capabilities:
            raise ResponseError(f"{model} takes no images. Use a model with vision.", 400)

    def reader(self, request: Request) -> Reader:
        return _OllamaReader(request)


class _OllamaReader(Reader):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._last: Json = {}
        self._called = False

    def read(self, event: Json) -> None:
        if error := event.get("error"):
            raise stream_error(error)
        message = event.get("message") or {}
        if thought := message.get("thinking"):
            self.write("reasoningContent", {"text": thought})
        if text := message.get("content"):
            self.write("text", text)
        for call in message.get("tool_calls") or ():
            self.open_call(call.get("id"), call["function"].get("name"))
            self.write("toolUse", {"input": json.dumps(call["function"].get("arguments") or {})})
            self._called = True
        if event.get("done"):
            self._last, self.complete = event, True

    def end(self) -> None:
        if not self.complete:
            raise CutStream("the stream ended before the model was done")
        last, ended = self._last, "tool_use" if self._called else "end_turn"
        usage = usage_of(last.get("prompt_eval_count") or 0, last.get("eval_count") or 0)
        reason = "max_tokens" if last.get("done_reason") == "length" else ended
        self.stop(reason, usage, (last.get("total_duration") or 0) // 1_000_000)


def _messages(messages: Any) -> Iterator[Json]:
    names: dict[str, str] = {}  # chat templates match a result to its call by the tool's name
    for message in messages:
        rest, fields = [], dict[str, Any]()
        for block in content.blocks_of(message):
            if use := block.get("toolUse"):
                names[use["toolUseId"]] = use["name"]
                function = {"name": use["name"], "arguments": use["input"]}
                call = {"id": use["toolUseId"], "function": function}
                fields.setdefault("tool_calls", []).append(call)
            elif result := block.get("toolResult"):
                id = result["toolUseId"]
                answers = {"tool_name": names.get(id, ""), "tool_call_id": id}
                yield _message("tool", result["content"]) | answers
            elif "reasoningContent" in block:
                thought = block["reasoningContent"].get("reasoningText", {}).get("text", "")
                fields["thinking"] = fields.get("thinking", "") + thought
            else:
                rest.append(block)
        if rest or fields:
            yield _message(message["role"], rest) | fields


def _message(role: str, blocks: list[Json]) -> Json:
    text, attached = content.split_text(blocks)
    for block in attached:
        if "image" not in block:
            raise content.unsupported(block, "Ollama")
    images = [content.encoded(block["image"]) for block in attached]
    return {"role": role, "content": text, **({"images": images} if images else {})}
