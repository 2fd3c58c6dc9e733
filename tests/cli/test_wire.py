"""The simulated provider behind `--wire`, in this process, through the real clients."""

import asyncio
import json
import os
from contextlib import asynccontextmanager

import httpx
import pytest

from tests.actors.providers.support import call, user
from tests.actors.wire import Says, wire_server
from weir.actors._models.failures import diagnose
from weir.actors.testing import Call, stand_in
from weir.cli._wire import Profile, open_wired
from weir.cli._wire.answers import Fails
from weir.cli._wire.quota import Quota
from weir.cli._wire.simulation import Simulation

every_provider = pytest.mark.parametrize(
    "provider", ["compat", "openai", "anthropic", "ollama", "bedrock"]
)


@asynccontextmanager
async def wired(provider, rule=stand_in, **profile):
    server = Simulation(rule, Profile(**profile))
    async with server.running(), open_wired(provider, "m", server.url) as model:
        yield model


@every_provider
async def test_the_model_is_shown_what_was_sent_and_padding_keeps_its_meaning(provider):
    prompts = []

    def rule(prompt):
        prompts.append(prompt)
        return "It is 3." if prompt.results else Call("add", {"a": 1})

    async with wired(provider, rule, reply_tokens=200) as model:
        first = await call(model)
        stream = model.stream(
            [user("Go.", "A note."), *first.turn], [*prompts[0].tools.values()], "Do sums."
        )
        deltas = [event.get("contentBlockDelta", {}).get("delta", {}) async for event in stream]
    assert (first.calls[0]["input"], first.usage["outputTokens"]) == ({"a": 1}, 200)
    last = prompts[-1]
    assert (last.instructions, last.results) == ("Do sums.", ["3"])
    assert last.texts == ["Go.", "A note."]
    assert last.messages[1]["content"][0]["toolUse"]["input"] == {"a": 1}
    assert last.tools["add"]["inputSchema"]["json"]["properties"].keys() == {"a", "b"}
    text = "".join(delta.get("text", "") for delta in deltas)
    assert (text.startswith("It is 3. and"), len(text)) == (True, 800)


async def test_each_token_is_an_http_chunk_and_a_label_is_not_padded():
    server = Simulation(lambda prompt: prompt.texts[0], Profile(reply_tokens=200, token_rate=1e5))
    async with server.running():
        reader, writer = await asyncio.open_connection(*server.url[7:].split(":"))
        counts = []
        for text in ("Two words", "sales"):  # on one connection
            body = json.dumps({"stream": True, "messages": [{"role": "user", "content": text}]})
            head = f"POST /v1/chat/completions HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n"
            writer.write((head + body).encode())
            chunks = (await reader.readuntil(b"\r\n0\r\n\r\n")).split(b"\r\n")
            counts.append(sum(b'"delta":{"content"' in chunk for chunk in chunks))
        writer.close()
    assert counts == [200, 2]


@every_provider
async def test_past_a_rate_limit_the_client_is_told_how_long_to_wait(provider):
    async with wired(provider, rate_limits={"requests": 1}) as model:
        await call(model)
        with pytest.raises(Exception, match="requests per minute") as refusal:
            await call(model)
    diagnosis = diagnose(refusal.value)
    assert (diagnosis.kind, diagnosis.status) == ("throttled", 429)
    assert provider == "ollama" or 0 < diagnosis.retry_after <= 60  # its client keeps no headers


def test_a_quota_refills_and_a_refusal_uses_none_of_it():
    now = 0
    quota = Quota({"requests": 2, "tokens": 600}, lambda: now)
    quota.take(requests=1, tokens=500)
    with pytest.raises(Fails) as refusal:
        quota.take(requests=1, tokens=200)
    assert refusal.value.headers == {"Retry-After": "10"}
    now = 10
    quota.take(requests=1, tokens=200)
    with pytest.raises(Fails) as refusal:
        quota.take(requests=1, tokens=0)
    assert "requests per minute" in refusal.value.message


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("/v1/embeddings", b"{}", 404),
        ("/v1/messages", b"[", 400),
        ("/v1/responses", b"{}", 400),
        ("/v1/responses", b'{"input": "with no stream"}', 400),
    ],
)
async def test_a_request_that_it_cannot_play_gets_an_error(path, body, status):
    server = Simulation(stand_in, Profile())
    async with server.running(), httpx.AsyncClient(trust_env=False) as client:
        response = await client.post(server.url + path, content=body)
    assert (response.status_code, bool(response.json()["error"]["message"])) == (status, True)


@every_provider
async def test_none_of_the_users_keys_is_sent_and_no_proxy_is_used(provider, monkeypatch):
    names = "OPENAI_API_KEY OPENAI_ORG_ID COMPAT_API_KEY ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN"
    for name in [*names.split(), "OLLAMA_API_KEY", "AWS_BEARER_TOKEN_BEDROCK", "AWS_PROFILE"]:
        monkeypatch.setenv(name, "the-users-own")
    with wire_server(Says("ok")) as server, wire_server(Says("proxied")) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        before = dict(os.environ)
        async with open_wired(provider, "m", server.url) as model:
            assert dict(os.environ) == before
            assert (await call(model)).text == "ok"
    assert "the-users-own" not in str(dict(server.headers[0]))
