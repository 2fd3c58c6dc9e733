"""LangGraph with no checkpointer: a model node and a ToolNode, for the planner and the executor."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from langchain_anthropic import ChatAnthropic
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from weir.shopsite import Shop
from weir.shopsite._apps.parts import SITE
from weir.shopsite._browser import Tab

from .work import BRIEF, DONE, KEY, MODELS, TASK, Clock, Job, Pieces, check, next_move


class Instant(BaseChatModel):
    clock: Any
    _llm_type = "instant"

    def _generate(self, *args: Any, **kwargs: Any) -> ChatResult:
        raise NotImplementedError

    async def _agenerate(self, messages: Any, *args: Any, **kwargs: Any) -> ChatResult:
        await self.clock.wait()
        said = AIMessage(DONE)
        if move := next_move(messages[1].content, len(messages) // 2 - 1):
            call = {"name": move[0], "args": move[1], "id": f"call{self.clock.calls}"}
            said = AIMessage("", tool_calls=[call])
        return ChatResult(generations=[ChatGeneration(message=said)])


@tool
async def open_url(url: str, config: RunnableConfig) -> str:
    """Open a page of the shop."""
    return config["configurable"]["tab"].open(url)


@tool
async def click(ref: str, config: RunnableConfig) -> str:
    """Click a link or button of the current page."""
    return config["configurable"]["tab"].click(ref)


@tool
async def fill(ref: str, text: str, config: RunnableConfig) -> str:
    """Type into a field of the current page."""
    return config["configurable"]["tab"].fill(ref, text)


def agent(model: BaseChatModel, instructions: str, tools: Sequence[BaseTool]) -> Any:
    async def think(state: MessagesState) -> Any:
        return {
            "messages": [await model.ainvoke([SystemMessage(instructions), *state["messages"]])]
        }

    async def next_node(state: MessagesState) -> str:  # a sync one would cost a thread each time
        return tools_condition(state)

    graph = StateGraph(MessagesState).add_node(think).add_node("tools", ToolNode(tools))
    graph.add_edge(START, "think").add_edge("tools", "think")
    return graph.add_conditional_edges("think", next_node).compile()


@asynccontextmanager
async def purchase(clock: Clock) -> AsyncIterator[Job]:
    model = Instant(clock=clock)
    executor = agent(model, SITE, [open_url, click, fill])

    @tool
    async def execute(goal: str, config: RunnableConfig) -> str:
        """Have an executor reach a goal."""
        return (await executor.ainvoke({"messages": [HumanMessage(goal)]}, config))["messages"][
            -1
        ].text

    planner = agent(model, "Plan.", [execute])

    async def job() -> None:
        shop = Shop()
        await planner.ainvoke(
            {"messages": [HumanMessage(TASK)]}, {"configurable": {"tab": Tab(shop)}}
        )
        check(shop)

    yield job


@asynccontextmanager
async def reply(provider: str, url: str) -> AsyncIterator[Pieces]:
    where = {"model": MODELS[provider], "api_key": KEY, "base_url": url}
    if provider == "anthropic":
        model = ChatAnthropic(**where, max_tokens=1_000)
    else:
        model = ChatOpenAI(**where, use_responses_api=provider == "openai", stream_usage=True)
    graph = agent(model, BRIEF, [])

    async def pieces() -> AsyncIterator[str]:
        asked = {"messages": [HumanMessage(TASK)]}
        async for chunk, _ in graph.astream(asked, stream_mode="messages"):
            yield chunk.text

    yield pieces
