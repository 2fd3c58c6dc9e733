"""A function as a node of a graph: an actor whose whole work is one step."""

from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

import anyio
import msgspec
from anyio.lowlevel import checkpoint_if_cancelled
from pydantic import BaseModel

from weir.bus import Actor, Boundary, Context, Message
from weir.bus.errors import ConfigError
from weir.bus.lowlevel import encode

from ..._content import ToolUse
from ..._replies import as_data, as_text
from ..._tools.functions import Function
from ..._tools.policy import EffectPolicy, PendingCall, Prepared
from ..._tools.results import announce, not_run
from ..._tools.signatures import code_of
from .failures import is_worth_retrying, pause_after
from .types import classes_of, declared

FUNCTION_CAP = 64_000

REPEATS: ContextVar[list[str]] = ContextVar("weir_graph_repeats")
"""A line for each node of the running graph that did not run, because of its `once`."""


def actor_for(
    graph: str,
    name: str | None,
    function: Function,
    policy: EffectPolicy,
    *,
    takes_one: bool,
    retries: int = 0,
) -> Actor[Any, Any]:
    """Wrap a function in an actor.

    With `takes_one`, its one parameter is the whole request, and otherwise each parameter is a
    field of it. `retries` are made inside its one step, so that they all have the same idempotency
    key.
    """
    if function.returns is Any:
        raise ConfigError(f"{graph}: give {function.name} a return type, a Message or None.")
    name = name or function.name
    only = _only_parameter(f"{graph}.{name}", function) if takes_one else None

    def keep(result: object, ctx: Context) -> object:
        data = as_data(result) if isinstance(policy.untrusted, Sequence) else result
        policy.note_result(name, function, result, data, ctx)
        return result

    async def handle(request: Any, ctx: Context) -> Any:
        async def prepare() -> Prepared:
            given = function.encode({only.name: request}) if only else encode(request)
            return Prepared.of(function, given, ctx)

        call = PendingCall(prepare, await prepare(), ctx)
        terms = policy.terms(name, call, keep)

        async def work(ctx: Context) -> Any:
            result = keep(await _with_retries(call.prepared, retries, ctx), ctx)
            if terms["effect"] == "irreversible":
                ctx.describe(f"{name}: {as_text(ctx.hide_pins(result))}")
            return result

        def repeated(first_call: str) -> None:
            said, use = not_run(first_call), ToolUse("", name, dict(call.prepared.arguments))
            REPEATS.get([]).append(said)
            announce(ctx, use, name, said, True, first_call)

        returns = function.returns or type(None)
        try:
            result = await ctx.step(name, work, **terms, returns=returns, on_repeat=repeated)
        finally:
            # An error, or the result of an earlier call, can hold untrusted text too.
            if policy.reads_untrusted(function):
                ctx.note_read(name, untrusted="")
        # A sync function cannot be cancelled, so the deadline may have passed while it ran.
        await checkpoint_if_cancelled()
        return result

    boundary: Boundary[Any, Any] = Boundary(
        declared(only.type) if only else function.arguments,
        function.returns,
        max_request_bytes=FUNCTION_CAP,
        max_reply_bytes=FUNCTION_CAP,
    )
    return Actor(
        f"{graph}.{name}",
        boundary,
        handle,
        pins=function.pins,
        effects={name: code_of(function.plain)},
        scopes=policy.scopes,
        steps=[policy.step_info(name, function)],
    )


async def _with_retries(prepared: Prepared, retries: int, ctx: Context) -> Any:
    for attempt in range(1, retries + 1):
        try:
            return await prepared.work(ctx)
        except Exception as error:
            pause = pause_after(attempt)
            if ctx.irreversible_steps or not is_worth_retrying(error) or pause >= ctx.seconds_left:
                raise
        await anyio.sleep(pause)
    return await prepared.work(ctx)


def _only_parameter(node: str, function: Function) -> msgspec.structs.FieldInfo:
    fields = msgspec.structs.fields(function.arguments)
    own = [member for member in fields if member.name not in function.pins]
    if len(own) != 1 or not all(
        issubclass(cls, Message | BaseModel) for cls in classes_of(own[0].type)
    ):
        raise ConfigError(f"{node} has `each` or `after`, so it must take exactly one Message.")
    return own[0]
