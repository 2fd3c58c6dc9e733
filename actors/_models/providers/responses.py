"""OpenAI's Responses API, at OpenAI and at Azure."""

import json
from collections.abc import Iterator
from typing import Any

from openai import AsyncOpenAI
from strands.models.openai_responses import OpenAIResponsesModel
from strands.types.content import Messages
from strands.types.tools import ToolSpec

from . import content, openai_sdk
from .http import Body, HttpModel
from .request import Json, Quirk, Request
from .responses_reader import PROVIDER, ResponsesReader
from .schemas import plain_root

_ENCRYPTED = "reasoning.encrypted_content"
_BREAKPOINT = "prompt_cache_breakpoint"


class ResponsesModel(HttpModel, OpenAIResponsesModel):
    """Stores nothing at the provider, so reasoning travels with the conversation, encrypted."""

    OVERFLOW_MESSAGES = openai_sdk.OVERFLOW_MESSAGES

    def __init__(self, client: AsyncOpenAI, model_id: str) -> None:
        super().__init__(client=client, model_id=model_id)
        self._create = client.responses.with_streaming_response.create

    @property
    def takes_cache_marks(self) -> bool:
        """From GPT-5.6, a write to the cache is charged for, and a request can say where."""
        by_strands = self.needs_strands({})
        return self.model_info.capabilities.prompt_caching == "cache_points" and not by_strands

    def fields(self) -> Json:
        return self.declared(
            temperature="temperature",
            reasoning_effort="reasoning.effort",
            max_output_tokens="max_output_tokens",
        )

    def quirks(self) -> list[Quirk]:
        return [
            # This conversation's reasoning was encrypted for another account, or cut from its turn.
            Quirk(r"not be (verified|decrypted)|required following", _no_replay, lasting=False),
            Quirk(r"prompt_cache_(breakpoint|options)", _unmarked),
            Quirk(r"encrypted", lambda request: _not_encrypted(_no_replay(request))),
            Quirk(r"reasoning", _no_replay),
        ]

    def needs_strands(self, extras: Json) -> bool:
        return bool(self.config.get("stateful") or self.config.get("cache_config"))

    def request(
        self, messages: Messages, tools: list[ToolSpec], system: str | None, extras: Json
    ) -> Request:
        model, params = self.config["model_id"], self.config.get("params") or {}
        arguments = {"model": model, **params, "stream": True, "store": False}
        system = content.system_text(system, extras)
        if self.takes_cache_marks:
            # Some of these models put `instructions` after the input, where nothing is cached.
            developer = [{"role": "developer", "content": [{"text": system}]}] * bool(system)
            lasting = max((n for n, m in enumerate(messages, 1) if content.is_marked(m)), default=0)
            explicit = bool(lasting or extras.get("dynamic_trailing_blocks"))
            if explicit:
                arguments.setdefault("prompt_cache_options", {"mode": "explicit"})
            # A cached prefix is found only at a breakpoint, so the earlier ones stay.
            marked = (len(developer) + lasting) * explicit
            arguments["input"] = [
                item
                for position, message in enumerate([*developer, *messages])
                for item in _with_breakpoint(_items(message, model), position < marked)
            ]
        else:
            arguments["input"] = [item for message in messages for item in _items(message, model)]
            arguments |= {"instructions": system} if system else {}
        if tools:
            arguments["tools"] = [*params.get("tools", ()), *map(_tool, tools)]
            arguments |= _tool_choice(extras.get("tool_choice"))
        request = Request.of(arguments, params, self.fields())
        if request.declared.get("include", ()) is None:
            return request.changed(include=None)
        included = dict.fromkeys([*request.body.get("include", ()), _ENCRYPTED])
        return request.changed(include=list(included))

    def post(self, request: Request) -> Body:
        return openai_sdk.post(self._create, request)

    def reader(self, request: Request) -> ResponsesReader:
        return ResponsesReader(request)


class AzureModel(ResponsesModel):
    """The same protocol, under another provider's name and prices."""


def _tool(spec: ToolSpec) -> Json:
    return {
        "type": "function",
        "name": spec["name"],
        "description": spec.get("description", ""),
        "parameters": plain_root(spec["inputSchema"]["json"]),
        # Unless told so, the API makes the schema strict, and the model fills in every option.
        "strict": False,
    }


def _tool_choice(choice: Json | None) -> Json:
    match choice:
        case {"tool": {"name": name}}:
            return {"tool_choice": {"type": "function", "name": name}}
        case {"any": _}:
            return {"tool_choice": "required"}
    return {}


def _items(message: Any, model: str) -> list[Json]:
    blocks = content.blocks_of(message)
    if message["role"] == "assistant":
        items = list(_written(blocks, model))
        # The API rejects reasoning that nothing follows. A server may have sent it last, so
        # trailing reasoning is moved to the front.
        end = max((n + 1 for n, i in enumerate(items) if i.get("type") != "reasoning"), default=0)
        return items[end:] + items[:end] if end else []
    results = [_result(block["toolResult"]) for block in blocks if "toolResult" in block]
    parts = [_part(block) for block in blocks if "toolResult" not in block]
    return [*results, {"role": message["role"], "content": parts}] if parts else results


def _with_breakpoint(items: list[Json], wanted: bool) -> list[Json]:
    """Put a cache breakpoint on a message's last part. The model's own items cannot have one."""
    last = items[-1] if items and wanted else {}
    if isinstance(output := last.get("output"), str):
        last["output"] = [{"type": "input_text", "text": output}]
    if (
        isinstance(parts := last.get("output") or last.get("content"), list)
        and "summary" not in last
    ):
        parts[-1][_BREAKPOINT] = {"mode": "explicit"}
    return items


def _unmarked(request: Request) -> Request:
    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items() if key != _BREAKPOINT}
        return list(map(plain, value)) if isinstance(value, list) else value

    return request.changed(input=plain(request.body["input"]), prompt_cache_options=None)


def _written(blocks: list[Json], model: str) -> Iterator[Json]:
    for block in blocks:
        if (text := content.text_of(block)) is not None:
            phase = {"phase": block["phase"]} if block.get("phase") else {}
            if text:
                yield {"type": "message", "role": "assistant", "content": text, **phase}
        elif use := block.get("toolUse"):
            call = {"call_id": use["toolUseId"], "name": use["name"]}
            arguments = json.dumps(use["input"], ensure_ascii=False)
            yield {"type": "function_call", **call, "arguments": arguments}
        elif "reasoningContent" not in block:
            raise content.unsupported(block, "The Responses API")
        elif data := content.reasoning_data(block, PROVIDER, model):
            yield {"type": "reasoning", "summary": [], **data}


def _result(result: Json) -> Json:
    text, attached = content.split_text(result["content"])
    output = list(map(_part, result["content"])) if attached else text
    return {"type": "function_call_output", "call_id": result["toolUseId"], "output": output}


def _part(block: Json) -> Json:
    if (text := content.text_of(block)) is not None:
        return {"type": "input_text", "text": text}
    if image := block.get("image"):
        detail = image.get("detail") or "auto"
        return {"type": "input_image", "image_url": content.image_url(image), "detail": detail}
    if document := block.get("document"):
        return {"type": "input_file", **content.file_fields(document)}
    raise content.unsupported(block, "The Responses API")


def _no_replay(request: Request) -> Request:
    return request.changed(input=[i for i in request.body["input"] if i.get("type") != "reasoning"])


def _not_encrypted(request: Request) -> Request:
    kept = [name for name in request.body.get("include", ()) if name != _ENCRYPTED]
    return request.changed(include=kept or None)
