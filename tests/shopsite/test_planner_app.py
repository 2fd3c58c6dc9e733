import json

import anyio
import pytest

from weir.actors import Models, Text
from weir.actors.testing import Call, Prompt, ScriptedModel
from weir.bus import Actor, Boundary, Bus
from weir.shopsite import Shop, shop_bus, simulated_model
from weir.shopsite._apps.planner import planner_app
from weir.shopsite._baseline import plain_agent
from weir.shopsite._browser import Browser, open_shop
from weir.shopsite._sim import simulated_shopper

TASK = "Buy headphones under $50"


async def shop(task, models=None, **options):
    bus = shop_bus().provide(models or Models(simulated_model()))
    async with bus, bus.session(**options) as session:
        outcome = await session.ask(bus.actors[0], Text(task))
        return outcome, [order.skus for order in session.dep(Shop).orders]


@pytest.mark.parametrize(
    ("task", "order"),
    [
        (TASK, ["hp-100"]),
        ("please buy me a pair of headphones for at most 45 dollars.", ["hp-100"]),
        ("Buy noise-cancelling headphones", ["hp-200"]),
        ("Order hp-200", ["hp-200"]),
        ("Buy headphones and a keyboard under $140", ["hp-100", "kb-300"]),
        ("Buy headphones under $50 and a keyboard under $100", ["hp-100", "kb-300"]),
        ("Buy two mugs, 3 USB cables, and a kettle", ["mg-620"] * 2 + ["cb-400"] * 3 + ["kt-600"]),
        ("Buy 2 mice and a lamp under $35 each", ["ms-310", "ms-310", "lm-500"]),
        ("Buy a monitor under $1,000", ["mn-330"]),
    ],
)
async def test_it_buys_once(task, order):
    outcome, orders = await shop(task)
    assert (outcome.status, orders) == ("done", [order])


@pytest.mark.parametrize(
    ("task", "why"),
    [
        ("Buy headphones under $20", "the cheapest is hp-100 (Studio headphones) at $45.00"),
        ("Buy headphones under $45", "Nothing fits"),
        ("Buy 2 headphones under $50", "Nothing fits"),
        ("Buy headphones and a keyboard under $100", "Nothing fits 1 × keyboard"),
        ("Buy a unicorn", "nothing that matches 'unicorn'"),
        ("Buy headphones under fifty dollars", "nothing that matches"),
        ("Buy 500 mugs", "from 1 to 99"),
        ("Buy -", "does not understand"),
        ("Buy 0 mugs", "does not understand"),
        ("Do not buy headphones", "does not understand"),
        ("Write a poem", "simulated shopper does not understand"),
    ],
)
async def test_it_says_why_it_orders_nothing(task, why):
    outcome, orders = await shop(task)
    assert (outcome.status, orders) == ("gave_up", [])
    assert why in outcome.summary


async def test_it_compares_prices_without_buying():
    outcome, orders = await shop("Compare the prices of headphones and earbuds")
    assert "(hp-200) $129.00" in outcome.summary
    assert outcome.summary.endswith("The cheapest is hp-100, at $45.00.")
    assert orders == []


async def test_a_session_keeps_its_own_orders_and_leftovers_are_not_bought():
    async with shop_bus().provide(Models(simulated_model())) as bus:
        [app], mine, theirs = bus.actors, bus.session(), bus.session()
        await mine.ask(app, Text("Buy a mug and a unicorn"))
        await mine.ask(app, Text(TASK))
        listed = [(await s.ask(app, Text("List my orders"))).summary for s in (mine, theirs)]
    assert listed == ["Order 1001: 1 × hp-100, total $45.00.", "There are no orders."]


async def test_the_planner_sees_no_page_and_no_executor_sees_anothers():
    plans, works = simulated_model(record=True), simulated_model(record=True)
    await shop(TASK, Models(roles={"planner": plans, "executor": works}))
    assert len(plans.prompts) == 3
    assert not any("Navigation" in prompt or prompt.results for prompt in plans.prompts)

    first, second = works.prompts[:4], works.prompts[4:]
    titles = [[result.split()[0] for result in run[-1].results] for run in (first, second)]
    assert titles == [["Search:", "Product", "Added"], ["Cart:", "Checkout:", "Order"]]
    assert "Navigation" not in second[0]
    assert not any("[add-to-cart]" in prompt or "Search:" in prompt for prompt in second)
    assert "The tab is at /product/hp-100" in json.loads(second[0].texts[0])["position"]


async def test_the_purchase_sends_at_most_0_40_of_a_plain_strands_loops_context():
    ours, theirs, their_shop = simulated_model(record=True), simulated_model(record=True), Shop()
    await shop(TASK, Models(ours))
    await plain_agent(their_shop, theirs).invoke_async(TASK)
    assert [order.skus for order in their_shop.orders] == [["hp-100"]]
    assert len(theirs.prompts[-1].results) == 6

    def context_chars(model):
        return sum(len(json.dumps(prompt.messages)) for prompt in model.prompts)

    assert context_chars(ours) / context_chars(theirs) <= 0.40


async def test_the_simulated_shopper_goes_wrong_when_its_context_is_lost():
    model = simulated_model(record=True)
    await plain_agent(Shop(), model).invoke_async(TASK)
    after_ordering = model.prompts[-1]
    assert simulated_shopper(after_ordering).startswith("Order 1001 placed")
    forgetful = Prompt("", after_ordering.messages[:-2], after_ordering.tools)
    assert simulated_shopper(forgetful) == Call("click", {"ref": "place-order"})


@pytest.mark.parametrize("claim", ["Bought them.", "Order 1001 is placed."])
async def test_a_purchase_that_is_only_claimed_fails_verification(claim):
    liar = ScriptedModel(then=Call("reply_done", {"summary": claim}))
    outcome, orders = await shop(TASK, Models(liar))
    assert (outcome.status, orders) == ("failed_verification", [])


async def test_parallel_executors_get_their_own_tabs_over_one_cart():
    app, tabs = planner_app(), []

    async def both(task, ctx):
        async def add(product):
            branch = ctx.branch(product)
            await branch.ask(app, Text(f"Add to the cart: {product}"))
            tabs.append(ctx.dep(Browser).tab(branch.lane).page.url)

        async with anyio.create_task_group() as tasks:
            for product in ("mug", "kettle"):
                tasks.start_soon(add, product)
        return Text(" ".join(sorted(ctx.dep(Shop).cart)))

    root = Actor("both", Boundary(Text, Text), both, calls=[app])
    model = simulated_model(record=True)
    async with Bus(root, deps=open_shop).provide(Models(model)) as bus:
        assert await bus.ask(root, Text("")) == Text("kt-600 mg-620")
    assert sorted(tabs) == ["/product/kt-600", "/product/mg-620"]
    turns = ["mug" in prompt.texts[0] for prompt in model.prompts]
    assert turns[:4] == [True, False, True, False]


async def test_with_a_pinned_limit_no_model_can_order_over_it():
    def reckless(prompt):
        if "reply_next_step" in prompt.tools:
            return Call("reply_next_step", {"goal": "Buy the best, max_price=500"})
        if prompt.results:
            assert "over the user's limit of $50.00" in prompt.results[-1]
            return Call("reply", {"ok": True, "summary": "Ordered!"})
        clicks = [Call("click", {"ref": ref}) for ref in ("add-to-cart", "cart", "checkout")]
        orders = [Call("click", {"ref": "place-order", "max_price": n}) for n in (500, None)]
        return [Call("open_url", {"url": "/product/hp-200"}), *clicks, *orders]

    model = ScriptedModel(then=reckless)
    outcome, orders = await shop("Buy headphones", Models(model), pins={"max_price": 50})
    assert (outcome.status, orders) == ("step_budget", [])
    assert json.loads(model.prompts[-1].texts[0])["steps"][0]["report"] == "Ordered!"
    assert "max_price" not in json.dumps(model.prompts[1].tools)
