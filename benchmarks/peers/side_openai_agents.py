"""The OpenAI Agents SDK: a planner Agent whose tool runs the executor Agent."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from agents import (
    Agent,
    Model,
    ModelResponse,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
    RunContextWrapper,
    Runner,
    Usage,
    function_tool,
    set_trace_processors,
    set_tracing_disabled,
)
from openai import AsyncOpenAI
from openai.types.responses import (
    ResponseFunctionToolCall,
    ResponseOutputMessage,
    ResponseOutputText,
)

from weir.shopsite import Shop
from weir.shopsite._apps.parts import SITE
from weir.shopsite._browser import Tab

from .work import BRIEF, DONE, KEY, MODELS, TASK, Clock, Job, Pieces, check, next_move

# By default it sends its traces to OpenAI.
set_tracing_disabled(True)
set_trace_processors([])


class Instant(Model):
    def __init__(self, clock: Clock) -> None:
        self._clock = clock

    async def get_response(self, *, input: Any, **kwargs: Any) -> ModelResponse:
        await self._clock.wait()
        id = f"call{self._clock.calls}"
        if move := next_move(input[0]["content"], len(input) // 2):
            said: Any = ResponseFunctionToolCall(
                type="function_call", call_id=id, name=move[0], arguments=json.dumps(move[1])
            )
        else:
            text = ResponseOutputText(type="output_text", text=DONE, annotations=[])
            said = ResponseOutputMessage(
                type="message", id=id, role="assistant", status="completed", content=[text]
            )
        return ModelResponse([said], Usage(1, input_tokens=900, output_tokens=20), None)

    def stream_response(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError


@function_tool
async def open_url(ctx: RunContextWrapper[Tab], url: str) -> str:
    """Open a page of the shop."""
    return ctx.context.open(url)


@function_tool
async def click(ctx: RunContextWrapper[Tab], ref: str) -> str:
    """Click a link or button of the current page."""
    return ctx.context.click(ref)


@function_tool
async def fill(ctx: RunContextWrapper[Tab], ref: str, text: str) -> str:
    """Type into a field of the current page."""
    return ctx.context.fill(ref, text)


@asynccontextmanager
async def purchase(clock: Clock) -> AsyncIterator[Job]:
    @function_tool
    async def execute(ctx: RunContextWrapper[Tab], goal: str) -> str:
        """Have an executor reach a goal."""
        return (await Runner.run(executor, goal, context=ctx.context)).final_output

    model = Instant(clock)
    executor = Agent("executor", instructions=SITE, model=model, tools=[open_url, click, fill])
    planner = Agent("planner", instructions="Plan.", model=model, tools=[execute])

    async def job() -> None:
        shop = Shop()
        await Runner.run(planner, TASK, context=Tab(shop))
        check(shop)

    yield job


@asynccontextmanager
async def reply(provider: str, url: str) -> AsyncIterator[Pieces]:
    """It has no class of its own for Anthropic."""
    kind = {"compat": OpenAIChatCompletionsModel, "openai": OpenAIResponsesModel}[provider]

    async def pieces() -> AsyncIterator[str]:
        async for event in Runner.run_streamed(agent, TASK).stream_events():
            raw = event.data if event.type == "raw_response_event" else None
            if raw and raw.type == "response.output_text.delta":
                yield raw.delta

    async with AsyncOpenAI(api_key=KEY, base_url=url) as client:
        agent = Agent("writer", instructions=BRIEF, model=kind(MODELS[provider], client))
        yield pieces
