"""`terminal_tools`: calls that are never run, and whose arguments are the agent's reply."""

from collections.abc import Sequence
from dataclasses import dataclass

from weir.bus import Context
from weir.bus.lowlevel import StepInfo

from .._replies import as_text
from .._tools.convert import tool
from .._tools.functions import Function
from .._tools.policy import EffectPolicy, Prepared
from .._tools.tool import Invocation, Tool
from .._tools.toolbox import ToolSource
from .values import Value

_ABOUT = "Call this to end your work. Its arguments are your reply."
_ANY_ARGUMENTS = {"type": "object", "additionalProperties": True}


@dataclass(frozen=True)
class _ReplyPolicy(EffectPolicy):
    """The policy of a terminal tool. `marked` says if the declared tool has a `Trusted` value."""

    marked: bool = False

    def step_info(self, tool: str, function: Function | None) -> StepInfo:
        return StepInfo(tool, trusted=self.marked)

    def note_result(self, *_: object) -> None:
        """The result is a model's words, down to its keys, so it is never a trusted source."""


def with_terminal(tools: Sequence[Tool | ToolSource], entry: Value) -> list[Tool | ToolSource]:
    """Add the terminal tools. One that is also under `tools` keeps its description and checks."""
    items = {item.text(): item for item in entry.items()}
    declared = {each.name: each for each in tools if isinstance(each, Tool) and each.name in items}
    made = [each for each in tools if not (isinstance(each, Tool) and each.name in items)]
    for name, item in items.items():
        with item.blamed():
            made.append(_terminal(name, declared.get(name)))
    return made


def _terminal(name: str, declared: Tool | None) -> Tool:
    async def prepare(call: Invocation, ctx: Context) -> Prepared:
        trusted = (await declared.prepare(call, ctx)).trusted if declared else {}

        async def work(ctx: Context) -> str:
            return as_text(call.use.input)

        return Prepared(call.use.input, (), work, trusted)

    if declared:
        marked = declared.policy.step_info(name, declared.function).trusted
        policy = _ReplyPolicy(trusted=declared.policy.trusted, marked=marked)
        about = f"{declared.description}\n\n{_ABOUT}"
        made = Tool(name, about, declared.schema, prepare, pins=declared.pins, policy=policy)
    else:
        made = Tool(name, _ABOUT, _ANY_ARGUMENTS, prepare, policy=_ReplyPolicy())
    return tool(made, effect="read_only", final=True)
