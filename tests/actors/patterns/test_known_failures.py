"""Each pair gives plain Strands and Weir models that follow the same rule."""

import re

import anyio
import pytest
import strands
from strands.agent.conversation_manager import SlidingWindowConversationManager
from strands.multiagent import GraphBuilder, Swarm
from strands.types.exceptions import ContextWindowOverflowException

from tests.support import TEXTS, ask, settle
from weir.actors import Models, Text, llm, tool
from weir.actors.patterns import Node, Peer, dag, graph, loop, router, supervisor, swarm
from weir.actors.testing import Call, ScriptedModel
from weir.bus import Actor, Boundary, Bus, Message, Pinned
from weir.bus.errors import Waiting


def plain(name, model, **options):
    return strands.Agent(model, name=name, callback_handler=None, **options)


def plain_graph(models, *edges):
    builder = GraphBuilder()
    for name, model in models.items():
        builder.add_node(plain(name, model), name)
    for edge in edges:
        builder.add_edge(*edge)
    return builder.set_max_node_executions(20).build()


class TestLoopOverflow:
    TASK = "Order the part, then read manuals 1 to 8."

    @pytest.fixture(autouse=True)
    def tools(self):
        self.orders = 0

        async def order() -> str:
            self.orders += 1
            return "Ordered the part"

        async def read(n: int) -> str:
            return f"Manual {n}\n" + "words " * 400

        self.order, self.read = order, read
        self.model = ScriptedModel(then=self.rule)

    def rule(self, prompt):
        if prompt.context_chars > 3_500:
            return ContextWindowOverflowException("too long")
        if self.TASK not in prompt:
            return "What was I doing?"
        if "Ordered the part" not in prompt:
            return Call("order")
        read = max(map(int, re.findall(r"Manual (\d)", " ".join(prompt.results))), default=0)
        return Call("read", {"n": read + 1}) if read < 8 else "Finished."

    async def run_plain(self, **options):
        tools = [strands.tool(self.order), strands.tool(self.read)]
        agent = plain("a", self.model, tools=tools, **options)
        return str(await agent.invoke_async(self.TASK, limits={"turns": 30})).strip()

    async def test_strands_drops_the_task(self):
        assert await self.run_plain() == "What was I doing?"

    @pytest.mark.filterwarnings("ignore::DeprecationWarning")
    async def test_strands_with_the_task_pinned_drops_the_order_and_orders_again(self):
        await self.run_plain(conversation_manager=SlidingWindowConversationManager(pin_first=1))
        assert self.orders > 1

    async def test_weir_keeps_both(self):
        agent = loop("a", "", tools=[tool(self.order, effect="irreversible"), self.read])
        assert await ask(agent, Text(self.TASK), self.model) == Text("Finished.")
        assert self.orders == 1
        assert any(prompt.context_chars > 3_500 for prompt in self.model.prompts)


class TestRouterProse:
    @pytest.fixture(autouse=True)
    def models(self):
        self.models = {
            "router": ScriptedModel("No refund here; the customer asks where an order is."),
            "refund": ScriptedModel("Refunded."),
            "order": ScriptedModel("On its way."),
        }

    @property
    def ran(self):
        return [name for name, model in self.models.items() if model.prompts]

    async def test_strands_conditions_on_the_text_fire_both_branches(self):
        def says(label):
            return lambda state: label in str(state.results["router"].result)

        edges = [("router", label, says(label)) for label in ("refund", "order")]
        await plain_graph(self.models, *edges).invoke_async("Where is it?")
        assert self.ran == ["router", "refund", "order"]

    async def test_weir_fires_neither(self):
        desk = router("desk", [llm(label, TEXTS, "") for label in ("refund", "order")])
        async with Bus(desk).provide(Models(roles=self.models)) as bus:
            with pytest.raises(Waiting, match="needs a person"):
                await bus.ask(desk, Text("Where is it?"))
        assert self.ran == ["router"]


class TestUnevenDiamond:
    """start → slow → join, and start → quick → further → join."""

    @pytest.fixture(autouse=True)
    async def models(self):
        self.released = anyio.Event()

        async def wait(prompt):
            await self.released.wait()
            return "slow"

        names = ("start", "slow", "quick", "further", "join")
        self.models = {name: ScriptedModel(then=wait if name == "slow" else name) for name in names}

    async def observe(self, run):
        """Whether `further` ran while `slow` still worked, and how often `join` ran."""
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(run)
            await settle()
            went_on = bool(self.models["further"].prompts)
            self.released.set()
        return went_on, len(self.models["join"].prompts)

    async def test_strands_waits_at_a_barrier_and_joins_twice(self):
        edges = "start slow", "start quick", "quick further", "slow join", "further join"
        built = plain_graph(self.models, *map(str.split, edges))
        assert await self.observe(lambda: built.invoke_async("go")) == (False, 2)

    async def test_weir_goes_on_and_joins_once(self):
        after = {
            "start": [],
            "slow": ["start"],
            "quick": ["start"],
            "further": ["quick"],
            "join": ["slow", "further"],
        }
        flow = graph("g", TEXTS, [Node(llm(n, TEXTS, ""), after=a) for n, a in after.items()])
        async with Bus(flow).provide(Models(roles=self.models)) as bus:
            assert await self.observe(lambda: bus.ask(flow, Text("go"))) == (True, 1)


class TestStepAfterAFailure:
    """The model asks for a look-up and for the purchase that depends on it, in one turn."""

    @pytest.fixture(autouse=True)
    def tools(self):
        self.bought = []

        async def look_up(product: str) -> str:
            raise LookupError("out of stock")

        async def buy(sku: str) -> str:
            self.bought.append(sku)
            return "Bought."

        self.tools = look_up, buy
        self.calls = {"look_up": {"product": "lamp"}, "buy": {"sku": "{{look_up}}"}}

    async def test_strands_runs_the_dependent_call(self):
        model = ScriptedModel([Call(*call) for call in self.calls.items()], "Done.")
        await plain("a", model, tools=list(map(strands.tool, self.tools))).invoke_async("go")
        assert self.bought == ["{{look_up}}"]

    async def test_weir_skips_it(self):
        steps = [{"id": name, "target": name, "params": p} for name, p in self.calls.items()]
        model = ScriptedModel(
            Call("reply_plan", {"steps": steps}), Call("reply_give_up", {"reason": "No stock."})
        )
        outcome = await ask(dag("d", "", targets=self.tools), Text("go"), model)
        assert [step.status for step in outcome.results] == ["failed", "skipped"]
        assert self.bought == []


class Search(Message):
    query: str
    max_price: Pinned[float | None] = None


class TestParaphrase:
    TASK = "Buy headphones under $50"

    @staticmethod
    def best_in_budget(prompt):
        limit = re.search(r'(?:\$|"max_price":)(\d+)', prompt.texts[0])
        return "hp-100, $45" if limit and int(limit[1]) < 129 else "hp-200, $129"

    @staticmethod
    def delegate(arguments):
        return ScriptedModel(Call("finder", arguments), lambda prompt: prompt.results[-1])

    async def test_strands_loses_the_limit(self):
        finder = plain("finder", ScriptedModel(self.best_in_budget))
        lead = plain("lead", self.delegate({"input": "Find headphones."}), tools=[finder.as_tool()])
        assert "hp-200" in str(await lead.invoke_async(self.TASK))

    @pytest.mark.parametrize("written", [{}, {"max_price": None}, {"max_price": 500}])
    async def test_weir_pins_it(self, written):
        finder = llm("finder", Boundary(Search, Text), "")
        lead = supervisor("lead", TEXTS, "", specialists=[finder])
        roles = {
            "lead": self.delegate({"query": "Find headphones.", **written}),
            "finder": ScriptedModel(self.best_in_budget),
        }
        async with Bus(lead).provide(Models(roles=roles)) as bus:
            reply = await bus.ask(lead, Text(self.TASK), pins={"max_price": 50})
        assert "hp-100" in reply.text


class TestTwoCallsToOneSpecialist:
    @staticmethod
    def lead_model(field):
        calls = [Call("finder", {field: product}) for product in ("mug", "lamp")]
        return ScriptedModel(calls, lambda prompt: str(sum("Found" in r for r in prompt.results)))

    async def test_strands_fails_one(self):
        finder = plain("finder", ScriptedModel(then="Found."))
        lead = plain("lead", self.lead_model("input"), tools=[finder.as_tool()])
        assert str(await lead.invoke_async("go")).strip() == "1"

    async def test_weir_runs_both_at_once(self):
        started, both = [], anyio.Event()

        async def find(request, ctx):
            started.append(request)
            if len(started) == 2:
                both.set()
            await both.wait()
            return Text("Found.")

        lead = supervisor("lead", TEXTS, "", specialists=[Actor("finder", TEXTS, find)])
        assert await ask(lead, Text("go"), self.lead_model("text")) == Text("2")


class TestPingPong:
    OTHER = (("billing", "tech"), ("tech", "billing"))

    async def test_strands_goes_round_until_its_twenty_handoffs_are_spent(self):
        def passes_to(other):
            def rule(prompt):
                handoff = Call("handoff_to_agent", {"agent_name": other, "message": "Yours."})
                return "Passed on." if prompt.results else handoff

            return ScriptedModel(then=rule)

        team = Swarm([plain(name, passes_to(other)) for name, other in self.OTHER])
        assert len((await team.invoke_async("Help")).node_history) == 20

    async def test_weir_stops_at_the_first_repeat(self):
        team = swarm("s", [Peer(name, "", hands_to=[other]) for name, other in self.OTHER])
        roles = {
            name: ScriptedModel(then=Call("reply_handoff", {"to": other, "note": "Yours."}))
            for name, other in self.OTHER
        }
        async with Bus(team).provide(Models(roles=roles)) as bus:
            outcome = await bus.ask(team, Text("Help"))
        assert (outcome.status, outcome.steps) == ("ping_pong", 3)
