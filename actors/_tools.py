"""Functions, Strands tools and actors, each in the one form that agents and plans call."""

import inspect
import re
from base64 import b64encode
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias, TypedDict, Unpack, get_args, get_type_hints, overload

import msgspec
from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from referencing import Registry
from strands.middleware import ToolResultEvent
from strands.types.tools import AgentTool, ToolUse

from weir.bus import (
    Actor,
    CapExceeded,
    ConfigError,
    Context,
    Edge,
    Effect,
    Message,
    Schema,
    SchemaViolation,
    WeirError,
    clip,
)

from ._events import ToolCall
from ._functions import Function
from ._limits import require_positive
from ._replies import as_text
from ._response import printable
from ._tool_schema import spell_out_types, tagged, tool_schema
from ._tracing import note_tool_call
from ._transcript import LINE_BYTES, first_line, note_of

INTERRUPTED = "It was interrupted, and may or may not have taken effect."

Work: TypeAlias = Callable[[Context], Awaitable[object]]
ToolLike: TypeAlias = "Tool | Callable[..., Any] | AgentTool | Actor[Any, Any] | Edge"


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


class ToolOptions(TypedDict, total=False):
    name: str
    description: str
    effect: Effect | Callable[[Mapping[str, Any]], Effect | None]
    supersedes: str
    max_bytes: int
    spill: bool
    final: bool


@overload
def tool(target: ToolLike, /, **options: Unpack[ToolOptions]) -> Tool: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[ToolLike], Tool]: ...
def tool(
    target: "ToolLike | None" = None, /, **options: Unpack[ToolOptions]
) -> Tool | Callable[[ToolLike], Tool]:
    """Declare how a tool behaves. One that is content with the defaults needs no declaration.

    `effect` is "read_only", "idempotent" or "irreversible", or a function from the arguments to
    one of those. The record of an irreversible call is never dropped from the model's context.
    Of the results that share a `supersedes` name, such as "page", only the newest is shown.
    A result over `max_bytes` is clipped; with `spill`, the model can read the rest as an artifact.
    The result of a `final` tool, if it succeeds, is the agent's reply, with no further model call.
    """
    if target is None:
        return lambda target: tool(target, **options)
    if unknown := options.keys() - ToolOptions.__annotations__:
        known = ", ".join(ToolOptions.__annotations__)
        raise ConfigError(f"A tool has no option {unknown.pop()!r}. It has: {known}.")
    made = replace(_convert(target), **options)
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", made.name):
        raise ConfigError(
            f"{made.name!r} cannot be a tool's name. Give it one of up to 64 ASCII letters, "
            "digits, '_' or '-', with tool(..., name=...)."
        )
    if not (made.effect is None or callable(made.effect) or made.effect in get_args(Effect)):
        raise ConfigError(f"{made.name}: effect is {made.effect!r}. Use one of {get_args(Effect)}.")
    require_positive(f"{made.name}: max_bytes", made.max_bytes)
    return made


def actor_of(callee: Actor[Any, Any] | Edge) -> Actor[Any, Any]:
    if not isinstance(callee, Actor | Edge):
        raise ConfigError(f"{callee!r} is not an Actor.")
    return callee.actor if isinstance(callee, Edge) else callee


def short_name(callee: Actor[Any, Any] | Edge) -> str:
    """An actor's name without the prefix of its pattern."""
    return actor_of(callee).name.rpartition(".")[2]


def validator_for(schema: dict[str, Any]) -> Draft202012Validator:
    return Draft202012Validator(schema, registry=Registry())  # which fetches no remote $ref


def _convert(target: ToolLike) -> Tool:
    if isinstance(target, Tool):
        return target
    if isinstance(target, Actor | Edge):
        return _from_actor(target)
    if isinstance(target, AgentTool):
        return _from_strands(target)
    if inspect.isroutine(target):
        return _from_function(Function(target))
    raise ConfigError(f"{target!r} is not a tool. Use a function, a Strands tool or an Actor.")


def _from_function(function: Function) -> Tool:
    name, schema = function.name, function.schema

    async def prepare(call: Invocation, ctx: Context) -> Work:
        data = msgspec.json.encode(call.use["input"])
        return partial(function, ctx.parse(schema, data, f"{name}: the input"))

    description = function.description or name
    return Tool(name, description, tool_schema(schema), prepare, function.returns, function.pins)


class Arguments:
    """An actor's request as a tool's arguments. Providers want an object, so a union is in one."""

    def __init__(self, actor: Actor[Any, Any]) -> None:
        self.schema = self.request = Schema(actor.boundary.request)
        if len(self.request.classes) != 1 or self.request.nullable:
            fields = [("request", actor.boundary.request)]
            self.schema = Schema(msgspec.defstruct("Inputs", fields, bases=(Message,)))

    def as_request(self, given: dict[str, Any]) -> bytes:
        single = self.schema is self.request
        return msgspec.json.encode(tagged(self.request, given) if single else given.get("request"))


def _from_actor(callee: Actor[Any, Any] | Edge) -> Tool:
    actor = actor_of(callee)
    arguments = Arguments(actor)

    async def prepare(call: Invocation, ctx: Context) -> Work:
        data = arguments.as_request(call.use["input"])
        try:
            ctx.parse(arguments.request, data)
        except SchemaViolation:
            await ctx.ask(actor, msgspec.Raw(data))  # so that the refusal is a traced crossing
            raise
        return lambda ctx: ctx.ask(actor, msgspec.Raw(data), answer=call.answer)

    name = re.sub(r"[^A-Za-z0-9_-]", "_", short_name(actor))
    description = actor.description or f"Ask {actor.name}."
    return Tool(
        name,
        description,
        tool_schema(arguments.schema),
        prepare,
        actor.boundary.reply,
        callee=callee,
    )


def _from_strands(inner: AgentTool) -> Tool:
    if _declares_a_mark(getattr(inner, "__wrapped__", None)):
        raise ConfigError(
            f"{inner.tool_name} has a Pinned or Secret parameter, which Strands would not honour. "
            "Pass the plain function, without @strands.tool."
        )
    spec = inner.tool_spec

    async def run(call: Invocation, ctx: Context) -> Mapping[str, Any]:
        last: Any = None
        async for event in inner.stream({**call.use, "name": inner.tool_name}, call.strands_state):
            last = event.tool_result if isinstance(event, ToolResultEvent) else event
        if not (isinstance(last, dict) and "content" in last):
            raise ToolFailed("The tool ended without a result.")
        return last

    schema = spec["inputSchema"].get("json", spec["inputSchema"])
    return outside_tool(inner.tool_name, spec["description"], schema, run)


def outside_tool(
    name: str,
    description: str,
    schema: dict[str, Any],
    run: Callable[[Invocation, Context], Awaitable[Mapping[str, Any]]],
) -> Tool:
    """One that is described by a JSON Schema, and gives a result as Strands shapes it."""
    spell_out_types(schema := deepcopy(schema))
    validator = validator_for(schema)

    async def prepare(call: Invocation, ctx: Context) -> Work:
        if error := best_match(validator.iter_errors(call.use["input"])):
            raise SchemaViolation(f"input is not valid: {error.message} at `{error.json_path}`.")

        async def work(ctx: Context) -> object:
            result = await run(call, ctx)
            text = text_of_result(result, ctx)
            if result.get("status") == "error":
                raise ToolFailed(text)
            return text

        return work

    return Tool(name, description, schema, prepare)


def _declares_a_mark(function: object) -> bool:
    for hint in get_type_hints(function, include_extras=True).values() if function else ():
        with suppress(ConfigError, TypeError):  # a type that only Strands knows
            schema: Schema[Any] = Schema(msgspec.defstruct("Parameter", [("value", hint)]))
            if schema.pins or schema.secret:
                return True
    return False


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
