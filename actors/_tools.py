"""Functions, Strands tools and actors, each presented to a model as a tool."""

import inspect
import re
from collections.abc import Awaitable, Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import (
    Annotated,
    Any,
    TypeAlias,
    TypedDict,
    TypeVar,
    Unpack,
    get_args,
    get_type_hints,
    overload,
)

import anyio
import msgspec
from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from referencing import Registry
from strands.middleware import ToolResultEvent
from strands.types.tools import AgentTool, ToolUse

from weir.bus import Actor, ConfigError, Context, Edge, Effect, Message, Schema, SchemaViolation

from ._limits import require_positive
from ._messages import Text
from ._tool_schema import spell_out_types, tool_schema

T = TypeVar("T")

_DEP = object()
Dep: TypeAlias = Annotated[T, _DEP]
"""A tool's parameter that is filled from `ctx.dep`. The model never hears of it."""

Work: TypeAlias = Callable[[Context], Awaitable[object]]
Prepare: TypeAlias = Callable[[ToolUse, dict[str, Any], Context], Awaitable[Work]]
ToolLike: TypeAlias = "Tool | Callable[..., Any] | AgentTool | Actor[Any, Any] | Edge"


class ToolFailed(Exception):
    """A Strands tool returned an error, already worded for the model."""


@dataclass(frozen=True)
class Tool:
    """Made by `tool`. `prepare` checks a call's arguments, and returns the work to do."""

    name: str
    description: str
    schema: dict[str, Any]
    prepare: Prepare
    pins: Mapping[str, Any] = field(default_factory=dict)
    callee: Actor[Any, Any] | Edge | None = None
    effect: Effect | Callable[[Mapping[str, Any]], Effect | None] | None = None
    supersedes: str | None = None
    max_bytes: int = 16_000
    spill: bool = False


class ToolOptions(TypedDict, total=False):
    name: str
    description: str
    effect: Effect | Callable[[Mapping[str, Any]], Effect | None]
    supersedes: str
    max_bytes: int
    spill: bool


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


def _convert(target: ToolLike) -> Tool:
    if isinstance(target, Tool):
        return target
    if isinstance(target, Actor | Edge):
        return _from_actor(target)
    if isinstance(target, AgentTool):
        return _from_strands(target)
    if inspect.isroutine(target):
        return _from_function(target)
    raise ConfigError(f"{target!r} is not a tool. Use a function, a Strands tool or an Actor.")


def _from_function(function: Callable[..., Any]) -> Tool:
    name = function.__name__
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise ConfigError(f"{name} is a generator. A tool returns its result.")
    try:
        hints = get_type_hints(function, include_extras=True)
    except NameError as error:
        raise ConfigError(f"{name}: {error}. Define its types at module level.") from None
    fields: list[Any] = []
    supplied: dict[str, Any] = {}
    for key, parameter in inspect.signature(function).parameters.items():
        by_name = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        if key not in hints or not by_name:
            raise ConfigError(f"{name}: make {key!r} a named parameter with a type annotation.")
        hint = hints[key]
        if hint is Context or any(m is _DEP for m in getattr(hint, "__metadata__", ())):
            supplied[key] = hint if hint is Context else get_args(hint)[0]
        else:
            required = parameter.default is parameter.empty
            fields.append((key, hint) if required else (key, hint, parameter.default))
    try:
        struct = msgspec.defstruct(f"{name}_arguments", fields, bases=(Message,), kw_only=True)
        schema: Schema[Any] = Schema(struct)
    except (ConfigError, TypeError) as error:
        raise ConfigError(f"{name}: {error} For a live object, write Dep[ItsClass].") from None

    async def prepare(use: ToolUse, state: dict[str, Any], ctx: Context) -> Work:
        data = msgspec.json.encode(use["input"])
        given = msgspec.structs.asdict(schema.parse(data, ctx.pins, f"{name}: the input"))

        async def work(ctx: Context) -> object:
            own = {key: ctx if kind is Context else ctx.dep(kind) for key, kind in supplied.items()}
            call = partial(function, **given, **own)
            if inspect.iscoroutinefunction(function):
                return await call()
            # A limiter of its own, so that slow tools hold up neither other sessions nor the host.
            result = await anyio.to_thread.run_sync(call, limiter=anyio.CapacityLimiter(1))
            return await result if inspect.isawaitable(result) else result

        return work

    pins = {pin: annotations[0] for pin, annotations in schema.pins.items()}
    return Tool(name, inspect.getdoc(function) or name, tool_schema(schema), prepare, pins)


def _from_actor(callee: Actor[Any, Any] | Edge) -> Tool:
    actor = callee.actor if isinstance(callee, Edge) else callee
    schema = taken = Schema(actor.boundary.request)
    single = len(schema.classes) == 1 and schema.name == schema.classes[0].__name__
    if not single:  # providers want an object at the root, so a union goes inside one
        fields = [("request", actor.boundary.request)]
        schema = Schema(msgspec.defstruct("Arguments", fields, bases=(Message,)))

    async def prepare(use: ToolUse, state: dict[str, Any], ctx: Context) -> Work:
        request = tagged(schema.classes[0], use["input"]) if single else use["input"].get("request")
        data = msgspec.json.encode(request)
        try:
            taken.parse(data, ctx.pins)
        except SchemaViolation:
            await ctx.ask(actor, msgspec.Raw(data))  # so that the refusal is a traced crossing
            raise
        return lambda ctx: ctx.ask(actor, msgspec.Raw(data))

    name = re.sub(r"[^A-Za-z0-9_-]", "_", actor.name.rpartition(".")[2])
    description = actor.description or f"Ask {actor.name}."
    return Tool(name, description, tool_schema(schema), prepare, callee=callee)


def _from_strands(inner: AgentTool) -> Tool:
    spec = inner.tool_spec
    schema = deepcopy(spec["inputSchema"].get("json", spec["inputSchema"]))
    spell_out_types(schema)
    validator = Draft202012Validator(schema, registry=Registry())  # which fetches no $ref

    async def prepare(use: ToolUse, state: dict[str, Any], ctx: Context) -> Work:
        if error := best_match(validator.iter_errors(use["input"])):
            raise SchemaViolation(f"input is not valid: {error.message} at `{error.json_path}`.")

        async def work(ctx: Context) -> object:
            last: Any = None
            async for event in inner.stream({**use, "name": inner.tool_name}, state):
                last = event.tool_result if isinstance(event, ToolResultEvent) else event
            if not (isinstance(last, dict) and "content" in last):
                raise ToolFailed("The tool ended without a result.")
            text = "\n".join(map(_text_of_block, last["content"]))
            if last.get("status") == "error":
                raise ToolFailed(text)
            return text

        return work

    return Tool(inner.tool_name, spec["description"], schema, prepare)


def tagged(cls: type[msgspec.Struct], arguments: dict[str, Any]) -> dict[str, Any]:
    config = cls.__struct_config__
    return {**arguments, config.tag_field: config.tag} if config.tag_field else arguments


def as_text(value: object) -> str:
    """How a model is shown a message or a tool's result."""
    if isinstance(value, Text):
        return value.text
    if isinstance(value, str):
        return value
    try:
        return msgspec.json.encode(value, enc_hook=_as_data).decode()
    except Exception:  # the tool has run, and must not seem to have failed
        return ascii(value)


def _as_data(value: Any) -> Any:
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else str(value)


def _text_of_block(block: dict[str, Any]) -> str:
    if "text" in block or "json" in block:
        return as_text(block.get("text", block.get("json")))
    return f"[{', '.join(block)} left out]"
