"""Chat Completions, as vLLM, llama.cpp, DeepSeek, OpenRouter, Groq and Gemini speak it."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from openai import AsyncOpenAI
from strands.models import ModelCapabilities, ModelInfo
from strands.models.openai import OpenAIModel
from strands.types.content import Messages
from strands.types.tools import ToolSpec

from . import content, openai_sdk
from .compat_quirks import QUIRKS, with_signatures
from .compat_reader import PROVIDER, CompatReader
from .http import Body, HttpModel
from .request import Json, Quirk, Request
from .schemas import inlined, plain_root, rewritten


class CompatModel(HttpModel, OpenAIModel):
    OVERFLOW_MESSAGES = openai_sdk.OVERFLOW_MESSAGES

    def __init__(self, client: AsyncOpenAI, model_id: str) -> None:
        # A plain Strands agent strips the reasoning of any provider but the one named here.
        info = ModelInfo(capabilities=ModelCapabilities(reasoning_provider=PROVIDER))
        super().__init__(client=client, model_id=model_id, model_info=info)
        self._create = client.chat.completions.with_streaming_response.create

    @property
    def takes_cache_marks(self) -> bool:
        """True for Claude behind a gateway, such as OpenRouter. Other models need no marks."""
        return str(self.config["model_id"]).startswith("anthropic/")

    def fields(self) -> Json:
        return self.declared(
            temperature="temperature",
            reasoning_effort="reasoning_effort",
            max_output_tokens="max_tokens",
        )

    def quirks(self) -> list[Quirk]:
        return QUIRKS

    def needs_strands(self, extras: Json) -> bool:
        return not self.config.get("stream", (self.config.get("params") or {}).get("stream", True))

    def format_request(
        self,
        messages: Messages,
        tool_specs: list[ToolSpec] | None = None,
        system_prompt: str | None = None,
        tool_choice: Any = None,
        **kwargs: Any,
    ) -> Json:
        metadata = kwargs.get("agent_metadata")
        tools = rewritten(tool_specs, plain_root)
        request = super().format_request([], tools, None, tool_choice, agent_metadata=metadata)
        system, marks = content.system_text(system_prompt, kwargs), self.takes_cache_marks
        sent = [{"role": "system", "content": system}] * bool(system)
        if marks:
            _mark_the_end(sent)
        sent += request["messages"]
        for message in messages:
            sent += _messages(message, request["model"])
            if marks and content.is_marked(message):
                _mark_the_end(sent)
        request["messages"] = sent
        if not request.get("tools"):  # vLLM rejects an empty list
            request.pop("tools", None)
            request.pop("tool_choice", None)
        return request

    def request(
        self, messages: Messages, tools: list[ToolSpec], system: str | None, extras: Json
    ) -> Request:
        arguments, fields = self.format_request(messages, tools, system, **extras), self.fields()
        # A `max_tokens` that came from `max_output_tokens` is not counted as declared by the user,
        # so that a quirk can rename it.
        if "max_tokens" in fields and "max_tokens" not in self.settings:
            arguments["max_tokens"] = fields.pop("max_tokens")
        return Request.of(arguments, self.config.get("params"), fields)

    def post(self, request: Request) -> Body:
        return openai_sdk.post(self._create, request, model=request.body["model"], messages=())

    def reader(self, request: Request) -> CompatReader:
        return CompatReader(request)


class GeminiModel(CompatModel):
    """Gemini is known to want signatures, so it need not reject a request to say so."""

    def request(
        self, messages: Messages, tools: list[ToolSpec], system: str | None, extras: Json
    ) -> Request:
        request = super().request(messages, rewritten(tools, inlined), system, extras)
        return with_signatures(request)


def _messages(message: Any, model: str) -> Iterator[Json]:
    blocks = content.blocks_of(message)
    if message["role"] == "assistant":
        yield _reply(blocks, model)
        return
    shown = []
    for block in blocks:
        if result := block.get("toolResult"):
            # A tool's message holds only text, so its attachments follow in one from the user.
            text, attached = content.split_text(result["content"])
            note = "(See the next message.)" if attached else ""
            yield {"role": "tool", "tool_call_id": result["toolUseId"], "content": text or note}
            shown += attached
        else:
            shown.append(block)
    if shown:
        # Many chat templates take only a string, so parts are kept for attachments.
        text, attached = content.split_text(shown)
        yield {"role": "user", "content": list(map(_part, shown)) if attached else text}


def _mark_the_end(sent: list[Json]) -> None:
    """Only a part of the content can carry a mark, and a reply that only calls tools has none."""
    if last := next((m for m in reversed(sent) if m["role"] != "assistant" and m["content"]), None):
        if isinstance(last["content"], str):
            last["content"] = [{"type": "text", "text": last["content"]}]
        last["content"][-1]["cache_control"] = {"type": "ephemeral"}


def _reply(blocks: list[Json], model: str) -> Json:
    text, others = content.split_text(blocks)
    reply: Json = {"role": "assistant", "content": text}
    for block in others:
        if use := block.get("toolUse"):
            reply.setdefault("tool_calls", []).append(_call(use))
        elif "reasoningContent" not in block:
            raise content.unsupported(block, "Chat Completions")
        elif data := content.reasoning_data(block, PROVIDER, model):
            if field := data.get("field"):
                thought = block["reasoningContent"].get("reasoningText", {}).get("text", "")
                reply[field] = reply.get(field, "") + thought
            if details := data.get("details"):
                reply["reasoning_details"] = details
    if "tool_calls" in reply and not text:  # some servers pass it to Claude, which rejects blanks
        del reply["content"]
    return reply


def _call(use: Any) -> Json:
    call = OpenAIModel.format_request_message_tool_call(use)
    if signature := use.get("reasoningSignature"):
        with suppress(ValueError):  # a signature that is not JSON is some other provider's
            call["extra_content"] = json.loads(signature)
    return call


def _part(block: Json) -> Json:
    if (text := content.text_of(block)) is not None:
        return {"type": "text", "text": text}
    if image := block.get("image"):
        detail = {"detail": image["detail"]} if image.get("detail") else {}
        return {"type": "image_url", "image_url": {"url": content.image_url(image), **detail}}
    if document := block.get("document"):
        return {"type": "file", "file": content.file_fields(document)}
    raise content.unsupported(block, "Chat Completions")
