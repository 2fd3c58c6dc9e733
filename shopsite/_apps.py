"""The shop's app for each pattern."""

import re
from collections.abc import Callable

from weir.actors import Outcome, Text, planner
from weir.bus import Actor, Bus, BusLimits, ConfigError, Context

from ._browser import BROWSER_TOOLS, Browser, open_shop
from ._shop import Shop

SITE = """\
You work in a web shop. Each tool returns the whole page, whose first line says what happened and \
where you are. Search by opening /search?q=WORDS. To buy: open the product, click add-to-cart, \
open /cart, click checkout, then click place-order, exactly once. A second click orders again."""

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


def planner_app() -> Actor[Text, Outcome]:
    return planner(
        "shop",
        _PLANNING,
        executor=SITE,
        tools=BROWSER_TOOLS,
        locate=where_the_tab_is,
        verify=check_claim,
    )


APPS: dict[str, Callable[[], Actor[Text, Outcome]]] = {"planner": planner_app}


def shop_bus(pattern: str = "planner", *, limits: BusLimits | None = None) -> Bus:
    """A bus, not yet open and with no model, that gives each session a shop of its own."""
    if pattern not in APPS:
        raise ConfigError(f"The shop has no pattern {pattern!r}. Use one of: {', '.join(APPS)}.")
    return Bus(APPS[pattern](), deps=open_shop, limits=limits)
