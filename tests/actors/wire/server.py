"""Check each request, record it, and play the script's next item."""

import asyncio
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from threading import Thread

import httpx

from weir.cli._wire.answers import Breaks, Fails, Says
from weir.cli._wire.anthropic import Anthropic
from weir.cli._wire.bedrock import Bedrock
from weir.cli._wire.responses import Responses
from weir.cli._wire.server import Server

from . import services
from .script import Raw

BY_NAME = {
    "anthropic": Anthropic,
    "azure": services.Azure,
    "bedrock": Bedrock,
    "deepseek": services.DeepSeek,
    "gemini": services.Gemini,
    "groq": services.Groq,
    "ollama": services.Ollama,
    "openai": Responses,
    "openai-chat": services.OpenAIChat,
    "openrouter": services.OpenRouter,
    "vllm": services.VLLM,
}


class Scripted(Server):
    def __init__(self, script, dialect):
        self.dialect = dialect and BY_NAME[dialect]()
        super().__init__()
        self.dialects["completions"] = services.VLLM()
        self.script, self.connections = list(script), set()
        self.requests, self.paths, self.headers, self.rejections = [], [], [], []
        self.threads = ThreadPoolExecutor(max_workers=256)  # a script's functions can block

    async def answer(self, request, connection):
        self.connections.add(connection)
        if request.path.endswith("/api/show"):
            vision = ["vision"] * (request.body["model"] != "text-only")
            connection.send({"capabilities": ["completion", "tools", *vision]})
            return
        dialect = self.dialect or self.dialect_of(request)
        answer = self._next(dialect, request)
        match await self._in_thread(answer) if callable(answer) else answer:
            case Fails() as failure:
                connection.refuse(dialect, failure)
            case Says() as says:
                frames = dialect.says(says, request.body)
                await connection.stream(dialect, frames, dropped=says.stop == "dropped")
            case Breaks() as error:
                await connection.stream(dialect, dialect.breaks(error, request.body))
            case Raw(pieces):
                connection.begin(dialect)
                pieces = iter(pieces)
                while (piece := await self._in_thread(next, pieces, None)) is not None:
                    connection.write([piece])
                connection.write([], last=True)

    def _next(self, dialect, request):
        """A rejected request does not use up an item of the script."""
        self.requests.append(request.body)
        self.paths.append(request.path)
        self.headers.append(httpx.Headers(request.headers))
        try:
            dialect.check(request)
        except Fails as rejection:
            self.rejections.append(rejection.message)
            return rejection
        return self.script.pop(0) if len(self.script) > 1 else self.script[0]

    async def _in_thread(self, function, *args):
        return await asyncio.wrap_future(self.threads.submit(function, *args))


@contextmanager
def wire_server(*script, dialect=None):
    """Answers with each item of `script` in turn, and then with the last one for ever.

    An item can be a function that returns one. With no `dialect`, a request's path picks it.
    """
    server, over = Scripted(script, dialect), Future()

    async def serve():
        async with server.running():
            await asyncio.wrap_future(over)

    thread = Thread(target=asyncio.run, args=[serve()])
    thread.start()
    try:
        yield server
    finally:
        over.set_result(None)
        thread.join()
        server.threads.shutdown(wait=False)
