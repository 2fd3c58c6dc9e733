"""A tool in the one form that agents and plans call, and what a call of it leaves behind."""

from base64 import b64encode
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from strands.types.tools import ToolUse

from weir.bus import (
    Actor,
    CapExceeded,
    Context,
    Edge,
    Effect,
    SchemaViolation,
    WeirError,
    clip,
)

from ._events import ToolCall
from ._replies import as_text
from ._response import printable
from ._tracing import note_tool_call
from ._transcript import LINE_BYTES, first_line, note_of

INTERRUPTED = "It was interrupted, and may or may not have taken effect."

Work: TypeAlias = Callable[[Context], Awaitable[object]]


class ToolFailed(Exception):
    """A call failed, for a reason that is already worded for the model."""


class Invocation(NamedTuple):
    use: ToolUse
    strands_state: dict[str, Any]
    answer: bool


@dataclass(frozen=True)
class Tool:
    """Made by `tool`. `prepare` checks a call's arguments, and returns the work to do."""

    name: str
    description: str
    schema: dict[str, Any]
    prepare: Callable[[Invocation, Context], Awaitable[Work]]
    returns: Any = str
    pins: Mapping[str, Any] = field(default_factory=dict)
    callee: Actor[Any, Any] | Edge | None = None
    present: Callable[[object, Context], str] | None = None
    effect: Effect | Callable[[Mapping[str, Any]], Effect | None] | None = None
    supersedes: str | None = None
    max_bytes: int = 16_000
    spill: bool = False
    final: bool = False

    def effect_of(self, arguments: Mapping[str, Any]) -> Effect | None:
        return self.effect(arguments) if callable(self.effect) else self.effect

    async def invoke(
        self, use: ToolUse, state: dict[str, Any], ctx: Context, key: str
    ) -> tuple[object, str]:
        """The result, and its text for a model, with no secret in it but not yet capped."""
        refusal: SchemaViolation | None = None
        try:
            work = await self.prepare(Invocation(use, state, self.final), ctx)
        except SchemaViolation as error:
            refusal = error  # raised inside the step, so that the trace shows it
        effect = "read_only" if refusal else self.effect_of(use["input"])

        async def step(ctx: Context) -> tuple[object, str]:
            text = INTERRUPTED
            try:
                if refusal:
                    raise refusal
                result = await work(ctx)
                text = self.present(result, ctx) if self.present else as_text(result)
                return result, (text := ctx.redact(printable(text)))
            except (Exception, SystemExit) as error:
                text = f"It failed: {text_of_failure(error, ctx)}"
                raise
            finally:
                if effect == "irreversible":
                    arguments = ctx.redact(as_text(use["input"]))
                    ctx.describe(note_of(self.name, arguments, first_line(text)))
                if ctx.recording:
                    note_tool_call(ctx, use, text, self.max_bytes, self.spill)

        return await ctx.step(
            f"tool {key}", step, effect=effect, span_name=f"execute_tool {self.name}"
        )


def text_of_result(result: Mapping[str, Any], ctx: Context) -> str:
    return "\n".join(_text_of_block(block, ctx) for block in result["content"])


def _text_of_block(block: Mapping[str, Any], ctx: Context) -> str:
    match block:
        case {"text": value} | {"json": value}:
            return as_text(value)
        case {"image": {"format": kind, "source": {"bytes": bytes(data)}}}:
            with suppress(CapExceeded):
                url = f"data:image/{kind};base64,{b64encode(data).decode()}"
                stored = ctx.artifacts.put(url, evictable=True)
                return f"[a {kind} image of {len(data):,} bytes: artifact {as_text(stored)}]"
    return f"[{', '.join(block)} left out]"


def text_of_failure(error: BaseException, ctx: Context) -> str:
    worded = isinstance(error, ToolFailed | WeirError)
    return ctx.redact(printable(str(error) if worded else f"{type(error).__name__}: {error}"))


def announce(ctx: Context, tool: Tool, arguments: object, result: str, ok: bool) -> None:
    shown = clip(ctx.redact(as_text(arguments)), LINE_BYTES)
    ctx.emit(ToolCall(tool.name, shown, first_line(result), ok))
