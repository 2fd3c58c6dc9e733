"""Checked by mypy, in test_typing.py. An ignore that is not needed fails the check too."""

from typing import assert_type

from weir.actors import Text, llm
from weir.actors.patterns import Outcome, planner
from weir.bus import Actor, Boundary, Bus, Context, Message, Pinned, Stateful


class Step(Message):
    goal: str
    max_price: Pinned[float | None] = None


class Done(Message, tag=True):
    summary: str


class Failed(Message, tag=True):
    reason: str


async def execute(step: Step, ctx: Context) -> Done:
    assert_type(step.max_price, float | None)
    step.goal = "other"  # type: ignore[misc]
    return Done(summary=step.goal)


async def misfit(step: Done, ctx: Context) -> Done:
    return step


class Counter:
    async def __call__(self, step: Step, ctx: Context) -> Done:
        return Done("1")


single = Boundary(Step, Done)
executor = Actor("executor", single, execute)
either = Actor("either", Boundary(Step, Done | Failed), execute)
counter = Actor("counter", single, Stateful(Counter))
Actor("misfit", single, misfit)  # type: ignore[arg-type]


async def use(bus: Bus, ctx: Context) -> None:
    assert_type(await bus.ask(executor, Step("pay")), Done)
    assert_type(await ctx.ask(either, Step("pay")), Done | Failed)
    assert_type(await bus.session().start(counter, Step("pay")).result(), Done)
    assert_type((await ctx.gather([(executor, Step("pay"))]))[0].reply, Done | None)
    assert_type(await ctx.ask(llm("agent", single, ""), Step("pay")), Done)
    assert_type(await ctx.ask(planner("plan", ""), Text("pay")), Outcome)
    await ctx.ask(executor, Done("pay"))  # type: ignore[misc]
    await bus.ask(executor, "pay")  # type: ignore[misc]
