"""Chat Completions, which many services speak."""

import time
from collections.abc import Iterator
from typing import ClassVar

from weir.actors.testing import Call, Prompt

from .answers import Breaks, Says, Thinks, Usage, arguments_of, require
from .dialect import (
    Dialect,
    Frames,
    Json,
    Request,
    prompt_of,
    require_plain_root,
    sse,
    texts_of,
    tool_result,
    tool_use,
)
from .media import from_file_fields, from_url

DONE = b"data: [DONE]\n\n"
_OPENING = {"role": "assistant", "content": "", "refusal": None}


class Chat(Dialect):
    reasoning_field: ClassVar[str] = "reasoning"
    called: ClassVar[str] = "tool_calls"
    parts: ClassVar[tuple[str, ...]] = ("text", "image_url", "file")

    def check(self, request: Request) -> None:
        body = request.body
        for tool in body.get("tools") or ():
            require_plain_root(tool["function"].get("parameters", {}))
        self._check_files(body["messages"])
        waiting: set[str] = set()
        end: Json = {"role": "user", "content": ""}
        for message in [*body["messages"], end]:
            if message["role"] == "tool":
                require(message["tool_call_id"] in waiting, "a tool message must answer a call")
                waiting.remove(message["tool_call_id"])
                continue
            require(not waiting, "'tool_calls' must be followed by a tool message for each")
            require(message.keys() & {"content", "tool_calls"}, "content or tool_calls must be set")
            ids = [call.get("id") for call in message.get("tool_calls") or ()]
            waiting = set(ids)
            require(all(ids) and len(ids) == len(waiting), "each call needs an id of its own")

    def _check_files(self, messages: list[Json]) -> None:
        self.files = []
        for message in (m for m in messages if isinstance(m.get("content"), list)):
            for part in (part for part in message["content"] if part["type"] != "text"):
                require(part["type"] in self.parts, f"unknown variant `{part['type']}`")
                require(message["role"] == "user", "Image URLs are only allowed for role 'user'")
                url = part.get("image_url", {}).get("url")
                self.files.append(
                    from_url(url, "image/") if url else from_file_fields(part["file"])
                )

    def prompt(self, body: Json) -> Prompt:
        return chat_prompt(body)

    def says(self, says: Says, body: Json) -> Frames:
        head = self._head(body)
        yield chunk(head, _OPENING)
        yield [chunk(head, delta) for delta in self.deltas(says)]
        if says.whole:
            reason = says.reason(
                finished="stop", called=self.called, length="length", filtered="content_filter"
            )
            yield chunk(head, {}, reason)
            if says.usage and (body.get("stream_options") or {}).get("include_usage"):
                yield sse({**head, "choices": [], "usage": self.usage(says.usage)})
            yield DONE

    def deltas(self, says: Says) -> Iterator[Json]:
        yield from self.thinks(says, "".join(p.text for p in says.parts if isinstance(p, Thinks)))
        for piece in says.pieces("".join(part for part in says.parts if isinstance(part, str))):
            yield {"content": piece}
        for index, call in enumerate(says.calls):
            for fields in self.calls(says, index, f"call_{next(self.ids)}", call):
                yield {"tool_calls": [fields]}

    def thinks(self, says: Says, thought: str) -> list[Json]:
        return [{self.reasoning_field: piece} for piece in says.pieces(thought)]

    def calls(self, says: Says, index: int, id: str, call: Call) -> Iterator[Json]:
        function = {"name": call.tool, "arguments": ""}
        yield {"index": index, "id": id, "type": "function", "function": function}
        for piece in says.pieces(arguments_of(call)):
            yield {"index": index, "function": {"arguments": piece}}

    def usage(self, usage: Usage) -> Json:
        return {
            "prompt_tokens": usage.input,
            "completion_tokens": usage.output,
            "total_tokens": usage.total,
            "prompt_tokens_details": {"cached_tokens": usage.cache_read, "audio_tokens": 0},
            "completion_tokens_details": {"reasoning_tokens": 0, "audio_tokens": 0},
        }

    def breaks(self, error: Breaks, body: Json) -> Frames:
        yield chunk(self._head(body), _OPENING)
        yield sse({"error": {"code": error.code, "message": error.message}})

    def _head(self, body: Json) -> Json:
        """The fields that every chunk of one answer repeats."""
        return {
            "id": f"chatcmpl-{time.time_ns():029x}",
            "object": "chat.completion.chunk",
            "created": int(time.time()),
            "model": body.get("model"),
            "service_tier": "default",
            "system_fingerprint": "fp_simulated0",
            "usage": None,
        }


def chunk(head: Json, delta: Json, finish: str | None = None) -> bytes:
    choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish}
    return sse({**head, "choices": [choice]})


def chat_prompt(body: Json) -> Prompt:
    """Ollama's requests have this shape too."""
    tools = (tool["function"] for tool in body.get("tools") or ())
    return prompt_of(map(_turn, body["messages"]), tools)


def _turn(message: Json) -> tuple[str, list[Json]]:
    if message["role"] == "tool":
        return "user", [tool_result(message.get("tool_call_id", ""), message["content"])]
    if message["role"] == "user" and isinstance(text := message["content"], str):
        # A client joins a request and its notes, such as the pins, into the lines of one string.
        return "user", [{"text": part} for part in text.split("\n", 1) if part]
    uses = [
        tool_use(call.get("id", ""), call["function"]["name"], call["function"]["arguments"])
        for call in message.get("tool_calls") or ()
    ]
    return message["role"], texts_of(message.get("content")) + uses
