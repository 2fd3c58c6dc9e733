"""A whole run of an agent, through Strands' hooks and middleware."""

import time
from collections.abc import AsyncGenerator, Sequence
from copy import deepcopy
from typing import Any
from uuid import uuid4

from msgspec.structs import replace
from strands.agent import AgentResult
from strands.hooks import (
    AfterInvocationEvent,
    AfterModelCallEvent,
    AfterToolsEvent,
    BeforeModelCallEvent,
    BeforeToolsEvent,
    MessageAddedEvent,
)
from strands.middleware import InvokeModelContext, InvokeModelStage, ModelStopReason

from weir.bus import Context
from weir.bus.errors import ConfigError

from .._content import CHARS_PER_TOKEN, ChatMessage, ModelResponse, chars_of, chars_of_messages
from .._limits import FATAL, AgentStopped
from .._models.call import ContextOverflow
from .._models.choice import require_model
from .._models.model_request import ModelRequest
from .._tools.convert import tool
from .._tools.read_artifact import read_artifact
from .._tools.tool import Tool
from .agent import HostAgent
from .hooks import Hooks, Loop
from .mirror import Mirror
from .tool_host import MAX_RETRIES, ToolHost
from .tools import ToolAdapter


class Host(ToolHost, Hooks):
    def __init__(self, agent: HostAgent, loop: Loop, ctx: Context) -> None:
        super().__init__(agent)
        self._loop, self._ctx = loop, ctx
        self._mirror = Mirror(agent, loop, ctx)
        self._streamed: str | None = None
        """What the user was shown of a response that is about to be added."""

    async def invoke(self, task: ChatMessage) -> None:
        """An invocation lasts until there is a reply. A hook can then `resume` with another."""
        incoming = [self._mirror.copy(task)]
        while incoming:
            try:
                messages = await self._begin_invocation(incoming)
                await self._loop.work(self._mirror.adopt_all(messages))
            except BaseException:
                await self._end_invocation_with_no_result()
                raise
            incoming = await self._after_reply()

    async def _after_reply(self) -> list[Any]:
        agent = self._agent
        self._sync()
        said = self._adopted(last := self._latest())
        metrics, state = agent.event_loop_metrics, self._state["request_state"]
        result = AgentResult("end_turn", last, metrics, state)
        event = await self._fire(AfterInvocationEvent(agent, self._state, result))
        if (revised := self._mirror.adopt(result.message, said)) is not said:
            await self._loop.revise_reply(revised)
        agent.callback_handler(result=result)
        return _as_messages(event.resume)

    async def messages_added(self, count: int) -> None:
        self._sync()
        for message in self._agent.messages[-count:]:
            await self._fire(MessageAddedEvent(self._agent, message))
            self._agent.callback_handler(message=message)
        streamed, self._streamed = self._streamed, None
        if streamed is not None and (said := self._adopted(self._latest())).text != streamed:
            self._loop.show_instead(said)

    def _latest(self) -> Any:
        """The model's latest message."""
        said = (m for m in reversed(self._agent.messages) if m["role"] == "assistant")
        return next(said, {"role": "assistant", "content": []})

    def _adopted(self, message: Any) -> ChatMessage:
        return self._mirror.adopt_all([message])[0]

    async def call_model(self) -> ModelResponse:
        agent = self._agent
        for attempt in range(1, MAX_RETRIES + 1):
            self._state["event_loop_cycle_id"] = uuid4()
            tokens = chars_of_messages(self._loop.messages()) // CHARS_PER_TOKEN
            before = await self._fire(BeforeModelCallEvent(agent, self._state, tokens))
            if before.cancel:
                raise agent.stop("BeforeModelCallEvent.cancel", before.cancel)
            request = self._loop.request(agent.system_prompt, self._tools())
            self._sync()  # since the request may have shortened the history
            call = _HookedModelCall(agent, self._loop, self._mirror, request, self._ctx)
            try:
                context = call.context(self._state)
                ended = await self._through(
                    InvokeModelStage, context, call.execute, ModelStopReason
                )
            except (*FATAL, ContextOverflow):
                raise
            except Exception as error:
                failed = AfterModelCallEvent(agent, self._state, None, error, attempt_count=attempt)
                if (await self._fire(failed)).retry and not _is_a_limit(error):
                    continue
                raise
            stop, message, *_ = ended["stop"]
            stopped = AfterModelCallEvent.ModelStopResponse(message, stop)
            after = AfterModelCallEvent(agent, self._state, stopped, attempt_count=attempt)
            if not (await self._fire(after)).retry:
                self._streamed = call.streamed
                return call.response(stopped.message, stopped.stop_reason)
        raise agent.stop(f"{MAX_RETRIES} retries of one call to the model")

    def add_tool(self, tool: Tool) -> None:
        """Register a tool in place of any that has its name, as when a server has changed one."""
        self._agent.tool_registry.remove(tool.name)
        self._agent.declared.pop(tool.name, None)
        self._agent.tool_registry.register_tool(ToolAdapter(tool))

    def _tools(self) -> list[Tool]:
        """The registry's tools. Those from plugins are wrapped to be checked, capped and traced."""
        registry = self._agent.tool_registry
        for tools in (registry.registry, registry.dynamic_tools):
            for name, found in tools.items():
                if self._agent.declared.get(name, found) is not found:
                    raise ConfigError(
                        f"{self._ctx.actor} has two tools named {name!r}, and a plugin's would "
                        "replace its own. Rename one with tool(..., name=...)."
                    )
                if not isinstance(found, ToolAdapter):
                    tools[name] = ToolAdapter(tool(found))
        found_tools = [tool(each) for each in (registry.registry | registry.dynamic_tools).values()]
        if any(each.spill for each in found_tools) and not self._registered(read_artifact.name):
            self.add_tool(read_artifact)
            return self._tools()
        return found_tools

    async def before_tools(self) -> str | None:
        self._sync()
        event = await self._fire(BeforeToolsEvent(self._agent, self._latest(), self._state))
        if isinstance(cancel := event.cancel, str):
            return self._ctx.redact(cancel)
        return "Tool cancelled by hook" if cancel else None

    async def after_tools(self, results: ChatMessage) -> ChatMessage | None:
        agent, message = self._agent, self._mirror.copy(results)
        if end_turn := (await self._fire(AfterToolsEvent(agent, message, self._state))).end_turn:
            agent.ending_after_tools = agent.stop("AfterToolsEvent.end_turn", end_turn)
        edited = self._mirror.adopt(message, results)
        return None if edited is results else edited

    def _sync(self) -> None:
        super()._sync()
        self._mirror.sync()


class _HookedModelCall:
    """One call to the model, whose request and response hooks may change."""

    def __init__(
        self, agent: HostAgent, loop: Loop, mirror: Mirror, request: ModelRequest, ctx: Context
    ) -> None:
        self._agent, self._loop, self._mirror, self._ctx = agent, loop, mirror, ctx
        self._proposed = request
        self._last: ModelResponse | None = None

    def context(self, state: dict[str, Any]) -> InvokeModelContext:
        """The history is copied only if there is middleware to read it."""
        agent, request = self._agent, self._proposed
        copied = agent.has_model_middleware
        return InvokeModelContext(
            agent,
            [self._mirror.copy(message) for message in request.messages] if copied else [],
            deepcopy(agent.system_prompt_content),
            deepcopy(request.tools) if copied else request.tools,
            None,
            state,
            agent.model,
            chars_of_messages(request.messages) // CHARS_PER_TOKEN,
        )

    async def execute(self, context: InvokeModelContext) -> AsyncGenerator[ModelStopReason, None]:
        agent, model = self._agent, context.model
        require_model(model)
        began = time.monotonic()
        self._last = response = await self._loop.respond(
            self._request(context),
            None if model is agent.own_model else model,
            # Middleware that wraps the call may be there to keep some of its words from the user.
            quietly=agent.wraps_model,
        )
        usage: Any = {
            "inputTokens": response.input_tokens,
            "outputTokens": response.output_tokens,
            "totalTokens": response.input_tokens + response.output_tokens,
            "cacheReadInputTokens": response.cache_read_tokens,
            "cacheWriteInputTokens": response.cache_write_tokens,
        }
        _count(agent, usage, time.monotonic() - began)
        message = {**self._mirror.copy(response.message), "metadata": {"usage": usage}}
        stop: Any = response.stop
        yield ModelStopReason(stop, message, usage, {"latencyMs": 0})  # type: ignore[arg-type]

    @property
    def streamed(self) -> str:
        """The text that the user has been shown."""
        return self._last.message.text if self._last and not self._agent.wraps_model else ""

    def response(self, message: Any, stop: str) -> ModelResponse:
        said = self._mirror.adopt(message, self._last.message if self._last else None)
        return (
            replace(self._last, message=said, stop=stop)
            if self._last
            else ModelResponse(said, stop)
        )

    def _request(self, context: InvokeModelContext) -> ModelRequest:
        if context.structured_output_model:
            raise self._agent.refuse("structured_output_model", "Give the boundary a reply type")
        prompt: Any = context.system_prompt
        blocks = prompt if isinstance(prompt, list) else [{"text": prompt}]
        options = {
            "tool_choice": context.tool_choice,
            "dynamic_trailing_blocks": context.dynamic_trailing_blocks,
            "system_prompt_content": any("text" not in block for block in blocks) and blocks,
        }
        tools, messages = context.tool_specs, self._proposed.messages
        if self._agent.has_model_middleware:
            messages = self._mirror.adopt_all(context.messages)
        return ModelRequest(
            "\n\n".join(filter(None, (block.get("text") for block in blocks))) or None,
            messages,
            tools,
            chars_of(tools) if tools else 0,
            {name: value for name, value in options.items() if value},
        )


def _is_a_limit(error: Exception) -> bool:
    return isinstance(error, AgentStopped) and error.reason not in ("model_error", "cut_stream")


def _count(agent: HostAgent, usage: Any, seconds: float) -> None:
    """Update Strands' metrics directly. Its own methods would report to OpenTelemetry twice."""
    metrics: Any = agent.event_loop_metrics
    metrics.cycle_count += 1
    metrics.cycle_durations.append(seconds)
    metrics.accumulated_metrics["latencyMs"] += round(seconds * 1_000)
    for total in (metrics.accumulated_usage, metrics.latest_agent_invocation.usage):
        total.update({kind: total.get(kind, 0) + tokens for kind, tokens in usage.items()})


def _as_messages(prompt: Any) -> list[Any]:
    """Convert a hook's `resume`, which can be text, blocks or whole messages, to messages."""
    blocks: Sequence[Any] = [{"text": prompt}] if isinstance(prompt, str) else prompt or ()
    if all("role" in block for block in blocks):
        return list(blocks)
    return [{"role": "user", "content": list(blocks)}]
