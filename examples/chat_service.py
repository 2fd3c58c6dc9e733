"""A chat service with the bus embedded in FastAPI.

    .venv/bin/uvicorn --factory examples.chat_service:create_app
    curl -X POST localhost:8000/chats
    curl -N localhost:8000/chats/ID/messages --json '{"text": "My name is Ada"}'

The model is simulated, unless CHAT_MODEL names one, such as openai:NAME. Whoever knows a chat's id
can use it, so put your own authentication in front before you serve other machines.
"""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from typing import Annotated

from fastapi import Body, Depends, FastAPI, Request
from fastapi.responses import JSONResponse
from fastapi.sse import EventSourceResponse, ServerSentEvent
from strands.models import Model

from weir.actors import Models, Text, Throttle, budget, llm, open_model
from weir.actors.events import Retracted, Token
from weir.actors.testing import Prompt, ScriptedModel
from weir.bus import Boundary, Bus, BusLimits, CapExceeded, SchemaViolation, Turn, WeirError
from weir.bus.errors import NotFound, Overloaded
from weir.bus.events import Missed

assistant = llm(
    "assistant",
    Boundary(Text, Text, max_request_bytes=2_000),
    "You are a brief and friendly assistant.",
    conversation=True,
)

STATUS = {NotFound: 404, CapExceeded: 413, SchemaViolation: 422, Overloaded: 429}


def simulated(prompt: Prompt) -> str:
    return f"(simulated) That is message {len(prompt.texts)}. The first was: {prompt.texts[0]}"


def create_app(model: Model | None = None, max_chats: int = 10_000) -> FastAPI:
    bus = Bus(assistant, limits=BusLimits(max_sessions=max_chats, idle_timeout=900, timeout=120))

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        spec = os.environ.get("CHAT_MODEL")
        fallback = model or ScriptedModel(then=simulated, model_id="simulated", record=False)
        async with (
            open_model(spec) if spec else nullcontext(fallback) as chosen,
            bus.provide(Models(chosen, throttle=Throttle(concurrency=64))),
        ):
            yield  # on the way out, turns in flight get drain_timeout to finish

    app = FastAPI(lifespan=lifespan)

    @app.exception_handler(WeirError)
    async def refuse(request: Request, error: WeirError) -> JSONResponse:
        status = STATUS.get(type(error), 503)
        headers = {"Retry-After": "1"} if status == 429 else None
        return JSONResponse({"error": str(error)}, status, headers)

    @app.post("/chats", status_code=201)
    async def open_chat() -> dict[str, str]:
        return {"id": bus.session(budget=budget(tokens=500_000)).id}

    @app.delete("/chats/{id}", status_code=204)
    async def close_chat(id: str) -> None:
        await bus.find(id).close()

    async def start_turn(
        id: str, text: Annotated[str, Body(embed=True)]
    ) -> AsyncIterator[Turn[Text]]:
        """As a dependency, it refuses before the stream begins and cleans up however it ends."""
        turn = bus.find(id).start(assistant, Text(text))
        try:
            yield turn
        finally:
            turn.cancel()  # if the client has gone, so has the reason to pay the model

    @app.post("/chats/{id}/messages", response_class=EventSourceResponse)
    async def say(
        turn: Annotated[Turn[Text], Depends(start_turn)],
    ) -> AsyncIterator[ServerSentEvent]:
        async for event in turn.events:
            match event:
                case Token(text, to_user=True):
                    yield ServerSentEvent(event="token", data=text)
                case Retracted() | Missed():
                    yield ServerSentEvent(event="reset", data="")
        if turn.error:
            yield ServerSentEvent(event="error", data=str(turn.error))
        elif turn.reply:
            yield ServerSentEvent(event="reply", data=turn.reply.text)

    return app
