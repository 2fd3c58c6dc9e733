"""What a tool gives back: as a journal keeps it, as a model reads it, and as a span shows it."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from weir.bus import Context, File, WeirError
from weir.bus.lowlevel import clip

from .._content import ToolUse, printable
from .._replies import as_text
from ..events import ToolCall, ToolStarted
from .files import text_of_image, with_references

LINE_BYTES = 160

_KEPT = "weir.result"


class ToolFailed(Exception):
    """A call failed, for a reason that is already worded for the model."""


class Addition(str):
    """A result that adds to the latest with its `supersedes` name, and is replaced with it."""


class Result(NamedTuple):
    """A tool's value as `words`, and as plain `data` of the class named `type`.

    Journals hold it as a list, so a field can only be added, at the end and with a default.
    """

    words: str
    ok: bool
    data: Any
    type: str
    shown: str = ""
    """What a model reads, not yet capped."""
    state: Mapping[str, Any] = {}
    """What a Strands tool changed in `agent.state`, so that a replay can change it too."""
    adds: bool = False
    """Whether it was an `Addition`."""

    @classmethod
    def of_text(cls, text: str, ok: bool = True) -> "Result":
        return cls(text, ok, text, "str", text)

    @classmethod
    def from_kept(cls, kept: object) -> "Result":
        if isinstance(kept, str):
            return cls(kept, True, kept, type(kept).__name__, kept)
        if isinstance(kept, dict) and _KEPT in kept:
            result = cls(*kept[_KEPT])
        else:
            result = cls(as_text(kept), True, kept, type(kept).__name__)
        return result._replace(shown=result.shown or result.words)

    def reworded(self, text: str, ok: bool) -> "Result":
        """A result with the text that a hook wrote. Data stays data if the new text is JSON."""
        result = Result.of_text(text, ok)
        if not isinstance(self.data, str):
            with suppress(ValueError, RecursionError):
                return result._replace(data=msgspec.json.decode(text), type=self.type)
        return result

    def kept(self) -> object:
        return {_KEPT: list(self if self.state or self.adds else self[:-2])}


def text_of_result(result: Mapping[str, Any], ctx: Context) -> str:
    """The text of a result in the shape that Strands and MCP give it."""
    return "\n".join(_text_of_block(block, ctx) for block in result["content"])


def _text_of_block(block: Mapping[str, Any], ctx: Context) -> str:
    match block:
        case {"text": value} | {"json": value}:
            return as_text(value)
        case {"image": {"format": kind, "source": {"bytes": bytes(data)}}}:
            return text_of_image(kind, data, ctx)
        case {"document": {"format": "pdf", "source": {"bytes": bytes(data)}} as document}:
            return as_text(with_references(File(data, document.get("name", "")), ctx))
    return f"[{', '.join(block)} left out]"


def text_of_failure(error: BaseException, ctx: Context) -> str:
    # A journal keeps only the first error of a group, so the same one is reported here.
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    worded = isinstance(error, ToolFailed | WeirError)
    return ctx.redact(printable(str(error) if worded else f"{type(error).__name__}: {error}"))


def first_line(text: str) -> str:
    return clip(text.lstrip()[: LINE_BYTES * 2].partition("\n")[0], LINE_BYTES)


def note_of(tool: str, arguments: str, result: str) -> str:
    return f"{tool} {clip(arguments, LINE_BYTES)}: {result}"


def not_run(first_call: str) -> str:
    return f"Not run: this was done before, by the call {first_call}"


def announce_start(ctx: Context, use: ToolUse, key: str) -> None:
    ctx.emit(ToolStarted(use.name, _arguments_line(ctx, use), _call_id(ctx, key)))


def announce(
    ctx: Context, use: ToolUse, key: str, result: str, ok: bool, repeat_of: str = ""
) -> None:
    arguments, call = _arguments_line(ctx, use), _call_id(ctx, key)
    ctx.emit(ToolCall(use.name, arguments, first_line(result), ok, repeat_of, call))


def _arguments_line(ctx: Context, use: ToolUse) -> str:
    return clip(ctx.redact(as_text(use.input)), LINE_BYTES)


def _call_id(ctx: Context, key: str) -> str:
    """The call's id in events. It comes from the path, so that it is the same after a resume."""
    return f"{ctx.path}/tool {key}"


def annotate_call(ctx: Context, use: ToolUse) -> None:
    """Describe a call on its span. The digest shows repeats without revealing the arguments."""
    arguments = ctx.redact(msgspec.json.encode(use.input, order="sorted").decode())
    ctx.annotate(
        {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.agent.name": ctx.actor,
            "gen_ai.tool.name": use.name,
            "gen_ai.tool.call.id": use.id,
            "gen_ai.tool.call.arguments": arguments if ctx.recording == "prompts" else None,
            "weir.arguments_digest": _digest(arguments),
        }
    )


def annotate_result(ctx: Context, result: str, cap: int, spills: bool) -> None:
    shown = clip(result, cap)
    ctx.annotate(
        {
            "gen_ai.tool.call.result": shown if ctx.recording == "prompts" else None,
            "weir.digest": _digest(result),
            "weir.bytes_before": len(msgspec.json.encode(result)) - 2,
            "weir.cap": cap,
            "weir.verdict": "passed" if shown is result else "spilled" if spills else "clipped",
        }
    )


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
