"""Anthropic's Messages API."""

import re
import time
from collections.abc import Mapping
from typing import ClassVar

from .answers import Breaks, Fails, Says, Usage, arguments_of, require
from .claude import Claude
from .dialect import Frames, Json, Request, sse
from .media import checked


class Anthropic(Claude):
    error_codes: ClassVar[Mapping[int, str]] = {429: "rate_limit_error", 500: "api_error"}

    def check(self, request: Request) -> None:
        body, headers = request.body, request.headers
        tools, messages = body.get("tools", ()), _messages(body)
        blocks = [(m["role"], block) for m in messages for block in m["content"]]
        require(body.get("max_tokens"), "max_tokens: Field required")
        if headers.get("anthropic-version", "") >= "2026-10-21":
            for name in ("temperature", "top_p", "top_k"):
                require(name not in body, f"{name}: Extra inputs are not permitted")
            for role, block in blocks:
                require((role, block["type"]) != ("assistant", "document"), "no document here")
        self._check_files(blocks)
        ids = [block["id"] for _, block in blocks if block["type"] == "tool_use"]
        for name in [*ids, *(tool["name"] for tool in tools)]:
            require(re.fullmatch(r"[\w-]+", name, re.ASCII), "String should match pattern")
        require(len(ids) == len(set(ids)), "`tool_use` ids must be unique")
        require(request.data.count(b'"cache_control":') <= 4, "A maximum of 4 cache_control")
        schemas = [tool.get("input_schema", {}) for tool in tools]
        betas = headers.get("anthropic-beta", "").split(",")
        self.check_conversation(_preamble(body), messages, schemas, body.get("thinking"), betas)

    def _check_files(self, blocks: list[tuple[str, Json]]) -> None:
        self.files = []
        for role, block in blocks:
            for part in [block, *block.get("content", ())]:
                if part["type"] == "image" or part.get("source", {}).get("type") == "base64":
                    source, is_image = part["source"], part["type"] == "image"
                    require(role == "user" or not is_image, "no image in an assistant turn")
                    require(source["media_type"].startswith("image/") == is_image, "media_type")
                    most = 5 * 2**20 * 3 // 4 if is_image else None  # 5 MB once it is encoded
                    self.files.append(checked(source["media_type"], source["data"], most))
        require(len(self.files) <= 100, "too much media: over 100 images and document pages")

    def as_sent_to_claude(self, body: Json) -> tuple[list[Json], list[Json], list[Json]]:
        return body.get("tools", []), _blocks(body.get("system", [])), _messages(body)

    def says(self, says: Says, body: Json) -> Frames:
        yield sse(message_start(body["model"], says.usage))
        yield sse({"type": "ping"})
        for index, block in enumerate(self.blocks(says, _preamble(body), _messages(body))):
            start, deltas = _streamed(says, block)
            yield sse({"type": "content_block_start", "index": index, "content_block": start})
            yield [sse({"type": "content_block_delta", "index": index, "delta": d}) for d in deltas]
            yield sse({"type": "content_block_stop", "index": index})
        if says.whole:
            reason = says.reason(
                finished="end_turn", called="tool_use", length="max_tokens", filtered="refusal"
            )
            delta = {"stop_reason": reason, "stop_sequence": None}
            usage = {"output_tokens": says.usage.output, "input_tokens": None}
            yield sse({"type": "message_delta", "delta": delta, "usage": usage})
            yield sse({"type": "message_stop"})

    def breaks(self, error: Breaks, body: Json) -> Frames:
        yield sse(message_start(body["model"], Usage()))
        yield sse({"type": "error", "error": {"type": error.code, "message": error.message}})

    def fails(self, failure: Fails) -> object:
        kind = failure.code or "invalid_request_error"
        return {"type": "error", "error": {"type": kind, "message": failure.message}}


def message_start(model: str, usage: Usage) -> Json:
    message: Json = {
        "id": f"msg_{time.time_ns():024x}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [],
        "stop_reason": None,
        "stop_sequence": None,
        "usage": {
            "input_tokens": usage.input - usage.cache_read - usage.cache_write,
            "cache_creation_input_tokens": usage.cache_write,
            "cache_read_input_tokens": usage.cache_read,
            "output_tokens": 1,
            "service_tier": "standard",
        },
    }
    return {"type": "message_start", "message": message}


def _preamble(body: Json) -> object:
    return [body.get("system"), body.get("tools") or None]


def _messages(body: Json) -> list[Json]:
    return [{**message, "content": _blocks(message["content"])} for message in body["messages"]]


def _blocks(content: str | list[Json]) -> list[Json]:
    """Text can be given as a plain string, in a tool's result too."""
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [
        {**b, "content": _blocks(b["content"])}
        if b.get("type") == "tool_result" and "content" in b
        else b
        for b in content
    ]


def _streamed(says: Says, block: Json) -> tuple[Json, list[Json]]:
    """How a block looks when it begins, and its deltas."""

    def deltas(kind: str, field: str, text: str) -> list[Json]:
        return [{"type": kind, field: piece} for piece in says.pieces(text)]

    match block:
        case {"type": "text", "text": text}:
            return {**block, "text": ""}, deltas("text_delta", "text", text)
        case {"type": "thinking", "thinking": text, "signature": signature}:
            signed = {"type": "signature_delta", "signature": signature}
            start = {**block, "thinking": "", "signature": ""}
            return start, [*deltas("thinking_delta", "thinking", text), signed]
        case {"call": call, **rest}:
            pieces = deltas("input_json_delta", "partial_json", arguments_of(call))
            return {**rest, "input": {}}, pieces
    return block, []
