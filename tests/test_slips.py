"""A new user's slips are refused where they are made, with the remedy."""

import copy
import pickle

import pytest

from tests.support import NOTES, TEXTS, Note, ask, echo
from weir.actors import AgentStopped, Text, llm, load_agent, tool
from weir.actors.patterns import graph
from weir.actors.testing import ScriptedModel
from weir.bus import Actor, Approval, Boundary, Bus, Context, Pinned
from weir.bus.errors import BudgetExceeded, ConfigError, MissingExtra, Waiting
from weir.journal import Journal
from weir.service import Service
from weir.telemetry import Telemetry

AGENT = llm("a", TEXTS, "", meters=["searches"])


async def without_a_context(note):
    return note


@pytest.mark.parametrize(
    ("slip", "remedy"),
    [
        (lambda: llm("a", TEXTS, "", meters="coins"), "meters is a list"),
        (lambda: Actor("a", NOTES, without_a_context), "request, ctx"),
        (lambda: Actor("a", NOTES, echo, meters="coins"), "meters is a list"),
        (lambda: Approval(lambda given: True), "input, ctx"),
        (lambda: llm("a", "Be brief.", TEXTS), "Boundary"),
        (lambda: llm("a", TEXTS, "", max_turns=1), r"AgentLimits\(max_turns"),
        (lambda: llm("a", TEXTS, "", limits={"max_turns": 1}), "AgentLimits"),
        (lambda: llm("a", TEXTS, "", modle=1), "it has: model"),
        (lambda: Bus(AGENT).observe(Telemetry()), "tracer_provider"),
        (
            lambda: Service(Bus(AGENT).with_journal(Journal(":memory:")), budget={"usd": 1}),
            "meters are: model_calls, tokens, dollars, searches",
        ),
    ],
)
def test_a_slip_is_refused_at_once(slip, remedy):
    with pytest.raises(ConfigError, match=remedy):
        slip()


async def test_a_sync_handler_is_named_and_one_that_returns_a_coroutine_works():
    def forward(note, ctx):
        return echo(note, ctx)

    assert await ask(Actor("a", NOTES, forward), Note("x")) == Note("x")
    with pytest.raises(ConfigError, match="Make it `async def`"):
        await ask(Actor("a", NOTES, lambda note, ctx: note), Note())


async def test_a_graph_and_an_agent_file_declare_meters_too(tmp_path):
    def search(task: Text, ctx: Context) -> Text:
        with ctx.reserve(searches=1):
            return task

    with pytest.raises(BudgetExceeded):
        await ask(
            graph("g", TEXTS, [search], meters=["searches"]), Text("x"), budget={"searches": 0}
        )
    (file := tmp_path / "a.md").write_text("---\nmeters: searches, pages\n---\n")
    assert load_agent(file).meters[-2:] == ("searches", "pages")


async def test_a_misspelt_meter_is_refused_for_a_session_and_for_a_turn():
    with pytest.raises(ConfigError, match="charges 'model_call'"):
        await ask(AGENT, Text("go"), model := ScriptedModel("Hi"), budget={"model_call": 0})
    async with Bus(AGENT) as bus:
        with pytest.raises(ConfigError, match="charges 'dollar'"):
            await bus.session().ask(AGENT, Text("go"), budget={"dollar": 1})
    assert await ask(AGENT, Text("go"), model, budget={"searches": 1}) == Text("Hi")


async def test_a_session_of_one_request_says_that_it_cannot_wait():
    with pytest.raises(Waiting, match=r"Use bus\.session"):
        await ask(Actor("vault", Boundary(Note, Note, approval=Approval()), echo), Note())


def test_a_declared_tool_can_still_be_called():
    @tool(once="dollars")
    def refund(dollars: int, limit: Pinned[int]) -> int:
        return min(dollars, limit)

    assert refund(80, limit=50) == 50


@pytest.mark.parametrize(
    "error", [MissingExtra("serve", ImportError("x")), AgentStopped("x", "refusal")]
)
def test_an_error_can_go_to_another_process(error):
    for twin in (copy.copy(error), pickle.loads(pickle.dumps(error))):
        assert (type(twin), str(twin), vars(twin)) == (type(error), str(error), vars(error))
