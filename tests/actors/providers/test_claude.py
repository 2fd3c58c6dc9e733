"""Claude, at Anthropic and on Bedrock."""

import json

import pytest
from pydantic import BaseModel
from strands import Agent

from tests.actors.providers.support import ONE, TWO, call, foreign_turn, served, tool_spec, user
from tests.actors.wire import Fails, Raw, Redacted, Says, Thinks, sse
from tests.actors.wire.script import USAGE
from weir.actors._models.failures import StreamError
from weir.actors.testing import Call
from weir.cli._wire.anthropic import message_start

both = pytest.mark.parametrize("service", ["anthropic", "bedrock"])


@both
async def test_every_kind_of_thinking_goes_back_as_it_came(service):
    first = Says([Thinks("Hm."), Redacted(), "So.", ONE, Thinks(""), TWO])
    async with served(service, first, Says("ok")) as (model, server):
        await call(model, [user("Go."), *(await call(model)).turn])
    assert (server.rejections, len(server.requests[1]["messages"][1]["content"])) == ([], 6)


@both
@pytest.mark.parametrize(("name", "rejections"), [("claude-opus-5-5", 0), ("an-alias", 1)])
async def test_thinking_bound_to_a_rewritten_history_is_dropped(service, name, rejections):
    script = Says([Thinks("Hm."), ONE]), Says("ok")
    async with served(service, *script, spec=f"{service}:{name}") as (model, server):
        rewritten = [user("Go, in short."), *(await call(model)).turn]
        for _ in range(2):
            assert (await call(model, rewritten)).text == "ok"
    assert len(server.rejections) == rejections


async def test_a_gateway_that_loses_the_header_of_the_beta_is_not_asked_to_drop_thinking():
    refusal = Fails(400, "thinking.block_binding: Extra inputs are not permitted")
    script = Says([Thinks("Hm."), ONE]), refusal, Says("ok")
    async with served("anthropic", *script) as (model, server):
        history = [user("Go."), *(await call(model)).turn]
        for _ in range(2):
            assert (await call(model, history)).text == "ok"
    assert ["block_binding" in str(sent) for sent in server.requests] == [False, True, False, False]


async def test_dropping_thinking_keeps_the_users_own_thinking_and_betas():
    thinking = {"type": "enabled", "budget_tokens": 2_000}
    settings = {"thinking": thinking, "extra_headers": {"anthropic-beta": "mine"}}
    async with served("anthropic", Says([Thinks(), ONE]), settings=settings) as (model, server):
        await call(model, [user("Other."), *(await call(model)).turn])
    assert thinking.items() < server.requests[-1]["thinking"].items()
    assert server.headers[-1]["anthropic-beta"].startswith("mine,")


@both
async def test_no_blank_text_is_sent(service):
    blank = {"role": "assistant", "content": [{"text": "\n\n"}]}
    messages = [*foreign_turn({"text": ""}), blank, user(" ", "Go on.")]
    async with served(service, Says("ok")) as (model, server):
        await call(model, messages, system=" ")
    assert not server.requests[0].get("system")


@both
async def test_a_union_at_the_root_of_a_schema_becomes_one_object(service):
    def branch(kind, other):
        properties = {"kind": {"const": kind}, other: {"type": "string"}}
        return {"properties": properties, "required": ["kind", other]}

    schema = {
        "oneOf": [{"$ref": "#/$defs/A"}, branch("b", "url")],
        "$defs": {"A": branch("a", "id")},
    }
    async with served(service, Says("ok")) as (model, server):
        await call(model, tools=[tool_spec(schema)])
    match server.requests[0]:
        case {"tools": [{"input_schema": sent}]}:
            pass
        case {"toolConfig": {"tools": [{"toolSpec": {"inputSchema": {"json": sent}}}, *_]}}:
            pass
    assert (list(sent["properties"]), sent["required"]) == (["kind", "id", "url"], ["kind"])
    assert sent["properties"]["kind"] == {"anyOf": [{"const": "a"}, {"const": "b"}]}
    assert "oneOf" in sent["description"]


@pytest.mark.parametrize(
    ("spec", "limit"),
    [
        ("anthropic:claude-opus-5-5", 32_000),
        ("anthropic:claude-3-haiku-20240307", 4_096),
        ("anthropic:unknown", 32_000),
        ("bedrock:us.anthropic.claude-sonnet-5-5", 32_000),
        ("bedrock:anthropic.claude-3-haiku-20240307-v1:0", 4_096),
        ("bedrock:unknown", None),
    ],
)
async def test_the_output_limit_has_room_for_thinking_within_the_models_own(spec, limit):
    async with served(spec.partition(":")[0], Says("ok"), spec=spec) as (model, server):
        await call(model)
    sent = server.requests[-1]
    assert sent.get("max_tokens", sent.get("inferenceConfig", {}).get("maxTokens")) == limit


async def test_a_guessed_output_limit_is_lowered_if_the_model_refuses_it():
    refusal = Fails(400, "max_tokens: 32000 > 16000, which is the maximum allowed")
    async with served("anthropic", refusal, Says("ok"), spec="anthropic:new") as (model, server):
        await call(model)
    assert [request["max_tokens"] for request in server.requests] == [32_000, 8_192]


async def test_a_paused_turn_is_resumed_with_the_servers_own_blocks():
    search = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
    query = {"type": "input_json_delta", "partial_json": '{"query": "q"}'}
    paused = [
        message_start("m", USAGE),
        {"type": "content_block_start", "index": 0, "content_block": search},
        {"type": "content_block_delta", "index": 0, "delta": query},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "pause_turn"}},
        {"type": "message_stop"},
    ]
    script = Raw(map(sse, paused)), Says("Found ", "pause_turn"), Says("it.")
    async with served("anthropic", *script) as (model, server):
        reply = await call(model)
    assert (reply.text, reply.calls, reply.usage["totalTokens"]) == ("Found it.", [], 321)
    assert server.requests[2]["messages"][1]["content"] == [
        search | {"input": {"query": "q"}},
        {"type": "text", "text": "Found "},
    ]


async def test_a_turn_that_never_stops_pausing_is_an_error():
    async with served("anthropic", Says("Hm", "pause_turn")) as (model, server):
        with pytest.raises(StreamError, match="still paused after 10"):
            await call(model)
    assert len(server.requests) == 11


@both
@pytest.mark.parametrize("stop", ["refusal", "model_context_window_exceeded"])
async def test_other_stop_reasons_are_passed_on(service, stop):
    async with served(service, Says("Well", stop)) as (model, _):
        assert (await call(model)).stop == stop


async def test_strands_structured_output_still_works_and_has_the_settings():
    class Total(BaseModel):
        n: int

    answer, settings = Says(Call("Total", {"n": 2})), {"temperature": 0}
    async with served("anthropic", answer, spec="anthropic:m", settings=settings) as (
        model,
        server,
    ):
        agent = Agent(model, callback_handler=None)
        outcome = await agent.invoke_async("Go.", structured_output_model=Total)
        *_, last = [event async for event in model.structured_output(Total, [user("Go.")])]
    assert outcome.structured_output == last["output"] == Total(n=2)
    assert {request["temperature"] for request in server.requests} == {0}


@pytest.mark.parametrize(
    ("name", "marked"),
    [
        ("us.anthropic.claude-sonnet-5-5", [True, True]),
        ("us.amazon.nova-pro-v1:0", [True, True]),
        ("meta.llama3-70b-instruct-v1:0", [False, False]),
        ("anthropic.claude-3-haiku-20240307-v1:0", [True, False, False]),
    ],
)
async def test_bedrock_gets_cache_points_only_for_a_model_that_caches(name, marked):
    async with served("bedrock", Says("ok"), spec=f"bedrock:{name}") as (model, server):
        for _ in range(2):
            await call(model, tools=[tool_spec(description="")])
    assert ["cachePoint" in json.dumps(request) for request in server.requests] == marked
