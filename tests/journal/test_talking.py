"""A conversation that goes on while one of its turns waits for a person."""

import json
from contextlib import asynccontextmanager, suppress

import pytest
from strands.hooks import BeforeToolCallEvent

from tests.journal.support import kept
from tests.support import TEXTS, Gate, settle
from weir.actors import Text, llm, tool
from weir.actors.patterns import router, supervisor
from weir.actors.testing import Call, ScriptedModel
from weir.bus import Actor, Approval, Bus, Context, HiddenPin
from weir.bus.errors import Waiting

WITHDRAW = "withdraw_waiting_call"


class Desk:
    """Its simulated model does what the request says, and then replies with the results."""

    def __init__(self, **options):
        self.paid, self.model = [], ScriptedModel(then=self._move)

        def for_staff(given, ctx):
            return given["account"] != "OWN" and "Fraud score 0.87"

        @tool(once="claim", approval=Approval(for_staff))
        async def pay(claim: str, account: str, limit: HiddenPin[int | None] = None) -> str:
            self.paid.append((claim, account))
            return "Paid"

        @tool(effect="read_only")
        async def consult(ctx: Context) -> str:
            return await ctx.question("Is this fraud?", str)

        options = {"conversation": True, "model": self.model, **options}
        self.agent = llm(
            "desk", TEXTS, "", tools=[pay, consult, *options.pop("tools", ())], **options
        )

    def _move(self, prompt):
        last = prompt.messages[-1]["content"]
        if "toolResult" in last[0]:
            return " ".join(block["toolResult"]["content"][0]["text"] for block in last)
        said = prompt.texts[-1] if "Fixed" not in prompt.texts[-1] else prompt.texts[-2]
        calls = []
        for order in said.rpartition("[the user's request]\n")[2].split("\n")[0].split(";"):
            match order.split():
                case ["pay", claim, account]:
                    calls.append(Call("pay", {"claim": claim, "account": account}))
                case ["forget", *path]:
                    calls.append(Call(WITHDRAW, {"id": " ".join(path)}))
                case [name] if name in prompt.tools:
                    calls.append(Call(name))
        return calls or "Noted."

    @property
    def told(self):
        return self.model.prompts[-1].texts[-1]


@asynccontextmanager
async def talking(actor, where=":memory:", **options):
    async with kept(where, actor) as bus, bus.session(id="s", **options) as session:
        yield session


async def say(session, actor, text):
    """The turn, once the whole session has come to rest."""
    turn = session.start(actor, Text(text))
    await rest(session)
    return turn


async def rest(session):
    while running := [turn for turn in session.turns if turn.status == "running"]:
        with suppress(Waiting):
            await running[0].result()


def accounts(session):
    return [question.input["account"] for question in session.questions]


async def test_a_later_turn_is_told_what_waits_in_another_process_too(tmp_path):
    desk = Desk()
    async with talking(desk.agent, tmp_path / "db", pins={"limit": 4711}) as session:
        await say(session, desk.agent, "pay C-0 OWN; pay C-1 OLD")
    async with kept(tmp_path / "db", desk.agent) as bus, await bus.resume("s") as session:
        await say(session, desk.agent, "Has it gone through?")
    assert desk.told == (
        "Has it gone through?\n\nWhen this request came, other requests had not ended:\n"
        "- Request: pay C-0 OWN; pay C-1 OLD\n"
        """  Call id '1/desk/tool 1.2': pay {"account":"OLD","claim":"C-1"} has not been done, """
        "and waits for a person's approval. "
        """Done so far: pay {"claim":"C-0","account":"OWN"}: Paid"""
    )


async def test_what_is_put_to_staff_is_told_to_no_model():
    desk = Desk()
    async with talking(desk.agent) as session:
        consulted = await say(session, desk.agent, "consult")
        for text in ("pay C-1 OLD", "Well?"):
            await say(session, desk.agent, text)
        assert "it waits for a person's answer" in desk.told
        await say(session, desk.agent, "forget 1/desk/tool 1.1/question")
        assert consulted.reply.text.startswith("It was withdrawn")
    assert "fraud" not in json.dumps([p.messages for p in desk.model.prompts]).lower()


async def test_a_refusal_does_not_quote_a_question_for_staff():
    desk = Desk()
    async with talking(desk.agent) as session:
        await say(session, desk.agent, "consult")
        turn = await session.deny(session.questions[0].id)
        assert await turn.result() == Text("A person refused, so it was not done.")


async def test_a_corrected_call_withdraws_the_older_one_and_leaves_its_turns_other_calls():
    desk = Desk()
    async with talking(desk.agent) as session:
        first = await say(session, desk.agent, "pay C-1 OLD; pay C-2 OTHER")
        await say(session, desk.agent, "pay C-1 NEW")
        assert sorted(accounts(session)) == ["NEW", "OTHER"]
        for question in session.questions:
            await session.approve(question.id)
            await rest(session)
        assert sorted(desk.paid) == [("C-1", "NEW"), ("C-2", "OTHER")]
        assert first.reply.text.startswith("It was withdrawn, and not done (pay). A later request")


async def test_a_correction_that_needs_no_approval_withdraws_it_too():
    desk = Desk()
    async with talking(desk.agent) as session:
        await say(session, desk.agent, "pay C-1 OLD")
        await say(session, desk.agent, "pay C-1 OWN")
        assert (session.questions, desk.paid) == ((), [("C-1", "OWN")])


@pytest.mark.parametrize("approved", [0, 1])
async def test_the_same_call_again_withdraws_nothing_and_one_approval_serves_both(approved):
    desk = Desk()
    async with talking(desk.agent) as session:
        turns = [await say(session, desk.agent, "pay C-1 OLD") for _ in range(2)]
        assert accounts(session) == ["OLD", "OLD"]
        await session.approve(session.questions[approved].id)
        await rest(session)
        assert (session.questions, desk.paid) == ((), [("C-1", "OLD")])
        assert turns[1 - approved].reply.text.endswith("Its result was: Paid")


async def test_an_older_turn_cannot_take_the_key_back():
    desk = Desk()
    async with talking(desk.agent) as session:
        first = await say(session, desk.agent, "pay C-1 OLD; pay C-1 OLD; pay C-1 OWN")
        await say(session, desk.agent, "pay C-1 NEW")
        assert (accounts(session), desk.paid) == (["NEW"], [])
        assert first.reply.text.count("It was withdrawn") == 3


async def test_an_approval_that_comes_while_the_user_corrects_it_is_not_acted_on():
    gate = Gate()

    @tool(effect="read_only")
    async def think(ctx: Context) -> Text:
        return await gate(Text("thinking"), ctx)

    desk = Desk(tools=[think])
    async with talking(desk.agent) as session:
        await say(session, desk.agent, "pay C-1 OLD")
        session.start(desk.agent, Text("think; pay C-1 NEW"))
        while not gate.entered:
            await settle()
        await session.approve(session.questions[0].id)
        gate.open()
        await rest(session)
        assert (accounts(session), desk.paid) == (["NEW"], [])


@pytest.mark.parametrize("hooks", [[], [lambda event: None]], ids=["plain", "with hooks"])
async def test_an_agent_withdraws_a_call_at_the_users_word_and_that_replays(hooks, tmp_path):
    for hook in hooks:
        hook.__annotations__ = {"event": BeforeToolCallEvent}
    desk = Desk(hooks=hooks)
    async with talking(desk.agent, tmp_path / "db") as session:
        first = await say(session, desk.agent, "pay C-1 OLD")
        assert WITHDRAW not in desk.model.prompts[-1].tools
        second = await say(session, desk.agent, "forget 1/desk/tool 1.1; pay C-2 NEW")
        assert WITHDRAW in desk.model.prompts[1].tools
        assert "The user no longer wants it" in first.reply.text
        await (await session.approve(session.questions[0].id)).result()
        assert second.reply.text == "It is withdrawn, and will not be done. Paid"
        third = await say(session, desk.agent, "forget 1/desk/tool 1.1")
        assert third.reply.text.startswith("No call with that id")
    async with kept(tmp_path / "db", desk.agent) as bus:
        assert [turn.same for turn in await bus.replay("s")] == [True] * 3
    assert desk.paid == [("C-2", "NEW")]


async def test_when_the_waiting_turn_ends_the_conversation_holds_both():
    desk = Desk()
    async with talking(desk.agent) as session:
        await say(session, desk.agent, "pay C-1 OLD")
        await say(session, desk.agent, "Has it gone through?")
        await (await session.approve(session.questions[0].id)).result()
        await say(session, desk.agent, "Thank you")
    asked, paid, thanks = desk.model.prompts[-1].texts
    assert asked.startswith("Has it gone through?")
    assert paid.startswith("pay C-1 OLD\n\n(This request was made before the later ones above")
    assert thanks == "Thank you"
    assert desk.model.prompts[-1].results == ["Paid"]


async def test_a_router_and_its_specialist_know_what_waits():
    desk, picker = Desk(conversation=False), ScriptedModel(then="desk")
    front = router("front", [desk.agent], conversation=True, model=picker)
    async with talking(front) as session:
        await say(session, front, "pay C-1 OLD")
        await say(session, front, "pay C-1 NEW")
        assert accounts(session) == ["NEW"]
    assert "User: pay C-1 OLD\nReply: (none yet: pay {" in picker.prompts[1].texts[0]
    assert "Call id '1/front/desk/tool 1.1'" in desk.model.prompts[1].texts[0]


async def test_an_agent_sees_only_its_own_request_and_only_what_waits_below_it():
    desk, seen = Desk(), []

    async def look(request, ctx):
        seen.append((ctx.waiting, await ctx.withdraw("1/lead/tool 1.1/desk/tool 1.1")))
        return request

    moves = Call("desk", {"text": "pay C-1 OLD"}), Call("other", {"text": "?"})
    model = ScriptedModel(*moves, Call("desk", {"text": "Well?"}), "It waits.")
    lead = supervisor(
        "lead", TEXTS, "", specialists=[desk.agent, Actor("other", TEXTS, look)], model=model
    )
    async with talking(lead) as session:
        await say(session, lead, "My name is Ada")
        await say(session, lead, "And now?")
        assert session.questions[0].path == "1/lead/tool 1.1/desk/tool 1.1"
    assert seen == [([], False)]
    assert "- Request: My name is Ada" in model.prompts[1].texts[0]
    assert "- Request: pay C-1 OLD" in desk.told
    assert "Ada" not in desk.told


async def test_with_no_journal_an_agent_that_holds_no_state_can_be_corrected():
    desk = Desk(conversation=False)
    async with Bus(desk.agent) as bus, bus.session() as session:
        first = await say(session, desk.agent, "pay C-1 OLD")
        await say(session, desk.agent, "pay C-1 NEW")
        assert accounts(session) == ["NEW"]
        assert "withdrawn" in first.reply.text
