"""What a call to a model puts on its span, in the GenAI conventions."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from opentelemetry import trace
from strands.types.tools import ToolSpec

from weir.bus import Context

from .._content import (
    Attached,
    ChatMessage,
    ModelResponse,
    Part,
    Prose,
    Reasoning,
    ToolResult,
    ToolUse,
    digest_of,
)
from .._replies import as_text
from ..events import ModelCall
from .model_request import ModelRequest

_instructions_digest = lru_cache(maxsize=256)(digest_of)


def note_request(
    ctx: Context,
    provider: str,
    model: str,
    request: ModelRequest,
    sent: Sequence[ChatMessage],
    more: Mapping[str, int],
) -> None:
    """Describe a request on the span. Each attempt does, so it names the model that answered."""
    instructions = request.instructions
    trace.get_current_span().update_name(f"chat {model}")
    ctx.annotate(
        {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": provider,
            "gen_ai.request.model": model,
            "gen_ai.agent.name": ctx.actor,
            "gen_ai.conversation.id": ctx.session_id,
            "weir.instructions_digest": _instructions_digest(instructions),
            "weir.instruction_chars": len(instructions or ""),
            **more,
        }
    )
    if ctx.recording == "prompts":
        ctx.annotate(
            {
                "gen_ai.system_instructions": as_text([_part(Prose(instructions or ""))]),
                "gen_ai.input.messages": as_text(list(map(_message, sent))),
                "gen_ai.tool.definitions": as_text(list(map(_tool, request.tools))),
            }
        )


def note_files(ctx: Context, shown: Iterable[Attached], unseen: Iterable[Attached]) -> None:
    for name, files in (("weir.attachments", shown), ("weir.attachments_unseen", unseen)):
        ctx.annotate({name: [each.file.sha256 for each in files] or None})


def note_broken_cache(ctx: Context, cause: str, lost_chars: int) -> None:
    ctx.annotate({"weir.cache_broken_by": cause, "weir.cache_lost_chars": lost_chars})


def note_response(ctx: Context, call: ModelCall, response: ModelResponse) -> None:
    ctx.annotate(
        {
            "gen_ai.response.finish_reasons": (response.stop,),
            "gen_ai.usage.input_tokens": response.input_tokens,
            "gen_ai.usage.output_tokens": response.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": response.cache_read_tokens or None,
            "gen_ai.usage.cache_creation.input_tokens": response.cache_write_tokens or None,
            "weir.dollars": call.dollars,
        }
    )
    if ctx.recording == "prompts":
        said = {**_message(response.message), "finish_reason": response.stop}
        ctx.annotate({"gen_ai.output.messages": as_text([said])})


def count_usage(ctx: Context, provider: str, call: ModelCall) -> None:
    labels = {"gen_ai.provider.name": provider, "gen_ai.request.model": call.model}
    for kind, tokens in (
        ("input", call.input_tokens),
        ("output", call.output_tokens),
        ("cache_read", call.cached_tokens),
    ):
        ctx.count("weir.tokens", tokens, "{token}", {**labels, "gen_ai.token.type": kind})
    if call.dollars is not None:
        ctx.count("weir.dollars", call.dollars, "{USD}", labels)


def _tool(spec: ToolSpec) -> dict[str, Any]:
    described = {"name": spec["name"], "description": spec["description"]}
    return {"type": "function", **described, "parameters": spec["inputSchema"].get("json")}


def _message(message: ChatMessage) -> dict[str, Any]:
    return {"role": message.role, "parts": list(map(_part, message.parts))}


def _part(part: Part) -> dict[str, Any]:
    match part:
        case Prose(text):
            return {"type": "text", "content": text}
        case ToolUse(id, name, arguments):
            written = part.unreadable or arguments
            return {"type": "tool_call", "id": id, "name": name, "arguments": written}
        case ToolResult(id, text):
            return {"type": "tool_call_response", "id": id, "response": text}
        case Attached(file):
            described = {"mime_type": file.media_type, "file_id": f"sha256:{file.sha256}"}
            return {"type": "file", "modality": part.kind, **described}
        case Reasoning(text):
            return {"type": "reasoning", "content": text}
    return {"type": ", ".join(part.block())}
