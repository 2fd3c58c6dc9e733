import random
from functools import partial

import anyio
import pytest

from tests.journal.support import AT_ONCE, Breakable, Sum, at_rest, crashing, kept, resumed
from tests.support import NOTES, TEXTS, Gate, Note, echo
from weir.actors import Models, Text, budget, llm, succeeded, tool
from weir.actors.testing import Call, ScriptedModel
from weir.bus import Actor, Bus, Stateful, Topic, WeirError
from weir.bus._internal import take_over
from weir.bus.errors import (
    BudgetExceeded,
    ConfigError,
    DeadlineExceeded,
    Diverged,
    Fenced,
    JournalError,
    NotFound,
)
from weir.journal import Journal
from weir.shopsite import Shop, shop_bus, simulated_model
from weir.shopsite._apps import PATTERNS


class Pause:
    """Where the first run stands when its process dies. Later runs pass straight through."""

    def __init__(self):
        self.reached = anyio.Event()

    async def __call__(self):
        if not self.reached.is_set():
            self.reached.set()
            await anyio.sleep_forever()


async def crash_at(pause, where, actor, request=None, **options):
    async with crashing(where, actor) as session:
        session.start(actor, request or Note("go"), **options)
        await pause.reached.wait()


def steps(pause, log, *plan):
    """An actor that takes a step for each (name, effect), and pauses at `None`."""

    async def handle(note, ctx):
        results = []
        for item in plan:
            if item is None:
                await pause()
                continue

            async def work(ctx, name=item[0]):
                log.append(name)
                return f"{name}{len(log)}"

            results.append(await ctx.step(item[0], work, effect=item[1]))
        return Note(" ".join(results))

    return Actor("a", NOTES, handle)


@pytest.mark.parametrize("pattern", PATTERNS)
async def test_every_pattern_carries_a_conversation_through_failed_writes(pattern, where, tmp_path):
    lines, died = ["Buy a mug", "Buy a kettle and a lamp"], 0
    for _ in range(30):
        bus = shop_bus(pattern, file=tmp_path / "shop", limits=AT_ONCE)
        async with bus.provide(Models(simulated_model())).with_journal(Breakable(where, 3 + died)):
            session = await bus.resume("s") if died else bus.session("s")
            try:
                for turn in session.turns:
                    assert succeeded(await turn.result())
                for line in lines[session.turns[-1].number if died else 0 :]:
                    assert succeeded(await session.ask(bus.actors[0], Text(line)))
            except JournalError:
                died += 1
                continue
            async with session:
                orders = [order.skus for order in session.dep(Shop).orders]
            break
    assert (orders, died > 0) == ([["mg-620"], ["kt-600", "lm-500"]], True)
    async with shop_bus(pattern).with_journal(Journal(where)) as bus:
        assert [turn.same for turn in await bus.replay("s")] == [True, True]


async def test_a_follow_up_is_understood_after_a_restart(where):
    for pattern in ("loop", "router"):
        for line in ("Compare headphones", "yes, the second one"):
            bus = shop_bus(pattern).provide(Models(simulated_model())).with_journal(Journal(where))
            async with bus:
                session = await bus.resume(pattern) if "yes" in line else bus.session(pattern)
                reply = await session.ask(bus.actors[0], Text(line))
        assert "1 × hp-200" in reply.text


async def test_recorded_steps_are_not_run_again(where):
    pause, log = Pause(), []
    actor = steps(pause, log, ("a", "read_only"), ("b", "irreversible"), None, ("c", None))
    await crash_at(pause, where, actor)
    assert (await resumed(where, actor)).reply == Note("a1 b2 c3")
    assert log == ["a", "b", "c"]


@pytest.mark.parametrize("seed", range(5))
async def test_parallel_branches_finish_in_the_order_that_was_recorded(where, seed):
    pause, chance, orders = Pause(), random.Random(seed), []

    async def roll(note, ctx):
        async def work(ctx):
            await anyio.sleep(chance.random() / 200)
            return chance.randrange(10**6)

        return Note(f"{await ctx.step('x', work, effect='read_only')}{await ctx.step('y', work)}")

    async def handle(note, ctx):
        async with ctx.as_completed([(die, Note())] * 6, concurrency=4) as answers:
            orders.append([(answer.index, answer.reply.text) async for answer in answers])
        await pause()
        return note

    die = Actor("die", NOTES, roll)
    actor = Actor("a", NOTES, handle, calls=[die])
    await crash_at(pause, where, actor)
    assert (await resumed(where, actor)).status == "done"
    assert orders[0] == orders[1]


async def test_a_timeout_and_a_failure_come_out_as_they_did(where):
    pause, seen, gate = Pause(), [], Gate()

    async def fail(ctx):
        raise KeyError(f"try {len(seen)}")

    async def handle(note, ctx):
        for attempt in (ctx.ask(slow, note, timeout=0.01), ctx.step("s", fail, effect="read_only")):
            try:
                await attempt
            except (DeadlineExceeded, KeyError) as error:
                seen.append((type(error), str(error)))
        await pause()
        return note

    slow = Actor("slow", NOTES, gate)
    actor = Actor("a", NOTES, handle, calls=[slow])
    await crash_at(pause, where, actor)
    gate.open()
    assert (await resumed(where, actor)).status == "done"
    assert (len(seen), seen[:2]) == (4, seen[2:])


async def test_a_step_that_uses_its_handlers_context_is_still_one_step(where):
    pause = Pause()

    async def handle(note, ctx):
        first = await ctx.step(
            "s", lambda _: ctx.ask(inner, note), effect="read_only", returns=Note
        )
        await pause()
        return await ctx.ask(inner, first)

    inner = Actor("inner", NOTES, echo)
    actor = Actor("a", NOTES, handle, calls=[inner])
    await crash_at(pause, where, actor)
    assert (await resumed(where, actor)).reply == Note("go")


async def test_the_budget_is_as_it_stood_and_a_reworded_prompt_strands_nothing(where):
    pause = Pause()

    @tool(effect="read_only")
    async def look() -> str:
        await pause()
        return "seen"

    def agent(instructions, model):
        return llm("a", TEXTS, instructions, tools=[look], model=model)

    old = agent("Look.", ScriptedModel(Call("look")))
    await crash_at(pause, where, old, Text("go"), budget=budget(model_calls=2))
    model = ScriptedModel(then=Call("look"))
    turn = await resumed(where, agent("Have a good look.", model))
    assert (type(turn.error), turn.spent["model_calls"]) == (BudgetExceeded, 2)
    [prompt] = model.prompts
    assert (prompt.instructions.splitlines()[0], prompt.results) == ("Have a good look.", ["seen"])


async def test_changed_code_stops_at_the_place_and_a_restart_keeps_the_effects(where):
    pause, log = Pause(), []
    old = steps(pause, log, ("look", "read_only"), ("pay", "irreversible"), None)
    new = steps(pause, log, ("check", "read_only"), ("pay", "irreversible"))
    await crash_at(pause, where, old)
    turn = await resumed(where, new)
    assert isinstance(turn.error, Diverged)
    assert "check at 1/a/check where the journal recorded step look at 1/a/look" in str(turn.error)
    assert log == ["look", "pay"]
    assert (await resumed(where, new, restart=True)).reply == Note("check3 pay2")


async def test_code_that_ends_before_its_journal_has_diverged(where):
    pause, log = Pause(), []
    await crash_at(pause, where, steps(pause, log, ("pay", "irreversible"), None))
    assert isinstance((await resumed(where, steps(pause, log))).error, Diverged)


async def test_state_is_saved_by_the_turn_and_told_messages_are_delivered_once(where):
    pause, news = Pause(), Topic("news", Note)
    total = Actor("total", NOTES, Stateful(Sum), subscribes=[news])

    async def handle(note, ctx):
        await ctx.publish(news, note)
        await ctx.ask(total, Note("+"))
        if note.text == "b":
            await pause()
        return note

    actor = Actor("a", NOTES, handle, calls=[total, news])
    async with crashing(where, actor, total) as session:
        await session.ask(actor, Note("a"))
        session.start(actor, Note("b"))
        await session.tell(total, Note("c"))
        await pause.reached.wait()
    async with kept(where, actor, total) as bus:
        assert await (await bus.resume("s")).ask(total, Note(".")) == Note("a+b+c.")


async def test_state_that_cannot_be_saved_is_refused_at_once(where):
    actor = Actor("a", NOTES, Stateful(Gate))
    async with kept(where, actor) as bus:
        with pytest.raises(ConfigError, match="save_state"):
            await bus.ask(actor, Note())


async def test_pins_and_artifacts_are_kept(where):
    async def handle(note, ctx):
        if not note.text:
            ctx.pin(limit=5)
            return Note(ctx.artifacts.put("bulk").id)
        return Note(f"{ctx.artifacts[note.text]} {ctx.pins['limit']}")

    actor = Actor("a", NOTES, handle, pins={"limit": int})
    async with crashing(where, actor) as session:
        stored = await session.ask(actor, Note())
    async with kept(where, actor) as bus:
        assert await (await bus.resume("s")).ask(actor, stored) == Note("bulk 5")


@pytest.mark.parametrize(("result", "problem"), [(object(), "as JSON"), ((1, 2), "returns=")])
async def test_a_result_that_would_not_come_back_the_same_is_refused(where, result, problem):
    async def work(ctx):
        return result

    actor = Actor("a", NOTES, lambda note, ctx: ctx.step("s", work, effect="read_only"))
    async with kept(where, actor) as bus:
        with pytest.raises(ConfigError, match=problem):
            await bus.ask(actor, Note())


async def test_a_failed_write_stops_the_session_and_is_no_text_for_the_model(where):
    paid, model = [], ScriptedModel(then=Call("pay"))

    @tool(effect="irreversible")
    def pay() -> str:
        paid.append(1)

    agent = llm("a", TEXTS, "", tools=[pay], model=model)
    async with Bus(agent).with_journal(Breakable(where, 1)) as bus:
        with pytest.raises(JournalError, match="the disk is gone"):
            await (session := bus.session()).ask(agent, Text("go"))
        assert (session.closed, paid, len(model.prompts)) == (True, [], 1)


async def test_a_stale_owner_is_stopped_before_its_next_effect(where):
    gate, log = Gate(), []
    actor = steps(lambda: gate(Note(), None), log, None, ("pay", "irreversible"))
    async with kept(where, actor) as first, kept(where, actor) as second:
        stale = first.session("s").start(actor, Note())
        while not gate.entered:
            await anyio.sleep(0.001)
        session = await second.resume("s")
        gate.open()
        with pytest.raises(Fenced):
            await stale.result()
        assert (await at_rest(session)).reply == Note("pay1")
    assert log == ["pay"]


async def test_closing_the_bus_leaves_a_turn_to_resume_and_cancelling_it_does_not(where):
    gate = Gate()
    actor = Actor("a", NOTES, gate)
    async with kept(where, actor) as bus:
        bus.session("s").start(actor, Note("go"))
        dropped = bus.session("dropped").start(actor, Note("go"))
        while len(gate.entered) < 2:
            await anyio.sleep(0.001)
        dropped.cancel()
        with pytest.raises(WeirError):
            await dropped.result()
        await bus.close(timeout=0)
    async with Journal(where) as journal:
        statuses = {session.id: session.status for session in await journal.sessions()}
    assert statuses == {"s": "interrupted", "dropped": "failed"}
    gate.open()
    assert (await resumed(where, actor)).reply == Note("go")


async def test_mistakes_with_ids_and_apps_are_named(where):
    pause = Pause()
    actor = steps(pause, [], None)
    await crash_at(pause, where, actor)
    async with kept(where, other := Actor("other", NOTES, echo)) as bus:
        with pytest.raises(NotFound, match="no session t"):
            await bus.resume("t")
        with pytest.raises(JournalError, match="has a session s already"):
            await bus.session("s").ask(other, Note())
        with pytest.raises(ConfigError, match="was sent to a, which this bus was not given"):
            await bus.resume("s")
    assert (await resumed(where, actor)).status == "done"


async def test_a_mistake_in_the_set_up_is_not_taken_for_changed_code(where):
    pause = Pause()

    async def look() -> str:
        return await pause()

    agent = partial(llm, "a", TEXTS, "", tools=[tool(look, effect="read_only")])
    await crash_at(pause, where, agent(model=ScriptedModel(Call("look"))), Text("go"))
    assert "has no model" in str((await resumed(where, agent())).error)
    assert (await resumed(where, agent(model=ScriptedModel("Seen")))).reply == Text("Seen")


async def test_an_attempt_that_comes_late_does_not_take_the_session(where):
    actor = Actor("a", NOTES, echo)
    async with kept(where, actor) as first, kept(where, actor) as second:
        async with first.session("s") as session:
            await session.ask(actor, Note())
        session = await take_over(first, "s", 2)
        with pytest.raises(Fenced):
            await take_over(second, "s", 1)
        assert await session.ask(actor, Note("still mine")) == Note("still mine")


async def test_a_resumed_turn_stays_in_its_trace(where, tracing):
    pause = Pause()
    actor = steps(pause, [], None)
    async with kept(where, actor).observe(tracing.provider) as bus:
        first = bus.session("s").start(actor, Note())
        await pause.reached.wait()
        await bus.close(timeout=0)
    async with kept(where, actor).observe(tracing.provider) as bus:
        assert (await at_rest(await bus.resume("s"))).trace_id == first.trace_id is not None
