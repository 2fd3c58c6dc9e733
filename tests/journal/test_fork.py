from contextlib import suppress

import anyio
import pytest
from strands import Agent

from tests.journal.support import Sum, at_rest, crashing, kept, sql
from tests.support import NOTES, TEXTS, Gate, Note
from weir.actors import Models, Text, from_strands, llm, succeeded, tool
from weir.actors.testing import Call, ScriptedModel
from weir.bus import (
    Actor,
    Approval,
    Boundary,
    Context,
    Message,
    Pinned,
    Secret,
    Spillable,
    Stateful,
)
from weir.bus._internal import stored_turns
from weir.bus.errors import CapExceeded, ConfigError, Diverged, NotFound, Waiting, WeirError
from weir.journal import Journal
from weir.shopsite import Shop, shop_bus, simulated_model
from weir.shopsite._apps import PATTERNS


def rows_of(where, id="s"):
    order = "ORDER BY part, position"
    rows = sql(where, f"SELECT part, position, data FROM weir_rows WHERE session = '{id}' {order}")
    return rows, sql(where, f"SELECT * FROM weir_sessions WHERE id = '{id}'")


def cashier(effect="irreversible", **options):
    """It pays each word of a request, and `paid` has each call with its idempotency key."""
    paid = []

    async def handle(note, ctx):
        for word in note.text.split():

            async def pay(ctx, word=word) -> str:
                paid.append((word, ctx.idempotency_key))
                ctx.describe(f"paid {word}")
                return f"receipt {len(paid)}"

            once = {"once": word, "scope": options.get("scope")} if options.get("once") else {}
            receipt = await ctx.step("pay", pay, effect=effect, input=word, **once)
        return Note(receipt)

    pins = {"limit": int, "tenant": str}
    return Actor("cashier", NOTES, handle, pins=pins, scopes=["tenant"]), paid


async def recorded(bus, *texts, **options):
    async with bus.session("s", **options) as session:
        for text in texts:
            request = bus.actors[0].boundary.request(text)
            await session.ask(bus.actors[0], request)


async def test_a_fork_has_the_state_of_the_turns_before_it_and_leaves_its_parent_alone(where):
    adder = Actor("adder", NOTES, Stateful(Sum))
    async with kept(where, adder) as bus:
        await recorded(bus, "a", "b", "c")
        before = rows_of(where)
        fork = await bus.fork("s", at=2, request=Note("X"))
        assert (fork.id != "s", await fork.turns[-1].result()) == (True, Note("aX"))
        await fork.close()
    async with kept(where, adder) as bus:
        assert await (await bus.resume(fork.id)).ask(adder, Note("y")) == Note("aXy")
        replayed = await bus.replay(fork.id)
        assert [(turn.reply.text, turn.same) for turn in replayed] == [
            ("a", True),
            ("aX", True),
            ("aXy", True),
        ]
        again = await bus.fork(fork.id, request=Note("z"))
        assert await again.turns[-1].result() == Note("aXz")
    assert rows_of(where) == before


@pytest.mark.parametrize("effect", ["irreversible", None])
@pytest.mark.parametrize("at", [1, "1/cashier/pay#2", 2])
async def test_no_effect_of_the_parent_is_repeated_without_a_person(where, at, effect):
    actor, paid = cashier(effect)
    async with kept(where, actor) as bus:
        await recorded(bus, "a b", "c")
        fork = await bus.fork("s", at=at)
        assert (await at_rest(fork)).status == "waiting"
        [question] = fork.questions
        assert question.input == {1: "a", 2: "c"}.get(at, "b")
        assert all(f"paid {word} (at" in question.details for word in "abc")
        assert ("declares no effect" in question.details) == (effect is None)
        assert [word for word, _ in paid] == ["a", "b", "c"]
        await fork.close()
    async with kept(where, actor) as bus:
        fork = await bus.resume(fork.id)
        await fork.approve(question.id)
        await at_rest(fork)
        assert [word for word, _ in paid] == ["a", "b", "c", question.input]


async def test_a_later_turn_and_a_fork_of_the_fork_ask_too(where):
    actor, paid = cashier()
    async with kept(where, actor) as bus:
        await recorded(bus, "a")
        fork = await bus.fork("s", request=Note("b"))
        await at_rest(fork)
        await (await fork.approve(fork.questions[0].id)).result()
        fork.start(actor, Note("a"))
        await at_rest(fork)
        assert "paid a" in fork.questions[0].details
        await at_rest(third := await bus.fork(fork.id, at=1))
        assert "paid a" in third.questions[0].details
        assert "paid b" in third.questions[0].details
    assert [word for word, _ in paid] == ["a", "b"]


async def test_an_effect_that_the_parent_began_and_never_ended_is_shown(where):
    async def handle(note, ctx):
        return Note(await ctx.step("wire", wire, effect="irreversible"))

    async def wire(ctx) -> str:
        began.set()
        await anyio.sleep_forever()

    began, actor = anyio.Event(), Actor("bank", NOTES, handle)
    async with crashing(where, actor) as session:
        session.start(actor, Note("go"))
        await began.wait()
    async with kept(where, actor) as bus:
        await at_rest(fork := await bus.fork("s"))
        assert "may have taken effect" in fork.questions[0].details


async def test_a_call_that_timed_out_is_never_said_to_have_had_no_effect(where):
    async def wire(ctx) -> str:
        raise TimeoutError

    async def handle(note, ctx):
        return Note(await ctx.step("wire", wire, effect="irreversible"))

    async def details():
        await at_rest(fork := await bus.fork("s"))
        return fork.questions[0].details

    async with kept(where, actor := Actor("bank", NOTES, handle)) as bus:
        with suppress(WeirError):
            await (session := bus.session("s")).ask(actor, Note("go"))
        assert "may have taken effect" in await details()
        await session.settle(session.questions[0].id, happened=True)
        assert "a person says took effect" in await details()


async def test_of_many_calls_the_one_that_would_be_repeated_is_shown_first(where):
    async with kept(where, cashier()[0]) as bus:
        await recorded(bus, " ".join(f"n{number}" for number in range(30)))
        await at_rest(fork := await bus.fork("s"))
        _, first, *_, last = fork.questions[0].details.splitlines()
    assert (first.startswith("Its parent made this same call: paid n0 "), last) == (
        True,
        "And 20 more.",
    )


async def test_a_scoped_key_holds_in_a_fork_only_for_the_same_tenant(where):
    actor, paid = cashier(once=True, scope="tenant")
    async with kept(where, actor) as bus:
        await recorded(bus, "a", pins={"tenant": "acme"})
        assert await (await bus.fork("s")).turns[-1].result() == Note("receipt 1")
        assert (await at_rest(await bus.fork("s", pins={"tenant": "globex"}))).status == "waiting"
    assert len(paid) == 1


async def test_a_turn_that_never_began_is_forked_with_the_sessions_pins(where):
    actor = Actor("gate", NOTES, gate := Gate(), pins={"limit": int})
    async with kept(where, actor) as bus:
        async with bus.session("s", pins={"limit": 30}) as session:
            session.start(actor, Note("first"))
            session.start(actor, Note("second")).cancel()
            gate.open()
        assert (await bus.fork("s")).pins == {"limit": 30}


class Overtaken(Sum):
    """The input of its last step shows which turns came before it."""

    async def __call__(self, note, ctx):
        async def work(ctx) -> None: ...

        if note.text == "a":
            await ctx.step("wait", work, effect="read_only", approval=Approval())
        reply = await super().__call__(note, ctx)
        for _ in range(2):
            await ctx.step("show", work, effect="read_only", input=reply.text)
        return reply


@pytest.mark.parametrize(("at", "reply"), [(2, "b"), ("1/adder/show#2", "ba"), (3, "bac")])
async def test_a_fork_has_the_turns_that_had_ended_by_then_in_their_order(where, at, reply):
    async with kept(where, adder := Actor("adder", NOTES, Stateful(Overtaken))) as bus:
        async with bus.session("s") as session:
            with pytest.raises(Waiting):
                await session.ask(adder, Note("a"))
            await session.ask(adder, Note("b"))
            await (await session.approve(session.questions[0].id)).result()
            await session.ask(adder, Note("c"))
        fork = await bus.fork("s", at=at)
        assert await fork.turns[-1].result() == Note(reply)
        assert await fork.ask(adder, Note("z")) == Note(f"{reply}z")


async def test_code_can_leave_a_step_out_in_a_fork(where):
    async def work(ctx) -> None: ...

    async def handle(note, ctx):
        if not ctx.fork:
            await ctx.step("mail", work, effect="irreversible")
        await ctx.step("read", work, effect="read_only")
        return note

    async with kept(where, Actor("clerk", NOTES, handle)) as bus:
        await recorded(bus, "a", "b")
        await (fork := await bus.fork("s")).turns[-1].result()
        assert [turn.same for turn in await bus.replay(fork.id)] == [True, True]
        with pytest.raises(Diverged, match="Fork it at the start of turn 2"):
            await bus.fork("s", at="2/clerk/read")


async def test_a_once_key_that_the_parent_took_later_gives_its_result(where):
    actor, paid = cashier(once=True)
    async with kept(where, actor) as bus:
        await recorded(bus, "a", "b")
        fork = await bus.fork("s", at=1, request=Note("b"))
        assert await fork.turns[-1].result() == Note("receipt 2")
    assert len(paid) == 2


async def test_an_equal_idempotent_call_has_the_parents_key_and_another_asks(where):
    actor, paid = cashier("idempotent")
    async with kept(where, actor) as bus:
        await recorded(bus, "a b")
        await (fork := await bus.fork("s")).turns[-1].result()
        await (await bus.fork(fork.id, at="1/cashier/pay#2")).turns[-1].result()
        a, b = paid[:2]
        assert paid == [a, b, a, b, b]
        for changes in ({"request": Note("b")}, {"pins": {"limit": 2}}):
            await at_rest(other := await bus.fork("s", **changes))
            assert (len(other.questions), len(paid)) == (1, 5)
    async with kept(where, cashier("irreversible")[0]) as bus:
        assert (await at_rest(await bus.fork("s"))).status == "waiting"


async def test_a_strands_agent_refuses_instructions_that_could_not_reach_it(where):
    model = ScriptedModel(then="Hello.")
    agent = from_strands("agent", lambda: Agent(model, callback_handler=None), effect="read_only")
    async with kept(where, agent) as bus:
        await recorded(bus, "Go")
        fork = await bus.fork("s", at="1/agent/strands", instructions={"agent": "Be brief."})
        with pytest.raises(ConfigError, match="Change the factory"):
            await fork.turns[-1].result()
    assert len(model.prompts) == 1


async def test_from_the_step_on_it_has_the_other_model_instructions_and_pin(where):
    @tool(effect="read_only")
    def look(limit: Pinned[int], ctx: Context) -> str:
        """Look."""
        return f"limit {limit} in {ctx.fork and ctx.fork.parent}"

    first = ScriptedModel(Call("look"), Call("look"), "Old.")
    other = ScriptedModel(Call("look"), "New.", model_id="other")
    agent = llm("agent", TEXTS, "Be long.", tools=[look])

    def bus_with(*spare):
        return kept(where, agent).provide(Models(first, spare=spare))

    async with bus_with(other) as bus:
        await recorded(bus, "Go", pins={"limit": 1})
        changes = {"model": "other", "instructions": {"agent": "Be brief."}, "pins": {"limit": 2}}
        fork = await bus.fork("s", at="1/agent/model#2", **changes)
        assert await fork.turns[-1].result() == Text("New.")
        assert fork.spent["model_calls"] == 2
        await fork.close()
    assert other.prompts[-1].results == ["limit 1 in None", "limit 2 in s"]
    assert other.prompts[-1].instructions.startswith("Be brief.")
    assert len(first.prompts) == 3
    async with bus_with() as bus:
        with pytest.raises(ConfigError, match="This fork runs on other"):
            await (await bus.resume(fork.id)).ask(agent, Text("More"))


class Long(Message):
    text: Spillable
    password: Secret = ""


async def test_artifacts_and_secrets_come_along(where):
    async def handle(request, ctx):
        async def read(ctx) -> int:
            return len(ctx.artifacts.read(stored))

        stored = ctx.artifacts.put(ctx.artifacts.read(request.text) + "!")
        await ctx.step("read", read, effect="read_only", input=stored)
        return Note(str(await ctx.step("read", read, effect="read_only", input=stored)))

    actor = Actor("reader", Boundary(Long, Note, max_request_bytes=200), handle)
    async with kept(where, actor) as bus:
        async with bus.session("s") as session:
            await session.ask(actor, Long("x" * 900))
        fork = await bus.fork("s", at="1/reader/read#2")
        assert await fork.turns[-1].result() == Note("901")
        fork = await bus.fork("s", request=Long("y" * 500, "hunter2-hunter2"))
        assert await fork.turns[-1].result() == Note("501")
        assert "hunter2" not in repr(await stored_turns(bus._journal._store, fork.id))
    assert "hunter2" not in repr([bytes(data) for *_, data in rows_of(where, fork.id)[0]])
    assert "hunter2" not in repr(rows_of(where, fork.id)[1])


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"at": 2}, NotFound, "a turn from 1 to 1"),
        ({"at": True}, NotFound, "no turn or step True"),
        ({"at": "1/cashier/pa"}, NotFound, "The first are: 1/cashier/pay"),
        ({"at": "1/cashier/pay", "request": Note("x")}, ConfigError, "fork at the start of turn 1"),
        ({"request": Note("x" * 99_000)}, CapExceeded, "The request"),
        ({"model": "other"}, ConfigError, "no model 'other'"),
        ({"instructions": {"cashier": "Hi"}}, ConfigError, "no agent 'cashier'"),
        ({"pins": {"price": 1}}, ConfigError, "price"),
    ],
)
async def test_a_mistake_is_refused_and_leaves_no_session(where, changes, error, words):
    async with kept(where, cashier()[0]) as bus:
        await recorded(bus, "a")
        with pytest.raises(error, match=words):
            await bus.fork("s", **changes)
    assert sql(where, "SELECT id FROM weir_sessions") == [("s",)]


async def test_code_that_takes_another_way_can_fork_only_before_that(where):
    async def changed(note, ctx):
        async def think(ctx) -> str:
            return "new"

        return Note(await ctx.step("think", think, effect="read_only"))

    async with kept(where, cashier()[0]) as bus:
        await recorded(bus, "a b", "c")
    async with kept(where, Actor("cashier", NOTES, changed)) as bus:
        for at in (2, "1/cashier/pay#2"):
            with pytest.raises(Diverged, match="Fork it at the start of turn 1"):
                await bus.fork("s", at=at)
        assert await (await bus.fork("s", at=1)).turns[-1].result() == Note("new")
    assert len(sql(where, "SELECT id FROM weir_sessions")) == 2


@pytest.mark.parametrize("pattern", PATTERNS)
async def test_every_pattern_goes_on_from_each_of_its_model_calls(pattern, tmp_path):
    journal = Journal(":memory:")
    bus = shop_bus(pattern, file=tmp_path / "shop").provide(Models(simulated_model()))
    async with bus.with_journal(journal):
        await recorded(bus, "Buy headphones under $50")
        [turn] = await stored_turns(journal._store, "s")
        steps = [path for path in turn.timings if "model" in path.rpartition("/")[2]]
        assert len(steps) > 3
        for step in steps:
            async with await bus.fork("s", at=step) as fork:
                await at_rest(fork)
                for question in fork.questions:
                    assert "this same call" in question.details
                    assert "Order 1001 placed" in question.details
                    await fork.approve(question.id)
                assert succeeded(await fork.turns[-1].result()), step
                assert [order.skus for order in fork.dep(Shop).orders] == [["hp-100"]], step
