"""Functions, actors and whatever a JSON Schema describes, made into tools."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import singledispatch
from typing import Any, TypeAlias, TypedDict, TypeGuard, Unpack, cast, overload

import msgspec
from strands.types.tools import AgentTool

from weir.bus import Actor, Approval, Context, Message, SchemaViolation
from weir.bus.errors import ConfigError
from weir.bus.lowlevel import Edge, Effect, Schema, decodable

from .._limits import require_positive
from .._replies import fields_of
from .functions import Function
from .names import tool_name, unique_name
from .policy import Prepared
from .schemas import tagged, tool_schema
from .signatures import code_of, is_unbound_method
from .tool import Invocation, Tool
from .trust import require_in_schema

ToolLike: TypeAlias = Tool | Callable[..., Any] | AgentTool | Actor[Any, Any] | Edge


class ToolOptions(TypedDict, total=False):
    """The keyword options of `tool`."""

    name: str
    """The name that the model calls it by, of up to 64 ASCII letters, digits, `_` or `-`.

    The default is the name of the function or the actor.
    """
    description: str
    """What the model is told that the tool does.

    The default is the function's docstring, or the actor's description.
    """
    effect: Effect | Callable[[Mapping[str, Any]], Effect | None]
    """What running a call twice would do.

    It is `"read_only"`, `"idempotent"`, `"irreversible"`, or a function from the arguments to one
    of those. After an interruption, a call of the first two kinds is run again, and an irreversible
    call is in doubt. The record of an irreversible call is never dropped from the model's context.

    By default, a tool with `once`, `reconcile` or `refusals` is irreversible, an actor is judged by
    its own steps, and a call to any other tool is in doubt after a crash.
    """
    approval: Approval
    """Makes a call wait until a person approves it. The approval's rule is given the arguments."""
    once: str | Callable[[Mapping[str, Any]], object]
    """The parameter that is the business key, or a function from the arguments to a key.

    A later call in the session with the same key does not run. The model is told so, with the first
    call and its result. A key of `None` is never a repeat.
    """
    reconcile: Callable[..., Any]
    """A function that finds out how a call in doubt ended.

    It takes any of the tool's parameters. It returns the call's result if the call took effect, and
    `None` or `False` if it did not.
    """
    supersedes: str
    """A name such as `"page"`. Of the results that share it, only the newest is shown whole.

    Each earlier result shrinks to its first line.
    """
    max_bytes: int
    """The cap in bytes on a result or an error, 16,000 by default. A longer one is clipped."""
    spill: bool
    """Whether to keep the whole of a clipped result as an artifact that the model can read.

    It is off by default.
    """
    final: bool
    """Whether a successful result is the agent's reply, with no further model call.

    It is off by default. A call to a final tool must be the only call of its turn.
    """
    refusals: type[Exception] | Sequence[type[Exception]]
    """The exception class, or a list of them, which proves that a call had no effect.

    Any other exception then leaves the call in doubt. By default, a failure of input or output
    leaves an irreversible call in doubt unless it proves that nothing happened, and any other
    exception is a refusal.
    """
    concurrency: int
    """How many of this tool's calls can run at once, in one turn or one run of a dag or a graph.

    By default, a turn's calls run in order. With a value over 1, a call can run beside the
    neighbouring calls whose tools have one too. It does not limit other sessions.
    """
    scope: str
    """The name of a pin, such as `"tenant"`, within whose value the `once` key holds.

    The key then holds across every session that has that value. By default, it holds in one
    session.
    """
    trusted: Sequence[str]
    """The parameters whose values must come from a trusted source, as if annotated `Trusted`.

    Use it where you cannot annotate them. A dotted path, such as `"items.sku"`, names a field.
    """
    untrusted: bool | Sequence[str]
    """`True` if others can write what the tool returns, or a list of the fields that they can.

    By default, a function's result is trusted.
    """


@overload
def tool(target: ToolLike, /, **options: Unpack[ToolOptions]) -> Tool: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[ToolLike], Tool]: ...
def tool(
    target: ToolLike | None = None, /, **options: Unpack[ToolOptions]
) -> Tool | Callable[[ToolLike], Tool]:
    """Make a `Tool` with options, as `@tool(...)` on a function or as `tool(target, ...)`.

    A function or an actor that needs no options can be put in `tools=` as it is.

    Args:
        target: A typed function or method, an actor, a Strands tool, or a `Tool` whose options are
            to be changed. With `None`, a decorator is returned.
        options: Any of the keys of `ToolOptions`.

    Raises:
        ConfigError: If the target cannot be a tool, or an option is unknown or invalid.
    """
    if target is None:
        return lambda target: tool(target, **options)
    if unknown := options.keys() - ToolOptions.__annotations__:
        known = ", ".join(ToolOptions.__annotations__)
        raise ConfigError(f"A tool has no option {unknown.pop()!r}. It has: {known}.")
    if is_unbound_method(target):
        return cast(Tool, _Method(target, options))
    made, given = convert(target), dict[str, Any](options)
    if "name" in given:
        given["title"] = ""
    if "reconcile" in given:
        if not _is_function(given["reconcile"]):
            raise ConfigError(f"{made.name}: reconcile is {given['reconcile']!r}. Give a function.")
        given["reconcile"] = Function(given["reconcile"])
    declared = {key: given.pop(key) for key in vars(made.policy) if key in given}
    made = replace(made, policy=replace(made.policy, **declared), **given)
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", made.name):
        raise ConfigError(
            f"{made.name!r} cannot be a tool's name. Give it one of up to 64 ASCII letters, "
            "digits, '_' or '-', with tool(..., name=...)."
        )
    own = made.function and made.function.arguments.__struct_fields__
    made.policy.check(made.name, own or [*made.schema.get("properties", ()), *made.pins])
    if made.schema.get("properties") or made.function:
        for path in made.policy.trusted:
            require_in_schema(made.name, "trusted", path, made.schema)
    require_positive("max_bytes", made.max_bytes, of=made.name)
    if "concurrency" in options:
        require_positive("concurrency", made.concurrency, of=made.name)
    return made


class _Method:
    """What `@tool` leaves in a class. Each instance gives a tool that is bound to it."""

    def __init__(self, method: Any, options: Mapping[str, Any]) -> None:
        self._method, self._options, self.__doc__ = method, options, method.__doc__

    def __get__(self, instance: object, owner: type) -> "Tool | _Method":
        if instance is None and not isinstance(self._method, classmethod):
            return self

        def bound(value: Any) -> Any:
            return value.__get__(instance, owner) if is_unbound_method(value) else value

        options = {option: bound(value) for option, value in self._options.items()}
        return tool(bound(self._method), **options)

    def __call__(self, instance: object, /, *args: Any, **kwargs: Any) -> Any:
        return self._method(instance, *args, **kwargs)


def actor_of(callee: Actor[Any, Any] | Edge) -> Actor[Any, Any]:
    if not isinstance(callee, Actor | Edge):
        raise ConfigError(f"{callee!r} is not an Actor.")
    return callee.actor if isinstance(callee, Edge) else callee


def short_name(callee: Actor[Any, Any] | Edge) -> str:
    """An actor's name without the prefix of its pattern."""
    return actor_of(callee).name.rpartition(".")[2]


@singledispatch
def convert(target: object) -> Tool:
    """Make a `Tool` of `target`. Other modules register further types, such as Strands' tools."""
    if isinstance(target, Tool):
        return target
    if isinstance(target, Actor | Edge):
        return _from_actor(target)
    if isinstance(target, _Method) or is_unbound_method(target):
        raise ConfigError("A method is a tool only on an instance, as in tools=[Shop().search].")
    if isinstance(inspect.unwrap(getattr(target, "func", target)), Tool | _Method):  # type: ignore[arg-type]
        raise ConfigError("A wrapper would skip its tool's checks. Apply tool(...) last, on top.")
    for inside in ("func", "coroutine", "function") if not _is_function(target) else ():
        if inspect.isroutine(getattr(target, inside, None)):  # as other frameworks keep theirs
            kind = type(target).__name__
            raise ConfigError(f"A {kind} is not a tool here. Pass its function, `.{inside}`.")
    if _is_function(target):
        return _from_function(Function(target))
    raise ConfigError(f"{target!r} is not a tool. Use a function, a Strands tool or an Actor.")


def _is_function(target: object) -> TypeGuard[Callable[..., Any]]:
    return callable(target) and not isinstance(target, type)


def _from_function(function: Function) -> Tool:
    async def prepare(call: Invocation, ctx: Context) -> Prepared:
        return Prepared.of(function, msgspec.json.encode(call.use.input), ctx, call.room)

    name = function.name
    return Tool(
        name if name.isascii() else unique_name(name),
        titled(name, function.description or name),
        function.json_schema(),
        prepare,
        function.returns,
        function.pins,
        function=function,
        arguments=function.schema,
        code=code_of(function.plain),
    )


def titled(name: str, description: str) -> str:
    """Put a non-ASCII name, which providers refuse, in the description for the model to read."""
    return description if name.isascii() or name in description else f"{name}: {description}"


def told_apart(tools: list[Tool]) -> list[Tool]:
    """If any names collide, add a digest to each name that has lost non-ASCII letters.

    Otherwise the names stay as they are, since stored sessions and `once` keys depend on them.
    """
    names = [made.name for made in tools]
    if len(set(names)) == len(names):
        return tools
    return [replace(made, name=unique_name(made.title)) if made.title else made for made in tools]


class Arguments:
    """An actor's request as a tool's arguments. A union is wrapped, as providers want an object."""

    def __init__(self, actor: Actor[Any, Any]) -> None:
        self.schema = self.request = Schema(actor.boundary.request)
        if len(self.request.classes) != 1 or self.request.nullable:
            fields = [("request", decodable(actor.boundary.request))]
            self.schema = Schema(msgspec.defstruct("Inputs", fields, bases=(Message,)))
        self.pinned = list(self.request.pins)

    def of(self, request: Any) -> dict[str, Any]:
        return fields_of(request) if self.schema is self.request else {"request": request}

    def as_request(self, given: dict[str, Any]) -> bytes:
        single = self.schema is self.request
        return msgspec.json.encode(tagged(self.request, given) if single else given.get("request"))


def _from_actor(callee: Actor[Any, Any] | Edge) -> Tool:
    actor = actor_of(callee)
    arguments = Arguments(actor)

    async def prepare(call: Invocation, ctx: Context) -> Prepared:
        data = arguments.as_request(call.use.input)
        try:
            request = ctx.parse(arguments.request, data)
        except SchemaViolation:
            await ctx.ask(actor, msgspec.Raw(data))  # so that the refusal is a traced crossing
            raise
        return Prepared(
            arguments.of(request),
            arguments.pinned,
            lambda ctx: ctx.ask(actor, msgspec.Raw(data), to_user=call.to_user),
        )

    name = short_name(actor)
    return Tool(
        tool_name(name),
        titled(name, actor.description or f"Ask {actor.name}."),
        tool_schema(arguments.schema),
        prepare,
        actor.boundary.reply,
        callee=callee,
        arguments=arguments.schema,
        title="" if name.isascii() else name,
        code=actor,
    )
