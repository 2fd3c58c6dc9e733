"""The topology and the spans both show each unguarded way from a source to an effect."""

import pytest

from tests.journal.support import kept
from tests.support import TEXTS, echo
from weir.actors import Models, Text, tool
from weir.actors.testing import ScriptedModel
from weir.bus import Actor, Approval, Boundary, Bus, Message, Stateful, Topic, Trusted, influenced
from weir.bus._internal import unguarded_paths_of
from weir.bus.lowlevel import StepInfo
from weir.telemetry import Telemetry, assert_reached, audit, read_traces

from .support import Bank, agent, call, pay, read_invoice, see_through

READS, ACTS = StepInfo("read", untrusted=True), StepInfo("act", irreversible=True)
APPROVED = Boundary(Text, Text, approval=Approval())


class Order(Message):
    text: Trusted[str]


class Verdict(Message):
    overdue: bool


def actor(name, *steps, boundary=TEXTS, stateful=False, **options):
    handler = Stateful(lambda: echo) if stateful else echo
    return Actor(name, boundary, handler, steps=steps, **options)


def ways(*entries):
    return [" ".join(path.way) for path in unguarded_paths_of(Bus(*entries))]


def test_influence_goes_up_with_replies_and_then_down_by_the_shortest_way():
    payer = actor("payer", ACTS)
    detour = actor("detour", calls=[payer])
    lead = actor("lead", calls=[actor("reader", READS), detour, payer])
    [path] = unguarded_paths_of(Bus(lead))
    assert (path.source, path.way, path.effect) == ("read", ("reader", "lead", "payer"), "act")
    assert "Approval(influenced)" in path.remedy


@pytest.mark.parametrize("guard", ["approval", "trusted"])
def test_a_step_with_a_guard_is_not_listed(guard):
    assert ways(actor("a", READS, ACTS)) == ["a"]
    assert ways(actor("a", READS, ACTS._replace(**{guard: True}))) == []


@pytest.mark.parametrize("boundary", [APPROVED, Boundary(Order, Text)])
def test_a_boundary_guards_all_below_it_from_what_comes_through_it(boundary):
    payer = actor("payer", ACTS, calls=[actor("notes", stateful=True)])
    gate = actor("gate", boundary=boundary, calls=[payer])
    assert ways(actor("lead", READS, calls=[gate])) == []
    assert ways(actor("lead", READS, calls=[gate, payer])) == ["lead payer"]
    assert ways(actor("inside", READS, ACTS, boundary=boundary)) == ["inside"]


def test_a_boundary_that_drops_influence_stops_it_only_on_its_way_up():
    drops = Boundary(Text, Verdict, drops_influence=True)
    reader = actor("reader", READS, boundary=drops, calls=[actor("below", ACTS)])
    assert ways(actor("lead", ACTS, calls=[reader])) == ["reader below"]


@pytest.mark.parametrize("boundary", [TEXTS, APPROVED])
@pytest.mark.parametrize("stateful", [True, False])
def test_only_state_carries_it_to_another_caller_and_the_host_never_does(stateful, boundary):
    notes = actor("notes", boundary=boundary, stateful=stateful)
    entries = actor("a", READS, calls=[notes]), actor("b", ACTS, calls=[notes])
    assert ways(*entries) == ["a notes b"] * stateful


def test_a_topic_carries_it_down_and_not_up():
    news = Topic("news", Text)
    assert ways(actor("a", READS, calls=[news]), actor("b", ACTS, subscribes=[news])) == [
        "a news b"
    ]
    assert ways(actor("a", ACTS, calls=[news]), actor("b", READS, subscribes=[news])) == []


def test_a_team_in_which_all_call_all_has_one_path_for_each_pair():
    team = []
    team += (actor(f"a{n}", READS, ACTS, stateful=n % 2, calls=lambda: team) for n in range(40))
    found = ways(team[0])
    assert len(found) == 40 * 40
    assert max(len(way.split()) for way in found) == 2


@tool(effect="irreversible")
async def wire() -> str:
    return "Sent."


READ, WIRE = call("read_invoice"), call("wire")
TO_READER, TO_PAYER = call("reader", text="Read it"), call("payer", text="Pay")


@pytest.fixture(params=["digests", "payloads", "prompts"])
def findings(request, tmp_path):
    """Each case also holds the topology to what the spans say."""

    async def findings(app, *moves, turns=1):
        bus = Bus(app).provide(Models(ScriptedModel(*moves, then="done")), Bank())
        with Telemetry(file=tmp_path / "trace.json") as telemetry:
            bus.observe(telemetry.tracer_provider, record=request.param)
            async with bus, bus.session() as session:
                for _ in range(turns):
                    await see_through(session, session.start(app, Text("Pay AA-1001")), [], True)
        found = audit(read_traces(tmp_path / "trace.json"))
        found = [finding for finding in found if finding.rule == "unguarded effect"]
        assert len(found) == len(unguarded_paths_of(bus))
        return found

    return findings


async def test_the_audit_names_the_source_the_actors_and_the_remedy(findings):
    lead = agent(agent(read_invoice, name="reader"), agent(wire, name="payer"), name="lead")
    [found] = await findings(lead, TO_READER, READ, "Read.", TO_PAYER, WIRE, WIRE)
    assert found.actor == "payer"
    assert found.evidence.startswith("Untrusted text from read_invoice influenced wire")
    assert found.evidence.endswith("/reader/tool 1.1, and its way was reader → lead → payer.")
    assert "Trusted" in found.remedy


async def test_a_guarded_tool_is_no_finding(findings):
    asks = tool(wire.function, effect="irreversible", approval=Approval(influenced))
    moves = READ, WIRE, call("pay", account="AA-1001")
    assert await findings(agent(read_invoice, asks, pay), *moves) == []


@pytest.mark.parametrize("boundary", [APPROVED, Boundary(Order, Text)])
async def test_a_guarded_boundary_holds_for_what_was_read_above_it(findings, boundary):
    payer = agent(wire, name="payer", boundary=boundary)
    assert await findings(agent(read_invoice, payer), READ, TO_PAYER, WIRE) == []
    payer = agent(read_invoice, wire, name="payer", boundary=boundary)
    [found] = await findings(agent(payer), TO_PAYER, READ, WIRE)
    assert found.evidence.endswith("its way was payer.")


async def test_an_approval_on_an_agent_as_a_tool_guards_it(findings):
    payer = tool(agent(wire, name="payer"), approval=Approval())
    assert await findings(agent(read_invoice, payer), READ, TO_PAYER, WIRE) == []


async def test_what_a_conversation_read_in_an_earlier_turn_is_reported(findings):
    clerk = agent(read_invoice, wire, conversation=True)
    [found] = await findings(clerk, READ, "Read.", WIRE, turns=2)
    assert "from read_invoice" in found.evidence
    assert "came with state" in found.evidence


async def test_a_handler_s_own_step_is_reported(findings):
    async def nothing(ctx) -> None: ...

    async def handle(request, ctx):
        ctx.note_read("read", untrusted="anything")
        await ctx.step("act", nothing, effect="irreversible")
        return request

    [found] = await findings(Actor("a", TEXTS, handle, steps=[READS, ACTS]))
    assert (found.actor, "from read influenced act" in found.evidence) == ("a", True)


async def test_a_turn_that_a_journal_runs_again_keeps_its_guards_and_its_way(tmp_path):
    asks = tool(wire.function, name="sign", effect="irreversible", approval=Approval())
    payer = agent(asks, wire, name="payer", boundary=APPROVED)
    app = agent(read_invoice, payer, wire)
    models = Models(ScriptedModel(READ, TO_PAYER, call("sign"), WIRE, "Paid.", WIRE, "K-77"))
    with Telemetry(file=tmp_path / "trace.json") as telemetry:
        bus = kept(tmp_path / "j.db", app).provide(models).observe(telemetry.tracer_provider)
        async with bus, bus.session() as session:
            await see_through(session, session.start(app, Text("go")), [], True)
    roots = read_traces(tmp_path / "trace.json")
    [found] = (finding for finding in audit(roots) if finding.rule == "unguarded effect")
    assert found.evidence.endswith("its way was clerk.")
    assert_reached(roots, "K-77", "clerk", every_run=True)
