"""Existing Strands code behind a boundary, and an actor as a tool of plain Strands."""

import inspect
from collections.abc import AsyncGenerator, Callable, Iterator
from functools import partial
from typing import Any

import anyio
import msgspec
from strands import Agent
from strands.middleware import ToolResultEvent
from strands.models import Model
from strands.multiagent import MultiAgentBase
from strands.types.tools import AgentTool, ToolUse
from typing_extensions import TypeVar

from weir.bus import Actor, Boundary, Bus, Context, Session, WeirError
from weir.bus.errors import ConfigError
from weir.bus.lowlevel import Effect, StepInfo

from .._attachments import attached
from .._content import ChatMessage, Prose
from .._limits import METERS, AgentStopped, require_positive
from .._models.choice import ModelChoice, Models, ResolvedModel
from .._models.habits import unfenced, without_thinking
from .._models.prices import ListPrice, Price
from .._models.sight import Sight
from .._replies import Text, as_request, as_text, succeeded
from .._tools.convert import Arguments, tool
from ..events import ModelCall
from .tools import DescribedTool

Request = TypeVar("Request", default=Text)
Reply = TypeVar("Reply", default=Text)

_TEXTS: Boundary[Any, Any] = Boundary(Text, Text)


def from_strands(
    name: str,
    factory: Callable[[], Agent | MultiAgentBase] | Callable[[Model], Agent | MultiAgentBase],
    boundary: Boundary[Request, Reply] = _TEXTS,
    *,
    max_turns: int = 50,
    effect: Effect | None = None,
    description: str = "",
) -> Actor[Request, Reply]:
    """Make an actor that runs a Strands `Agent`, `Graph` or `Swarm` in Strands' own loop.

    The whole run is one step, and is charged to the budget when it ends. If it ends with no answer,
    the caller gets `AgentStopped`.

    Args:
        name: The actor's name, which must be unique on the bus.
        factory: A function that builds a fresh agent for each request, and runs in a thread. If it
            has a required parameter, it is given this actor's model from the bus.
        boundary: The types of the request and the reply, and their caps. Both are `Text` by
            default. A typed reply is read from the JSON that the agent writes.
        max_turns: The limit on turns that Strands is given for each run.
        effect: What repeating a whole run would do, as for a tool. With `None`, a run that a crash
            interrupts is in doubt.
        description: What the actor does, for a model that is offered it as a tool or a route.
    """
    if isinstance(factory, Agent | MultiAgentBase) or not callable(factory):
        raise ConfigError(
            f"{name}: the factory is of type {type(factory).__name__}. Give a function that "
            "builds the agent, so that sessions share nothing."
        )
    require_positive("max_turns", max_turns)
    takes_model = any(p.default is p.empty for p in inspect.signature(factory).parameters.values())

    async def run(request: Request, ctx: Context) -> str:
        if ctx.fork and name in ctx.fork.instructions:
            raise ConfigError(
                f"This fork gives {name} other instructions, but its factory builds its own agent. "
                "Change the factory, and fork without them."
            )
        given = [(await _only_model(None, ctx)).model] if takes_model else []
        # Building can block, as when an Agent connects to its MCP servers.
        built: Any = await anyio.to_thread.run_sync(partial(factory, *given))
        if not isinstance(built, Agent | MultiAgentBase):
            raise ConfigError(f"{name}: its factory must return an Agent, a Graph or a Swarm.")
        agents = list(_agents_in(built))
        models = [await _only_model(agent.model, ctx) for agent in agents]
        for agent, resolved in zip(agents, models, strict=True):
            agent.model = resolved.model  # as for any agent, the bus's choice comes first
        alike = len({resolved.name for resolved in models}) == 1
        model, price = (models[0].name, models[0].price) if alike else ("several", None)
        dollars = 0.0 if price else None
        async with ctx.reserve(model_calls=1, tokens=1, dollars=dollars) as reservation:
            task = ctx.redact(as_request(ctx.hide_pins(request)))
            files = attached(task, ctx, ctx.attachments) if boundary.attachments else ()
            prompt: Any = task
            if files and models:
                message = ChatMessage("user", (Prose(task), *ctx.redact(files)))
                sight = Sight(models[0].model, [message], (), ctx)
                prompt = sight.for_strands(sight.messages[0])["content"]
            result = await built.invoke_async(prompt, limits={"turns": max_turns})
            reservation.settle(**_spent(result, model, price, ctx))
        return without_thinking(_last_words(name, result))

    async def handle(request: Request, ctx: Context) -> Any:
        text = await ctx.step("strands", partial(run, request), effect=effect, input=request)
        ctx.note_read(name, untrusted=text)  # the bus cannot see what its tools have read
        if boundary.reply is Text:
            return Text(text)
        return msgspec.Raw(unfenced(text).removeprefix("```json").strip("`").encode())

    steps = [StepInfo(name, untrusted=True, irreversible=effect == "irreversible")]
    return Actor(name, boundary, handle, description=description, meters=METERS, steps=steps)


async def _only_model(own: Model | None, ctx: Context) -> ResolvedModel:
    first, *others = await ModelChoice(own).resolve(ctx)
    if others:
        raise ConfigError(
            f"{ctx.actor} runs in Strands' own loop, which cannot fail over. Give it one model, "
            f"with Models(roles={{{ctx.actor!r}: model}})."
        )
    return first


def _agents_in(built: object) -> Iterator[Agent]:
    if isinstance(built, Agent):
        yield built
    for node in getattr(built, "nodes", {}).values():
        yield from _agents_in(node.executor)


def _spent(
    result: Any, model: str, price: Price | ListPrice | None, ctx: Context
) -> dict[str, float]:
    nodes = getattr(result, "results", None)
    runs = [result] if nodes is None else [r for n in nodes.values() for r in n.get_agent_results()]
    usage = result.metrics.accumulated_usage if nodes is None else result.accumulated_usage
    used = (usage["inputTokens"], usage["outputTokens"])
    dollars = price.of(*used) if price else None
    ctx.emit(ModelCall(model, "end_turn", 0, 0, 0, *used, 0, dollars))
    calls = sum(run.metrics.cycle_count for run in runs)
    priced = {} if dollars is None else {"dollars": dollars}
    return {"model_calls": calls, "tokens": sum(used), **priced}


def _last_words(name: str, result: Any) -> str:
    if order := getattr(result, "execution_order", None) or getattr(result, "node_history", None):
        last = result.results.get(order[-1].node_id)
        if result.status.value == "completed" and last:
            return _last_words(name, last.result)
    stop = getattr(result, "stop_reason", None) or result.status.value
    if getattr(result, "structured_output", None) is not None:
        return as_text(result.structured_output)
    if stop not in ("end_turn", "stop_sequence", "completed"):
        reason: Any = "turn_limit" if stop == "limit_turns" else "model_error"
        raise AgentStopped(f"{name} ended as {stop!r}, with no answer. See Strands' log.", reason)
    return str(result).strip()


def to_strands(actor: Actor[Any, Any], session: Session | None = None) -> AgentTool:
    """Make a tool for a plain Strands `Agent`, whose calls and results cross an actor's boundary.

    A `WeirError` from the actor becomes an error result that the calling model reads.

    Args:
        actor: The actor to call.
        session: The session in which each call is a turn. Run the `Agent` with `invoke_async`, on
            the bus's event loop. With `None`, each call gets a bus of its own, on which agents that
            have no model use the calling `Agent`'s.
    """
    return _ActorTool(actor, session)


class _ActorTool(DescribedTool):
    def __init__(self, actor: Actor[Any, Any], session: Session | None) -> None:
        super().__init__(tool(actor))
        self._actor, self._session, self._arguments = actor, session, Arguments(actor)

    async def stream(
        self, tool_use: ToolUse, invocation_state: dict[str, Any], **kwargs: Any
    ) -> AsyncGenerator[ToolResultEvent, None]:
        request = msgspec.Raw(self._arguments.as_request(tool_use["input"]))
        try:
            if self._session:
                ok, text = await self._ask(self._session, request)
            else:
                bus = Bus(self._actor).provide(Models(fallback=invocation_state["agent"].model))
                async with bus, bus.session() as session:
                    ok, text = await self._ask(session, request)
        except WeirError as error:
            ok, text = False, str(error)
        status: Any = "success" if ok else "error"
        id = tool_use["toolUseId"]
        yield ToolResultEvent({"toolUseId": id, "status": status, "content": [{"text": text}]})

    async def _ask(self, session: Session, request: msgspec.Raw) -> tuple[bool, str]:
        reply = await session.ask(self._actor, request)
        return succeeded(reply), session.redact(as_text(reply))
