"""Ollama's chat API."""

import json

from .media import decoded
from .script import Dialect, Redacted, Thinks, arguments_of, halves, require

DEFAULT_WINDOW = 4_096
LARGEST_WINDOW = 131_072
_KEPT = {"anyOf", "type", "items", "description", "enum", "properties", "required"}


def capabilities_of(model):
    return ["completion", "tools"] + ["vision"] * (model != "text-only")


class Ollama(Dialect):
    """It rejects little and drops much, so `seen` holds what reached the model."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def check(self, body, headers, path):
        levels = (True, False, "low", "medium", "high", "max")
        require(body.get("think", True) in levels, "invalid think value")
        messages = list(body["messages"])
        for call in (call for message in messages for call in message.get("tool_calls", ())):
            require(isinstance(call["function"]["arguments"], dict), "cannot unmarshal arguments")
        self.files = [decoded(image) for message in messages for image in message.get("images", ())]
        require(not any(data.startswith(b"%PDF") for data in self.files), "image: unknown format")
        window = min(body.get("options", {}).get("num_ctx", DEFAULT_WINDOW), LARGEST_WINDOW)
        while _tokens(messages) > window:
            require(body.get("truncate", True), "request exceeds the available context size")
            oldest = next((m for m in messages[:-1] if m["role"] != "system"), None)
            if oldest is None:
                break
            messages.remove(oldest)
        tools = {t["function"]["name"]: t["function"]["parameters"] for t in body.get("tools", ())}
        self.seen.append({"messages": messages, "tools": {n: _kept(s) for n, s in tools.items()}})

    def says(self, says, body):
        for part in says.parts:
            if isinstance(part, Thinks):
                yield from (_line(thinking=piece) for piece in halves(part.text))
            elif isinstance(part, str):
                yield from (_line(content=piece) for piece in halves(part))
            elif not isinstance(part, Redacted):
                function = {"name": part.tool, "arguments": json.loads(arguments_of(part))}
                yield _line(tool_calls=[{"id": f"call_{next(self.ids)}", "function": function}])
        if says.whole:
            reason = says.reason(finished="stop", called="stop", length="length", filtered="stop")
            yield _line(
                {"done": True, "done_reason": reason, "prompt_eval_count": 100, "eval_count": 10}
            )

    def breaks(self, error):
        yield _line(content="")
        yield json.dumps({"error": error.message}).encode() + b"\n"

    def fails(self, failure):
        return {"error": failure.message}


def _line(ending=None, **fields):
    message = {"role": "assistant", "content": "", **fields}
    return json.dumps({"message": message, "done": False, **(ending or {})}).encode() + b"\n"


def _tokens(messages):
    text = "".join(message.get("content", "") for message in messages)
    digits = sum(map(str.isdigit, text))
    return digits + (len(text) - digits) // 4


def _kept(schema):
    kept = {key: value for key, value in schema.items() if key in _KEPT}
    if "properties" in kept:
        kept["properties"] = {name: _kept(inner) for name, inner in kept["properties"].items()}
    if "anyOf" in kept:
        kept["anyOf"] = list(map(_kept, kept["anyOf"]))
    return kept
