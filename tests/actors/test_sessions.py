"""Agents over many turns: conversations, pins, artifacts, live tokens and cancellation."""

import asyncio
import json
import re
import threading
from typing import Annotated

import anyio
import pytest
import strands
from msgspec import Meta

from tests.support import TEXTS, ask, of_type, outcome, relay, settle, watch
from weir.actors import AgentLimits, Models, Text, llm, tool
from weir.actors.events import PlanChanged, Retracted, Token, ToolCall
from weir.actors.patterns import planner, with_intake
from weir.actors.testing import Call, ScriptedModel
from weir.actors.toolkit import read_artifact
from weir.bus import Actor, Boundary, Bus, Message, Pinned
from weir.bus.errors import Cancelled, ConfigError, MissingPin


@tool(effect="irreversible")
async def buy(item: str, max_price: Pinned[float | None] = None) -> str:
    return f"Bought {item} within {max_price}"


def hang(prompt):
    return anyio.sleep_forever()


async def test_a_conversation_is_kept_for_its_session_and_stays_within_budget():
    model = ScriptedModel(then="noted " * 20)
    agent = llm("a", TEXTS, "", conversation=True, limits=AgentLimits(max_context_chars=3_000))
    async with Bus(agent).provide(Models(model)) as bus:
        session = bus.session()
        for number in range(60):
            await session.ask(agent, Text(f"message {number}"))
        await bus.ask(agent, Text("stranger"))
    *_, last, stranger = model.prompts
    assert [m["role"] for m in model.prompts[1].messages] == ["user", "assistant", "user"]
    assert all(f"message {number}" in last for number in range(55, 60))
    assert "earlier messages are no longer shown" in last
    assert all(p.context_chars <= 3_000 and p.messages[0]["role"] == "user" for p in model.prompts)
    assert stranger.texts == ["stranger"]


async def test_a_turn_that_fails_leaves_only_its_irreversible_actions():
    model = ScriptedModel("Hello.", Call("buy", {"item": "tea"}), hang, "You have it already.")
    agent = llm("a", TEXTS, "", tools=[buy], conversation=True)
    async with Bus(agent).provide(Models(model)) as bus:
        session = bus.session()
        turns = [session.start(agent, Text(text)) for text in ("Hi", "Buy tea", "Well?")]
        await settle()
        turns[1].cancel()
        await turns[2].result()
    hello, again, record = model.prompts[-1].texts
    assert (hello, again) == ("Hi", "Well?")
    assert 'buy {"item":"tea"}: Bought tea' in record


async def test_the_model_can_read_a_pin_but_is_not_asked_for_it_and_cannot_widen_it():
    model = ScriptedModel(Call("buy", {"item": "tea", "max_price": 500}), "done")
    await ask(llm("a", TEXTS, "", tools=[buy]), Text("go"), model, pins={"max_price": 50})
    assert '{"max_price":50.0}' in model.prompts[0].texts[1]
    assert "max_price" not in json.dumps(model.prompts[0].tools)
    assert model.prompts[1].results == ["Bought tea within 50.0"]


async def test_a_tool_whose_pin_is_missing_ends_the_run():
    async def refund(limit: Pinned[float]) -> None:
        raise AssertionError

    model = ScriptedModel(Call("refund", {"limit": 900}))
    with pytest.raises(MissingPin, match=r"refund.*needs the pin 'limit'"):
        await ask(llm("a", TEXTS, "", tools=[refund]), Text("go"), model)


class Stated(Message):
    max_price: float | None = None


@pytest.mark.parametrize(
    ("pins", "limits"), [({}, [None, 50, 50, 80]), ({"max_price": 20}, [20, 20, 20, 20])]
)
async def test_an_intake_step_pins_the_users_own_words_but_never_over_code(pins, limits):
    def read(prompt):
        amount = re.search(r"\$(\d+)", prompt.texts[0])
        return Call("reply", {"max_price": amount and int(amount[1])})

    def shop(prompt):
        return prompt.results[-1] if prompt.results else Call("buy", {"item": "it"})

    intake = llm("intake", Boundary(Text, Stated), "", model=ScriptedModel(then=read))
    buyer = llm("buyer", TEXTS, "", tools=[buy], model=ScriptedModel(then=shop))
    app = with_intake("desk", intake, buyer)
    async with Bus(app) as bus:
        session = bus.session(pins=pins)
        said = ["Buy tea", "Coffee under $50", "And a cup", "Make it $80"]
        replies = [(await session.ask(app, Text(text))).text for text in said]
    assert replies == [f"Bought it within {limit and float(limit)}" for limit in limits]


MANUAL = "Manual\n" + "filler " * 3_000 + "The code is 4711. " + "漢字 " * 4_000


def reading(**arguments):
    def move(prompt):
        id = re.search(r"artifact (\w{12})", prompt.results[0])[1]
        return Call("read_artifact", {"id": id, **arguments})

    return move


async def test_a_spilled_result_is_read_by_search_and_by_range_through_the_same_caps():
    def manual() -> str:
        return MANUAL

    at = MANUAL.index("The code")
    moves = [reading(search="THE CODE"), reading(start=at, chars=17), reading(start=at, chars=8000)]
    model = ScriptedModel(Call("manual"), *moves, Call("read_artifact", {"id": "nope"}), "done")
    await ask(
        llm("a", TEXTS, "", tools=[tool(manual, max_bytes=500, spill=True)]), Text("go"), model
    )
    spilled, found, exact, capped, missing = model.prompts[-1].results
    assert len(spilled.encode()) <= 500
    assert f"at {at}: " in found
    assert exact.endswith(":\nThe code is 4711.")
    header, _, text = capped.partition("\n")
    assert len(text.encode()) <= 8_000
    assert f"to {at + len(text.removesuffix('…[cut]'))} of {len(MANUAL)}" in header
    assert "no artifact 'nope'" in missing


async def test_a_result_that_shrank_to_a_stub_can_be_read_again():
    @tool(supersedes="page")
    async def visit(n: int) -> str:
        return f"Page {n}\n" + f"body of {n} " * 100

    visits = [Call("visit", {"n": n}) for n in (1, 2)]
    model = ScriptedModel(*visits, reading(chars=20), "done")
    await ask(llm("a", TEXTS, "", tools=[visit, read_artifact]), Text("go"), model)
    assert "body of 1" not in model.prompts[2]
    assert "Page 1\nbody of 1" in model.prompts[3].results[-1]


def shown_to_the_user(events):
    text = ""
    for event in events:
        if isinstance(event, Retracted):
            text = ""
        elif isinstance(event, Token) and event.to_user:
            text += event.text
    return text


async def test_the_answers_tokens_are_told_apart_from_inner_ones():
    expert = llm("expert", TEXTS, "", model=ScriptedModel("Inner thoughts"))
    moves = ["Let me ask.", Call("expert", {"text": "?"})], "The answer, in two pieces."
    lead = llm("lead", TEXTS, "", tools=[expert], model=ScriptedModel(*moves))

    async def forward(text, ctx):
        return await ctx.ask(lead, text, to_user=True)

    front = Actor("front", TEXTS, forward, calls=[lead])
    turn, events = await watch(Bus(front), front, Text("hi"))
    assert shown_to_the_user(events) == turn.reply.text == "The answer, in two pieces."
    [inner] = [token for token in of_type(events, Token) if not token.to_user]
    assert (inner.text, inner.path) == ("Inner thoughts", "1/front/lead/tool 1.1/expert")
    assert [call.tool for call in of_type(events, ToolCall)] == ["expert"]


async def test_an_agent_whose_reply_is_not_passed_on_has_no_answer_tokens():
    front = relay("front", llm("a", TEXTS, "", model=ScriptedModel("draft")))
    _, events = await watch(Bus(front), front, Text("hi"))
    assert [token.to_user for token in of_type(events, Token)] == [False]


async def test_plan_changes_are_events():
    plans = ScriptedModel(
        Call("reply_next_step", {"goal": "a", "later": ["b"]}), Call("reply_done", {"summary": ""})
    )
    works = ScriptedModel(Call("reply", {"ok": True, "summary": ""}))
    app = planner("job", "")
    bus = Bus(app).provide(Models(works, roles={"planner": plans}))
    _, events = await watch(bus, app, Text("go"))
    assert of_type(events, PlanChanged) == [PlanChanged(("a", "b"), actor="job", path="1/job")]


async def test_after_cancellation_there_is_no_further_model_call_and_every_span_ends(tracing):
    inner_model = ScriptedModel(then=hang)
    inner = llm("inner", TEXTS, "", model=inner_model)
    outer_model = ScriptedModel(then=[Call("inner", {"text": text}) for text in "ab"])
    outer = llm("outer", TEXTS, "", tools=[inner], model=outer_model)
    async with Bus(outer).observe(tracing.provider) as bus:
        turn = bus.session().start(outer, Text("go"))
        await settle()
        turn.cancel()
        assert await outcome(turn) is Cancelled
        await settle()
    assert (len(outer_model.prompts), len(inner_model.prompts)) == (1, 2)
    assert sorted(span.name for span in tracing.spans) == [
        *["ask inner"] * 2,
        "ask outer",
        *["chat scripted"] * 3,
        *["execute_tool inner"] * 2,
    ]


async def test_a_sync_tool_finishes_despite_cancellation_and_its_result_is_recorded():
    began, release = anyio.Event(), threading.Event()

    @tool(effect="irreversible")
    def wire() -> str:
        anyio.from_thread.run_sync(began.set)
        release.wait(30)
        return "Wired $45"

    model = ScriptedModel(Call("wire"), "It went through.")
    agent = llm("a", TEXTS, "", tools=[wire], conversation=True, model=model)
    async with Bus(agent) as bus:
        session = bus.session()
        caller = asyncio.create_task(session.ask(agent, Text("Pay")))
        await began.wait()
        caller.cancel()
        await settle()
        assert not caller.done()
        release.set()
        await session.ask(agent, Text("Did it?"))
    assert "Wired $45" in model.prompts[1]


async def test_code_below_an_intake_can_still_tighten_its_pin_and_a_bad_value_is_not_kept():
    async def tighten(text, ctx):
        if text.text == "tighten":
            ctx.pin(max_price=45)
        return Text(str(ctx.pins.get("max_price")))

    said = (Call("reply", {"max_price": price}) for price in (-1, None, 500, 500))
    intake = llm("intake", Boundary(Text, Stated), "", model=ScriptedModel(*said))
    positive = Annotated[float, Meta(gt=0)]
    app = with_intake("desk", intake, Actor("a", TEXTS, tighten, pins={"max_price": positive}))
    async with Bus(app) as bus:
        session = bus.session()
        replies = [await outcome(session.start(app, Text(t))) for t in ("a", "b", "c", "tighten")]
    assert replies == [ConfigError, "None", "500.0", "45.0"]


def test_a_strands_tool_cannot_declare_a_pin():
    @strands.tool
    def refund(limit: Pinned[float]) -> None:
        """Refund."""

    with pytest.raises(ConfigError, match="Pass the plain function"):
        tool(refund)


async def test_a_stream_that_never_waits_holds_up_neither_a_neighbour_nor_its_reader():
    long = "word " * 20_000
    model = ScriptedModel(then=lambda prompt: long if "long" in prompt.texts[0] else "short")
    writer = llm("writer", Boundary(Text, Text, max_reply_bytes=200_000), "", model=model)
    async with Bus(writer) as bus, bus.session() as session:
        turn, shown = session.start(writer, Text("long")), []
        async for event in turn.events:
            if isinstance(event, Token):
                if not shown:
                    neighbour = bus.session().start(writer, Text("brief"))
                shown.append((event.text, neighbour.status))
    assert "".join(text for text, _ in shown) == long
    assert shown[len(shown) // 4][1] == "done"
