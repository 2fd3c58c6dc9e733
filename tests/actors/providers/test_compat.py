"""Chat Completions, and the ways in which its servers differ."""

import pytest

from tests.actors.providers.support import ONE, TWO, call, foreign_turn, served, user
from tests.actors.wire import Fails, Raw, Says, Thinks
from tests.actors.wire.services import chunk
from weir.actors._models.providers.settings import with_settings
from weir.cli._wire.chat import DONE


def deltas(*each, finish="stop"):
    return Raw([*map(chunk, each), chunk({}, finish), DONE])


def piece(arguments, name=None, **fields):
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}, **fields}]}


async def test_text_is_sent_as_plain_strings():
    async with served("vllm", Says("ok")) as (model, server):
        await call(model, [user("One.", "Two.")])
    assert [m["content"] for m in server.requests[0]["messages"]] == ["Do sums.", "One.\nTwo."]


@pytest.mark.parametrize(
    "pieces",
    [
        [piece('{"a":1}', "add", id="x"), piece('{"a":2}', "add", id="y")],
        [piece('{"a":1}', "add", id="x", index=0), piece('{"a":2}', "add", id="y", index=0)],
        [piece('{"a":1}', "add", index=0), piece('{"a":2}', "add", index=1)],
        [piece('{"a":', "add"), piece("1}"), piece('{"a":', "add"), piece("2}", "add")],
        [
            *(piece('{"a":', "add", id=id, index=n) for n, id in enumerate("xy")),
            *(piece(f"{n + 1}}}", index=n) for n in range(2)),
        ],
        [
            piece('{"a":', "add", id="x", index=0),
            piece("1}", id="fresh", index=0),
            piece({"a": 2}, "add", id="y", index=1),
        ],
    ],
    ids=["no index", "one index", "no id", "neither", "interleaved", "an id for each piece"],
)
async def test_two_calls_are_told_apart(pieces):
    async with served("vllm", deltas(*pieces), Says("ok")) as (model, _):
        reply = await call(model)
        assert [(c["name"], c["input"]) for c in reply.calls] == [("add", {"a": n}) for n in (1, 2)]
        assert (await call(model, [user("Go."), *reply.turn])).text == "ok"


@pytest.mark.parametrize(
    ("service", "field"), [("vllm", "reasoning"), ("deepseek", "reasoning_content")]
)
async def test_reasoning_goes_back_under_the_name_that_it_came_with(service, field):
    async with served(service, Says([Thinks("Hm, sums."), ONE]), Says("ok")) as (model, server):
        await call(model, [user("Go."), *(await call(model)).turn])
    sent = server.requests[1]["messages"][2]
    assert (sent.keys(), sent[field]) == ({"role", "tool_calls", field}, "Hm, sums.")


async def test_a_calls_extra_content_goes_back_whole():
    extra = {"vertex": {"thought_signature": "c2ln", "more": [1]}}
    first = deltas(piece("{}", "add", id="x", index=0), piece("", index=0, extra_content=extra))
    async with served("vllm", first, Says("ok")) as (model, server):
        await call(model, [user("Go."), *(await call(model)).turn])
    assert server.requests[1]["messages"][2]["tool_calls"][0]["extra_content"] == extra


async def test_gemini_gets_its_own_signature_back_and_a_stand_in_only_where_it_gave_none():
    async with served("gemini", Says([ONE, TWO]), Says("ok")) as (model, server):
        await call(model, [*foreign_turn(), *(await call(model, foreign_turn())).turn])
    calls = [c for m in server.requests[1]["messages"] for c in m.get("tool_calls", ())]
    assert [c.get("extra_content", {}).get("google") for c in calls] == [
        {"thought_signature": "skip_thought_signature_validator"},
        {"thought_signature": "signature of call_1"},
        None,
    ]
    assert server.rejections == []


@pytest.mark.parametrize(
    ("service", "rejections"),
    [("deepseek", 1), ("gemini", 1), ("openrouter", 1), ("openai-chat", 2)],
)
async def test_a_quirk_costs_one_rejection_and_is_then_known_to_every_copy(service, rejections):
    settings = {"max_output_tokens": 50}
    async with served(service, Says("ok"), spec="compat:m", settings=settings) as (model, server):
        for each in (model, model, with_settings(model, {"temperature": 1})):
            assert (await call(each, foreign_turn())).text == "ok"
    assert (len(server.rejections), len(server.requests)) == (rejections, rejections + 3)
    assert 50 in server.requests[-1].values()


async def test_a_signature_that_openrouter_rejects_is_replaced_in_that_request_only():
    turn = Says([Thinks("Hm."), ONE])
    async with served("openrouter", turn, Fails(400, "Corrupted"), Says("ok")) as (model, server):
        messages = [user("Go."), *(await call(model)).turn]
        for _ in range(2):
            await call(model, messages)
    assert ["skip_thought" in str(request) for request in server.requests[1:]] == [
        False,
        True,
        False,
    ]


async def test_a_server_that_refuses_its_own_reasoning_is_sent_none():
    first = deltas({"reasoning_content": "Hm."}, piece("{}", "add", id="x"))
    async with served("groq", first, Says("ok")) as (model, server):
        assert (await call(model, [user("Go."), *(await call(model)).turn])).text == "ok"
    assert len(server.rejections) == 1


@pytest.mark.parametrize("settings", [{"max_tokens": 50}, {"reasoning_effort": "high"}])
async def test_no_quirk_changes_what_the_user_declared(settings):
    opening = served("openai-chat", Says("ok"), spec="compat:m", settings=settings)
    async with opening as (model, server):
        with pytest.raises(Exception, match=next(iter(settings))):
            await call(model)
    assert len(server.requests) == 1


async def test_a_patch_that_does_not_help_is_tried_once_and_not_remembered():
    refusal = Fails(400, "reasoning_content must be passed back")
    async with served("vllm", refusal, refusal, Says("ok")) as (model, server):
        with pytest.raises(Exception, match="passed back"):
            await call(model, foreign_turn())
        await call(model, foreign_turn())
    assert ["reasoning_content" in r["messages"][2] for r in server.requests] == [
        False,
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("answer", "stop", "text"),
    [
        (deltas({"refusal": "No."}), "refusal", "No."),
        (deltas({}, finish="content_filter: PROHIBITED_CONTENT"), "content_filtered", ""),
        (deltas({"content": "Hi."}, finish="tool_calls"), "end_turn", "Hi."),
        (deltas({"content": [{"type": "text", "text": "Hi."}]}), "end_turn", "Hi."),
    ],
)
async def test_how_an_answer_ends(answer, stop, text):
    async with served("vllm", answer) as (model, _):
        reply = await call(model)
    assert (reply.stop, reply.text) == (stop, text)
    assert reply.usage["inputTokens"] > 0


async def test_an_error_gives_its_cause_though_gemini_wraps_it_in_a_list():
    async with served("gemini", Fails(400, "API key not valid")) as (model, _):
        with pytest.raises(Exception, match="API key not valid"):
            await call(model)


async def test_strands_configuration_still_applies():
    async with served("vllm", Says("ok"), settings={"seed": 2}) as (model, server):
        params = {"seed": 1, "top_p": 0.5, "extra_body": {"top_k": 3}, "extra_headers": {"X": "y"}}
        model.update_config(params=params)
        await call(model, tool_choice={"any": {}})
    expected = {"seed": 2, "top_p": 0.5, "top_k": 3, "tool_choice": "required"}
    assert expected.items() <= server.requests[0].items()
    assert server.headers[0]["X"] == "y"
