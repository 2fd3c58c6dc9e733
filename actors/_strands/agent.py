"""The Strands `Agent` that hooks, plugins and tools are given. It is never invoked.

It holds their state, the system prompt, the tool registry and the middleware. Anything that would
bypass Weir's loop, and so its caps, approvals and journal, raises an error that names it.
"""

from collections.abc import Sequence
from typing import Any, NoReturn

from strands import Agent
from strands.interrupt import Interrupt
from strands.middleware import ExecuteToolStage, InvokeModelStage
from strands.types.tools import AgentTool

from weir.bus import Context, WeirError
from weir.bus.errors import ConfigError
from weir.bus.lowlevel import clip

from .._limits import AgentStopped, stopped
from .._models.bare import BareModel

_MODEL_STAGE, _TOOL_STAGE = (
    (stage, stage.Input, stage.Wrap, stage.Output) for stage in (InvokeModelStage, ExecuteToolStage)
)

# What only Strands' own loop would read, and what to use in its place.
_UNUSED_PARTS = {
    "conversation_manager": "Set max_context_chars, or edit agent.messages in a hook",
    "tool_executor": "Weir runs tools in order, and calls to actors at once",
}


class HostAgent(Agent):
    def __init__(
        self,
        ctx: Context,
        model_id: str,
        instructions: str | None,
        tools: Sequence[AgentTool],
        hooks: Sequence[Any],
        plugins: Sequence[Any],
    ) -> None:
        self._weir_ctx = ctx
        self.ending: WeirError | None = None
        """The error that must end the run. It is kept here too, as plugins often swallow errors."""
        self.ending_after_tools: AgentStopped | None = None
        self.has_model_middleware = self.wraps_model = False
        self.declared = {tool.tool_name: tool for tool in tools}
        self.own_model = _AgentsModel(self, model_id)
        super().__init__(
            self.own_model,
            name=ctx.actor,
            tools=list(tools),
            system_prompt=instructions,
            hooks=list(hooks),
            plugins=list(plugins),
            callback_handler=None,
            context_manager=False,
            retry_strategy=None,
        )

    def __setattr__(self, name: str, value: object) -> None:
        if name in _UNUSED_PARTS and name in vars(self):
            raise self.refuse(f"setting agent.{name}", _UNUSED_PARTS[name])
        super().__setattr__(name, value)

    def end(self, error: WeirError) -> WeirError:
        self.ending = self.ending or error
        return error

    def stop(self, how: str, said: object = "") -> AgentStopped:
        """The error for a hook that ends the run. `said` is quoted in it only if it is text."""
        words = clip(self._weir_ctx.redact(said), 300) if isinstance(said, str) else ""
        return stopped(self._weir_ctx, "hook", f"A hook ended it with {how}. {words}".strip())

    def refuse(self, what: str, remedy: str) -> WeirError:
        actor = self._weir_ctx.actor
        return self.end(ConfigError(f"{actor}: {what} is not supported in Weir. {remedy}."))

    def refuse_direct_call(self) -> WeirError:
        return self.refuse("calling a tool from a hook or a tool", "Call the function itself")

    def refuse_interrupt(self, interrupt: Interrupt) -> WeirError:
        remedy = "Weir does not resume interrupts. Use tool(approval=...) or ctx.question."
        return self.end(self.stop(f"the interrupt {interrupt.name!r}", remedy))

    def check(self) -> None:
        if self.ending:
            raise self.ending

    def cancel(
        self, *, message: str | None = None, after_current_tools: bool = False, **_: Any
    ) -> None:
        stop = self.stop("agent.cancel()", message)
        if after_current_tools:
            self.ending_after_tools = stop
        else:
            self.cancel_signal.set()
            self.end(stop)

    def add_middleware(self, stage_or_phase: Any, handler: Any) -> None:
        if stage_or_phase not in (*_MODEL_STAGE, *_TOOL_STAGE):
            remedy = "Use InvokeModelStage or ExecuteToolStage"
            raise self.refuse(f"middleware for {getattr(stage_or_phase, 'name', 'it')}", remedy)
        self.has_model_middleware |= stage_or_phase in _MODEL_STAGE
        self.wraps_model |= stage_or_phase in (InvokeModelStage, InvokeModelStage.Wrap)
        super().add_middleware(stage_or_phase, handler)

    @property
    def tool(self) -> NoReturn:
        raise self.refuse_direct_call()

    def stream_async(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise self.refuse(
            "invoking the agent from a hook or a tool", "Set AfterInvocationEvent.resume instead"
        )


class _AgentsModel(BareModel):
    """The `agent.model` that hooks see. It refuses calls, which no budget or journal would see."""

    def __init__(self, agent: HostAgent, model_id: str) -> None:
        self._agent, self.model_id = agent, model_id

    def stream(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise self._agent.refuse("calling agent.model", "Give the plugin a model of its own")

    structured_output = stream

    def update_config(self, **model_config: Any) -> NoReturn:
        raise self._agent.refuse("agent.model.update_config()", "Give the agent settings=")
