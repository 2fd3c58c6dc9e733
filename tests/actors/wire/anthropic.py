"""Anthropic's Messages API."""

import json
import re

from .claude import Claude
from .media import checked
from .script import arguments_of, halves, require, sse

START = {
    "type": "message_start",
    "message": {
        "id": "m",
        "type": "message",
        "role": "assistant",
        "model": "m",
        "content": [],
        "usage": {
            "input_tokens": 30,
            "cache_creation_input_tokens": 10,
            "cache_read_input_tokens": 60,
            "output_tokens": 1,
        },
    },
}


class Anthropic(Claude):
    def check(self, body, headers, path):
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
        require(json.dumps(body).count('"cache_control":') <= 4, "A maximum of 4 cache_control")
        schemas = [tool.get("input_schema", {}) for tool in tools]
        betas = headers.get("anthropic-beta", "").split(",")
        self.check_conversation(_preamble(body), messages, schemas, body.get("thinking"), betas)

    def _check_files(self, blocks):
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

    def as_sent_to_claude(self, body):
        return body.get("tools", []), body.get("system", []), _messages(body)

    def says(self, says, body):
        yield sse(START)
        yield sse({"type": "ping"})
        for index, block in enumerate(self.blocks(says, _preamble(body), _messages(body))):
            start, deltas = _streamed(block)
            yield sse({"type": "content_block_start", "index": index, "content_block": start})
            for delta in deltas:
                yield sse({"type": "content_block_delta", "index": index, "delta": delta})
            yield sse({"type": "content_block_stop", "index": index})
        if says.whole:
            reason = says.reason(
                finished="end_turn", called="tool_use", length="max_tokens", filtered="refusal"
            )
            usage = {"output_tokens": 10, "input_tokens": None}
            yield sse({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage})
            yield sse({"type": "message_stop"})

    def breaks(self, error):
        yield sse(START)
        yield sse({"type": "error", "error": {"type": error.code, "message": error.message}})

    def fails(self, failure):
        kind = failure.code or "invalid_request_error"
        return {"type": "error", "error": {"type": kind, "message": failure.message}}


def _preamble(body):
    return [body.get("system"), body.get("tools") or None]


def _messages(body):
    return [
        {**m, "content": [{"type": "text", "text": m["content"]}]}
        if isinstance(m["content"], str)
        else m
        for m in body["messages"]
    ]


def _streamed(block):
    def deltas(kind, field, text):
        return [{"type": kind, field: piece} for piece in halves(text)]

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
