"""The providers' real SDKs, against a loopback server."""

import json
import socket
import sys
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import anyio
import pytest

from tests.actors.wire import Fails, Says, wire_server
from tests.support import TEXTS, ask, of_type, watch
from weir.actors import AgentLimits, AgentStopped, Models, Price, Text, llm, open_model
from weir.actors.events import ModelCall
from weir.actors.testing import Call, ScriptedModel
from weir.bus import Bus
from weir.bus.errors import ConfigError

PATHS = {
    "openai": "/responses",
    "compat": "/chat/completions",
    "anthropic": "/v1/messages",
    "ollama": "/api/chat",
    "bedrock": "/model/m/converse-stream",
}
everywhere = pytest.mark.parametrize("provider", PATHS)
hosted = pytest.mark.parametrize("provider", ["openai", "compat", "anthropic"])


async def talk(provider, *script):
    added = []

    async def add(a: int = 0, b: int = 0) -> int:
        added.append((a, b))
        return a + b

    agent = llm("a", TEXTS, "Do sums.", tools=[add])
    with wire_server(*script) as server:
        async with open_model(f"{provider}:m", base_url=server.url) as model:
            models = Models(model, prices={"m": Price(10, 100, cache_read=1)})
            turn, server.events = await watch(Bus(agent).provide(models), agent, Text("1234 + 1?"))
    server.added = added
    return turn, server


SUM = Call("add", {"a": 1234, "b": 1})


@everywhere
async def test_a_tool_loop_runs_over_the_wire(provider):
    turn, server = await talk(provider, Says(SUM), Says("It is 1235."))
    assert turn.reply == Text("It is 1235."), turn.error
    assert server.paths == [PATHS[provider]] * 2
    assert "Do sums." in json.dumps(server.requests[0])
    assert '"1235"' in json.dumps(server.requests[1])
    assert turn.spent["tokens"] == 220
    assert len(server.connections) == 1


@hosted
async def test_cached_tokens_are_priced_alike(provider):
    turn, _ = await talk(provider, Says(SUM), Says(SUM), Says("ok"))
    assert turn.spent["dollars"] == pytest.approx(3 * (40 * 10 + 60 * 1 + 10 * 100) / 1e6)


@everywhere
@pytest.mark.parametrize("move", [SUM, "It is 12"])
async def test_a_cut_stream_is_retried_and_is_never_a_success(provider, move, waits):
    turn, server = await talk(provider, Says(move, "cut"))
    assert (turn.error.reason, len(server.requests), server.added) == ("cut_stream", 4, [])
    turn, server = await talk(provider, Says(move, "cut"), Says("It is 1235."))
    assert (turn.reply, server.added) == (Text("It is 1235."), [])


@hosted
@pytest.mark.parametrize("arguments", ['{"a": 12', '{"a": 12}'])
async def test_a_call_cut_off_by_the_output_limit_never_runs(provider, arguments):
    turn, server = await talk(provider, Says(Call("add", arguments), "length"))
    assert (turn.error.reason, server.added) == ("max_tokens", [])


@hosted
async def test_a_filtered_answer_is_reported(provider):
    turn, _ = await talk(provider, Says("Well", "filtered"))
    assert turn.error.reason == ("refusal" if provider == "anthropic" else "content_filtered")


@everywhere
@pytest.mark.parametrize("status", [500, 503])
async def test_there_is_one_layer_of_retries_with_jitter(provider, status, waits):
    turn, server = await talk(provider, Fails(status))
    assert (turn.error.reason, len(server.requests)) == ("model_error", 4)
    assert all(0 <= wait <= most for wait, most in zip(waits, [0.5, 1, 2], strict=True))
    assert waits != [0.5, 1, 2]
    assert turn.spent == {"model_calls": 4, "tokens": 0, "dollars": 0}


@everywhere
@pytest.mark.parametrize("form", ["seconds", "milliseconds", "date"])
async def test_retry_after_is_obeyed(provider, form, waits):
    date = format_datetime(datetime.now(UTC) + timedelta(seconds=50), usegmt=True)
    headers, least = {
        "seconds": ({"Retry-After": "7"}, 7),
        "milliseconds": ({"retry-after-ms": "7000", "Retry-After": "30"}, 7),
        "date": ({"Retry-After": date}, 10),
    }[form]
    turn, _ = await talk(provider, Fails(429, headers=headers), Says("ok"))
    assert turn.reply == Text("ok")
    assert least <= waits[0] <= (51 if form == "date" else 7.5)


@pytest.mark.parametrize(
    ("provider", "failure", "remedy"),
    [
        ("openai", Fails(429, code="insufficient_quota"), "account"),
        ("openai", Fails(429, headers={"Retry-After": "3600"}), "try later"),
        ("anthropic", Fails(401), "Check the API key"),
        ("bedrock", Fails(403), "Check the API key"),
        ("ollama", Fails(404), "Check the model's name"),
    ],
)
async def test_what_a_retry_cannot_mend_fails_at_once(provider, failure, remedy):
    turn, server = await talk(provider, failure)
    assert len(server.requests) == 1
    assert remedy in str(turn.error)


@pytest.mark.parametrize(
    ("provider", "failure"),
    [
        ("openai", Fails(400, code="context_length_exceeded")),
        ("anthropic", Fails(400, "prompt is too long: 300000 tokens > 200000 maximum")),
        ("compat", Fails(400, "the request exceeds the available context size")),
    ],
)
async def test_an_overflow_is_recognised_in_each_wording(provider, failure):
    turn, server = await talk(provider, failure)
    assert (turn.error.reason, len(server.requests)) == ("context_overflow", 1)


async def test_a_compat_server_needs_no_usage_and_never_gets_the_openai_key():
    turn, server = await talk("compat", Says("ok", usage=False))
    assert turn.reply == Text("ok")
    assert of_type(server.events, ModelCall)[0].input_tokens > 0
    assert server.headers[0]["Authorization"] == "Bearer none"


@everywhere
async def test_a_server_that_is_not_there_is_retried_and_named(provider, waits):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        async with open_model(f"{provider}:m", base_url=url) as model:
            with pytest.raises(AgentStopped, match=r"provider is reachable.*after 4 attempts"):
                await ask(llm("a", TEXTS, ""), Text("hi"), model)


async def test_a_model_that_hangs_is_timed_out_and_retried():
    model = ScriptedModel(lambda prompt: anyio.sleep_forever(), "ok")
    agent = llm("a", TEXTS, "", limits=AgentLimits(model_timeout=0.2, backoff=0.001))
    assert await ask(agent, Text("hi"), model) == Text("ok")


@pytest.mark.parametrize(
    ("spec", "url", "problem"),
    [
        ("gpt-5", None, "does not name a model. Use openai:NAME"),
        ("openai:", None, "does not name a model"),
        ("openai:m", None, "OPENAI_API_KEY is not set"),
        ("anthropic:m", None, "ANTHROPIC_API_KEY is not set"),
        ("bedrock:m", None, "needs credentials"),
        ("compat:m", None, "--base-url"),
        ("compat:m", "localhost:8080", "not a base URL"),
    ],
)
async def test_a_missing_setting_is_named_and_blank_counts_as_missing(
    spec, url, problem, monkeypatch
):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "AWS_BEARER_TOKEN_BEDROCK"):
        monkeypatch.setenv(name, "  ")
    with pytest.raises(ConfigError, match=problem):
        async with open_model(spec, base_url=url):
            pass


async def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "anthropic", None)
    with pytest.raises(ConfigError, match=r"pip install .*'anthropic.*' 'strands-agents"):
        async with open_model("anthropic:m"):
            pass


@pytest.mark.parametrize(
    ("provider", "broken"),
    [("compat", Says(Call("add", ""), "abort")), ("anthropic", Says(Call("add", "{a: 1}")))],
)
async def test_an_aborted_or_unparsable_call_is_retried_and_never_runs(provider, broken, waits):
    turn, server = await talk(provider, broken, Says("ok"))
    assert (turn.reply, server.added) == (Text("ok"), [])


async def test_a_bad_address_in_the_environment_is_named(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:abc")
    with pytest.raises(ConfigError, match=r"OPENAI_BASE_URL .* is not a base URL"):
        async with open_model("openai:m"):
            pass
