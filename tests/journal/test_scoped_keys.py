"""`once` keys that hold across sessions, with each kind of journal and with none."""

import time
from contextlib import suppress

import anyio
import pytest

from tests.journal.support import KEY, Breakable, at_rest, crashing, kept, sql
from tests.support import Note
from weir.actors import Models, Text, llm, tool
from weir.actors.patterns import graph
from weir.actors.testing import Call, ScriptedModel
from weir.bus import Actor, Approval, Boundary, Bus, BusLimits, Message, Secret, WeirError
from weir.bus._runtime.records import Records
from weir.bus.errors import ConfigError, JournalError, KeyTaken, MissingPin, NotFound, Waiting
from weir.journal import Journal
from weir.service import Caller, Service

TEXTS = Boundary(Text, Text)
ACME = {"tenant": "acme"}


class Payout(Message):
    claim: str
    account: str = "A"
    trouble: str = ""


class Declined(WeirError):
    pass


class Desk:
    """Its bank pays as often as it is asked to, and finds a payment by its idempotency key."""

    def __init__(self, *, reconciles=False, **terms):
        self.paid, self.repeats, self.trouble = {}, [], ""
        self.began, self.go = anyio.Event(), anyio.Event()
        self.terms = terms | {"reconcile": self.find if reconciles else None}
        self.actor = Actor("desk", Boundary(Payout, Note), self.handle, scopes=["tenant"])

    async def handle(self, payout, ctx):
        async def pay(ctx) -> Note:
            trouble, self.trouble = self.trouble, ""
            self.began.set()
            if "slow" in trouble:
                await self.go.wait()
            if "declined" in trouble:
                raise Declined
            if "unsent" not in trouble:
                self.paid[ctx.idempotency_key] = payout.account
            if "lost" in trouble:
                raise TimeoutError
            return Note(f"Paid {payout.account}")

        terms = {"once": payout.claim, "scope": "tenant", "on_repeat": self.repeats.append}
        return await ctx.step("pay", pay, input=payout, **terms, **self.terms)

    async def find(self, ctx):
        if self.trouble == "bank down":
            raise ConnectionError
        return Note("Found") if ctx.idempotency_key in self.paid else None

    async def ask(self, bus, account="A", pins=ACME):
        return (await bus.ask(self.actor, Payout("C-1", account), pins=pins)).text

    async def leave_in_doubt(self, bus, trouble="lost"):
        """With no reconcile function at hand, as when the bank could not be reached."""
        session, terms = bus.session("first", pins=ACME), self.terms
        self.trouble, self.terms = trouble, {}
        with suppress(WeirError):
            await session.ask(self.actor, Payout("C-1"))
        self.terms = terms
        assert [question.kind for question in session.questions] == ["doubt"]
        return session

    async def refusal(self, bus, account="A"):
        with pytest.raises(KeyTaken) as raised:
            await self.ask(bus, account)
        return raised.value.state


async def test_a_second_chat_gets_the_result_and_not_the_first_chats_arguments(bus_of):
    paid = []

    @tool(once="claim", scope="tenant")
    async def payout(claim: str, account: str) -> str:
        paid.append(account)
        return "Paid"

    agent = llm("agent", TEXTS, "Pay.", tools=[payout])
    calls = (Call("payout", {"claim": "C-1", "account": to}) for to in ("ADA", "BOB", "EVE"))
    model = ScriptedModel(*(said for call in calls for said in (call, "Done.")))
    async with bus_of(agent).provide(Models(model)) as bus:
        for tenant in ("acme", "acme", "other"):
            await bus.ask(agent, Text("Pay C-1"), pins={"tenant": tenant})
    assert paid == ["ADA", "EVE"]
    assert model.prompts[3].results == [
        'Not run: this was done before, by the call payout "C-1", in another session\n'
        "Its result was: Paid"
    ]


async def test_a_graphs_function_runs_once(bus_of):
    paid = []

    @tool(once=lambda arguments: arguments["task"].claim, scope="tenant")
    async def pay(task: Payout) -> Note:
        paid.append(task.account)
        return Note(task.account)

    flow = graph("flow", Boundary(Payout, Note), [pay])
    async with bus_of(flow) as bus:
        replies = [await bus.ask(flow, Payout("C-1", to), pins=ACME) for to in "AB"]
    assert (replies, paid) == ([Note("A")] * 2, ["A"])


async def test_many_sessions_at_once_pay_once(bus_of):
    desk = Desk()
    async with bus_of(desk.actor) as bus, anyio.create_task_group() as tasks:
        for _ in range(20):
            tasks.start_soon(desk.ask, bus)
    assert (len(desk.paid), len(desk.repeats)) == (1, 19)


async def test_branches_of_one_session_pay_once_for_each_tenant(bus_of):
    desk = Desk()

    async def fan_out(note, ctx):
        async def ask(key, tenant):
            await ctx.branch(key).ask(desk.actor, Payout("C-1", tenant), pins={"tenant": tenant})

        async with anyio.create_task_group() as tasks:
            for key, tenant in enumerate("aabb"):
                tasks.start_soon(ask, str(key), tenant)
        return note

    top = Actor("top", Boundary(Note, Note), fan_out, calls=[desk.actor])
    async with bus_of(top) as bus:
        await bus.ask(top, Note(""))
    assert sorted(desk.paid.values()) == ["a", "b"]
    assert [first.startswith("pay {") for first in desk.repeats] == [True, True]


@pytest.mark.parametrize(("trouble", "reply"), [("slow", "Paid A"), ("slow declined", "Paid B")])
async def test_a_second_session_waits_for_a_running_call(bus_of, trouble, reply):
    desk = Desk()
    async with bus_of(desk.actor) as bus:
        desk.trouble = trouble
        bus.session(pins=ACME).start(desk.actor, Payout("C-1"))
        await desk.began.wait()
        second = bus.session(pins=ACME).start(desk.actor, Payout("C-1", "B"))
        await anyio.wait_all_tasks_blocked()
        desk.go.set()
        assert ((await second.result()).text, len(desk.paid)) == (reply, 1)


async def test_the_wait_is_bounded_and_no_reconcile_frees_a_running_call():
    desk = Desk(reconciles=True)
    async with Bus(desk.actor, limits=BusLimits(once_timeout=0.05, reconcile_delay=0)) as bus:
        desk.trouble = "slow"
        first = bus.session(pins=ACME).start(desk.actor, Payout("C-1"))
        await desk.began.wait()
        assert await desk.refusal(bus) == "running"
        assert await bus.scope("tenant", "acme").questions() == []
        desk.go.set()
        await first.result()
    assert len(desk.paid) == 1


async def test_nobody_is_asked_to_approve_what_another_session_has_done(bus_of):
    desk = Desk(approval=Approval())
    async with bus_of(desk.actor) as bus:
        sessions = [bus.session(pins=ACME) for _ in range(2)]
        for session in sessions:  # a call that waits for approval holds no key
            with pytest.raises(Waiting):
                await session.ask(desk.actor, Payout("C-1"))
        for session in sessions:
            await (await session.approve(session.questions[0].id)).result()
        assert (await desk.ask(bus), len(desk.paid)) == ("Paid A", 1)


@pytest.mark.parametrize("through", ["session", "scope"])
@pytest.mark.parametrize(("trouble", "reply"), [("lost", "Confirmed"), ("unsent lost", "Paid B")])
async def test_a_doubt_holds_the_key_until_a_person_settles_it(bus_of, through, trouble, reply):
    desk = Desk()
    async with bus_of(desk.actor) as bus:
        first, acme = await desk.leave_in_doubt(bus, trouble), bus.scope("tenant", "acme")
        assert await desk.refusal(bus, "B") == "doubt"
        assert await acme.prune(0) == 0
        [question] = await acme.questions()
        assert (question.session, question.details) == ("first", "C-1")
        where, id = (acme, question.id) if through == "scope" else (first, first.questions[0].id)
        await where.settle(id, happened=trouble == "lost", result=Note("Confirmed"))
        assert (await desk.ask(bus, "B"), len(desk.paid)) == (reply, 1)
        assert (first.questions, await acme.questions()) == ((), [])
        with pytest.raises(NotFound):
            await acme.settle(question.id, happened=False)


@pytest.mark.parametrize(("trouble", "reply"), [("lost", "Found"), ("unsent lost", "Paid A")])
async def test_only_the_same_call_reconciles_another_sessions_doubt(bus_of, trouble, reply):
    desk = Desk(reconciles=True)
    async with bus_of(desk.actor) as bus:
        first = await desk.leave_in_doubt(bus, trouble)
        assert await desk.refusal(bus, "B") == "doubt"
        desk.trouble = "bank down"
        assert await desk.refusal(bus) == "doubt"
        desk.trouble = ""
        assert await desk.ask(bus) == reply
        assert (await first.ask(desk.actor, Payout("C-1"))).text == reply
        assert (first.questions, len(desk.paid)) == ((), 1)


async def test_a_late_no_from_the_first_session_cannot_free_a_key_that_is_done(bus_of):
    desk = Desk(reconciles=True)
    async with bus_of(desk.actor) as bus:
        first = await desk.leave_in_doubt(bus)
        await desk.ask(bus)
        await first.settle(first.questions[0].id, happened=False)
        assert (await first.ask(desk.actor, Payout("C-1"))).text == "Found"
    assert len(desk.paid) == 1


async def test_a_cancelled_call_leaves_its_key_in_doubt(bus_of):
    desk = Desk()
    async with bus_of(desk.actor) as bus:
        desk.trouble, session = "slow", bus.session(pins=ACME)
        session.start(desk.actor, Payout("C-1"))
        await desk.began.wait()
        await session.close(timeout=0)
        assert await desk.refusal(bus) == "doubt"


async def test_a_closed_session_learns_what_the_host_has_settled(where):
    desk = Desk()
    async with kept(where, desk.actor) as bus:
        first = await desk.leave_in_doubt(bus)
        with pytest.raises(Waiting):
            await first.ask(desk.actor, Payout("C-1"))
    journal = Journal(where, key=KEY)
    async with journal:  # with no open bus, as beside Temporal's workers
        acme = Bus(desk.actor).with_journal(journal).scope("tenant", "acme")
        await acme.settle((await acme.questions())[0].id, happened=True, result=Note("Confirmed"))
    async with kept(where, desk.actor) as bus:
        assert (await at_rest(await bus.resume("first"))).reply == Note("Confirmed")
    assert len(desk.paid) == 1


@pytest.mark.parametrize(("changes", "status"), [(0, "done"), (1, "in_doubt"), (2, "done")])
async def test_a_crash_needs_a_person_only_between_the_claim_and_the_result(where, changes, status):
    desk, journal = Desk(), Breakable(where)
    change, left = journal._store.change_record, iter(range(changes, -9, -1))

    async def dying(*arguments):
        if (more := next(left)) <= 0:
            raise OSError("the process is gone")
        await change(*arguments)
        journal.writes *= more > 1

    journal._store.change_record = dying
    async with Bus(desk.actor).with_journal(journal) as bus:
        with pytest.raises(JournalError):
            await bus.session("s", pins=ACME).ask(desk.actor, Payout("C-1"))
    async with kept(where, desk.actor) as bus:
        assert (await at_rest(await bus.resume("s"))).status == status
        assert len(await bus.scope("tenant", "acme").questions()) == (status == "in_doubt")
    assert (len(desk.paid), desk.repeats) == (1, [])


async def test_the_host_settles_a_call_that_is_past_its_deadline(where, monkeypatch):
    desk = Desk()
    async with crashing(where, desk.actor) as session:
        desk.trouble = "slow"
        session.pin(**ACME)
        session.start(desk.actor, Payout("C-1"), timeout=60)
        await desk.began.wait()
        session._state.bus.records = Records()  # so that the scope hears no more of it either
    async with kept(where, desk.actor) as bus:
        acme = bus.scope("tenant", "acme")
        assert await acme.questions() == []
        monkeypatch.setattr("time.time", lambda now=time.time: now() + 61)
        assert await desk.refusal(bus) == "doubt"
        [question] = await acme.questions()
        assert "past its deadline" in question.problem
        await acme.settle(question.id, happened=False)
        assert await desk.ask(bus, "B") == "Paid B"
        assert (await at_rest(await bus.resume("s"))).reply == Note("Paid B")
    assert len(desk.paid) == 1


async def test_a_served_session_goes_on_after_the_host_has_settled_its_key(where):
    desk, ada = Desk(), Caller("ada", ACME)
    async with Service(bus := kept(where, desk.actor)) as service:
        desk.trouble, acme = "lost", bus.scope("tenant", "acme")
        id = (await service.start(Payout("C-1"), caller=ada)).session
        assert (await service.state(id, caller=ada, wait=10)).status == "in_doubt"
        await acme.settle((await acme.questions())[0].id, happened=True, result=Note("Confirmed"))
        await service.send(id, Payout("C-1"), caller=ada)
        assert (await service.state(id, caller=ada, wait=10)).reply == Note("Confirmed")
        assert (await service.questions(caller=ada), len(desk.paid)) == ([], 1)


async def test_a_default_pin_is_no_scope_in_a_reconcile_function_either():
    async def lose(ctx):
        raise TimeoutError

    async def find(ctx):
        return await ctx.scope("tenant").memory()

    async def handle(note, ctx):
        ctx.pin_defaults(tenant="acme")
        await ctx.step("pay", lose, reconcile=find)

    actor = Actor("desk", Boundary(Note, Note), handle, scopes=["tenant"])
    async with Bus(actor) as bus, bus.session() as session:
        with suppress(WeirError):
            await session.ask(actor, Note(""))
        assert "MissingPin" in session.questions[0].problem


async def test_pruning_a_session_erases_its_result_and_only_the_scope_frees_its_key(where):
    desk = Desk()
    async with kept(where, desk.actor) as bus:
        await desk.ask(bus)
        assert await bus._journal.prune(0) == 1
        assert sql(where, "SELECT detail FROM weir_records") == [(None,)]
        assert await desk.refusal(bus) == "done"
        acme = bus.scope("tenant", "acme")
        assert (await acme.prune(3_600), await acme.prune(0)) == (0, 1)
        assert await desk.ask(bus, "B") == "Paid B"


async def test_a_customer_who_deletes_the_chat_is_not_paid_again(where):
    desk, ada = Desk(), Caller("ada", ACME)
    async with Service(bus := kept(where, desk.actor)) as service:
        id = (await service.start(Payout("C-1"), caller=ada)).session
        await service.state(id, caller=ada, wait=10)
        await service.delete(id, caller=ada)
        assert sql(where, "SELECT detail FROM weir_records") == [(None,)]
        assert await desk.refusal(bus) == "done"


async def test_a_replay_neither_reads_nor_takes_a_key(where):
    desk = Desk()
    async with kept(where, desk.actor) as bus:
        for id in "ab":
            async with bus.session(id, pins=ACME) as session:
                await session.ask(desk.actor, Payout("C-1", id))
        await bus.scope("tenant", "acme").prune(0)
        assert [turn.reply for id in "ab" for turn in await bus.replay(id)] == [Note("Paid a")] * 2
    assert (len(desk.paid), sql(where, "SELECT name FROM weir_records")) == (1, [])


class Voucher(Message):
    code: Secret = ""
    terms: str = ""


@pytest.mark.parametrize(
    "issue",
    [
        lambda ctx: Voucher(code="hunter2-hunter2"),
        lambda ctx: Voucher(terms=ctx.artifacts.put("The terms").id),
        lambda ctx: Voucher(terms="x" * 64_000),
    ],
    ids=["a secret", "an artifact", "a long one"],
)
async def test_a_result_that_cannot_be_shared_still_holds_its_key(bus_of, issue):
    async def handle(note, ctx):
        async def work(ctx) -> Voucher:
            return issue(ctx)

        first, again = [await ctx.step("issue", work, once="V", scope="tenant") for _ in range(2)]
        return Note(str(first == again))

    actor = Actor("issuer", Boundary(Note, Note), handle, scopes=["tenant"])
    async with bus_of(actor) as bus:
        assert await bus.ask(actor, Note(""), pins=ACME) == Note("True")
        with pytest.raises(KeyTaken, match="result is not available"):
            await bus.ask(actor, Note(""), pins=ACME)


async def test_a_secret_in_a_key_is_not_stored(where):
    async def handle(voucher, ctx):
        async def work(ctx) -> Note:
            return Note("Redeemed")

        return await ctx.step("redeem", work, once=voucher.code, scope="tenant")

    actor = Actor("till", Boundary(Voucher, Note), handle, scopes=["tenant"])
    async with kept(where, actor) as bus:
        for code in ("hunter2-hunter2", "hunter2-hunter3"):
            await bus.ask(actor, Voucher(code), pins=ACME)
    rows = sql(where, "SELECT * FROM weir_records")
    assert (len(rows), "hunter2" in str(rows)) == (2, False)


async def test_with_no_scope_set_the_call_is_not_made(bus_of):
    desk = Desk()
    async with bus_of(desk.actor) as bus:
        with pytest.raises(MissingPin, match="no code has set"):
            await desk.ask(bus, pins={})
    assert not desk.paid


async def test_two_tools_of_one_name_do_not_pass_for_each_other():
    async def to_bank(claim: str) -> str:
        return "Paid"

    async def by_cheque(claim: str) -> str:
        return "Posted"

    tools = [tool(f, name="pay", once="claim", scope="tenant") for f in (to_bank, by_cheque)]
    first, second = (llm(f"agent{n}", TEXTS, "Pay.", tools=[t]) for n, t in enumerate(tools))
    model = ScriptedModel(*[Call("pay", {"claim": "C-1"}), "Done."] * 2)
    async with Bus(first, second).provide(Models(model)) as bus:
        await bus.ask(first, Text("Pay"), pins=ACME)
        with pytest.raises(ConfigError, match="Rename one"):
            await bus.ask(second, Text("Pay"), pins=ACME)


async def test_a_scope_that_would_do_nothing_is_refused():
    async def pay(claim: str) -> str: ...

    async def handle(note, ctx):
        return await ctx.step("pay", pay, once=note.text or None, scope="tenant")

    with pytest.raises(ConfigError, match="once='claim', scope='tenant'"):
        tool(pay, scope="tenant")
    async with Bus(actor := Actor("desk", Boundary(Note, Note), handle)) as bus:
        for key, words in [("", "is for the once key"), ("C-1", "has no scope 'tenant'")]:
            with pytest.raises(ConfigError, match=words):
                await bus.ask(actor, Note(key))
