"""A hidden pin reaches code and staff, and by no way of Weir's does it reach a model."""

import json

import pytest

from tests.support import TEXTS
from weir.actors import Models, Text, llm, load_agent, tool
from weir.actors.patterns import Node, dag, graph, supervisor
from weir.actors.testing import Call, ScriptedModel
from weir.bus import Actor, Approval, Boundary, Bus, HiddenPin, Message, Pinned
from weir.bus.errors import Waiting

PINS = {"max_payout": 4711, "currency": "EUR"}


class Claim(Message, rename="camel"):
    max_payout: Pinned[int]
    currency: Pinned[str]
    text: str = ""


class Quote(Message):
    max_payout: int


@tool(once="claim")
def pay(claim: str, max_payout: HiddenPin[int]) -> list[Claim]:
    return [Claim(max_payout, "EUR", "under" if max_payout == 4711 else "over")]


async def echo(claim, ctx):
    return claim


clerk = Actor("clerk", Boundary(Claim, Claim), echo)
PAY = Call("pay", {"claim": "C-1"})


async def shown(actor, request, *moves):
    model, payer = ScriptedModel(*moves), llm("payer", TEXTS, "", tools=[pay])
    async with Bus(actor, payer, clerk).provide(Models(model)) as bus:
        await bus.ask(actor, request, pins=PINS)
    return json.dumps([(p.instructions, p.messages, p.tools) for p in model.prompts])


def start(task: Text) -> Claim:
    return Claim(0, "")


def each_claim(max_payout: HiddenPin[int]):
    yield Claim(max_payout, "EUR")


PLAN = {"steps": [{"id": "a", "target": "clerk", "params": {"text": "{{input.maxPayout}}"}}]}


@pytest.mark.parametrize(
    ("actor", "request_", "moves"),
    [
        (llm("a", Boundary(Claim, Text), ""), Claim(0, ""), ["ok"]),
        (llm("a", TEXTS, "", tools=[pay]), Text("go"), [PAY, PAY, "ok"]),
        (llm("a", TEXTS, "", tools=[each_claim]), Text("go"), [Call("each_claim"), "ok"]),
        (supervisor("a", TEXTS, "", specialists=[clerk]), Text("go"), [Call("clerk"), "ok"]),
        (
            graph("a", TEXTS, [start, Node(llm("b", TEXTS, ""), after=["start"])]),
            Text("go"),
            ["ok"],
        ),
        (
            dag("a", "", targets=[clerk], request=Claim, reflect="end"),
            Claim(0, ""),
            [Call("reply_plan", PLAN), Call("reply_done", {"summary": ""})],
        ),
    ],
    ids=["request", "result and repeat", "lazy result", "brief", "graph", "dag"],
)
async def test_no_model_is_shown_it(actor, request_, moves):
    sent = await shown(actor, request_, *moves)
    assert "4711" not in sent
    assert "<hidden>" in sent
    assert 'you cannot change: {\\"currency\\":\\"EUR\\"}' in sent


async def test_the_tool_gets_it_and_an_unpinned_field_of_its_name_is_left_alone():
    def quote() -> Quote:
        return Quote(99)

    sent = await shown(
        llm("a", TEXTS, "", tools=[pay, quote]), Text("go"), [PAY, Call("quote")], "ok"
    )
    assert "under" in sent
    assert 'max_payout\\":99' in sent


@pytest.mark.parametrize("result", ["Paid", "x" * 70_000], ids=["repeat", "key taken"])
async def test_a_scoped_key_that_is_made_of_it_is_not_named(result):
    @tool(once="max_payout", scope="currency", max_bytes=80_000)
    def settle(max_payout: HiddenPin[int]) -> str:
        return result

    model = ScriptedModel(*[Call("settle"), "ok"] * 2)
    agent = llm("a", TEXTS, "", tools=[settle], model=model)
    async with Bus(agent) as bus:
        for _ in range(2):
            await bus.ask(agent, Text("go"), pins=PINS)
    assert "in another session" in model.prompts[-1]
    assert "4711" not in model.prompts[-1]


async def test_the_person_who_approves_sees_it():
    agent = llm("a", TEXTS, "", tools=[tool(pay, approval=Approval())], model=ScriptedModel(PAY))
    async with Bus(agent) as bus, bus.session(pins={"max_payout": 4711}) as session:
        with pytest.raises(Waiting):
            await session.ask(agent, Text("go"))
        assert session.questions[0].input == {"claim": "C-1", "max_payout": 4711}


async def test_an_agent_file_can_hide_one(tmp_path):
    (file := tmp_path / "a.md").write_text(
        "---\nparameters:\n  text: string\n  floor: {type: integer, hidden: true}\n"
        "pins: {floor: 4711}\n---\nHaggle.\n"
    )
    agent, model = load_agent(file), ScriptedModel("No.")
    async with Bus(agent).provide(Models(model)) as bus:
        await bus.ask(agent, agent.boundary.request(text="Less?"))
    assert model.prompts[0].texts == ['{"text":"Less?","floor":"<hidden>"}']
