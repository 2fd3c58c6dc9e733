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


@asynccontextmanager
async def asks(count: int) -> AsyncIterator[Job]:
    runtime, callee = SingleThreadedAgentRuntime(), AgentId("echo", "default")
    await Echo.register(runtime, "echo", lambda: Echo("Echoes."))

    async def job() -> None:
        for _ in range(count):
            assert (await runtime.send_message(Note(TEXT), callee)).text == TEXT

    runtime.start()
    yield job
    await runtime.stop()
