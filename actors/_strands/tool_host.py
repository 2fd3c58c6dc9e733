"""A call to a tool, through Strands' hooks and middleware."""

import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import aclosing, asynccontextmanager
from copy import deepcopy
from dataclasses import replace
from typing import Any, TypeVar

from strands.hooks import (
    AfterInvocationEvent,
    AfterToolCallEvent,
    BeforeInvocationEvent,
    BeforeToolCallEvent,
    HookEvent,
)
from strands.interrupt import InterruptException
from strands.middleware import ExecuteToolContext, ExecuteToolStage, ToolResultEvent
from strands.telemetry.metrics import ToolMetrics
from strands.types.tools import AgentTool

from weir.bus import Context
from weir.bus.errors import ConfigError, Denied

from .._content import ChatMessage, ToolUse, printable
from .._limits import FATAL
from .._tools.convert import tool as make_tool
from .._tools.results import Result, text_of_failure, text_of_result
from .._tools.tool import Tool, ToolOutcome
from .agent import HostAgent
from .hooks import ToolHooks, attempt
from .tools import ToolAdapter, restore_state

E = TypeVar("E", bound=HookEvent)
T = TypeVar("T")

MAX_RETRIES = 100
"""The most times that hooks can have the same call made, to a tool or to the model."""


class ToolHost(ToolHooks):
    def __init__(self, agent: HostAgent) -> None:
        self._agent = agent
        self._state: dict[str, Any] = {"agent": agent, "request_state": {}}

    @asynccontextmanager
    async def around_plan(self, task: str) -> AsyncIterator[None]:
        """To hooks, a plan's calls are an invocation of their own, in which no model is called."""
        try:
            await self._begin_invocation([ChatMessage.from_user(task).for_strands()])
            yield
        finally:
            await self._end_invocation_with_no_result()

    async def _begin_invocation(self, messages: list[Any]) -> list[Any]:
        agent = self._agent
        agent.event_loop_metrics.reset_usage_metrics()
        event = await self._fire(BeforeInvocationEvent(agent, self._state, messages))
        if event.cancel:
            raise agent.stop("BeforeInvocationEvent.cancel", event.cancel)
        return messages if event.messages is None else event.messages

    async def _end_invocation_with_no_result(self) -> None:
        event = AfterInvocationEvent(self._agent, self._state)
        await self._agent.hooks.invoke_callbacks_async(event)

    def stop_if_asked(self) -> None:
        if self._agent.ending_after_tools:
            raise self._agent.ending_after_tools
        if self._state["request_state"].get("stop_event_loop"):
            raise self._agent.stop("stop_event_loop")

    async def call_tool(
        self, tools: Mapping[str, Tool], use: ToolUse, ctx: Context, key: str
    ) -> ToolOutcome:
        """Each run of the tool, the first or a hook's retry, is checked and approved anew."""
        agent = self._agent
        specs = [{"toolSpec": tool.tool_spec} for tool in agent.tool_registry.registry.values()]
        self._state |= {
            "model": agent.model,
            "messages": agent.messages,
            "system_prompt": agent.system_prompt,
            "tool_config": {"tools": specs, "toolChoice": {"auto": {}}},
        }
        shown: Any = {"toolUseId": use.id, "name": use.name, "input": deepcopy(use.input)}
        for _ in range(MAX_RETRIES):
            call = _HookedCall(agent, tools, use, ctx, key)
            after = await self._run(call, shown)
            _count(agent, after)
            # A person who has said no is not asked again.
            if not after.retry or after.cancel_message or isinstance(after.exception, Denied):
                break
            shown = after.tool_use
        return call.outcome(after.result)

    async def _run(self, call: "_HookedCall", use: Any) -> AfterToolCallEvent:
        agent, name = self._agent, use["name"]
        offered = self._registered(name)
        before = await self._fire(BeforeToolCallEvent(agent, offered, use, self._state))
        use, selected = before.tool_use, before.selected_tool
        if cancel := before.cancel_tool:
            why = cancel if isinstance(cancel, str) else "tool cancelled by user"
            result = call.block(Result.of_text(why, ok=False))
            event = AfterToolCallEvent(agent, None, use, self._state, result, cancel_message=why)
            return await self._fire(event)
        if selected is offered and use["name"] != name:
            selected = self._registered(use["name"])
        context = ExecuteToolContext(
            agent, selected, use.copy(), self._state, agent.cancel_signal, agent._interrupt_state
        )
        began = time.monotonic()

        async def after(result: Any, error: Exception | None) -> AfterToolCallEvent:
            took = time.monotonic() - began
            return await self._fire(
                AfterToolCallEvent(agent, selected, use, self._state, result, error, duration=took)
            )

        try:
            ended = await self._through(ExecuteToolStage, context, call.execute, ToolResultEvent)
            return await after(ended.tool_result, ended.exception)
        except FATAL:
            raise
        except Exception as error:  # as in Strands, it is the call that fails, and not the run
            agent.check()
            failure = Result.of_text(text_of_failure(error, call.ctx), ok=False)
            return await after(call.block(failure), error)

    def _registered(self, name: str) -> AgentTool | None:
        registry = self._agent.tool_registry
        return registry.dynamic_tools.get(name) or registry.registry.get(name)

    def _sync(self) -> None:
        """Runs before and after any hook."""
        self._agent.check()

    async def _fire(self, event: E) -> E:
        self._sync()
        _, interrupts = await self._agent.hooks.invoke_callbacks_async(event)
        if interrupts:
            self._agent.refuse_interrupt(interrupts[0])
        self._sync()
        return event

    async def _through(
        self,
        stage: Any,
        context: object,
        work: Callable[[Any], AsyncGenerator[T, None]],
        ending: type[T],
    ) -> T:
        """Do `work` inside the stage's middleware, which cannot catch what must end the run."""

        async def innermost(context: object) -> AsyncGenerator[T, None]:
            self._agent.check()
            try:
                async for event in work(context):
                    yield event
            except FATAL as error:
                raise self._agent.end(error) from None

        last = None
        # Strands has no public way to run the middleware that plugins have added.
        chain = self._agent._middleware_registry.invoke(stage, context, innermost)
        try:
            async with aclosing(chain):
                async for event in chain:
                    last = event if isinstance(event, ending) else last
        except InterruptException as interrupt:
            self._agent.refuse_interrupt(interrupt.interrupt)
        self._agent.check()
        if last is None:
            problem = f"Middleware for {stage.name} gave no {ending.__name__}."
            raise self._agent.end(ConfigError(f"{problem} Have it pass on the events it gets."))
        return last


def _count(agent: HostAgent, after: AfterToolCallEvent) -> None:
    """Update Strands' metrics directly. Its own methods would report to OpenTelemetry twice."""
    by_name, ok = agent.event_loop_metrics.tool_metrics, after.result.get("status") != "error"
    metrics = by_name.setdefault(after.tool_use["name"], ToolMetrics(after.tool_use))
    metrics.call_count += 1
    metrics.success_count += ok
    metrics.error_count += not ok
    metrics.total_time += after.duration or 0.0


class _HookedCall:
    """One run of a call, which hooks may have turned to another tool or other arguments."""

    def __init__(
        self, agent: HostAgent, tools: Mapping[str, Tool], use: ToolUse, ctx: Context, key: str
    ) -> None:
        self.ctx = ctx
        self._agent, self._key = agent, key
        self._asked_for = tools.get(use.name)
        self._last = ToolOutcome.refused(self._asked_for, use, "")

    async def execute(self, context: ExecuteToolContext) -> AsyncGenerator[ToolResultEvent, None]:
        tool = self._tool_for(context.tool)
        name = tool.name if tool else context.tool_use["name"]
        use = ToolUse(self._last.use.id, name, context.tool_use["input"])
        self._last = await attempt(tool, use, context.invocation_state, self.ctx, self._key)
        restore_state(self._last.result.state, context.invocation_state)
        error = self._last.error if isinstance(self._last.error, Exception) else None
        yield ToolResultEvent(self.block(self._last.result), exception=error)

    def block(self, result: Result) -> Any:
        status, content = "success" if result.ok else "error", [{"text": result.shown}]
        return {"toolUseId": self._last.use.id, "status": status, "content": content}

    def outcome(self, block: Mapping[str, Any]) -> ToolOutcome:
        """The outcome with the result as hooks left it, so that what they removed stays removed."""
        original = self._last.result
        if block == self.block(original):
            return self._last
        text = self.ctx.redact(printable(text_of_result(block, self.ctx)))
        return self._last._replace(result=original.reworded(text, block.get("status") != "error"))

    def _tool_for(self, selected: AgentTool | None) -> Tool | None:
        """The tool to run. One that a hook swaps in gets the options of the tool it replaces."""
        if selected is None:
            return None
        stand_in, original = make_tool(selected), self._asked_for
        if original is None or isinstance(selected, ToolAdapter):
            return stand_in
        if original.pins or original.callee:
            what = f"replacing {original.name}, which is an actor or has pins, by selected_tool"
            raise self._agent.refuse(what, "Give the agent both tools, and change the call's name")
        return make_tool(
            replace(
                original,
                schema=stand_in.schema,
                prepare=stand_in.prepare,
                function=None,
                present=None,
            )
        )
