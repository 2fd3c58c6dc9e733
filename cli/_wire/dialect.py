"""What each provider's protocol has to supply, and what several of them share."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any, ClassVar, TypeAlias

import msgspec

from weir.actors.testing import Prompt

from .answers import Breaks, Fails, Says, require

Json: TypeAlias = dict[str, Any]
Frames: TypeAlias = Iterator[bytes | list[bytes]]
"""A stream's frames. A list has a frame for each token and is paced. A lone frame is not."""

encode = msgspec.json.Encoder().encode
_AN_ERROR = re.compile(r"\w*(Error|Exception): |A person refused")


@dataclass(frozen=True)
class Request:
    """The names of the `headers` are in lower case."""

    path: str
    headers: Mapping[str, str]
    data: bytes
    body: Json


class Dialect(ABC):
    """One service's protocol. An instance remembers the thinking that must come back to it."""

    content_type: ClassVar[str] = "text/event-stream"
    error_codes: ClassVar[Mapping[int, str]] = {429: "rate_limit_exceeded", 500: "server_error"}

    def __init__(self) -> None:
        self.ids = count(1)
        self.files: list[bytes] = []  # the images and documents in the latest request

    @abstractmethod
    def check(self, request: Request) -> None:
        """Raise `Fails` if the real service would reject this request."""

    @abstractmethod
    def prompt(self, body: Json) -> Prompt:
        """What the model is shown, without files and thinking."""

    @abstractmethod
    def says(self, says: Says, body: Json) -> Frames:
        """The frames of an answer."""

    @abstractmethod
    def breaks(self, error: Breaks, body: Json) -> Frames:
        """The frames of a stream that fails."""

    def streams(self, body: Json) -> bool:
        return bool(body.get("stream"))

    def fails(self, failure: Fails) -> object:
        """The body that goes with an error status."""
        kind = {429: "rate_limit_error", 500: "server_error"}.get(failure.status)
        error = {"message": failure.message, "type": kind or "invalid_request_error"}
        return {"error": error | {"param": None, "code": failure.code}}


def require_plain_root(schema: Json) -> None:
    """Reject a tool schema whose root is not a plain object, as both of OpenAI's APIs do."""
    require(
        schema.keys().isdisjoint({"oneOf", "anyOf", "allOf", "enum", "const", "not"}),
        "Invalid schema for function: it must be a plain object at the top level.",
    )


def sse(event: Json) -> bytes:
    if "type" in event:
        return b"event: %s\ndata: %s\n\n" % (event["type"].encode(), encode(event))
    return b"data: %s\n\n" % encode(event)


def texts_of(content: str | list[Json] | None) -> list[Json]:
    """The text blocks of a message, whose content can be one string or a list of parts."""
    if isinstance(content, list):
        return [{"text": part["text"]} for part in content if "text" in part]
    return [{"text": content}] if content else []


def tool_use(id: str, name: str, arguments: str | Json) -> Json:
    given = msgspec.json.decode(arguments or "{}") if isinstance(arguments, str) else arguments
    return {"toolUse": {"toolUseId": id, "name": name, "input": given}}


def tool_result(id: str, content: str | list[Json] | None, failed: bool | None = None) -> Json:
    """A tool result. Only Claude's protocols say if it `failed`, so for others its text decides."""
    texts = texts_of(content) or [{"text": ""}]
    if failed is None:
        failed = bool(_AN_ERROR.match(texts[0]["text"]))
    status = "error" if failed else "success"
    return {"toolResult": {"toolUseId": id, "status": status, "content": texts}}


def prompt_of(turns: Iterable[tuple[str, list[Json]]], tools: Iterable[Json]) -> Prompt:
    """Build a prompt from roles and their blocks. A role's consecutive turns become one message."""
    instructions: list[str] = []
    messages: list[Any] = []
    for role, blocks in turns:
        if role in ("system", "developer"):
            instructions += (block["text"] for block in blocks)
        elif messages and messages[-1]["role"] == role:
            messages[-1]["content"] += blocks
        else:
            messages.append({"role": role, "content": blocks})
    specs: dict[str, Any] = {
        tool["name"]: {
            "name": tool["name"],
            "description": tool.get("description", ""),
            "inputSchema": {"json": tool.get("input_schema") or tool.get("parameters") or {}},
        }
        for tool in tools
    }
    return Prompt("\n".join(instructions), messages, specs)
