from typing import Annotated, Literal

import pytest
from msgspec import Meta

from tests.support import TEXTS, ask, of_type, watch
from weir.actors import AgentLimits, AgentStopped, Models, Text, llm
from weir.actors.events import AgentEnded
from weir.actors.testing import Call, ScriptedModel
from weir.bus import Boundary, Bus, Message
from weir.bus.errors import ConfigError


class Question(Message):
    topic: str


class Verdict(Message):
    """Your judgement."""

    stars: Literal[1, 2, 3]
    why: Annotated[str, Meta(description="One sentence.")]


class Accept(Message, tag=True):
    pass


class AskMore(Message, tag=True):
    question: str


JUDGE = Boundary(Question, Verdict, max_reply_bytes=400)
GOOD = Call("reply", {"stars": 2, "why": "fine"})


async def look() -> str:
    return "nothing new"


async def test_the_model_is_sent_the_request_and_asked_for_the_reply_schema():
    model = ScriptedModel(GOOD)
    assert await ask(llm("judge", JUDGE, "Be fair."), Question("tea"), model) == Verdict(2, "fine")
    [prompt] = model.prompts
    assert prompt.instructions.startswith("Be fair.")
    assert prompt.texts == ['{"topic":"tea"}']
    assert "Your judgement." in prompt.tools["reply"]["description"]
    schema = prompt.tools["reply"]["inputSchema"]["json"]
    assert schema["required"] == ["stars", "why"]
    assert schema["properties"]["stars"]["type"] == "integer"
    assert schema["properties"]["why"]["description"] == "One sentence."


async def test_each_message_starts_with_a_clean_context():
    agent, model = llm("a", TEXTS, ""), ScriptedModel("one", "two")
    async with Bus(agent).provide(Models(model)) as bus, bus.session() as session:
        assert [(await session.ask(agent, Text(t))).text for t in "xy"] == ["one", "two"]
    assert model.prompts[1].messages == [{"role": "user", "content": [{"text": "y"}]}]


async def test_a_union_gets_a_tool_for_each_reply():
    model = ScriptedModel(Call("reply_ask_more", {"question": "Which?"}))
    agent = llm("a", Boundary(Text, Accept | AskMore), "")
    assert await ask(agent, Text("hi"), model) == AskMore("Which?")
    assert set(model.prompts[0].tools) == {"reply_accept", "reply_ask_more"}


@pytest.mark.parametrize(
    ("bad", "told"),
    [
        (Call("reply", {"stars": 9, "why": ""}), "Invalid enum value 9 - at `$.stars`"),
        (Call("reply", {"stars": 1}), "missing required field `why`"),
        (Call("reply", {"stars": 1, "why": "x" * 400}), "is 420 bytes, and the limit is 400"),
        (Call("reply", '{"stars": 1, "why": "cut o'), "not a JSON object"),
        ("Two stars, I think.", "Prose is not a reply. Call reply."),
        ("", "Prose is not a reply"),
    ],
)
async def test_a_bad_reply_goes_back_with_the_reason_a_bounded_number_of_times(bad, told):
    agent, model = llm("judge", JUDGE, ""), ScriptedModel(bad, GOOD)
    assert await ask(agent, Question("tea"), model) == Verdict(2, "fine")
    assert told in model.prompts[1]

    stubborn = ScriptedModel(then=bad)
    with pytest.raises(AgentStopped) as stop:
        await ask(agent, Question("tea"), stubborn)
    assert (stop.value.reason, len(stubborn.prompts)) == ("bad_reply", 3)


async def test_the_callers_tighter_cap_is_what_the_model_is_held_to():
    agent, model = llm("a", TEXTS, ""), ScriptedModel("x" * 100, "short")
    async with Bus(agent.capped(max_reply_bytes=50)).provide(Models(model)) as bus:
        assert await bus.ask(agent, Text("hi")) == Text("short")
    assert "the limit is 50" in model.prompts[1]


async def test_json_written_as_prose_is_taken():
    model = ScriptedModel('{"stars": 3, "why": "good"}')
    assert await ask(llm("judge", JUDGE, ""), Question("tea"), model) == Verdict(3, "good")


async def test_a_reply_beside_other_calls_is_rejected_and_they_still_run():
    early = Call("reply", {"stars": 1, "why": "guess"})
    model = ScriptedModel([Call("look"), early], GOOD)
    reply = await ask(llm("judge", JUDGE, "", tools=[look]), Question("tea"), model)
    assert reply.why == "fine"
    assert model.prompts[1].results[0] == "nothing new"
    assert "must be the only call" in model.prompts[1].results[1]


@pytest.mark.parametrize(
    ("limits", "reason", "calls"),
    [
        (None, "turn_limit", 25),
        (AgentLimits(max_turns=400, max_context_chars=3_000), "turn_limit", 400),
        (AgentLimits(max_tokens=200), "token_limit", 2),
    ],
)
async def test_a_model_that_never_finishes_is_stopped_and_the_reason_reported(
    limits, reason, calls
):
    model = ScriptedModel(then=Call("look"), record=calls < 100)
    agent = llm("a", TEXTS, "", tools=[look], limits=limits)
    turn, events = await watch(Bus(agent).provide(Models(model)), agent, Text("go"))
    assert turn.error.reason == reason
    assert turn.spent["model_calls"] == calls
    assert [event.stop for event in of_type(events, AgentEnded)] == [reason]


@pytest.mark.parametrize("value", [0, -1, None, float("inf"), 2.5])
def test_a_limit_cannot_be_switched_off(value):
    with pytest.raises(ConfigError, match="max_turns"):
        AgentLimits(max_turns=value)


async def test_the_bus_casts_by_name_then_role_then_default_and_only_then_the_agents_own():
    own, default, role, name = (ScriptedModel(then=n) for n in ("own", "default", "role", "name"))
    agent = llm("desk.writer", TEXTS, "", model=own)
    for models, expected in [
        (Models(), "own"),
        (Models(default), "default"),
        (Models(default, roles={"writer": role}), "role"),
        (Models(default, roles={"writer": role, "desk.writer": name}), "name"),
    ]:
        async with Bus(agent).provide(models) as bus:
            assert await bus.ask(agent, Text("who?")) == Text(expected)


async def test_nothing_falls_back_to_bedrock():
    with pytest.raises(ConfigError, match="a has no model"):
        await ask(llm("a", TEXTS, ""), Text("hi"))
    with pytest.raises(ConfigError, match="not a Strands Model"):
        llm("a", TEXTS, "", model="claude")
    with pytest.raises(ConfigError, match="not a Strands Model"):
        Models("claude")
