"""Bare Strands with its defaults: a planner Agent whose tool runs a fresh executor Agent."""

import json
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from strands import Agent, ToolContext, tool
from strands.models import Model

from weir.shopsite import Shop
from weir.shopsite._apps.parts import SITE
from weir.shopsite._browser import Tab

from .work import BRIEF, DONE, KEY, MODELS, TASK, Clock, Job, Pieces, ToolCall, check, next_move


class Instant(Model):
    """`rule` takes the messages, and returns a tool call, or `None` for a closing sentence."""

    def __init__(self, clock: Clock, rule: Callable[[Any], ToolCall | None]) -> None:
        self._clock = clock
        self._rule = rule

    def get_config(self) -> Any:
        return {"model_id": "instant"}

    def update_config(self, **config: Any) -> None: ...

    def structured_output(self, *args: Any, **kwargs: Any) -> Any: ...

    async def stream(self, messages: Any, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        await self._clock.wait()
        yield {"messageStart": {"role": "assistant"}}
        if move := self._rule(messages):
            start = {"toolUse": {"name": move[0], "toolUseId": f"call{self._clock.calls}"}}
            yield {"contentBlockStart": {"start": start}}
            yield {"contentBlockDelta": {"delta": {"toolUse": {"input": json.dumps(move[1])}}}}
        else:
            yield {"contentBlockDelta": {"delta": {"text": DONE}}}
        yield {"contentBlockStop": {}}
        yield {"messageStop": {"stopReason": "tool_use" if move else "end_turn"}}
        usage = {"inputTokens": 900, "outputTokens": 20, "totalTokens": 920}
        yield {"metadata": {"usage": usage, "metrics": {"latencyMs": 0}}}


def shopping(messages: Any) -> ToolCall | None:
    return next_move(messages[0]["content"][0]["text"], len(messages) // 2)


def browsing(turns: int) -> Callable[[Any], ToolCall | None]:
    """Open one page after another, going by the last address that it asked for."""

    def rule(messages: Any) -> ToolCall | None:
        last = messages[-2]["content"][-1]["toolUse"]["input"]["url"] if messages[1:] else "=0"
        page = int(last.rpartition("=")[2]) + 1
        return ("open_url", {"url": f"/search?q={page}"}) if page < turns else None

    return rule


@tool(context=True)
async def open_url(url: str, tool_context: ToolContext) -> str:
    """Open a page of the shop."""
    return tool_context.invocation_state["tab"].open(url)


@tool(context=True)
async def click(ref: str, tool_context: ToolContext) -> str:
    """Click a link or button of the current page."""
    return tool_context.invocation_state["tab"].click(ref)


@tool(context=True)
async def fill(ref: str, text: str, tool_context: ToolContext) -> str:
    """Type into a field of the current page."""
    return tool_context.invocation_state["tab"].fill(ref, text)


async def browse(model: Model, goal: str, tab: Tab) -> str:
    agent = Agent(model, tools=[open_url, click, fill], system_prompt=SITE, callback_handler=None)
    return str(await agent.invoke_async(goal, invocation_state={"tab": tab}))


@tool(context=True)
async def execute(goal: str, tool_context: ToolContext) -> str:
    """Have an executor reach a goal."""
    return await browse(tool_context.agent.model, goal, tool_context.invocation_state["tab"])


@asynccontextmanager
async def purchase(clock: Clock) -> AsyncIterator[Job]:
    model = Instant(clock, shopping)

    async def job() -> None:
        shop = Shop()
        planner = Agent(model, tools=[execute], system_prompt="Plan.", callback_handler=None)
        await planner.invoke_async(TASK, invocation_state={"tab": Tab(shop)})
        check(shop)

    yield job


@asynccontextmanager
async def loop(clock: Clock, turns: int) -> AsyncIterator[Job]:
    model = Instant(clock, browsing(turns))
    yield lambda: browse(model, "Browse.", Tab(Shop()))


@asynccontextmanager
async def reply(provider: str, url: str) -> AsyncIterator[Pieces]:
    """It is given a client, since by default it would make a new one for each request."""
    from anthropic import AsyncAnthropic
    from openai import AsyncOpenAI
    from strands.models.anthropic import AnthropicModel
    from strands.models.openai import OpenAIModel
    from strands.models.openai_responses import OpenAIResponsesModel

    async def pieces() -> AsyncIterator[str]:
        agent = Agent(model, system_prompt=BRIEF, callback_handler=None)
        async for event in agent.stream_async(TASK):
            if "data" in event:
                yield event["data"]

    sdk = AsyncAnthropic if provider == "anthropic" else AsyncOpenAI
    async with sdk(api_key=KEY, base_url=url) as client:
        if provider == "anthropic":
            model = AnthropicModel(client=client, model_id=MODELS[provider], max_tokens=1_000)
        else:
            kind = OpenAIModel if provider == "compat" else OpenAIResponsesModel
            model = kind(client=client, model_id=MODELS[provider])
        yield pieces
