"""How the dag's time grows with independent steps, and the planner's context with actions."""

import statistics
import time

import anyio

from weir.actors import Models, Text, llm
from weir.actors.events import ToolCall
from weir.actors.patterns import dag
from weir.actors.testing import Call, Prompt, ScriptedModel
from weir.bus import Boundary, Bus
from weir.shopsite import Shop, shop_bus, simulated_model
from weir.shopsite._catalog import CATALOG

LATENCY_S = 0.2


async def seconds_for(steps: int) -> float:
    async def slowly(prompt: Prompt) -> str | Call:
        await anyio.sleep(LATENCY_S)
        if "reply_plan" not in prompt.tools:
            return "Did it."
        if "Did it." in prompt:
            return Call("reply_done", {"summary": "All done."})
        plan = [{"id": f"s{n}", "target": "worker", "params": {"text": "Go"}} for n in range(steps)]
        return Call("reply_plan", {"steps": plan})

    app = dag("app", "", targets=[llm("worker", Boundary(Text, Text), "")])
    async with Bus(app).provide(Models(ScriptedModel(then=slowly))) as bus:
        began = time.perf_counter()
        outcome = await bus.ask(app, Text("Go"))
        assert [result.status for result in outcome.results] == ["done"] * steps
        return time.perf_counter() - began


async def actions_and_context(products: int) -> tuple[int, int]:
    skus, model = list(CATALOG)[:products], simulated_model(record=True)
    async with shop_bus("planner").provide(Models(model)) as bus, bus.session() as session:
        turn = session.start(bus.actors[0], Text(f"Buy {', '.join(skus)}"))
        actions = sum([isinstance(event, ToolCall) async for event in turn.events])
        assert [order.skus for order in session.dep(Shop).orders] == [skus]
    return actions, sum(prompt.context_chars for prompt in model.prompts)


async def main() -> None:
    print("The models are simulated: this measures mechanics, not an LLM.")
    one, eight = [statistics.median([await seconds_for(n) for _ in range(5)]) for n in (1, 8)]
    print(f"dag: 1 step {one:.3f} s, 8 steps {eight:.3f} s, ratio {eight / one:.2f}")
    (few, small), (many, large) = await actions_and_context(1), await actions_and_context(19)
    print(f"planner: {few} actions {small:,} chars, {many} actions {large:,} chars, ", end="")
    print(f"ratio {large / small:.1f}")


if __name__ == "__main__":
    anyio.run(main)
