"""Bedrock's Converse API. Strands formats and reads it, and knows each vendor's exceptions."""

import threading
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from botocore.exceptions import ClientError
from strands.models import BedrockModel, CacheConfig
from strands.types.content import Messages
from strands.types.streaming import StreamEvent
from strands.types.tools import ToolSpec

from .. import thinking as binding
from ..failures import StreamError
from .bedrock_threads import in_own_thread, obey_cancellation
from .content import (
    blocks_of,
    estimate_tokens,
    holds_thinking,
    with_own_marks,
    without_blank_text,
    without_blanks,
)
from .reader import usage_of
from .request import Json
from .schemas import plain_root, rewritten
from .settings import DEFAULT_OUTPUT_TOKENS, Tunable, applied, merged

_MALFORMED = ("malformed_tool_use", "malformed_model_output")
_NO_CACHING = "did not allow prompt caching"


class ConverseModel(Tunable, BedrockModel):
    def __init__(self, **config: Any) -> None:
        super().__init__(**config)
        obey_cancellation(self.client)
        # Strands mends a request with stale thinking, but pays a rejection for each new block.
        self._stale = threading.Event()
        self.client.meta.events.register("after-call.bedrock-runtime.*", self._note_staleness)
        info = self.model_info
        if most := info.limits.max_output_tokens:
            self.update_config(max_tokens=min(most, DEFAULT_OUTPUT_TOKENS))
        self._default_cache = CacheConfig()
        if info.capabilities.prompt_caching == "cache_points":
            self.update_config(cache_config=self._default_cache)

    @property
    def takes_cache_marks(self) -> bool:
        """Only Claude takes Weir's marks. For other vendors' models, Strands places its own."""
        cache = self.config.get("cache_config")
        return bool(cache and cache.messages_ttl is not False and self._is_claude)

    @property
    def _is_claude(self) -> bool:
        return "claude" in self.config["model_id"]

    def takes_file(self, media_type: str, in_result: bool) -> bool:
        """On Bedrock, only Claude and Nova take an image in a tool's result."""
        restricted = in_result and media_type.startswith("image/")
        return not restricted or self._is_claude or "nova" in self.config["model_id"]

    def fields(self) -> Json:
        """Each setting goes where Converse has a field of that name, or else to the model."""
        declared = self.declared(
            temperature="inferenceConfig.temperature",
            reasoning_effort="outputConfig.effort",
            max_output_tokens="inferenceConfig.maxTokens",
        )
        known = self.client.meta.service_model.operation_model("ConverseStream").input_shape.members
        fields: Json = {}
        for name, value in declared.items():
            if name in known["inferenceConfig"].members:
                fields = merged(fields, {"inferenceConfig": {name: value}})
            elif name in known:
                fields = merged(fields, {name: value})
            else:
                fields = merged(fields, {"additionalModelRequestFields": {name: value}})
        return fields

    def format_request(
        self,
        messages: Messages,
        tool_specs: list[ToolSpec] | None = None,
        system_prompt_content: list[Any] | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> Json:
        tools: list[ToolSpec] = [
            {**tool, "description": tool["description"].strip() or tool["name"]}
            for tool in rewritten(tool_specs, plain_root)
        ]
        system = without_blank_text(system_prompt_content or ())
        model, sent = with_own_marks(self, messages) if self._is_claude else (self, messages)
        sent = without_blanks(sent)
        request = BedrockModel.format_request(model, sent, tools, system, *args, **kwargs)
        request = applied(request, self.fields())
        binds = self._stale.is_set() or binding.binds_thinking(self.config["model_id"])
        return _dropping_stale_thinking(request) if binds and holds_thinking(sent) else request

    async def stream(
        self,
        messages: Messages,
        tool_specs: list[ToolSpec] | None = None,
        system_prompt: str | None = None,
        **kwargs: Any,
    ) -> AsyncGenerator[StreamEvent, None]:
        reason, counted = None, False
        source = self._converse_events(messages, tool_specs, system_prompt, **kwargs)
        async with aclosing(in_own_thread(source)) as events:
            async for event in events:
                reason = event.get("messageStop", {}).get("stopReason") or reason
                counted |= "metadata" in event
                if reason in _MALFORMED:
                    raise StreamError(f"the model's output was rejected as {reason}", reason)
                yield event
        if reason == "content_filtered" and not counted:
            # The filter breaks off the stream. With no count, that would pass for a cut one.
            usage: Any = usage_of(estimate_tokens([messages, tool_specs, system_prompt]), 0)
            yield {"metadata": {"usage": usage, "metrics": {"latencyMs": 0}}}

    def _note_staleness(self, parsed: Json, **_: Any) -> None:
        if binding.COMPLAINT in parsed.get("Error", {}).get("Message", ""):
            self._stale.set()

    async def _converse_events(
        self, messages: Any, *args: Any, **kwargs: Any
    ) -> AsyncGenerator[Any, None]:
        """Strands' stream, tried again without caching if Bedrock refuses it for this model."""
        for last_try in (self.config.get("cache_config") is not self._default_cache, True):
            try:
                async with aclosing(super().stream(messages, *args, **kwargs)) as events:
                    async for event in events:
                        yield event
                return
            except ClientError as error:
                if last_try or _NO_CACHING not in str(error):
                    raise
                self.update_config(cache_config=None)
                messages = [{**message, "content": blocks_of(message)} for message in messages]


def _dropping_stale_thinking(request: Json) -> Json:
    fields = request.get("additionalModelRequestFields", {})
    forced = "auto" not in request.get("toolConfig", {}).get("toolChoice", ["auto"])
    thinking = binding.dropping_stale(fields.get("thinking"), forced_call=forced)
    if thinking is None:
        return request
    betas = list(dict.fromkeys([*fields.get("anthropic_beta", ()), binding.BETA]))
    patch = {"thinking": thinking, "anthropic_beta": betas}
    return merged(request, {"additionalModelRequestFields": patch})
