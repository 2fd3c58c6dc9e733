"""An agent whose tools are specialists, and who hears back only a brief from each."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Literal, TypeVar, Unpack

import msgspec

from weir.bus import Actor, Artifact, Boundary, Context, Message
from weir.bus.errors import ConfigError
from weir.bus.lowlevel import clip

from .._agent.llm import AgentOptions, llm
from .._limits import require_positive
from .._replies import as_text, succeeded
from .._tools.convert import ToolLike, tool
from .._tools.read_artifact import store, where_the_rest_is
from .._tools.toolbox import Tools
from ..events import PlanChanged

Request = TypeVar("Request")
Reply = TypeVar("Reply")

_MAX_REFERENCES = 16

_SUPERVISOR = """\
You delegate to specialists. Each sees only your request, so put every fact that it needs in it. \
To pass on a long reply, give its artifact id. Calls in the same turn run at once."""


class Brief(Message, omit_defaults=True):
    status: Literal["done", "failed"]
    brief: str
    artifacts: tuple[Artifact, ...] = ()
    irreversible: str = ""
    cut: str = ""


@tool(effect="read_only")
async def what_is_left(
    steps: Annotated[list[str], msgspec.Meta(max_length=30)], ctx: Context
) -> str:
    """On a long task, note all the work that remains. Call it beside your handoffs."""
    ctx.emit(PlanChanged(tuple(steps)))
    return "Noted."


def supervisor(
    name: str,
    boundary: Boundary[Request, Reply],
    instructions: str,
    *,
    specialists: Sequence[ToolLike],
    tools: Tools = (),
    max_brief_bytes: int = 600,
    conversation: bool = False,
    description: str = "",
    **options: Unpack[AgentOptions],
) -> Actor[Request, Reply]:
    """Build an agent that delegates to specialists, and hears back only a brief from each.

    Each specialist is a tool that takes that actor's own request type, and calls in the same model
    turn run at once. The supervisor also gets the tool `what_is_left`, which emits `PlanChanged`.

    Args:
        name: The agent's name.
        boundary: Its request and reply types, and their caps.
        instructions: Its instructions, which follow a few lines on how to delegate.
        specialists: One or more actors. `tool(specialist, final=True)` makes that one's reply the
            answer, with no further model call.
        tools: Ordinary tools, whose results are not shortened to a brief.
        max_brief_bytes: How many bytes of a specialist's reply the supervisor sees. A longer reply
            becomes an artifact, which the supervisor can read or pass on by its id.
        conversation: Whether it remembers the session's earlier requests.
        description: What the agent does, for a model that can call it.
        **options: As for `llm`.
    """
    require_positive("max_brief_bytes", max_brief_bytes)
    handoffs = [tool(specialist) for specialist in specialists]
    if not handoffs or not all(handoff.callee for handoff in handoffs):
        raise ConfigError(
            f"{name}: its specialists must be one or more actors. Give others as `tools`."
        )
    present = partial(_brief, max_brief_bytes)
    return llm(
        name,
        boundary,
        f"{_SUPERVISOR}\n\n{instructions}",
        tools=[*(replace(handoff, present=present) for handoff in handoffs), what_is_left, *tools],
        conversation=conversation,
        description=description,
        **options,
    )


def _brief(max_bytes: int, reply: object, ctx: Context) -> str:
    text, references = ctx.redact(as_text(reply)), list(dict.fromkeys(_references(reply)))
    brief, cut = clip(text, max_bytes), ""
    if brief != text:
        if whole := store(text, ctx, evictable=False):
            references.insert(0, whole)
        cut = where_the_rest_is(brief, whole)
    kept = tuple(references[:_MAX_REFERENCES])
    if succeeded(reply):
        return as_text(Brief("done", brief, kept, cut=cut))
    irreversible = clip("; ".join(ctx.irreversible_steps), max_bytes)
    return as_text(Brief("failed", brief, kept, irreversible, cut))


def _references(value: object) -> Iterator[Artifact]:
    match value:
        case Artifact():
            yield value
        case msgspec.Struct():
            yield from _references(msgspec.structs.astuple(value))
        case dict():
            yield from _references(list(value.values()))
        case list() | tuple():
            for item in value:
                yield from _references(item)
