"""`terminal_tools`: calls that are never run, and whose arguments are the agent's reply."""

from collections.abc import Sequence

from weir.bus import Context

from .._replies import as_text
from .._tools.convert import tool
from .._tools.policy import Prepared
from .._tools.tool import Invocation, Tool
from .._tools.toolbox import ToolSource
from .values import Value

_ABOUT = "Call this to end your work. Its arguments are your reply."
_ANY_ARGUMENTS = {"type": "object", "additionalProperties": True}


def with_terminal(tools: Sequence[Tool | ToolSource], entry: Value) -> list[Tool | ToolSource]:
    """One that is also under `tools` keeps its description, and its arguments are still checked."""
    items = {item.text(): item for item in entry.items()}
    declared = {each.name: each for each in tools if isinstance(each, Tool) and each.name in items}
    made = [each for each in tools if not (isinstance(each, Tool) and each.name in items)]
    for name, item in items.items():
        with item.blamed():
            made.append(_terminal(name, declared.get(name)))
    return made


def _terminal(name: str, declared: Tool | None) -> Tool:
    async def prepare(call: Invocation, ctx: Context) -> Prepared:
        if declared:
            await declared.prepare(call, ctx)

        async def work(ctx: Context) -> str:
            return as_text(call.use.input)

        return Prepared(call.use.input, (), work)

    made = (
        Tool(
            name,
            f"{declared.description}\n\n{_ABOUT}",
            declared.schema,
            prepare,
            pins=declared.pins,
        )
        if declared
        else Tool(name, _ABOUT, _ANY_ARGUMENTS, prepare)
    )
    return tool(made, effect="read_only", final=True)
