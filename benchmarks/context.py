"""How much context the six-action purchase sends: Weir's planner against a plain Strands loop."""

import anyio

from weir.actors import Models, Text
from weir.actors.testing import ScriptedModel
from weir.shopsite import Shop, shop_bus, simulated_model
from weir.shopsite._baseline import plain_agent

TASK = "Buy headphones under $50"


def report(name: str, model: ScriptedModel, shop: Shop) -> int:
    assert [order.skus for order in shop.orders] == [["hp-100"]]
    sizes = [prompt.context_chars for prompt in model.prompts]
    print(f"{name}: {len(sizes)} model calls, {sum(sizes):,} context chars, peak {max(sizes):,}")
    return sum(sizes)


async def main() -> None:
    print("The model is simulated: this measures mechanics, not an LLM.")
    model, shop = simulated_model(record=True), Shop()
    await plain_agent(shop, model).invoke_async(TASK)
    plain = report("plain Strands loop", model, shop)

    model = simulated_model(record=True)
    async with shop_bus().provide(Models(model)) as bus, bus.session() as session:
        await session.ask(bus.actors[0], Text(TASK))
        ours = report("Weir planner", model, session.dep(Shop))
    print(f"ratio: {ours / plain:.3f}")


if __name__ == "__main__":
    anyio.run(main)
