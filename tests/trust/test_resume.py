"""Evidence and influence under a journal, from one process to the next."""

import sqlite3
from contextlib import asynccontextmanager, closing, suppress

import pytest

from tests.journal.support import kept
from weir.actors import AgentLimits, Dep, Models, Text, llm, tool
from weir.actors.testing import ScriptedModel
from weir.bus import Approval, Boundary, Context, influenced
from weir.bus._runtime import evidence
from weir.bus.errors import Waiting

from .support import TOOLS, Bank, agent, call, look_up_supplier, pay, read_invoice

READ, LOOK_UP = call("read_invoice"), call("look_up_supplier")


@pytest.fixture
def process(tmp_path):
    """Each use is a new bus on the same journal, whose model makes these moves."""

    @asynccontextmanager
    async def process(app, *moves):
        process.model = ScriptedModel(*moves, then="done")
        async with kept(tmp_path / "j.db", app).provide(Models(process.model), process.bank) as bus:
            process.bus, process.count = bus, process.count + 1
            yield bus.session("s") if process.count == 1 else await bus.resume("s")

    process.bank, process.count = Bank(), 0
    return process


async def say(session, app, text):
    with suppress(Waiting):
        await session.ask(app, Text(text))


async def test_sources_questions_and_refusals_are_the_same_after_a_restart(process):
    app = agent(*TOOLS)
    pays = {account: call("pay", account=account) for account in ("AA-1001", "BB-2", "ZZ-9001")}
    async with process(app, READ, "Read.") as session:
        await say(session, app, "My account is BB-2")
    # The first payment is refused as made up, and must be so again when the turn is replayed.
    async with process(app, pays["AA-1001"], LOOK_UP, pays["BB-2"], pays["ZZ-9001"]) as session:
        await say(session, app, "Pay them all")
        [question] = session.questions
    async with process(app, pays["AA-1001"]) as session:
        await (await session.approve(question.id)).result()
        assert "seems to be made up" in process.model.prompts[-1].results[0]
    async with process(app, pays["ZZ-9001"]) as session:
        await session.ask(app, Text("And again"))
        assert [turn.same for turn in await process.bus.replay("s")] == [True] * 3
    assert process.bank.paid == ["BB-2", "ZZ-9001", "AA-1001", "ZZ-9001"]
    assert "read_invoice {} at 1/clerk/tool 1.1" in question.details


async def test_influence_outlasts_a_restart_and_the_compaction_of_the_page(process):
    @tool(effect="read_only")
    async def filler(n: int) -> str:
        return "words " * 300

    tools = [read_invoice, filler, tool(pay, approval=Approval(influenced))]
    limits = AgentLimits(max_context_chars=6_000, max_turns=50)
    app = llm("a", Boundary(Text, Text), "", tools=tools, conversation=True, limits=limits)
    async with process(app, READ, *(call("filler", n=n) for n in range(40))) as session:
        await say(session, app, "I am BB-2")
    async with process(app, call("pay", account="BB-2")) as session:
        await say(session, app, "Pay me")
        assert "ZZ-9001" not in process.model.prompts[-1]
        [question] = session.questions
    async with process(app) as session:
        await (await session.approve(question.id)).result()
    assert ("read_invoice" in question.details, process.bank.paid) == (True, ["BB-2"])


async def test_a_replayed_step_brings_back_what_was_read_inside_it(process):
    @tool(effect="read_only")
    async def search(ctx: Context) -> str:
        ctx.note_read("the web", untrusted="anything")
        return "Found."

    app = agent(search, tool(look_up_supplier, approval=Approval(influenced)))
    async with process(app, call("search"), LOOK_UP) as session:
        await say(session, app, "Go")
    async with process(app, LOOK_UP) as session:
        with suppress(Waiting):
            await (await session.approve(session.questions[0].id)).result()
        assert ["the web" in question.details for question in session.questions] == [True]


async def test_a_session_from_before_the_marks_asks_about_what_it_cannot_trace(process):
    @tool(name="pay", effect="irreversible")
    async def unmarked(account: str, bank: Dep[Bank]) -> None: ...

    async with process(old := agent(unmarked)) as session:
        await say(session, old, "My account is BB-2")
    async with process(new := agent(pay), call("pay", account="BB-2")) as session:
        await say(session, new, "Pay me")
        assert "not all that the session has read is still kept" in session.questions[0].details


async def test_the_journal_holds_no_more_evidence_than_the_session(process, tmp_path, monkeypatch):
    monkeypatch.setattr(evidence, "MAX_PASSAGES", 4)
    app = agent(pay)
    for start in (0, 20):
        async with process(app) as session:
            for number in range(start, start + 20):
                await say(session, app, f"Account N-{number}")
    async with process(app, call("pay", account="N-39"), call("pay", account="N-3")) as session:
        await say(session, app, "Pay")
        assert (process.bank.paid, len(session.questions)) == (["N-39"], 1)
    with closing(sqlite3.connect(tmp_path / "j.db")) as db:
        [(rows,)] = db.execute("SELECT count(*) FROM weir_rows WHERE part = 'evidence'")
    assert rows <= 6
