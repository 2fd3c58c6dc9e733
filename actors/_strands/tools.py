"""A Strands tool as one of ours, and one of ours as Strands' hooks see it."""

from collections.abc import AsyncGenerator, Mapping
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from typing import Any, get_type_hints

from strands.middleware import ToolResultEvent
from strands.types.tools import AgentTool, ToolSpec

from weir.bus import Context
from weir.bus.errors import ConfigError
from weir.bus.lowlevel import marks_in

from .._tools.convert import convert
from .._tools.outside import outside_tool
from .._tools.results import ToolFailed
from .._tools.schemas import tool_spec
from .._tools.signatures import code_of
from .._tools.tool import Invocation, Tool
from .agent import HostAgent

_STOPS = "weir.stop_event_loop"


class DescribedTool(AgentTool):
    """A Strands tool that has the name and the schema of a Weir tool."""

    def __init__(self, tool: Tool) -> None:
        super().__init__()
        self.tool = tool

    @property
    def tool_name(self) -> str:
        return self.tool.name

    @cached_property
    def tool_spec(self) -> ToolSpec:
        """A copy, since the tool is shared by every session and a hook may edit this."""
        return tool_spec(self.tool.name, self.tool.description, deepcopy(self.tool.schema))

    @property
    def tool_type(self) -> str:
        return "weir"


class ToolAdapter(DescribedTool):
    """What a hook finds in the registry. Only the agent's loop can run the tool."""

    def as_described(self) -> Tool:
        """The tool with any edits by hooks to its spec. The original still checks the arguments."""
        tool, spec = self.tool, vars(self).get("tool_spec")
        if spec and spec != tool_spec(tool.name, tool.description, tool.schema):
            schema = deepcopy(spec["inputSchema"]["json"])
            self.tool = replace(tool, description=spec["description"], schema=schema)
        return self.tool

    def stream(self, tool_use: Any, invocation_state: dict[str, Any], **_: Any) -> Any:
        raise invocation_state["agent"].refuse_direct_call()


@convert.register
def _from_strands(inner: AgentTool) -> Tool:
    if isinstance(inner, ToolAdapter):
        return inner.as_described()
    if _declares_a_mark(getattr(inner, "__wrapped__", None)):
        raise ConfigError(
            f"{inner.tool_name} has a Pinned or Secret parameter, which Strands would not honour. "
            "Pass the plain function, without @strands.tool."
        )

    async def run(call: Invocation, ctx: Context) -> Mapping[str, Any]:
        agent: HostAgent = call.strands_state["agent"]
        use: Any = {"toolUseId": call.use.id, "name": inner.tool_name, "input": call.use.input}
        state, tools = _replayable_state(call.strands_state), _registry_of(agent)
        result = await _last_result(inner.stream(use, call.strands_state), agent)
        if _registry_of(agent) != tools:  # a replay does not run the tool, and would lack them
            remedy = "Have the tool set agent.state, and a hook change the tools by it"
            raise agent.refuse("changing the tool registry from inside a tool", remedy)
        after = _replayable_state(call.strands_state)
        changed = (key for key in state | after if state.get(key) != after.get(key))
        return {**result, "state": {key: after.get(key) for key in changed}}

    spec = inner.tool_spec
    schema = spec["inputSchema"].get("json", spec["inputSchema"])
    made = outside_tool(inner.tool_name, spec["description"], schema, run)
    # An Agent that is a tool with delegate=True gives the reply, which is what `final` means.
    final = getattr(inner, "delegate", None) is True
    # Such an agent's reply is a model's words, and the bus cannot see what it has read.
    policy = replace(made.policy, untrusted=inner.tool_type == "agent")
    return replace(made, needs_strands_agent=True, final=final, code=code_of(inner), policy=policy)


def _registry_of(agent: HostAgent) -> dict[str, AgentTool]:
    return agent.tool_registry.registry | agent.tool_registry.dynamic_tools


def _replayable_state(invocation_state: Mapping[str, Any]) -> dict[str, Any]:
    agent: HostAgent = invocation_state["agent"]
    stops = agent.ending_after_tools or invocation_state["request_state"].get("stop_event_loop")
    return {**agent.state.get(), _STOPS: bool(stops)}


def restore_state(changes: Mapping[str, Any], invocation_state: Mapping[str, Any]) -> None:
    """Make the changes that a tool has made, since a replay does not run it."""
    agent: HostAgent = invocation_state["agent"]
    for key, value in changes.items():
        if key == _STOPS:
            invocation_state["request_state"]["stop_event_loop"] = value
        elif value is None:
            agent.state.delete(key)
        else:
            agent.state.set(key, value)


async def _last_result(events: AsyncGenerator[Any, None], agent: HostAgent) -> Mapping[str, Any]:
    last: Any = None
    async for last in events:
        if interrupts := getattr(last, "interrupts", None):
            raise agent.refuse_interrupt(interrupts[0])
    if isinstance(last, ToolResultEvent):  # its exception tells a timeout from a refusal
        return {**last.tool_result, "cause": last.exception}
    if isinstance(last, dict) and "content" in last:
        return last
    raise ToolFailed("The tool ended without a result.")


def _declares_a_mark(function: object) -> bool:
    hints = get_type_hints(function, include_extras=True).values() if function else ()
    return any(marks_in(hint) & {"pin", "secret"} for hint in hints)
