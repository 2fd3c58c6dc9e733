"""The points at which an agent's loop calls hooks. These base classes are for agents with none."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any, Protocol

from strands.models import Model

from weir.bus import Context

from .._content import ChatMessage, ModelResponse, ToolUse
from .._models.model_request import ModelRequest
from .._tools.tool import Tool, ToolOutcome


class Loop(Protocol):
    """What the hooks need from an agent's loop."""

    async def work(self, incoming: Sequence[ChatMessage]) -> None:
        """Take in these messages, and go on until there is a reply."""

    def request(self, instructions: str | None, tools: Sequence[Tool] | None) -> ModelRequest:
        """Build the next request. `tools` replace the agent's own, unless they are `None`."""

    async def respond(
        self, request: ModelRequest, model: Model | None = None, *, quietly: bool = False
    ) -> ModelResponse:
        """Call the agent's model, or another. If `quietly`, no token is shown."""

    def show_instead(self, message: ChatMessage) -> None:
        """Show this message's text to the user, in place of what was shown."""

    async def revise_reply(self, message: ChatMessage) -> None:
        """Replace the accepted reply with the one in this message, which a hook has changed."""

    def messages(self) -> list[ChatMessage]:
        """The history."""

    def rewrite(self, messages: Sequence[ChatMessage]) -> None:
        """Replace the history with these messages."""


class ToolHooks:
    """The hooks around a tool call, which the calls of a plan go through too."""

    @asynccontextmanager
    async def around_plan(self, task: str) -> AsyncIterator[None]:
        yield

    def stop_if_asked(self) -> None:
        """Raises if a hook or a tool has asked that nothing further begin."""

    async def call_tool(
        self, tools: Mapping[str, Tool], use: ToolUse, ctx: Context, key: str
    ) -> ToolOutcome:
        return await attempt(tools.get(use.name), use, {}, ctx, key)


class Hooks(ToolHooks):
    def __init__(self, loop: Loop, instructions: str | None) -> None:
        self._loop, self._instructions = loop, instructions

    async def invoke(self, task: ChatMessage) -> None:
        await self._loop.work([task])

    async def messages_added(self, count: int) -> None:
        pass

    def add_tool(self, tool: Tool) -> None:
        pass

    async def call_model(self) -> ModelResponse:
        return await self._loop.respond(self._loop.request(self._instructions, None))

    async def before_tools(self) -> str | None:
        """Return the reason if a hook has cancelled all of the turn's calls."""
        return None

    async def after_tools(self, results: ChatMessage) -> ChatMessage | None:
        """Returns the results, if they have been changed."""
        return None


async def attempt(
    tool: Tool | None, use: ToolUse, state: dict[str, Any], ctx: Context, key: str
) -> ToolOutcome:
    if tool is None:
        return ToolOutcome.refused(None, use, f"Unknown tool: {use.name}")
    return await tool.attempt(use, state, ctx, key)
