"""The example service on a real uvicorn, over loopback."""

import json
import socket
from contextlib import asynccontextmanager

import anyio
import httpx
import uvicorn

from examples.chat_service import create_app
from weir.actors.testing import ScriptedModel


@asynccontextmanager
async def serving(app):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", lifespan="on"))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(server.serve, [listener])
            try:
                async with httpx.AsyncClient(base_url=url, trust_env=False) as client:
                    yield client
            finally:
                server.should_exit = True


async def open_chat(client):
    return f"/chats/{(await client.post('/chats')).json()['id']}"


async def say(client, chat, text):
    response = await client.post(f"{chat}/messages", json={"text": text})
    assert response.headers["content-type"].startswith("text/event-stream")
    frames = [frame.splitlines() for frame in response.text.strip().split("\n\n")]
    return [(event[7:], json.loads(data[6:])) for event, data in frames]


async def test_a_chat_lasts_over_many_requests_and_streams_its_answer():
    async with serving(create_app()) as client:
        mine, theirs = await open_chat(client), await open_chat(client)
        await say(client, mine, "My name is Ada")
        await say(client, theirs, "Hello")
        *tokens, last = await say(client, mine, "Who am I?")
    answer = "(simulated) That is message 2. The first was: My name is Ada"
    assert last == ("reply", answer)
    assert len(tokens) > 1
    assert "".join(text for _, text in tokens) == answer


async def test_a_disconnect_cancels_the_model_and_spares_the_conversation():
    thinking, cancelled = anyio.Event(), anyio.Event()

    async def hang(prompt):
        thinking.set()
        try:
            await anyio.sleep_forever()
        finally:
            cancelled.set()

    model = ScriptedModel("Hello.", hang, "Still here.")
    async with serving(create_app(model)) as client:
        chat = await open_chat(client)
        await say(client, chat, "first")
        async with client.stream("POST", f"{chat}/messages", json={"text": "abandoned"}):
            await thinking.wait()
        with anyio.fail_after(10):  # sooner than a keep-alive would find out
            await cancelled.wait()
        await say(client, chat, "third")
    assert model.prompts[-1].texts == ["first", "third"]


async def test_refusals_are_statuses_and_failures_are_events():
    async with serving(create_app(ScriptedModel(RuntimeError("down")), max_chats=1)) as client:
        chat = await open_chat(client)
        shed = await client.post("/chats")
        assert (shed.status_code, shed.headers["Retry-After"]) == (429, "1")
        assert (await client.post(f"{chat}/messages", json={"text": "x" * 3000})).status_code == 413
        [(event, text)] = await say(client, chat, "hi")
        assert (event, "model_error" in text) == ("error", True)
        assert (await client.delete(chat)).status_code == 204
        assert (await client.post(f"{chat}/messages", json={"text": "hi"})).status_code == 404
        assert (await client.post("/chats")).status_code == 201
