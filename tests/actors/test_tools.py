import threading
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, Literal

import anyio
import pytest
import strands

from tests.support import NOTES, TEXTS, Gate, Note, ask, of_type, settle, watch
from weir.actors import AgentLimits, AgentStopped, Dep, Models, Text, llm, tool
from weir.actors.events import ToolCall
from weir.actors.testing import Call, ScriptedModel
from weir.bus import Actor, Boundary, Bus, Context, Message
from weir.bus.errors import ConfigError
from weir.bus.events import Crossing


async def results_of(calls, *tools, **options):
    """What the model is told after making `calls` in one turn."""
    model = ScriptedModel(calls, "done")
    await ask(llm("a", TEXTS, "", tools=tools, **options), Text("go"), model)
    return model.prompts[1].results


async def test_functions_are_sync_or_async_and_sync_ones_leave_the_loop():
    def add(a: int, b: int = 1) -> dict[str, Any]:
        return {"sum": a + b, "on_loop": threading.current_thread() is threading.main_thread()}

    async def greet(name: str) -> Note:
        return Note(f"hello {name}")

    calls = [Call("add", {"a": 2}), Call("greet", {"name": "you"})]
    assert await results_of(calls, add, greet) == [
        '{"sum":3,"on_loop":false}',
        '{"text":"hello you"}',
    ]


@dataclass
class Account:
    owner: str


async def test_context_and_dependencies_reach_the_tool_and_never_the_model():
    @asynccontextmanager
    async def deps(session_id):
        yield Account(session_id)

    def whose(polite: bool, account: Dep[Account], ctx: Context) -> str:
        """Say whose account this is."""
        return f"{account.owner} at {ctx.path}"

    model = ScriptedModel(Call("whose", {"polite": True}), "done")
    agent = llm("a", TEXTS, "", tools=[whose], model=model)
    async with Bus(agent, deps=deps) as bus:
        await bus.session("s-7").ask(agent, Text("go"))
    spec = model.prompts[0].tools["whose"]
    assert spec["description"] == "Say whose account this is."
    assert list(spec["inputSchema"]["json"]["properties"]) == ["polite"]
    assert model.prompts[1].results == ["s-7 at 1/a/tool 1.1"]


async def test_a_missing_dependency_ends_the_run_instead_of_becoming_text():
    def whose(account: Dep[Account]) -> str:
        return account.owner

    with pytest.raises(ConfigError, match="No Account is available"):
        await results_of(Call("whose"), whose)


@pytest.mark.parametrize("wrap", [tool, strands.tool], ids=["function", "strands"])
@pytest.mark.parametrize(
    "arguments",
    [
        '{"table": "use',
        "[]",
        "null",
        '{"table": 5}',
        '{"limit": NaN}',
        '{"limit": 1e999}',
        '{"table": "\\ud800"}',
        '{"table": ' + "[" * 500 + "]" * 500 + "}",
    ],
)
async def test_broken_arguments_never_run_the_tool(wrap, arguments):
    ran = []

    def wipe(table: str = "everything", limit: float | None = None) -> None:
        """Delete rows."""
        ran.append(table)

    [result] = await results_of(Call("wipe", arguments), wrap(wipe))
    assert "not a JSON object" in result or "not valid" in result or "not a valid" in result
    assert not ran


async def test_a_strands_tool_runs_under_the_same_cap():
    @strands.tool
    def fetch(url: str) -> str:
        """Fetch a page."""
        if url == "/gone":
            raise LookupError("no such page")
        return "x" * 5000

    calls = [Call("fetch", {"url": "/"}), Call("fetch", {"url": "/gone"})]
    page, failure = await results_of(calls, tool(fetch, max_bytes=100))
    assert page == "x" * 92 + "…[cut]"
    assert "no such page" in failure


async def test_results_and_errors_have_a_cap_by_default():
    def big() -> str:
        return "x" * 100_000

    def bad() -> str:
        raise ValueError("y" * 100_000)

    results = await results_of([Call("big"), Call("bad")], big, bad)
    assert [len(result.encode()) for result in results] == [16_000, 16_000]
    assert results[1].startswith("ValueError: yyy")


async def test_unknown_tools_and_calls_past_the_limit_are_refused_in_words():
    ran = []

    async def count(n: int) -> int:
        ran.append(n)
        return n

    calls = [Call("no such tool!"), *(Call("count", {"n": n}) for n in range(100))]
    results = await results_of(calls, count, limits=AgentLimits(max_tool_calls=3))
    assert ran == [0, 1]
    assert results[0] == "Unknown tool: no_such_tool_"
    assert results[3:] == [
        "Only the first 3 tool calls of a turn run. 98 did not, beginning with this one."
    ]


async def test_untyped_and_recursive_schemas_survive_strands():
    model = ScriptedModel("done")
    await ask(llm("a", TEXTS, "", tools=[plant]), Text("go"), model)
    schema = model.prompts[0].tools["plant"]["inputSchema"]["json"]
    assert "$ref" not in schema
    assert schema["properties"]["size"]["type"] == "integer"
    assert {"type": "object"} in schema["properties"]["extra"]["anyOf"]
    assert schema["$defs"]["Tree"]["properties"]["branches"]["items"] == {"$ref": "#/$defs/Tree"}


class Tree(Message):
    branches: list["Tree"]


def plant(tree: Tree, size: Literal[1, 2], extra: Any) -> None:
    pass


async def test_an_actor_as_a_tool_is_a_real_crossing_even_when_refused():
    class Lookup(Message):
        sku: str

    async def price(lookup, ctx):
        return Text(f"{lookup.sku} costs $45")

    prices = Actor("shop.prices", Boundary(Lookup, Text), price, description="Look up a price.")
    model = ScriptedModel(Call("prices", {}), Call("prices", {"sku": "hp-100"}), "done")
    agent = llm("a", TEXTS, "", tools=[prices], model=model)
    _, events = await watch(Bus(agent), agent, Text("go"))
    refusal, answer = model.prompts[2].results
    assert "missing required field `sku`" in refusal
    assert answer == "hp-100 costs $45"
    sent = [c.verdict for c in of_type(events, Crossing) if c.receiver == "shop.prices"]
    assert sent == ["refused", "passed"]
    assert [call.ok for call in of_type(events, ToolCall)] == [False, True]


async def test_plain_tools_run_in_order_and_actors_at_once():
    gate, order = Gate(), []

    async def mark(name: str) -> None:
        order.append(f"{name} begins")
        await anyio.lowlevel.checkpoint()
        order.append(f"{name} ends")

    marks = [Call("mark", {"name": name}) for name in "ab"]
    model = ScriptedModel([*marks, *(Call("worker", {"text": text}) for text in "xy")], "done")
    agent = llm("a", TEXTS, "", tools=[mark, Actor("worker", NOTES, gate)])
    async with Bus(agent).provide(Models(model)) as bus:
        turn = bus.session().start(agent, Text("go"))
        await settle()
        assert order == ["a begins", "a ends", "b begins", "b ends"]
        assert gate.entered == ["x", "y"]
        gate.open()
        await turn.result()
    assert model.prompts[1].results[2:] == ['{"text":"x"}', '{"text":"y"}']


def untyped(a):
    pass


def live(bus: Bus):
    pass


@pytest.mark.parametrize(
    ("tools", "problem"),
    [
        (lambda: [untyped], "make 'a' a named parameter with a type annotation"),
        (lambda: [live], r"write Dep\[ItsClass\]"),
        (lambda: [lambda: 1], "cannot be a tool's name"),
        (lambda: ["search"], "is not a tool"),
        (lambda: [plant, plant], "two tools named 'plant'"),
        (lambda: [tool(plant, effect="final")], "effect is 'final'"),
        (lambda: [tool(plant, cap=5)], "no option 'cap'"),
    ],
)
def test_a_bad_tool_fails_when_it_is_declared(tools, problem):
    with pytest.raises(ConfigError, match=problem):
        llm("a", TEXTS, "", tools=tools())


async def test_a_tool_that_exits_or_returns_what_json_cannot_hold_is_reported_truly():
    def command() -> None:
        raise SystemExit(2)

    def listing() -> list[str]:
        return ["caf\udce9.txt"]

    results = await results_of([Call("command"), Call("listing")], command, listing)
    assert results == ["SystemExit: 2", r'["caf\\udce9.txt"]']


async def test_a_refused_call_to_an_irreversible_actor_is_not_on_the_record():
    payer = tool(Actor("payer", NOTES, Gate()), effect="irreversible")
    agent = llm("a", TEXTS, "", tools=[payer], limits=AgentLimits(max_turns=1))
    with pytest.raises(AgentStopped) as stop:
        await ask(agent, Text("go"), ScriptedModel(Call("payer", {"text": 5})))
    assert "already done" not in str(stop.value)


async def test_a_strands_tools_untyped_parameter_is_not_called_a_string():
    @strands.tool
    def store(value: Any) -> str:
        """Store anything."""
        return repr(value)

    model = ScriptedModel(Call("store", {"value": [1]}), "done")
    await ask(llm("a", TEXTS, "", tools=[store]), Text("go"), model)
    assert (
        "type" not in model.prompts[0].tools["store"]["inputSchema"]["json"]["properties"]["value"]
    )
    assert model.prompts[1].results == ["[1]"]
