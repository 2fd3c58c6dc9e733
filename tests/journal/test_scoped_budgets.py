"""A tenant's budget, with each kind of journal and with none."""

from datetime import UTC, datetime

import anyio
import pytest

from tests.journal.support import Breakable, at_rest, kept
from tests.support import Note
from weir.actors import Models, Text, budget, llm
from weir.actors.testing import Call, ScriptedModel
from weir.bus import Actor, Boundary, Bus, Context
from weir.bus._app.scopes import ScopeBudget
from weir.bus.errors import BudgetExceeded, ConfigError, JournalError, MissingPin, Waiting
from weir.service import Caller, Service

NOTES, TEXTS = Boundary(Note, Note), Boundary(Text, Text)
ACME = {"tenant": "acme"}


def searcher(handler):
    return Actor("searcher", NOTES, handler, meters=["searches", "pages"])


async def search(note, ctx):
    async with ctx.reserve(searches=2) as reservation:
        if note.text:
            reservation.settle(searches=float(note.text))
    return note


SEARCHER = searcher(search)


def limited(bus, searches=6):
    return bus.with_scope("tenant", budget={"searches": searches}, per="day")


async def spent(bus, tenant="acme"):
    return (await bus.scope("tenant", tenant).spent())["searches"]


async def test_new_sessions_that_run_at_once_share_their_tenants_budget(bus_of):
    agent, model = llm("agent", TEXTS, "Be brief."), ScriptedModel(then="Hello.")
    bus = bus_of(agent).provide(Models(model))
    refusals = []

    async def ask():
        try:
            await bus.ask(agent, Text("Hi"), pins=ACME)
        except BudgetExceeded as error:
            refusals.append(str(error))

    async with bus.with_scope("tenant", budget=budget(model_calls=5, tokens=10**6)):
        async with anyio.create_task_group() as tasks:
            for _ in range(20):
                tasks.start_soon(ask)
        assert (len(model.prompts), len(refusals)) == (5, 15)
        assert "The tenant's budget is 5 model_calls for this month" in refusals[0]
        async with bus.session(pins={"tenant": "other"}) as session:
            await session.ask(agent, Text("Hi"))
        used = {meter: session.spent[meter] for meter in ("model_calls", "tokens")}
        assert await bus.scope("tenant", "other").spent() == used


async def test_a_charge_is_corrected_when_it_settles(bus_of):
    async with limited(bus_of(SEARCHER)) as bus:
        for used, total in [("0.5", 0.5), ("", 2.5), ("3", 5.5)]:
            await bus.ask(SEARCHER, Note(used), pins=ACME)
            assert await spent(bus) == total
        async with bus.session(pins=ACME, budget={"searches": 2}) as session:
            with pytest.raises(BudgetExceeded, match="tenant's"):
                await session.ask(SEARCHER, Note(""))
            assert (await spent(bus), session.spent) == (5.5, {})
            await bus.scope("tenant", "acme").set_budget({"searches": 8})
            await session.ask(SEARCHER, Note(""))  # so the refusal has left nothing held


async def test_a_meter_that_is_only_settled_is_charged(bus_of):
    async def browse(note, ctx):
        async with ctx.reserve(pages=1) as reservation:
            reservation.settle(searches=4)
        return note

    async with limited(bus_of(actor := searcher(browse))) as bus:
        await bus.ask(actor, Note(""), pins=ACME)
        assert await spent(bus) == 4


async def test_one_scopes_refusal_costs_the_other_nothing(bus_of):
    async with limited(bus_of(SEARCHER)).with_scope("user", budget={"searches": 2}) as bus:
        await bus.ask(SEARCHER, Note(""), pins=ACME | {"user": 7})
        with pytest.raises(BudgetExceeded, match="user's"):
            await bus.ask(SEARCHER, Note(""), pins=ACME | {"user": "7"})
        assert await spent(bus) == 2


async def test_the_host_gives_one_tenant_its_own_limit(bus_of):
    async with limited(bus_of(SEARCHER)) as bus:
        acme = bus.scope("tenant", "acme")
        await acme.set_budget({"searches": 1})
        with pytest.raises(BudgetExceeded):
            await bus.ask(SEARCHER, Note(""), pins=ACME)
        assert await bus.scope("tenant", "other").budget() == {"searches": 6}
        with pytest.raises(ConfigError, match="no meter 'pages'"):
            await acme.set_budget({"pages": 1})
        await acme.set_budget(None)
        await bus.ask(SEARCHER, Note(""), pins=ACME)


async def test_a_new_period_starts_afresh_and_gets_no_refund_from_the_last(bus_of, monkeypatch):
    def move_to(period):
        monkeypatch.setattr(ScopeBudget, "period_at", lambda *_: period)

    async def overnight(note, ctx):
        async with ctx.reserve(searches=6) as reservation:
            move_to(2)
            await search(note, ctx)
            reservation.settle(searches=0)
        return note

    move_to(1)
    async with limited(bus_of(actor := searcher(overnight))) as bus:
        await bus.ask(actor, Note(""), pins=ACME)
        move_to(1)  # as on a server whose clock is behind
        assert await spent(bus) == 2


@pytest.mark.parametrize(
    ("per", "began"),
    [("hour", (3, 1, 13)), ("day", (3, 1)), ("week", (2, 26)), ("month", (3, 1))],
)
def test_periods_go_by_the_calendar(per, began):
    friday = datetime(2024, 3, 1, 13, 59, tzinfo=UTC).timestamp()
    assert ScopeBudget({}, per).period_at(friday) == datetime(2024, *began, tzinfo=UTC).timestamp()


@pytest.mark.parametrize("pins", [{}, {"tenant": ""}, {"tenant": "x" * 201}, {"tenant": "a\0"}])
async def test_a_missing_scope_is_never_an_unlimited_one(pins):
    async def guess(note, ctx):
        ctx.pin_defaults(tenant="acme")
        return await search(note, ctx)

    async with limited(Bus(actor := searcher(guess))) as bus:
        with pytest.raises(MissingPin, match="scope"):
            await bus.ask(actor, Note(""), pins=pins)


async def test_an_unknown_price_is_refused():
    agent = llm("agent", TEXTS, "Be brief.")
    bus = Bus(agent).provide(Models(ScriptedModel())).with_scope("tenant", budget=budget(dollars=1))
    async with bus:
        with pytest.raises(ConfigError, match="price of scripted is unknown"):
            await bus.ask(agent, Text("Hi"), pins=ACME)


async def plain_with(note, ctx):
    with ctx.reserve(**{note.text: 4}):
        return note


async def test_a_plain_with_is_enforced_with_no_journal():
    async with limited(Bus(actor := searcher(plain_with))) as bus:
        await bus.ask(actor, Note("searches"), pins=ACME)
        with pytest.raises(BudgetExceeded):
            await bus.ask(actor, Note("searches"), pins=ACME)


async def test_a_plain_with_is_refused_only_where_it_would_have_to_wait(where):
    async with limited(kept(where, actor := searcher(plain_with))) as bus:
        await bus.ask(actor, Note("pages"))
        with pytest.raises(ConfigError, match="async with"):
            await bus.ask(actor, Note("searches"), pins=ACME)
        assert await spent(bus) == 0


async def test_a_synchronous_tool_is_held_to_it(bus_of):
    def look_up(ctx: Context) -> str:
        with ctx.reserve(searches=4) as reservation:
            reservation.settle(searches=3)
        return "Found"

    agent = llm("agent", TEXTS, "Search.", tools=[look_up], meters=["searches"])
    model = ScriptedModel(Call("look_up", {}), Call("look_up", {}))
    async with limited(bus_of(agent).provide(Models(model))) as bus:
        with pytest.raises(BudgetExceeded):
            await bus.ask(agent, Text("Go"), pins=ACME)
        assert await spent(bus) == 3


async def test_a_parked_turn_keeps_its_reservation_and_no_replay_charges_again(where):
    async def ask_first(note, ctx):
        await search(note, ctx)
        async with ctx.reserve(searches=4) as reservation:
            reservation.settle(searches=await ctx.question("How many?", int))
        return note

    async with limited(kept(where, actor := searcher(ask_first))) as bus:
        with pytest.raises(Waiting):
            await bus.session("s", pins=ACME).ask(actor, Note(""))
        assert await spent(bus) == 6
    async with limited(kept(where, actor)) as bus:
        session = await bus.resume("s")
        await (await session.answer(session.questions[0].id, 1)).result()
        assert [turn.same for turn in await bus.replay("s")] == [True]
        assert await spent(bus) == 3


async def test_a_refusal_is_replayed_though_the_budget_has_been_raised(where):
    async def try_it(note, ctx):
        try:
            return await search(note, ctx)
        except BudgetExceeded:
            return Note("refused")

    async with limited(kept(where, actor := searcher(try_it)), searches=1) as bus:
        await bus.session("s", pins=ACME).ask(actor, Note(""))
        await bus.scope("tenant", "acme").set_budget({"searches": 9})
        assert [turn.reply for turn in await bus.replay("s")] == [Note("refused")]


async def test_an_app_with_no_scope_touches_no_record(where):
    async with kept(where, SEARCHER) as bus:
        bus._journal._store.change_record = bus._journal._store.read_record = None
        assert await bus.ask(SEARCHER, Note(""), budget={"searches": 2}) == Note("")


async def test_a_crash_before_the_session_has_recorded_a_charge_does_not_double_it(where):
    journal = Breakable(where)

    async def dying(note, ctx):
        journal.writes = 0
        return await search(note, ctx)

    async with limited(Bus(actor := searcher(dying)).with_journal(journal)) as bus:
        with pytest.raises(JournalError):
            await bus.session("s", pins=ACME).ask(actor, Note("1"))
        assert await spent(bus) > 0
    async with limited(kept(where, SEARCHER)) as bus:
        assert (await at_rest(await bus.resume("s"))).status == "done"
        assert await spent(bus) == 1


async def test_neither_pruning_a_session_nor_using_its_id_again_gets_round_it(where):
    async with limited(kept(where, SEARCHER)) as bus:
        for _ in range(3):
            async with bus.session("s", pins=ACME) as session:
                await session.ask(SEARCHER, Note(""))
            assert await bus._journal.prune(0) == 1
        assert await spent(bus) == 6


async def test_work_does_not_start_when_its_charge_cannot_be_written(where):
    async def unwritable(*_):
        raise OSError("the disk is gone")

    async with limited(kept(where, SEARCHER)) as bus:
        bus._journal._store.change_record = unwritable
        with pytest.raises(JournalError, match="disk is gone"):
            await bus.session("s", pins=ACME).ask(SEARCHER, Note(""))
    async with limited(kept(where, SEARCHER)) as bus:
        assert (await at_rest(await bus.resume("s"))).status == "done"
        assert await spent(bus) == 2


async def test_a_service_charges_its_callers_tenant_and_lets_no_caller_choose_one(where):
    bus = limited(kept(where, SEARCHER), searches=2)
    with pytest.raises(ConfigError, match="cannot be an open pin"):
        Service(bus, open_pins=["tenant"])
    async with Service(bus) as service:
        endings = []
        for caller in (Caller("ada", ACME), Caller("bob", ACME), Caller("eve")):
            id = (await service.start(Note(""), caller=caller)).session
            endings.append((await service.state(id, caller=caller, wait=10)).status)
        assert (endings, await spent(bus)) == (["done", "failed", "failed"], 2)


@pytest.mark.parametrize(
    ("declare", "words"),
    [
        (lambda bus: bus.with_scope("tenant", budget={"serches": 1}), "Nothing on this bus"),
        (lambda bus: bus.with_scope("tenant", per="year"), "hour, day, week, month"),
        (lambda bus: bus.with_scope("a=b"), "name of a pin"),
        (lambda bus: limited(limited(bus)), "has a budget already"),
        (lambda bus: limited(bus).scope("tenat", "acme"), "Its scopes are: tenant"),
    ],
)
def test_a_slip_is_refused(declare, words):
    with pytest.raises(ConfigError, match=words):
        declare(Bus(SEARCHER))
