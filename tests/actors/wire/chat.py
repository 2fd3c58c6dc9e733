"""Chat Completions, as each of several services speaks it."""

from itertools import takewhile

from .media import from_file_fields, from_url
from .script import Dialect, Thinks, arguments_of, halves, require, require_plain_root, sse

DONE = b"data: [DONE]\n\n"
_SKIP = "skip_thought_signature_validator"


def chunk(delta, finish=None, **fields):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return sse({"id": "c", "choices": [choice], **fields})


class Chat(Dialect):
    reasoning_field = "reasoning"
    called = "tool_calls"
    output_tokens = 10
    parts = ("text", "image_url", "file")

    def check(self, body, headers, path):
        for tool in body.get("tools", ()):
            require_plain_root(tool["function"].get("parameters", {}))
        self._check_files(body["messages"])
        waiting = set()
        for message in [*body["messages"], {"role": "user", "content": ""}]:
            if message["role"] == "tool":
                require(message["tool_call_id"] in waiting, "a tool message must answer a call")
                waiting.remove(message["tool_call_id"])
                continue
            require(not waiting, "'tool_calls' must be followed by a tool message for each")
            require(message.keys() & {"content", "tool_calls"}, "content or tool_calls must be set")
            ids = [call.get("id") for call in message.get("tool_calls", ())]
            waiting = set(ids)
            require(all(ids) and len(ids) == len(waiting), "each call needs an id of its own")
            if message["role"] == "assistant":
                self.check_reply(message)

    def _check_files(self, messages):
        self.files = []
        for message in (m for m in messages if isinstance(m.get("content"), list)):
            for part in (part for part in message["content"] if part["type"] != "text"):
                require(part["type"] in self.parts, f"unknown variant `{part['type']}`")
                require(message["role"] == "user", "Image URLs are only allowed for role 'user'")
                url = part.get("image_url", {}).get("url")
                self.files.append(
                    from_url(url, "image/") if url else from_file_fields(part["file"])
                )

    def check_reply(self, reply):
        pass

    def says(self, says, body):
        ids = [f"call_{next(self.ids)}" for _ in says.calls]
        thought = "".join(part.text for part in says.parts if isinstance(part, Thinks))
        self.owed |= dict.fromkeys(ids, thought)
        yield chunk({"role": "assistant", "content": ""})
        yield from self.thinks(thought)
        for piece in halves("".join(part for part in says.parts if isinstance(part, str))):
            yield chunk({"content": piece})
        for index, (id, call) in enumerate(zip(ids, says.calls, strict=True)):
            yield from (chunk({"tool_calls": [piece]}) for piece in self.calls(index, id, call))
        if says.whole:
            reason = says.reason(
                finished="stop", called=self.called, length="length", filtered="content_filter"
            )
            yield chunk({}, reason)
            if says.usage and body.get("stream_options", {}).get("include_usage"):
                usage = {"prompt_tokens": 100, "completion_tokens": self.output_tokens}
                usage |= {"total_tokens": 110, "prompt_tokens_details": {"cached_tokens": 60}}
                yield sse({"id": "c", "choices": [], "usage": usage})
            yield DONE

    def thinks(self, thought):
        return [chunk({self.reasoning_field: piece}) for piece in halves(thought)]

    def calls(self, index, id, call):
        yield {"index": index, "id": id, "type": "function", "function": {"name": call.tool}}
        for piece in halves(arguments_of(call)):
            yield {"index": index, "function": {"arguments": piece}}

    def breaks(self, error):
        yield chunk({"role": "assistant", "content": ""})
        yield sse({"error": {"code": error.code, "message": error.message}})

    def thought_behind(self, reply):
        return self.owed.get(reply.get("tool_calls", [{}])[0].get("id"), "")


class VLLM(Chat):
    parts = ("text", "image_url")

    def check(self, body, headers, path):
        require(body.get("tools") != [], "`tools` must not be an empty array")
        super().check(body, headers, path)


class OpenAI(Chat):
    """With a reasoning model."""

    def check(self, body, headers, path):
        require(
            "max_tokens" not in body,
            "Unsupported parameter: 'max_tokens' is not supported with this model. "
            "Use 'max_completion_tokens' instead.",
        )
        require(
            not body.get("tools") or body.get("reasoning_effort") == "none",
            "Function tools with reasoning_effort are not supported for this model.",
        )
        super().check(body, headers, path)


class DeepSeek(Chat):
    reasoning_field = "reasoning_content"
    parts = ("text",)

    def check_reply(self, reply):
        require(
            "tool_calls" not in reply or isinstance(reply.get("reasoning_content"), str),
            "The `reasoning_content` in the thinking mode must be passed back to the API.",
        )


class Groq(Chat):
    parts = ("text", "image_url")

    def check_reply(self, reply):
        for name in reply.keys() - {"role", "content", "tool_calls", "reasoning"}:
            require(False, f"for 'role:assistant': property '{name}' is unsupported")

    def breaks(self, error):
        fields = {"message": error.message, "type": "invalid_request_error", "code": error.code}
        yield b"event: error\n" + sse({"error": fields | {"status_code": 400}})


class OpenRouter(Chat):
    """In front of Gemini, whose own error it quotes."""

    def check(self, body, headers, path):
        super().check(body, headers, path)
        for reply in _calling_in_this_turn(body):
            details = reply.get("reasoning_details")
            require(details, "Function call is missing a thought_signature in functionCall parts")
            whole = [_detail(text=self.thought_behind(reply), signature="signed"), _ENCRYPTED]
            require(details == whole or details[0].get("data") == _SKIP, "Corrupted signature.")

    def fails(self, failure):
        raw = f"Gemini models require OpenRouter reasoning details. Upstream: {failure.message}"
        error = {"message": "Provider returned error", "code": failure.status}
        return {"error": error | {"metadata": {"raw": raw}}}

    def thinks(self, thought):
        yield b": OPENROUTER PROCESSING\n\n"
        for piece in halves(thought):
            yield chunk({"reasoning": piece, "reasoning_details": [_detail(text=piece)]})
        if thought:
            yield chunk({"reasoning_details": [_detail(signature="signed"), _ENCRYPTED]})

    def breaks(self, error):
        yield chunk({"content": ""}, "error", error={"code": error.code, "message": error.message})


_ENCRYPTED = {"type": "reasoning.encrypted", "data": "opaque", "index": 0}


def _detail(**fields):
    return {"type": "reasoning.text", "format": "unknown", "index": 0, **fields}


class Gemini(Chat):
    """Its calls come whole and share an index, and its thinking shows only in the total."""

    called = "stop"
    output_tokens = 3

    def check(self, body, headers, path):
        super().check(body, headers, path)
        for reply in _calling_in_this_turn(body):
            call = reply["tool_calls"][0]
            signature = call.get("extra_content", {}).get("google", {}).get("thought_signature")
            require(signature, "Function call is missing a thought_signature in functionCall parts")
            require(signature in (_signature(call["id"]), _SKIP), "Corrupted thought signature.")

    def thinks(self, thought):
        return []

    def calls(self, index, id, call):
        signed = {"extra_content": {"google": {"thought_signature": _signature(id)}}}
        function = {"name": call.tool, "arguments": arguments_of(call)}
        yield {"index": 0, "id": id, "function": function, **({} if index else signed)}

    def fails(self, failure):
        return [{"error": {"code": failure.status, "message": failure.message}}]


def _signature(id):
    return f"signature of {id}"


def _calling_in_this_turn(body):
    turn = takewhile(lambda message: message["role"] != "user", reversed(body["messages"]))
    return [message for message in turn if "tool_calls" in message]
