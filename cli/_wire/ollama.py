"""Ollama's chat API."""

from collections.abc import Iterable
from datetime import UTC, datetime

import msgspec

from weir.actors.testing import Call, Prompt

from .answers import Breaks, Fails, Says, Thinks, arguments_of, require
from .chat import chat_prompt
from .dialect import Dialect, Frames, Json, Request, encode
from .media import decoded

DEFAULT_WINDOW = 4_096
LARGEST_WINDOW = 131_072


class Ollama(Dialect):
    """Ollama rejects few requests, but silently drops the messages that overflow its window."""

    content_type = "application/x-ndjson"

    def check(self, request: Request) -> None:
        body, levels = request.body, (True, False, "low", "medium", "high", "max")
        require(body.get("think", True) in levels, "invalid think value")
        messages = body["messages"]
        for call in (call for message in messages for call in message.get("tool_calls", ())):
            require(isinstance(call["function"]["arguments"], dict), "cannot unmarshal arguments")
        self.files = [decoded(image) for message in messages for image in message.get("images", ())]
        require(not any(data.startswith(b"%PDF") for data in self.files), "image: unknown format")
        fits = body.get("truncate", True) or _tokens(messages) <= _window(body)
        require(fits, "request exceeds the available context size")

    def streams(self, body: Json) -> bool:
        return bool(body.get("stream", True))

    def prompt(self, body: Json) -> Prompt:
        """The prompt that fits the window.

        Tool schemas stay whole, though Ollama drops parts of them, because the simulated models
        cannot make up for that by reading descriptions.
        """
        return chat_prompt({**body, "messages": within_window(body)})

    def says(self, says: Says, body: Json) -> Frames:
        head = {"model": body["model"], "created_at": datetime.now(UTC)}
        for part in says.parts:
            if isinstance(part, Thinks):
                yield [_line(head, thinking=piece) for piece in says.pieces(part.text)]
            elif isinstance(part, str):
                yield [_line(head, content=piece) for piece in says.pieces(part)]
            elif isinstance(part, Call):
                # A call is sent whole, once the last of its tokens has been written.
                yield [b""] * len(says.pieces(arguments_of(part)))
                call = {"id": f"call_{next(self.ids)}", "function": _function(part)}
                yield _line(head, tool_calls=[call])
        if says.whole:
            reason = says.reason(finished="stop", called="stop", length="length", filtered="stop")
            counts = {"prompt_eval_count": says.usage.input, "eval_count": says.usage.output}
            yield _line({**head, "done": True, "done_reason": reason, **counts})

    def breaks(self, error: Breaks, body: Json) -> Frames:
        yield _line({"model": body["model"]})
        yield encode({"error": error.message}) + b"\n"

    def fails(self, failure: Fails) -> object:
        return {"error": failure.message}


def within_window(body: Json) -> list[Json]:
    """The messages that reach the model. The oldest go, with no error, until the rest fit."""
    messages = list(body["messages"])
    for oldest in [message for message in messages[:-1] if message["role"] != "system"]:
        if _tokens(messages) <= _window(body):
            break
        messages.remove(oldest)
    return messages


def _window(body: Json) -> int:
    return int(min(body.get("options", {}).get("num_ctx", DEFAULT_WINDOW), LARGEST_WINDOW))


def _tokens(messages: Iterable[Json]) -> int:
    text = "".join(message.get("content", "") for message in messages)
    digits = sum(map(text.count, "0123456789"))
    return digits + (len(text) - digits) // 4


def _function(call: Call) -> Json:
    try:
        return {"name": call.tool, "arguments": msgspec.json.decode(arguments_of(call))}
    except msgspec.DecodeError as error:
        raise Fails(500, f"error parsing tool call: {error}") from None


def _line(head: Json, **fields: object) -> bytes:
    message = {"role": "assistant", "content": "", **fields}
    return encode({"message": message, "done": False, **head}) + b"\n"
