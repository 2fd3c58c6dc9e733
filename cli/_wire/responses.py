"""OpenAI's Responses API."""

import time
from collections.abc import Iterator
from itertools import count, pairwise
from typing import Any

import msgspec

from weir.actors.testing import Call, Prompt

from .answers import Aside, Breaks, Part, Says, Usage, arguments_of, require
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

_ENCRYPTED = "reasoning.encrypted_content"
_ECHOED: Json = {
    "background": False,
    "instructions": None,
    "max_output_tokens": None,
    "metadata": {},
    "model": None,
    "parallel_tool_calls": True,
    "previous_response_id": None,
    "reasoning": {"effort": None, "summary": None},
    "service_tier": "default",
    "store": True,
    "temperature": 1.0,
    "text": {"format": {"type": "text"}, "verbosity": "medium"},
    "tool_choice": "auto",
    "tools": [],
    "top_p": 1.0,
    "truncation": "disabled",
    "user": None,
}
"""The fields of a request that its response repeats, with their defaults."""


class Responses(Dialect):
    def check(self, request: Request) -> None:
        body, items = request.body, _items(request.body)
        for tool in body.get("tools") or ():
            require_plain_root(tool.get("parameters") or {})
        require("max_tokens" not in body, "Unknown parameter: 'max_tokens'")
        require("reasoning_effort" not in body, "Unknown parameter: 'reasoning_effort'")
        for item, following in pairwise([*items, {"role": "user"}]):
            if item.get("type") == "reasoning":
                self._check_reasoning(item, following, stored=body.get("store", True))
        self.files = []
        for parts in (item.get("content") or item.get("output") for item in items):
            for part in parts if isinstance(parts, list) else ():
                if part["type"] == "input_image":
                    self.files.append(from_url(part["image_url"], "image/"))
                elif part["type"] == "input_file":
                    self.files.append(from_file_fields(part))
        calls, outputs = (
            {item["call_id"] for item in items if item.get("type") == kind}
            for kind in ("function_call", "function_call_output")
        )
        require(calls <= outputs, "No tool output found for function call")
        require(outputs <= calls, "No tool call found for function call output")

    def _check_reasoning(self, item: Json, following: Json, stored: bool) -> None:
        require("summary" in item, "Missing required parameter: 'summary'")
        require(stored or "encrypted_content" in item, f"Item '{item['id']}' not found", 404)
        require(
            item.get("encrypted_content") in (None, self._encrypted(item["id"])),
            f"The encrypted content for item {item['id']} could not be verified.",
            code="invalid_encrypted_content",
        )
        require(
            following.get("role") != "user" and following.get("type") != "function_call_output",
            "Item of type 'reasoning' was provided without its required following item.",
        )

    def _encrypted(self, id: str) -> str:
        return f"{type(self).__name__}:{id}"

    def prompt(self, body: Json) -> Prompt:
        turns = [("system", texts_of(body.get("instructions"))), *_turns(_items(body))]
        return prompt_of(turns, (tool for tool in body.get("tools") or () if "name" in tool))

    def says(self, says: Says, body: Json) -> Frames:
        stream = _Stream(body)
        yield from stream.opening()
        for part in says.parts:
            yield from self._write(stream, part, says, body)
        if says.whole:
            reason = says.reason(
                finished="", called="", length="max_output_tokens", filtered="content_filter"
            )
            details = {"reason": reason} if reason else None
            status = "incomplete" if reason else "completed"
            yield stream.closing(status, usage=_usage(says.usage), incomplete_details=details)

    def _write(self, stream: "_Stream", part: Part, says: Says, body: Json) -> Frames:
        number = next(self.ids)
        if isinstance(part, str):
            phase = "commentary" if isinstance(part, Aside) else "final_answer"
            return stream.message(f"msg_{number:050x}", phase, says.pieces(part))
        if isinstance(part, Call):
            pieces = says.pieces(_under_strictness(part, body))
            return stream.call(f"fc_{number:050x}", f"call_{number}", part.tool, pieces)
        id = f"rs_{number:050x}"
        encrypted = self._encrypted(id) if _ENCRYPTED in (body.get("include") or ()) else None
        return stream.reasoning(id, encrypted, says.pieces(part.text))

    def breaks(self, error: Breaks, body: Json) -> Frames:
        stream = _Stream(body)
        yield from stream.opening()
        yield stream.closing("failed", error={"code": error.code, "message": error.message})


class _Stream:
    """The events of one response, which are numbered."""

    def __init__(self, body: Json) -> None:
        self._numbers = count()
        self._output: list[Json] = []
        self._response = {
            "id": f"resp_{time.time_ns():050x}",
            "object": "response",
            "created_at": int(time.time()),
            "status": "in_progress",
            "error": None,
            "incomplete_details": None,
            "output": self._output,
            "usage": None,
            **{name: body.get(name, default) for name, default in _ECHOED.items()},
        }

    def opening(self) -> Frames:
        yield self._event("created", response=self._response)
        yield self._event("in_progress", response=self._response)

    def closing(self, status: str, **fields: Any) -> bytes:
        return self._event(status, response={**self._response, "status": status, **fields})

    def message(self, id: str, phase: str, pieces: list[str]) -> Frames:
        item = {"id": id, "type": "message", "role": "assistant", "phase": phase}
        at, text = self._place(id, content_index=0), "".join(pieces)
        part = {"type": "output_text", "annotations": [], "logprobs": [], "text": text}
        yield self._added({**item, "status": "in_progress", "content": []})
        yield self._event("content_part.added", **at, part={**part, "text": ""})
        yield self._deltas("output_text", {**at, "logprobs": []}, pieces)
        yield self._event("output_text.done", **at, text=text, logprobs=[])
        yield self._event("content_part.done", **at, part=part)
        yield self._done({**item, "status": "completed", "content": [part]})

    def call(self, id: str, call_id: str, name: str, pieces: list[str]) -> Frames:
        item = {"id": id, "type": "function_call", "call_id": call_id, "name": name}
        at, arguments = self._place(id), "".join(pieces)
        yield self._added({**item, "status": "in_progress", "arguments": ""})
        yield self._deltas("function_call_arguments", at, pieces)
        yield self._event("function_call_arguments.done", **at, name=name, arguments=arguments)
        yield self._done({**item, "status": "completed", "arguments": arguments})

    def reasoning(self, id: str, encrypted: str | None, pieces: list[str]) -> Frames:
        item, at = {"id": id, "type": "reasoning"}, self._place(id, summary_index=0)
        part = {"type": "summary_text", "text": "".join(pieces)}
        yield self._added({**item, "summary": [], "encrypted_content": None})
        if pieces:
            yield self._event("reasoning_summary_part.added", **at, part={**part, "text": ""})
            yield self._deltas("reasoning_summary_text", at, pieces)
            yield self._event("reasoning_summary_text.done", **at, text=part["text"])
            yield self._event("reasoning_summary_part.done", **at, part=part)
        hidden = {"encrypted_content": encrypted} if encrypted else {}
        yield self._done({**item, "summary": [part] if pieces else [], **hidden})

    def _place(self, id: str, **within: int) -> Json:
        return {"item_id": id, "output_index": len(self._output), **within}

    def _added(self, item: Json) -> bytes:
        return self._event("output_item.added", output_index=len(self._output), item=item)

    def _done(self, item: Json) -> bytes:
        self._output.append(item)
        return self._event("output_item.done", output_index=len(self._output) - 1, item=item)

    def _deltas(self, kind: str, at: Json, pieces: list[str]) -> list[bytes]:
        fields = {"type": f"response.{kind}.delta", **at, "obfuscation": "simulated000"}
        return [sse({**fields, "sequence_number": next(self._numbers), "delta": p}) for p in pieces]

    def _event(self, kind: str, /, **fields: Any) -> bytes:
        return sse({"type": f"response.{kind}", "sequence_number": next(self._numbers), **fields})


def _items(body: Json) -> list[Json]:
    given = body["input"]
    return [{"role": "user", "content": given}] if isinstance(given, str) else given


def _turns(items: list[Json]) -> Iterator[tuple[str, list[Json]]]:
    for item in items:
        match item.get("type", "message"):
            case "message":
                yield item["role"], texts_of(item["content"])
            case "function_call":
                yield "assistant", [tool_use(item["call_id"], item["name"], item["arguments"])]
            case "function_call_output":
                yield "user", [tool_result(item["call_id"], item["output"])]


def _usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.input,
        "input_tokens_details": {"cached_tokens": usage.cache_read},
        "output_tokens": usage.output,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": usage.total,
    }


def _under_strictness(call: Call, body: Json) -> str:
    """A tool that does not say `strict: false` makes the model fill in every optional argument."""
    arguments = arguments_of(call)
    for tool in body.get("tools") or ():
        if tool.get("name") == call.tool and tool.get("strict") is not False:
            blanks = dict.fromkeys(tool["parameters"].get("properties", ()), "")
            return arguments_of(Call(call.tool, blanks | msgspec.json.decode(arguments)))
    return arguments
