"""Existing Strands code with Weir, in both directions."""

import anyio
import pydantic
import pytest
import strands
from strands.multiagent import GraphBuilder, Swarm

from tests.support import TEXTS, ask, watch
from weir.actors import AgentStopped, Models, Price, Text, budget, from_strands, llm, to_strands
from weir.actors.testing import Call, ScriptedModel
from weir.bus import Actor, Boundary, Bus, CapExceeded, Message
from weir.bus.errors import BudgetExceeded, ConfigError


def agent(model, name="a", **options):
    return strands.Agent(model, name=name, callback_handler=None, **options)


def a_graph(model):
    builder = GraphBuilder()
    for name in "ab":
        builder.add_node(agent(model, name), name)
    builder.add_edge("a", "b")
    return builder.set_max_node_executions(5).build()


def a_swarm(model):
    return Swarm([agent(model, "a"), agent(model, "b")])


HAND_OFF = Call("handoff_to_agent", {"agent_name": "b", "message": "Yours."})


@pytest.mark.parametrize(
    ("factory", "moves"),
    [(agent, ["last"]), (a_graph, ["first", "last"]), (a_swarm, [HAND_OFF, "first", "last"])],
)
async def test_an_agent_a_graph_or_a_swarm_is_an_actor_that_is_charged(factory, moves):
    actor, model = from_strands("old", factory), ScriptedModel(*moves)
    models = Models(model, prices={"scripted": Price(1e6, 1e6)})
    turn, _ = await watch(Bus(actor).provide(models), actor, Text("go"))
    assert await turn.result() == Text("last")
    assert turn.spent["model_calls"] == len(model.prompts) == len(moves)
    assert turn.spent["dollars"] == turn.spent["tokens"] > 0


async def test_each_message_gets_a_fresh_agent_whose_own_model_the_bus_can_replace():
    own, chosen = ScriptedModel(then="own"), ScriptedModel(then="chosen")
    actor = from_strands("old", lambda: agent(own))
    async with Bus(actor) as bus, bus.session() as session:
        assert [(await session.ask(actor, Text("go"))).text for _ in range(2)] == ["own"] * 2
    assert [len(prompt.messages) for prompt in own.prompts] == [1, 1]
    assert await ask(actor, Text("go"), chosen) == Text("chosen")


class Verdict(Message):
    guilty: bool


class Structured(pydantic.BaseModel):
    guilty: bool


async def test_its_reply_is_held_to_the_boundary_and_its_turns_and_budget_are_bounded():
    typed = Boundary(Text, Verdict)
    fenced = ScriptedModel('```json\n{"guilty": true}\n```')
    assert await ask(from_strands("old", agent, typed), Text("go"), fenced) == Verdict(True)
    structured = from_strands(
        "old", lambda model: agent(model, structured_output_model=Structured), typed
    )
    model = ScriptedModel(Call("Structured", {"guilty": False}))
    assert await ask(structured, Text("go"), model) == Verdict(False)

    terse = from_strands("old", agent, Boundary(Text, Text, max_reply_bytes=50), max_turns=3)
    with pytest.raises(CapExceeded):
        await ask(terse, Text("go"), ScriptedModel("x" * 99))
    with pytest.raises(AgentStopped, match="limit_turns"):
        await ask(terse, Text("go"), ScriptedModel(then=Call("nothing")))
    with pytest.raises(BudgetExceeded):
        await ask(terse, Text("go"), ScriptedModel(), budget=budget(model_calls=0))


def test_a_built_agent_is_refused():
    with pytest.raises(ConfigError, match="Give a function that builds the agent"):
        from_strands("old", agent(ScriptedModel()))


async def test_an_actor_is_a_tool_of_a_plain_agent_in_a_session():
    async def judge(verdict, ctx):
        return Text(f"{verdict.guilty} in {ctx.session_id}")

    actor = Actor("judge", Boundary(Verdict, Text), judge, description="Judges.")
    model = ScriptedModel(Call("judge", {"guilty": "maybe"}), Call("judge", {"guilty": True}), "ok")
    async with Bus(actor) as bus:
        await agent(model, tools=[to_strands(actor, bus.session("s1"))]).invoke_async("go")
    refused, answered = model.prompts[-1].results
    assert ("Expected `bool`" in refused, answered) == (True, "True in s1")


async def test_with_no_session_it_works_from_a_sync_call_on_the_callers_model():
    model = ScriptedModel(Call("inner", {"text": "hi"}), "from inside", lambda p: p.results[0])
    outer = agent(model, tools=[to_strands(llm("inner", TEXTS, ""))])
    assert str(await anyio.to_thread.run_sync(outer, "go")).strip() == "from inside"


async def test_its_thinking_is_no_part_of_its_reply_and_a_list_of_models_is_refused():
    actor = from_strands("old", agent)
    assert await ask(actor, Text("go"), ScriptedModel("<think>hm</think>Yes")) == Text("Yes")
    with pytest.raises(ConfigError, match="cannot fail over"):
        await ask(actor, Text("go"), [ScriptedModel(), ScriptedModel()])
