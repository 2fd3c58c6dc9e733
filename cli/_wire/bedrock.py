"""Bedrock's Converse API, in AWS's binary event stream."""

import re
import struct
import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping
from functools import cache
from itertools import pairwise
from typing import ClassVar

from .answers import Breaks, Fails, Says, arguments_of, require
from .claude import Claude
from .dialect import Frames, Json, Request, encode
from .media import checked


class Bedrock(Claude):
    content_type = "application/vnd.amazon.eventstream"
    error_codes: ClassVar[Mapping[int, str]] = {
        429: "ThrottlingException",
        500: "InternalServerException",
    }

    def check(self, request: Request) -> None:
        body, path, marks = request.body, request.path, request.data.count(b'"cachePoint":')
        tools = [tool["toolSpec"] for tool in _tools(body)]
        messages = _messages(body)
        uses = [b for m in messages for b in m["content"] if b["type"] == "tool_use"]
        for named in [*tools, *uses]:
            require(re.fullmatch(r"[\w-]{1,64}", named["name"], re.ASCII), "name: bad pattern")
        for use in uses:
            require(re.fullmatch(r"[\w.:-]{1,64}", use["id"], re.ASCII), "toolUseId: bad pattern")
        for tool in tools:
            require(tool.get("description", "-"), "description: must have length of at least 1")
        require(tools or not uses, "The toolConfig field must be defined when using toolUse")
        if marks and not re.search("claude-[a-z]+-[4-9]|nova", path):
            message = (
                "You invoked an unsupported model or your request did not allow prompt caching"
            )
            raise Fails(403, message, "AccessDeniedException")
        require(marks <= 4, "A maximum of 4 cache points")
        extra = body.get("additionalModelRequestFields", {})
        schemas = [tool["inputSchema"]["json"] for tool in tools]
        thinking, betas = extra.get("thinking"), extra.get("anthropic_beta", ())
        try:
            self._check_files(messages, path)
            self.check_conversation(_preamble(body), messages, schemas, thinking, betas)
        except Fails as rejection:
            raise Fails(400, rejection.message, "ValidationException") from None

    def _check_files(self, messages: list[Json], path: str) -> None:
        self.files, names = [], []
        for message in messages:
            kinds = {block["type"] for block in message["content"]}
            require("document" not in kinds or "text" in kinds, "A document needs a text block")
            require(message["role"] == "user" or not kinds & {"image", "document"}, "user only")
            for block in message["content"]:
                for part in [block, *block.get("content", ())]:
                    if image := part.get("image"):
                        allowed = part is block or re.search("claude|nova", path)
                        require(allowed, "This model doesn't support the image field in toolResult")
                        kind, data = f"image/{image['format']}", image["source"]["bytes"]
                        self.files.append(checked(kind, data, 3_750_000))
                    elif document := part.get("document"):
                        names.append(document["name"])
                        kind, data = (
                            f"application/{document['format']}",
                            document["source"]["bytes"],
                        )
                        self.files.append(checked(kind, data, 4_500_000))
        for name in names:
            plain = re.fullmatch(r"[A-Za-z0-9()\[\] -]{1,200}", name) and "  " not in name
            require(plain, "The document file name can only contain alphanumeric characters")
        require(len(set(names)) == len(names), "Messages can't contain duplicate document names")
        require(len(names) <= 5, "You can't include more than 5 documents in a request")
        require(len(self.files) - len(names) <= 20, "too many images: over 20")

    def as_sent_to_claude(self, body: Json) -> tuple[list[Json], list[Json], list[Json]]:
        messages = [{**m, "content": _marked(m["content"])} for m in body["messages"]]
        tools = body.get("toolConfig", {}).get("tools", [])
        return _marked(tools), _marked(body.get("system", [])), messages

    def streams(self, body: Json) -> bool:
        return True  # the path says so

    def says(self, says: Says, body: Json) -> Frames:
        yield frame("messageStart", {"role": "assistant"})
        for index, block in enumerate(self.blocks(says, _preamble(body), _messages(body))):
            at = {"contentBlockIndex": index}
            if block["type"] == "tool_use":
                use = {"toolUseId": block["id"], "name": block["name"]}
                yield frame("contentBlockStart", {"start": {"toolUse": use}, **at})
            yield [frame("contentBlockDelta", {"delta": d, **at}) for d in _deltas(says, block)]
            yield frame("contentBlockStop", at)
        if says.whole:
            reason = says.reason(
                finished="end_turn",
                called="tool_use",
                length="max_tokens",
                filtered="content_filtered",
            )
            used = says.usage
            usage = {
                "inputTokens": used.input,
                "outputTokens": used.output,
                "totalTokens": used.total,
            }
            yield frame("messageStop", {"stopReason": reason})
            yield frame("metadata", {"usage": usage, "metrics": {"latencyMs": 1}})

    def breaks(self, error: Breaks, body: Json) -> Frames:
        yield frame("messageStart", {"role": "assistant"})
        yield frame(str(error.code), {"message": error.message}, kind="exception")

    def fails(self, failure: Fails) -> object:
        return {"message": failure.message}


def frame(name: str, body: Json, kind: str = "event") -> bytes:
    headers, payload = _headers(name, kind), encode(body)
    data = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    data += struct.pack(">I", zlib.crc32(data)) + headers + payload
    return data + struct.pack(">I", zlib.crc32(data))


@cache
def _headers(name: str, kind: str) -> bytes:
    fields = {f":{kind}-type": name, ":message-type": kind, ":content-type": "application/json"}
    return b"".join(
        struct.pack("B", len(key)) + key.encode() + struct.pack(">BH", 7, len(text)) + text.encode()
        for key, text in fields.items()
    )


def _deltas(says: Says, block: Json) -> list[Json]:
    match block:
        case {"type": "text", "text": text}:
            return [{"text": piece} for piece in says.pieces(text)]
        case {"type": "thinking", "thinking": text, "signature": signature}:
            pieces = [*({"text": piece} for piece in says.pieces(text)), {"signature": signature}]
            return [{"reasoningContent": piece} for piece in pieces]
        case {"type": "redacted_thinking", "data": data}:
            return [{"reasoningContent": {"redactedContent": b64encode(data.encode()).decode()}}]
    return [{"toolUse": {"input": piece}} for piece in says.pieces(arguments_of(block["call"]))]


def _uncached(blocks: Iterable[Json]) -> list[Json]:
    return [block for block in blocks if "cachePoint" not in block]


def _marked(blocks: list[Json]) -> list[Json]:
    pairs = pairwise([*blocks, {}])
    mark = {"cache_control": {"type": "ephemeral"}}
    return [
        _block(b) | (mark if "cachePoint" in c else {}) for b, c in pairs if "cachePoint" not in b
    ]


def _tools(body: Json) -> list[Json]:
    return _uncached(body.get("toolConfig", {}).get("tools", ()))


def _preamble(body: Json) -> object:
    return [_uncached(body.get("system", ())), _tools(body)]


def _messages(body: Json) -> list[Json]:
    return [{**m, "content": list(map(_block, _uncached(m["content"])))} for m in body["messages"]]


def _block(block: Json) -> Json:
    """Convert a Converse block to Anthropic's shape."""
    match block:
        case {"toolSpec": spec}:
            named = {key: value for key, value in spec.items() if key != "inputSchema"}
            return {**named, "input_schema": spec["inputSchema"]["json"]}
        case {"toolUse": {"toolUseId": id, "name": name, "input": arguments}}:
            return {"type": "tool_use", "id": id, "name": name, "input": arguments}
        case {"toolResult": {"toolUseId": id, "content": content} as result}:
            failed, parts = result.get("status") == "error", list(map(_block, content))
            return {"type": "tool_result", "tool_use_id": id, "is_error": failed, "content": parts}
        case {"reasoningContent": {"redactedContent": data}}:
            return {"type": "redacted_thinking", "data": b64decode(data).decode()}
        case {"reasoningContent": {"reasoningText": {"text": text} as thought}}:
            return {"type": "thinking", "thinking": text, "signature": thought.get("signature")}
    return {"type": next(iter(block)), **block}
