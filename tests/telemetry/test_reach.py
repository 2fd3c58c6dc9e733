"""A fact either reaches an actor, or the crossing that lost it is named."""

import re

import pytest

from tests.support import TEXTS, echo
from weir.actors import Models, Text, llm
from weir.actors.patterns import Peer, Routed, planner, router, supervisor, swarm
from weir.actors.testing import Call, ScriptedModel
from weir.bus import Actor, Boundary, Clippable, Message, Pinned, Spillable
from weir.bus.errors import ConfigError
from weir.telemetry import assert_reached

TASK = Text('Order lunch.\nIt must have "no nuts".')


async def look_up() -> str:
    return "The code is K-77."


def lost(roots, fact, actor, **options):
    with pytest.raises(AssertionError) as failure:
        assert_reached(roots, fact, actor, **options)
    return str(failure.value)


def scripted(*moves):
    return Models(ScriptedModel(*moves, then="done"))


def office(*tools):
    team = [llm("finder", TEXTS, "", tools=[look_up]), llm("buyer", TEXTS, "", tools=tools)]
    return supervisor("lead", TEXTS, "", specialists=team)


def to(name, text):
    return Call(name, {"text": text})


async def test_a_supervisor_that_rewords_a_rule_or_leaves_it_out(traced):
    moves = to("finder", "Find NUT-free food"), "Soup", to("buyer", "Buy soup")
    roots = await traced(office(), TASK, scripted(*moves))
    assert_reached(roots, 'lunch. it must have "no nuts"', "lead")
    for fact in (re.compile("(?i)nut"), lambda text: "nut" in text.lower()):
        assert_reached(roots, fact, "finder")
        assert (
            "first lost in the request lead → buyer at 1/lead/tool 2.1/buyer, where lead had it "
            "and did not pass it on"
        ) in lost(roots, fact, "buyer")


async def test_a_fact_that_was_lost_on_its_way_up(traced):
    moves = to("finder", "Look"), Call("look_up"), "I found a code.", to("buyer", "Use the code")
    roots = await traced(office(), TASK, scripted(*moves), record="prompts")
    for actor in ("lead", "buyer"):
        assert "first lost in the reply finder → lead at" in lost(roots, "K-77", actor)
    with pytest.raises(ConfigError, match=r'nowhere in the trace.*record="prompts"'):
        assert_reached(await traced(office(), TASK, scripted(*moves)), "K-77", "buyer")


async def test_a_planner_whose_second_step_leaves_the_rule_out(traced):
    report = Call("reply", {"ok": True, "summary": "Done"})
    first, second = (Call("reply_next_step", {"goal": g}) for g in ("Pick, no nuts", "Pay"))
    models = scripted(first, report, second, report, Call("reply_done", {"summary": "Done"}))
    roots = await traced(planner("job", "", tools=[look_up]), TASK, models)
    assert_reached(roots, "no nuts", "executor")
    said = lost(roots, "no nuts", "executor", every_run=True)
    assert said == lost(roots, "no nuts", "executor#2")
    assert re.search(r"first lost in the reply job.planner → job at \S+planner#2,", said)
    assert "then missing from the request job → job.executor" in said


async def test_a_swarm_that_loses_a_fact_in_its_second_handoff(traced):
    peers = [Peer("a", "", hands_to=["b"]), Peer("b", "", hands_to=["c"]), Peer("c", "")]
    notes = {"b": "Use K-77", "c": "Yours"}
    moves = (Call("reply_handoff", {"to": name, "note": note}) for name, note in notes.items())
    roots = await traced(swarm("s", peers), TASK, scripted(*moves))
    assert_reached(roots, "no nuts", "c")
    assert_reached(roots, "K-77", "b")
    assert "first lost in the reply s.b → s at" in lost(roots, "K-77", "c")
    assert "It appears only later" in lost(roots, "done", "a")


async def test_a_router_passes_on_the_user_s_words_and_its_specialist_does_not(traced):
    cook = llm("cook", TEXTS, "")
    food = llm("food", Boundary(Routed, Text), "", tools=[cook], description="Food.")
    other = llm("other", Boundary(Routed, Text), "", description="All else.")
    roots = await traced(router("desk", [food, other]), TASK, scripted("food", to("cook", "Soup")))
    assert_reached(roots, "no nuts", "food")
    assert "first lost in the request food → cook" in lost(roots, "no nuts", "cook")
    with pytest.raises(ConfigError, match=r"'other' never ran.*food, cook"):
        assert_reached(roots, "no nuts", "other")


class Clipped(Message):
    text: Clippable


class Spilled(Message):
    text: Spillable


@pytest.mark.parametrize(("kind", "how"), [(Clipped, "clipped"), (Spilled, "spilled")])
async def test_a_cut_is_named_as_the_cause(traced, kind, how):
    async def forward(request, ctx):
        await ctx.ask(worker, kind("words " * 100 + request.text))
        return request

    worker = Actor("worker", Boundary(kind, kind, max_request_bytes=200), echo)
    roots = await traced(Actor("lead", TEXTS, forward, calls=[worker]), TASK)
    assert f"lead → worker at 1/lead/worker, which was {how}" in lost(roots, "no nuts", "worker")


async def test_a_pin_reaches_every_agent(traced):
    async def order(diet: Pinned[str]) -> str:
        return "Ordered."

    async def run(record):
        return await traced(office(order), TASK, scripted(to("buyer", "Buy")), record, pins=pins)

    pins = {"diet": "no nuts"}
    assert_reached(await run("prompts"), "no nuts", "buyer")
    assert_reached(roots := await run("payloads"), "no nuts", "buyer", pins=pins)
    assert "give the pins with pins=" in lost(roots, "no nuts", "buyer")


async def test_a_question_that_the_trace_cannot_answer_is_an_error(traced):
    actor = Actor("a", TEXTS, echo)
    with pytest.raises(ConfigError, match="only digests"):
        assert_reached(await traced(actor, TASK, record="digests"), "no nuts", "a")
    roots = await traced(actor, Text("Under $150"))
    for fact, problem in [("50", "nowhere"), (" ", "Give some text"), (50, "Give some text")]:
        with pytest.raises(ConfigError, match=problem):
            assert_reached(roots, fact, "a")
    with pytest.raises(ConfigError, match="read_traces"):
        assert_reached("trace.json", "150", "a")
