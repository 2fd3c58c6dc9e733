import asyncio
import gc
import weakref
from typing import Literal

import anyio
import pytest

from tests.journal.support import Sum, at_rest, kept
from tests.support import NOTES, TEXTS, Gate, Note, echo, of_type
from weir.actors import Models, Text, llm, succeeded, tool
from weir.actors.patterns import Node, graph
from weir.actors.testing import Call, ScriptedModel
from weir.bus import (
    Actor,
    Approval,
    Boundary,
    Context,
    Message,
    Pinned,
    Question,
    Restart,
    Stateful,
)
from weir.bus.errors import ActorFailed, Cancelled, ConfigError, Denied, Expired, NotFound, Waiting
from weir.journal import Journal
from weir.shopsite import Shop, shop_bus, simulated_model
from weir.shopsite._apps import PATTERNS


def guarded(approval=None, name="vault"):
    return Actor(name, Boundary(Note, Note, approval=approval or Approval()), echo)


async def parked(session, actor, request=None, **options):
    with pytest.raises(Waiting) as waiting:
        await session.ask(actor, request or Note("go"), **options)
    return waiting.value.questions


@pytest.mark.parametrize("pattern", PATTERNS)
async def test_every_pattern_waits_across_a_restart_for_its_order(pattern, where, tmp_path):
    def store():
        bus = shop_bus(pattern, file=tmp_path / "shop").provide(Models(simulated_model()))
        return bus.with_journal(Journal(where))

    async with store() as bus, bus.session("s", pins={"approve_over": 10}) as session:
        [question] = await parked(session, bus.actors[0], Text("Buy headphones under $50"))
        assert (question.details, session.dep(Shop).orders) == (
            "Order 1 × hp-100, total $45.00",
            [],
        )
    async with store() as bus, await bus.resume("s") as session:
        assert succeeded(await (await session.approve(question.id)).result())
        assert [order.skus for order in session.dep(Shop).orders] == [["hp-100"]]


async def test_a_boundary_asks_by_its_rule(bus_of):
    vault = guarded(Approval(lambda note, ctx: note.text == "big"))
    async with bus_of(vault) as bus, bus.session() as session:
        assert await session.ask(vault, Note("small")) == Note("small")
        turn = session.start(vault, Note("big"))
        [question] = of_type([event async for event in turn.events], Question)
        assert (turn.status, question.subject, question.input) == (
            "waiting",
            "vault",
            {"text": "big"},
        )
        assert await session.approve(question.id) is turn
        assert await turn.result() == Note("big")
        with pytest.raises(NotFound, match="no pending question"):
            await session.approve(question.id)


def cashier(cart, log, *, over=0):
    def rule(arguments, ctx):
        return len(cart) > over and ", ".join(cart)

    @tool(effect="irreversible", approval=Approval(rule))
    def check_out(limit: Pinned[int | None] = None) -> str:
        log.append((*cart, limit))
        return "Ordered"

    model = ScriptedModel(then=lambda p: p.results[-1] if p.results else Call("check_out"))
    return llm("a", TEXTS, "", tools=[check_out], model=model)


@pytest.mark.parametrize("change", [["mug", "lamp", "piano"], ["lamp"]], ids=["more", "under"])
async def test_an_approval_covers_only_what_was_shown(bus_of, change):
    cart, log = ["mug", "lamp"], []
    agent = cashier(cart, log, over=1)
    async with bus_of(agent) as bus, bus.session() as session:
        [first] = await parked(session, agent, Text("go"))
        cart[:] = change
        await session.approve(first.id)
        await at_rest(session)
        [second] = session.questions
        assert (first.details, second.id != first.id, log) == ("mug, lamp", True, [])
        session.pin(limit=7)
        await session.approve(second.id)
        await at_rest(session)
        [third] = session.questions
        assert (second.input, third.input, log) == ({"limit": None}, {"limit": 7}, [])
        await (await session.approve(third.id)).result()
    assert log == [(*change, 7)]


async def test_a_refusal_reaches_the_model_and_holds_whatever_has_changed(bus_of):
    cart, log = ["mug", "lamp"], []
    agent = cashier(cart, log, over=1)
    async with bus_of(agent) as bus, bus.session() as session:
        [question] = await parked(session, agent, Text("go"))
        cart.pop()
        reply = await (await session.deny(question.id, "Too dear.")).result()
    assert ("They said: Too dear." in reply.text, log) == (True, [])


async def test_several_are_answered_in_any_order_while_the_conversation_goes_on(bus_of):
    vault, other = guarded(), Actor("other", NOTES, echo)

    async def three(note, ctx):
        answers = await ctx.gather([(vault, Note(text)) for text in "abc"])
        return Note(" ".join(a.reply.text if a.reply else type(a.error).__name__ for a in answers))

    actor = Actor("a", NOTES, three, calls=[vault])
    async with bus_of(actor, other) as bus, bus.session() as session:
        ids = {q.input["text"]: q.id for q in await parked(session, actor)}
        assert await session.ask(other, Note("meanwhile")) == Note("meanwhile")
        await session.approve(ids["c"])
        await session.deny(ids["a"])
        await at_rest(session)
        assert [question.id for question in session.questions] == [ids["b"]]
        assert await (await session.approve(ids["b"])).result() == Note("Denied b c")


async def test_a_typed_question_is_asked_until_the_answer_fits(bus_of):
    async def handle(note, ctx):
        return Note(await ctx.question("Which?", Literal["red", "blue"], about=note))

    async with bus_of(actor := Actor("a", NOTES, handle)) as bus, bus.session() as session:
        [question] = await parked(session, actor)
        with pytest.raises(ConfigError, match="Use answer or deny"):
            await session.approve(question.id)
        await session.answer(question.id, "green")
        await at_rest(session)
        assert "green" in session.questions[0].problem
        assert await (await session.answer(question.id, "red")).result() == Note("red")


async def test_waiting_uses_none_of_any_deadline(bus_of):
    flow = graph("g", NOTES, [Node(guarded(), timeout=0.3)], timeout=0.3)
    async with bus_of(flow) as bus, bus.session() as session:
        [question] = await parked(session, flow, timeout=0.3)
        await anyio.sleep(0.35)
        assert await (await session.approve(question.id)).result() == Note("go")


async def test_a_question_expires(bus_of):
    vault = guarded(Approval(expires=0.1))
    async with bus_of(vault) as bus, bus.session() as session:
        turn = session.start(vault, Note())
        with anyio.fail_after(10):
            while not isinstance(turn.error, Expired):
                await anyio.sleep(0.01)
        assert session.questions == ()


async def test_a_waiting_turn_can_be_cancelled(bus_of):
    async with bus_of(vault := guarded()) as bus, bus.session() as session:
        await parked(session, vault)
        (turn := session.turns[-1]).cancel()
        with pytest.raises(Cancelled):
            await turn.result()
        assert session.questions == ()


async def test_an_actor_as_a_tool_is_approved_once_and_its_steps_stay_its_own(bus_of):
    inner = llm("inner", TEXTS, "", tools=[guarded()], model=ScriptedModel(Call("vault"), "Opened"))
    handoff = tool(inner, approval=Approval(), final=True)
    lead = llm("a", TEXTS, "", tools=[handoff], model=ScriptedModel(Call("inner", {"text": "x"})))
    async with bus_of(lead) as bus, bus.session() as session:
        session.start(lead, Text("go"))
        for subject in ("inner", "vault"):
            await at_rest(session)
            [question] = session.questions
            assert question.subject == subject
            turn = await session.approve(question.id)
        assert await turn.result() == Text("Opened")


async def test_a_parked_turn_holds_no_task_and_no_memory(where):
    class Bulk:
        pass

    async def handle(note, ctx):
        held.append(weakref.ref(bulk := Bulk()))
        return Note(f"{await ctx.question('?', str)}{bool(bulk)}")

    held = []
    async with kept(where, actor := Actor("a", NOTES, handle)) as bus, bus.session() as session:
        tasks = asyncio.all_tasks()
        await parked(session, actor)
        await anyio.sleep(0.05)
        gc.collect()
        assert (asyncio.all_tasks(), held[0]()) == (tasks, None)


async def test_a_conversation_goes_on_past_its_own_parked_turn(where):
    @tool(effect="irreversible", approval=Approval())
    def pay() -> str:
        return "Paid"

    model = ScriptedModel(Call("pay"), "Sunny.", "It is paid.", "You asked two things.")
    agent = llm("a", TEXTS, "", tools=[pay], model=model, conversation=True)
    async with kept(where, agent) as bus, bus.session() as session:
        [question] = await parked(session, agent, Text("Pay"))
        assert await session.ask(agent, Text("Weather?")) == Text("Sunny.")
        assert await (await session.approve(question.id)).result() == Text("It is paid.")
        await session.ask(agent, Text("Recap"))
    assert [text.partition("\n")[0] for text in model.prompts[-1].texts] == [
        "Weather?",
        "Pay",
        "Recap",
    ]


async def test_an_expiry_holds_across_a_restart(where):
    vault = guarded(Approval(expires=0.2))
    async with kept(where, vault) as bus:
        await parked(bus.session("s"), vault)
    await anyio.sleep(0.2)
    async with kept(where, vault) as bus:
        assert isinstance((await at_rest(await bus.resume("s"))).error, Denied)


async def test_a_question_inside_a_step_that_cannot_be_repeated_is_refused(where):
    async def ask_first(task: Note, ctx: Context) -> Note:
        return Note(await ctx.question("?", str))

    async with kept(where, flow := graph("g", NOTES, [ask_first])) as bus:
        with pytest.raises(ConfigError, match="declare it read_only or idempotent"):
            await bus.ask(flow, Note())


class Payment(Message):
    dollars: Pinned[int | None] = None


async def test_a_boundary_asks_again_when_a_pin_has_changed(bus_of):
    till = Actor("till", Boundary(Payment, Payment, approval=Approval()), echo)
    async with bus_of(till) as bus, bus.session(pins={"dollars": 5}) as session:
        [question] = await parked(session, till, Payment())
        session.pin(dollars=5_000)
        await session.approve(question.id)
        await at_rest(session)
        assert [q.input for q in session.questions] == [{"dollars": 5_000}]


async def test_a_cancelled_turn_stays_cancelled_though_its_session_closes_at_once(where):
    async with kept(where, vault := guarded()) as bus:
        await parked(session := bus.session("s"), vault)
        session.turns[-1].cancel()
    async with kept(where, vault) as bus:
        session = await bus.resume("s")
        assert (type(session.turns[-1].error), session.questions) == (Cancelled, ())


async def test_a_reply_is_not_given_while_what_the_turn_told_can_still_be_parked(where):
    async def handle(note, ctx):
        await ctx.tell(vault, note)
        return note

    actor = Actor("a", NOTES, handle, calls=[vault := guarded()])
    async with kept(where, actor) as bus, bus.session() as session:
        [question] = await parked(session, actor)
        assert await (await session.approve(question.id)).result() == Note("go")


async def test_running_a_parked_turn_again_repeats_no_pin_and_counts_no_crash(where):
    class Fragile(Sum):
        async def __call__(self, note, ctx):
            raise RuntimeError

    async def handle(note, ctx):
        ctx.pin(n=1)
        with pytest.raises(ActorFailed):
            await ctx.ask(fragile, note)
        for _ in range(3):
            await ctx.question("?", int)
        return Note(str(ctx.pins["n"]))

    fragile = Actor("fragile", NOTES, Stateful(Fragile, Restart(max_restarts=1, backoff=0)))
    actor = Actor("a", NOTES, handle, calls=[fragile], pins={"n": int})
    async with kept(where, actor) as bus, bus.session("s") as session:
        await parked(session, actor)
        session.pin(n=2)
        for _ in range(3):
            await session.answer(session.questions[0].id, 0)
            turn = await at_rest(session)
        assert (turn.reply, (await bus.replay("s"))[0].same) == (Note("2"), True)


async def test_a_replay_does_not_queue_for_a_shared_pool_and_live_work_does(where):
    gate, log = Gate(), []

    async def work(note, ctx):
        if note.text == "hog":
            return await gate(note, ctx)
        if note.text == "ask":
            await ctx.question("?", int)
        log.append(note.text)
        return note

    async def handle(note, ctx):
        await ctx.ask(pool, Note("done before"), timeout=0.5)
        await ctx.ask(pool, Note("ask"))
        return note

    pool = Actor("pool", NOTES, work, workers=1, shared=True)
    async with kept(where, actor := Actor("a", NOTES, handle, calls=[pool]), pool) as bus:
        [question] = await parked(session := bus.session(), actor)
        bus.session().start(pool, Note("hog"))
        while not gate.entered:
            await anyio.sleep(0.001)
        turn = await session.answer(question.id, 1)
        await anyio.sleep(0.05)
        assert log == ["done before"] * 2
        gate.open()
        assert await turn.result() == Note("go")
