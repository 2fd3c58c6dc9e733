"""The services whose protocols differ in some way from those that `--wire` speaks."""

from itertools import takewhile

from weir.cli._wire import chat, ollama
from weir.cli._wire.answers import Thinks, arguments_of, require
from weir.cli._wire.chat import Chat
from weir.cli._wire.dialect import sse
from weir.cli._wire.responses import Responses

_SKIP = "skip_thought_signature_validator"
_ENCRYPTED = {"type": "reasoning.encrypted", "data": "opaque", "index": 0}
_KEPT_BY_OLLAMA = {"anyOf", "type", "items", "description", "enum", "properties", "required"}


def chunk(delta, finish=None, **fields):
    return chat.chunk({"id": "c", **fields}, delta, finish)


class VLLM(Chat):
    parts = ("text", "image_url")

    def check(self, request):
        require(request.body.get("tools") != [], "`tools` must not be an empty array")
        super().check(request)


class OpenAIChat(Chat):
    """With a reasoning model."""

    def check(self, request):
        body = request.body
        require(
            "max_tokens" not in body,
            "Unsupported parameter: 'max_tokens' is not supported with this model. "
            "Use 'max_completion_tokens' instead.",
        )
        require(
            not body.get("tools") or body.get("reasoning_effort") == "none",
            "Function tools with reasoning_effort are not supported for this model.",
        )
        super().check(request)


class DeepSeek(Chat):
    reasoning_field = "reasoning_content"
    parts = ("text",)

    def check(self, request):
        super().check(request)
        for reply in _replies(request.body):
            require(
                "tool_calls" not in reply or isinstance(reply.get("reasoning_content"), str),
                "The `reasoning_content` in the thinking mode must be passed back to the API.",
            )


class Groq(Chat):
    parts = ("text", "image_url")

    def check(self, request):
        super().check(request)
        for reply in _replies(request.body):
            for name in reply.keys() - {"role", "content", "tool_calls", "reasoning"}:
                require(False, f"for 'role:assistant': property '{name}' is unsupported")

    def breaks(self, error, body):
        fields = {"message": error.message, "type": "invalid_request_error", "code": error.code}
        yield b"event: error\n" + sse({"error": fields | {"status_code": 400}})


class OpenRouter(Chat):
    """In front of Gemini, whose own error it quotes."""

    def __init__(self):
        super().__init__()
        self._thoughts = {}  # by the id of the call that followed

    def check(self, request):
        super().check(request)
        for reply in _calling_in_this_turn(request.body):
            details = reply.get("reasoning_details")
            require(details, "Function call is missing a thought_signature in functionCall parts")
            thought = self._thoughts.get(reply["tool_calls"][0]["id"], "")
            whole = [_detail(text=thought, signature="signed"), _ENCRYPTED]
            require(details == whole or details[0].get("data") == _SKIP, "Corrupted signature.")

    def fails(self, failure):
        raw = f"Gemini models require OpenRouter reasoning details. Upstream: {failure.message}"
        error = {"message": "Provider returned error", "code": failure.status}
        return {"error": error | {"metadata": {"raw": raw}}}

    def says(self, says, body):
        yield b": OPENROUTER PROCESSING\n\n"
        yield from super().says(says, body)

    def thinks(self, says, thought):
        for piece in says.pieces(thought):
            yield {"reasoning": piece, "reasoning_details": [_detail(text=piece)]}
        if thought:
            yield {"reasoning_details": [_detail(signature="signed"), _ENCRYPTED]}

    def calls(self, says, index, id, call):
        self._thoughts[id] = "".join(part.text for part in says.parts if isinstance(part, Thinks))
        return super().calls(says, index, id, call)

    def breaks(self, error, body):
        yield chunk({"content": ""}, "error", error={"code": error.code, "message": error.message})


class Gemini(Chat):
    """Its calls come whole and share an index, and its thinking shows only in the total."""

    called = "stop"

    def check(self, request):
        super().check(request)
        for reply in _calling_in_this_turn(request.body):
            call = reply["tool_calls"][0]
            signature = call.get("extra_content", {}).get("google", {}).get("thought_signature")
            require(signature, "Function call is missing a thought_signature in functionCall parts")
            require(signature in (_signature(call["id"]), _SKIP), "Corrupted thought signature.")

    def thinks(self, says, thought):
        return []

    def calls(self, says, index, id, call):
        signed = {"extra_content": {"google": {"thought_signature": _signature(id)}}}
        function = {"name": call.tool, "arguments": arguments_of(call)}
        yield {"index": 0, "id": id, "function": function, **({} if index else signed)}

    def usage(self, usage):
        return super().usage(usage) | {"completion_tokens": 3}

    def fails(self, failure):
        return [{"error": {"code": failure.status, "message": failure.message}}]


class Azure(Responses):
    def check(self, request):
        path, headers = request.path, request.headers
        v1 = path.partition("?")[0] == "/openai/v1/responses"
        require(v1 or path.startswith("/openai/responses?api-version="), "Resource not found", 404)
        require("api-key" in headers or (v1 and "authorization" in headers), "Access denied", 401)
        super().check(request)


class Ollama(ollama.Ollama):
    """`seen` holds what reached the model."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def check(self, request):
        super().check(request)
        functions = [tool["function"] for tool in request.body.get("tools", ())]
        tools = {function["name"]: _kept(function["parameters"]) for function in functions}
        self.seen.append({"messages": ollama.within_window(request.body), "tools": tools})


def _detail(**fields):
    return {"type": "reasoning.text", "format": "unknown", "index": 0, **fields}


def _signature(id):
    return f"signature of {id}"


def _replies(body):
    return [message for message in body["messages"] if message["role"] == "assistant"]


def _calling_in_this_turn(body):
    turn = takewhile(lambda message: message["role"] != "user", reversed(body["messages"]))
    return [message for message in turn if "tool_calls" in message]


def _kept(schema):
    kept = {key: value for key, value in schema.items() if key in _KEPT_BY_OLLAMA}
    if "properties" in kept:
        kept["properties"] = {name: _kept(inner) for name, inner in kept["properties"].items()}
    if "anyOf" in kept:
        kept["anyOf"] = list(map(_kept, kept["anyOf"]))
    return kept
