"""autogen-core's single-threaded runtime, with one agent asking another."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from autogen_core import (
    AgentId,
    MessageContext,
    RoutedAgent,
    SingleThreadedAgentRuntime,
    message_handler,
)

from .work import TEXT, Job


@dataclass
class Note:
    text: str


class Echo(RoutedAgent):
    @message_handler
    async def on_note(self, message: Note, ctx: MessageContext) -> Note:
        return Note(message.text)


class Caller(RoutedAgent):
    @message_handler
    async def on_note(self, message: Note, ctx: MessageContext) -> Note:
        for _ in range(int(message.text)):
            assert (await self.send_message(Note(TEXT), AgentId("echo", "default"))).text == TEXT
        return message


@asynccontextmanager
async def asks(count: int) -> AsyncIterator[Job]:
    runtime = SingleThreadedAgentRuntime()
    await Echo.register(runtime, "echo", lambda: Echo("Echoes."))
    await Caller.register(runtime, "caller", lambda: Caller("Asks."))
    runtime.start()
    yield lambda: runtime.send_message(Note(str(count)), AgentId("caller", "default"))
    await runtime.stop()
