"""The planner and the loop, with general browser tools in place of the shop's own."""

import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

import anyio

from weir.actors import Dep, Text
from weir.actors.patterns import loop
from weir.actors.toolkit import Commit, WebBrowser
from weir.bus import Actor, Approval, Context
from weir.bus.errors import ConfigError

from .._shop import Shop, to_approve
from .._shop_file import shop_of
from .._website import Website, lines_in
from .parts import LONG_TASKS, check_claim
from .planner import planner_app

_SITE = """\
You work in a web shop. Each tool returns the page, whose first line says what happened and where \
you are. Search by opening /search?q=WORDS. To buy: open the product, click Add to cart, open \
/cart, click Go to checkout, then click Place order, exactly once. A second click orders again."""


@asynccontextmanager
async def open_website(
    session_id: str, file: str | os.PathLike[str] | None = None
) -> AsyncIterator[tuple[Shop, Website]]:
    site = Website(shop := shop_of(session_id, file))
    try:
        yield shop, site
    finally:
        await anyio.to_thread.run_sync(site.close)


def _what_it_would_order(submission: Mapping[str, Any], ctx: Context) -> str | None:
    # A click in a browser cannot carry a pin. This rule runs just before the click, so it hands the
    # price limit and the path to the demo's site directly.
    ctx.dep(Website).terms = ctx.pins.get("max_price"), ctx.path
    return to_approve(lines_in(submission["fields"]), ctx.pins.get("approve_over"))


async def _find_the_order(fields: dict[str, Any], shop: Dep[Shop]) -> str | None:
    order = shop.order_with(fields["reference"])
    return order.placed if order else None


_ORDERING = Commit(
    control="Place order|Order the same again",
    approval=Approval(_what_it_would_order),
    once="reference",
    reconcile=_find_the_order,
)


def website_app(pattern: str) -> Actor[Text, Any]:
    browser = WebBrowser(lambda ctx: [ctx.dep(Website).url], commits=[_ORDERING])
    if pattern not in ("planner", "loop"):
        raise ConfigError("In a browser, the shop has two apps. Use --pattern planner or loop.")
    app: Actor[Text, Any] = (
        planner_app("shopper", _SITE, [browser], browser.where)
        if pattern == "planner"
        else loop(
            "shopper",
            _SITE,
            tools=[browser],
            verify=check_claim,
            conversation=True,
            limits=LONG_TASKS,
        )
    )

    async def run(task: Text, ctx: Context) -> Any:
        return await ctx.ask(app, task, to_user=True)

    pins = {"max_price": float | None, "approve_over": float | None}
    return Actor("shop", app.boundary, run, calls=[app], pins=pins)
