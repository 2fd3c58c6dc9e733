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
    name: str
    description: str
    effect: Effect | Callable[[Mapping[str, Any]], Effect | None]
    approval: Approval
    once: str | Callable[[Mapping[str, Any]], object]
    reconcile: Callable[..., Any]
    supersedes: str
    max_bytes: int
    spill: bool
    final: bool
    refusals: type[Exception] | Sequence[type[Exception]]
    concurrency: int
    scope: str
    trusted: Sequence[str]
    untrusted: bool | Sequence[str]


@overload
def tool(target: ToolLike, /, **options: Unpack[ToolOptions]) -> Tool: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[ToolLike], Tool]: ...
def tool(
    target: ToolLike | None = None, /, **options: Unpack[ToolOptions]
) -> Tool | Callable[[ToolLike], Tool]:
    """Declare how a tool behaves. One that is content with the defaults needs no declaration.

    `effect` is "read_only", "idempotent" or "irreversible", or a function from the arguments to
    one of those. The record of an irreversible call is never dropped from the model's context.
    An `approval`'s rule is given the arguments. `once` names the parameter that is the business
    key, or makes a key from the arguments: a later call with that key does not run, and the model
    is told so, with the first call and its result. `refusals` are the exceptions which prove that
    nothing happened; any other then leaves the call in doubt.
    `reconcile` takes any of the tool's parameters, and says how a call in doubt ended: with the
    result that it returns, or for `None` with no effect. With `scope`, the name of a pin such as
    "tenant", the `once` key holds in every session that has this pin's value.

    `untrusted` says that others can write what it returns, or lists the fields of which that is
    so. `trusted` lists parameters to hold to the rule for `Trusted`, where no annotation can.

    Of the results that share a `supersedes` name, such as "page", only the newest is shown.
    A result over `max_bytes` is clipped; with `spill`, the model can read the rest as an artifact.
    The result of a `final` tool, if it succeeds, is the agent's reply, with no further model call.

    A turn's calls run in order. With a `concurrency` over 1, a call can run beside its neighbours
    that have one too, and at most that many of this tool's calls run at once.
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
    """Other kinds of tool register themselves here, as Strands' do."""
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
    """A name that a provider would refuse is how the user, and the instructions, know the tool."""
    return description if name.isascii() or name in description else f"{name}: {description}"


def told_apart(tools: list[Tool]) -> list[Tool]:
    """If names that have lost letters collide, each of those gets a digest of its real name.

    Otherwise they stay as they are, since stored sessions and `once` keys have them.
    """
    names = [made.name for made in tools]
    if len(set(names)) == len(names):
        return tools
    return [replace(made, name=unique_name(made.title)) if made.title else made for made in tools]


class Arguments:
    """An actor's request as a tool's arguments. Providers want an object, so a union is in one."""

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
