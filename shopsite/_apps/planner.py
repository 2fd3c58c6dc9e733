"""A planner whose executors share one tab, and whose "done" is checked against the orders."""

import re
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from weir.actors import Text
from weir.actors.patterns import Outcome, planner
from weir.bus import Actor, Context

from .._browser import BROWSER_TOOLS, Browser
from .._shop import Shop
from .parts import LONG_TASKS, SITE

_PLANNING = """\
Your executors use a web shop, in one browser tab, with one cart. Give each product a step that \
finds it and adds it to the cart, then check out in one last step. Carry the user's quantities and \
price limits into the goals. If nothing fits, give up and order nothing."""


async def where_the_tab_is(ctx: Context) -> str:
    page = ctx.dep(Browser).tab(ctx.lane).page
    return f"The tab is at {page.url} ({page.title})."


async def check_claim(task: str, claim: str, ctx: Context) -> str | None:
    """Hold a claim of success against the shop's own list of orders."""
    orders = ctx.dep(Shop).orders
    for number in re.findall(r"\border #?(\d{4,9})\b", claim, re.IGNORECASE):
        if all(order.number != int(number) for order in orders):
            return f"The shop has no order {number}."
    buying = re.search(r"\b(buy|purchase)\b|^\W*(please )?order (?!history)", task, re.IGNORECASE)
    if buying and not any(order.placed_at.startswith(f"{ctx.path}/") for order in orders):
        return "The task is a purchase, and the shop has taken no order for it."
    return None


def planner_app(
    name: str = "shop",
    site: str = SITE,
    tools: Sequence[Any] = BROWSER_TOOLS,
    locate: Callable[[Context], Awaitable[str]] = where_the_tab_is,
) -> Actor[Text, Outcome]:
    return planner(
        name,
        _PLANNING,
        executor=site,
        tools=tools,
        locate=locate,
        verify=check_claim,
        max_steps=40,
        limits=LONG_TASKS,
    )
