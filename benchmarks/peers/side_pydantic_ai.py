"""Pydantic AI: a planner Agent whose tool runs the executor Agent."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from pydantic_ai import Agent, ModelResponse, RequestUsage, RunContext, TextPart, ToolCallPart
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

from weir.shopsite import Shop
from weir.shopsite._apps.parts import SITE
from weir.shopsite._browser import Tab

from .work import BRIEF, DONE, KEY, MODELS, TASK, Clock, Job, Pieces, check, next_move


async def open_url(ctx: RunContext[Tab], url: str) -> str:
    """Open a page of the shop."""
    return ctx.deps.open(url)


async def click(ctx: RunContext[Tab], ref: str) -> str:
    """Click a link or button of the current page."""
    return ctx.deps.click(ref)


async def fill(ctx: RunContext[Tab], ref: str, text: str) -> str:
    """Type into a field of the current page."""
    return ctx.deps.fill(ref, text)


@asynccontextmanager
async def purchase(clock: Clock) -> AsyncIterator[Job]:
    async def respond(messages: Any, info: Any) -> ModelResponse:
        await clock.wait()
        move = next_move(messages[0].parts[0].content, len(messages) // 2)
        usage = RequestUsage(input_tokens=900, output_tokens=20)  # or it would estimate them
        return ModelResponse([ToolCallPart(*move) if move else TextPart(DONE)], usage=usage)

    async def execute(ctx: RunContext[Tab], goal: str) -> str:
        """Have an executor reach a goal."""
        return (await executor.run(goal, deps=ctx.deps)).output

    model = FunctionModel(respond)
    executor = Agent(model, deps_type=Tab, instructions=SITE, tools=[open_url, click, fill])
    planner = Agent(model, deps_type=Tab, instructions="Plan.", tools=[execute])

    async def job() -> None:
        shop = Shop()
        await planner.run(TASK, deps=Tab(shop))
        check(shop)

    yield job


@asynccontextmanager
async def reply(provider: str, url: str) -> AsyncIterator[Pieces]:
    kind, service = {
        "compat": (OpenAIChatModel, OpenAIProvider),
        "openai": (OpenAIResponsesModel, OpenAIProvider),
        "anthropic": (AnthropicModel, AnthropicProvider),
    }[provider]
    agent = Agent(
        kind(MODELS[provider], provider=service(api_key=KEY, base_url=url)), instructions=BRIEF
    )

    async def pieces() -> AsyncIterator[str]:
        async with agent.run_stream(TASK) as result:
            # Its default gathers pieces for 0.1 s, which takes it more CPU.
            async for text in result.stream_text(delta=True, debounce_by=None):
                yield text

    async with agent:
        yield pieces
