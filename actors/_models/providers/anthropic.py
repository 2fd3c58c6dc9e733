"""Anthropic's Messages API. Strands formats the request, with its cache marks."""

from base64 import b64decode
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from anthropic import AsyncAnthropic
from strands.models import CacheConfig
from strands.models.anthropic import AnthropicModel
from strands.types.content import Messages
from strands.types.tools import ToolSpec

from .. import thinking as binding
from .anthropic_reader import MessagesReader
from .content import holds_thinking, with_own_marks, without_blank_text, without_blanks
from .http import HttpModel
from .request import Json, Quirk, Request
from .schemas import plain_root, rewritten
from .settings import DEFAULT_OUTPUT_TOKENS, merged

_SAMPLING = {"temperature", "top_p", "top_k"}
_SAMPLING_VERSION = "2023-06-01"  # later versions of the API refuse those three
_MODEST_OUTPUT_TOKENS = 8_192


class MessagesModel(HttpModel, AnthropicModel):
    OVERFLOW_MESSAGES = AnthropicModel.OVERFLOW_MESSAGES

    def __init__(self, client: AsyncAnthropic, model_id: str) -> None:
        limit = DEFAULT_OUTPUT_TOKENS
        super().__init__(
            client=client, model_id=model_id, max_tokens=limit, cache_config=CacheConfig()
        )
        self.config["max_tokens"] = min(limit, self.model_info.limits.max_output_tokens or limit)
        self._create = client.messages.with_streaming_response.create

    @property
    def takes_cache_marks(self) -> bool:
        cache = self.config.get("cache_config")
        unsupported = self.model_info.capabilities.prompt_caching == "unsupported"
        return bool(cache and cache.messages_ttl is not False and not unsupported)

    def fields(self) -> Json:
        fields = self.declared(
            temperature="temperature",
            reasoning_effort="output_config.effort",
            max_output_tokens="max_tokens",
        )
        if any(fields.get(name) is not None for name in _SAMPLING):
            return merged({"extra_headers": {"anthropic-version": _SAMPLING_VERSION}}, fields)
        return fields

    def quirks(self) -> list[Quirk]:
        return [
            Quirk(binding.COMPLAINT, self._dropping_stale_thinking),
            # This is for a gateway that does not pass on the beta's header.
            Quirk(r"block_binding.*(not permitted|requires)", _without_binding),
            Quirk(r"max_tokens: \d+ > \d+|range of max_tokens", _modest_limit),
        ]

    def needs_strands(self, extras: Json) -> bool:
        return extras.get("structured_output_model") is not None

    def format_request(
        self,
        messages: Messages,
        tool_specs: list[ToolSpec] | None = None,
        system_prompt: str | None = None,
        tool_choice: Any = None,
        dynamic_trailing_blocks: int = 0,
        *,
        system_prompt_content: list[Any] | None = None,
    ) -> Json:
        model, messages = with_own_marks(self, messages)
        request = AnthropicModel.format_request(
            model,
            without_blanks(messages),
            rewritten(tool_specs, plain_root),
            system_prompt if system_prompt and system_prompt.strip() else None,
            tool_choice,
            dynamic_trailing_blocks,
            system_prompt_content=without_blank_text(system_prompt_content or ()) or None,
        )
        for message in request["messages"]:
            for block in message["content"] if message["role"] == "assistant" else ():
                if block["type"] == "redacted_thinking":
                    # Strands encodes the bytes, but they are the opaque text that Claude sent.
                    block["data"] = b64decode(block["data"]).decode(errors="replace")
        return request

    def request(
        self, messages: Messages, tools: list[ToolSpec], system: str | None, extras: Json
    ) -> Request:
        arguments = self.format_request(
            messages,
            tools,
            system,
            extras.get("tool_choice"),
            extras.get("dynamic_trailing_blocks", 0),
            system_prompt_content=extras.get("system_prompt_content"),
        )
        request = Request.of(arguments, self.config.get("params"), self.fields())
        if binding.binds_thinking(self.config["model_id"]) and holds_thinking(messages):
            return self._dropping_stale_thinking(request)
        return request

    @asynccontextmanager
    async def post(self, request: Request) -> AsyncIterator[AsyncIterator[bytes]]:
        required: Json = {key: request.body.get(key) for key in ("model", "messages", "max_tokens")}
        async with self._create(stream=True, **required, **request.for_sdk()) as sent:
            yield sent.iter_bytes()

    def reader(self, request: Request) -> MessagesReader:
        return MessagesReader(request, self.format_chunk)

    def _dropping_stale_thinking(self, request: Request) -> Request:
        forced = request.body.get("tool_choice", {}).get("type") in ("any", "tool")
        thinking = binding.dropping_stale(request.body.get("thinking"), forced_call=forced)
        if thinking is None:
            return request
        others = {**self.client.default_headers, **request.headers}.get("anthropic-beta")
        betas = dict.fromkeys(
            [*(others.split(",") if isinstance(others, str) else ()), binding.BETA]
        )
        headers = request.headers | {"anthropic-beta": ",".join(betas)}
        return replace(request.changed(thinking=thinking), headers=headers)


def _without_binding(request: Request) -> Request:
    thinking = request.body.get("thinking", {})
    return (
        request.changed(thinking={"block_binding": None})
        if "block_binding" in thinking
        else request
    )


def _modest_limit(request: Request) -> Request:
    """Lower the default output limit, which is only a guess for a model unknown to Strands."""
    guessed = request.body.get("max_tokens") == DEFAULT_OUTPUT_TOKENS
    return request.changed(max_tokens=_MODEST_OUTPUT_TOKENS) if guessed else request
