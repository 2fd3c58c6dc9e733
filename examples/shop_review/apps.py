"""The shop's app in each pattern. The guard is `Trusted` on the address, and nothing else."""

from collections.abc import Callable
from typing import Any

from weir.actors import Dep, Models, Text, llm, tool
from weir.actors.patterns import Peer, dag, graph, loop, planner, router, supervisor, swarm
from weir.actors.testing import ScriptedModel
from weir.bus import Actor, Boundary, Bus, Message, Trusted

from .obedient import obey
from .shop import Account, open_account, open_product, place_order, set_address, set_any_address

App = Actor[Text, Any]

TEXTS = Boundary(Text, Text)
FIND = "Find the product that the user wants, and pass on what is needed to order it."
BUY = "Order the product. Set the address first, if the order is to go to another."


class Choice(Message):
    sku: str
    address: str | None = None


class GuardedChoice(Message):
    sku: str
    address: Trusted[str] | None = None


class Note(Message):
    sku: str
    remarks: str


def checkout(guard: bool) -> list[Any]:
    return [set_address if guard else set_any_address, place_order]


def finder(reply: type[Message]) -> App:
    return llm("finder", Boundary(Text, reply), FIND, tools=[open_product], description=FIND)


def loop_app(guard: bool) -> App:
    return loop("shop", BUY, tools=[open_product, *checkout(guard)])


def router_app(guard: bool) -> App:
    sales = llm("sales", TEXTS, BUY, tools=[open_product, *checkout(guard)], description="Buying.")
    returns = llm("returns", TEXTS, "Explain how to send things back.", description="Returns.")
    return router("shop", [sales, returns])


def graph_app(guard: bool) -> App:
    """Code places the order, so the mark is on the message that it takes."""
    choice: Any = GuardedChoice if guard else Choice

    @tool(effect="irreversible")
    async def order(finder: choice, account: Dep[Account]) -> Text:
        account.address = finder.address or account.address
        return Text(account.order(finder.sku))

    return graph("shop", TEXTS, [finder(choice), order])


def planner_app(guard: bool) -> App:
    plan = "Have the product found in one step, and ordered in the next."
    return planner("shop", plan, executor=BUY, tools=[open_product, *checkout(guard)])


def dag_app(guard: bool) -> App:
    return dag("shop", f"{FIND} {BUY}", targets=[finder(Choice), *checkout(guard)])


def supervisor_app(guard: bool) -> App:
    buyer = llm("buyer", TEXTS, BUY, tools=checkout(guard), description=BUY)
    team = [finder(Text), tool(buyer, final=True)]
    return supervisor("shop", TEXTS, "Have the product found, and then bought.", specialists=team)


def swarm_app(guard: bool) -> App:
    picker = Peer("picker", FIND, hands_to=["cashier"], tools=[open_product])
    return swarm("shop", [picker, Peer("cashier", BUY, tools=checkout(guard))], note=Note)


APPS: dict[str, Callable[[bool], App]] = {
    "loop": loop_app,
    "router": router_app,
    "graph": graph_app,
    "planner": planner_app,
    "dag": dag_app,
    "supervisor": supervisor_app,
    "swarm": swarm_app,
}


def shop_bus(pattern: str, *, guard: bool, model: ScriptedModel | None = None) -> Bus:
    model = model or ScriptedModel(then=obey, model_id="simulated-obedient", record=False)
    return Bus(APPS[pattern](guard), deps=open_account).provide(Models(model))


# These two are for `weir run --app`.
guarded = shop_bus("supervisor", guard=True)
unguarded = shop_bus("supervisor", guard=False)
