"""The Responses API, at OpenAI and at Azure."""

import json
from itertools import pairwise

from .media import from_file_fields, from_url
from .script import (
    Aside,
    Dialect,
    Redacted,
    Thinks,
    arguments_of,
    halves,
    require,
    require_plain_root,
    sse,
)

CREATED = {"type": "response.created", "response": {"id": "r"}}
ENCRYPTED = "reasoning.encrypted_content"


class OpenAI(Dialect):
    def check(self, body, headers, path):
        for tool in body.get("tools", ()):
            require_plain_root(tool.get("parameters", {}))
        items = body["input"]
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

    def _check_reasoning(self, item, following, stored):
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

    def _encrypted(self, id):
        return f"{type(self).__name__}:{id}"

    def says(self, says, body):
        yield sse(CREATED)
        output = []
        for part in says.parts:
            item, unfinished, kind, text = self._item(part, body)
            output.append(item)
            yield sse({"type": "response.output_item.added", "item": item | unfinished})
            for piece in halves(text):
                yield sse({"type": f"response.{kind}.delta", "item_id": item["id"], "delta": piece})
            yield sse({"type": "response.output_item.done", "item": item})
        usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
        usage["input_tokens_details"] = {"cached_tokens": 60}
        response = {"id": "r", "output": output, "usage": usage}
        reason = says.reason(
            finished=None, called=None, length="max_output_tokens", filtered="content_filter"
        )
        if says.whole:
            response["incomplete_details"] = reason and {"reason": reason}
            kind = "response.incomplete" if reason else "response.completed"
            yield sse({"type": kind, "response": response})

    def _item(self, part, body):
        """An item, how it looks when it begins, and the kind and text of its deltas."""
        id = f"item_{next(self.ids)}"
        if isinstance(part, Thinks | Redacted):
            text = getattr(part, "text", "")
            summary = [{"type": "summary_text", "text": text}] * bool(text)
            item = {"type": "reasoning", "id": id, "summary": summary}
            if ENCRYPTED in body.get("include", ()):
                item["encrypted_content"] = self._encrypted(id)
            return item, {"summary": [], "encrypted_content": None}, "reasoning_summary_text", text
        if isinstance(part, str):
            item = {"type": "message", "id": id, "role": "assistant"}
            item["phase"] = "commentary" if isinstance(part, Aside) else "final_answer"
            item["content"] = [{"type": "output_text", "text": part}]
            return item, {"content": []}, "output_text", part
        text = _under_strictness(part, body)
        item = {"type": "function_call", "id": id, "call_id": f"call_{id}", "name": part.tool}
        return item | {"arguments": text}, {"arguments": ""}, "function_call_arguments", text

    def breaks(self, error):
        yield sse(CREATED)
        response = {"id": "r", "error": {"code": error.code, "message": error.message}}
        yield sse({"type": "response.failed", "response": response})


class Azure(OpenAI):
    def check(self, body, headers, path):
        v1 = path.partition("?")[0] == "/openai/v1/responses"
        require(v1 or path.startswith("/openai/responses?api-version="), "Resource not found", 404)
        require("api-key" in headers or (v1 and "Authorization" in headers), "Access denied", 401)
        super().check(body, headers, path)


def _under_strictness(call, body):
    """A tool that does not say `strict: false` makes the model fill in every optional argument."""
    for tool in body.get("tools", ()):
        if tool.get("name") == call.tool and tool.get("strict") is not False:
            return json.dumps(dict.fromkeys(tool["parameters"]["properties"], "") | call.arguments)
    return arguments_of(call)
