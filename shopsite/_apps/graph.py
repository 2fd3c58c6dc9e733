"""Agents find and fix; code checks the cart, and code alone places the order."""

from collections.abc import Mapping
from typing import Any

from weir.actors import Dep, GiveUp, Text, llm, tool
from weir.actors.patterns import Node, Report, graph
from weir.bus import Actor, Approval, Boundary, Context, Message, Pinned

from .._browser import CART_TOOLS
from .._catalog import CATALOG, money
from .._shop import Shop, describe, to_approve, total
from .parts import CART, LONG_TASKS, Line, Wanted, counted, find_the_order, lowest


class CartRight(Message, tag=True):
    lines: tuple[Line, ...]


class CartWrong(Message, tag=True):
    holds: str
    should_hold: tuple[Line, ...]


class Fix(Message):
    verify_cart: CartWrong


@tool(effect="read_only")
async def verify_cart(
    find_product: Wanted,
    fix_cart: Report | None,
    shop: Dep[Shop],
    max_price: Pinned[float | None] = None,
) -> CartRight | CartWrong | GiveUp:
    """The fixer's report only brings us back here. What counts is the cart itself."""
    wanted, limit = counted(find_product.lines), lowest(find_product.max_total, max_price)
    if unknown := wanted.keys() - CATALOG.keys():
        return GiveUp(f"The shop has no product {unknown.pop()[:40]!r}.")
    if limit is not None and total(wanted) / 100 > limit:
        return GiveUp(f"The total of {money(total(wanted))} is over the limit of ${limit:,.2f}.")
    if shop.cart != wanted:
        return CartWrong(describe(shop.cart) or "nothing", find_product.lines)
    return CartRight(find_product.lines)


def _what_it_would_order(given: Mapping[str, Any], ctx: Context) -> str | None:
    return to_approve(counted(given["verify_cart"].lines), given["approve_over"])


@tool(effect="irreversible", approval=Approval(_what_it_would_order), reconcile=find_the_order)
async def place_order(
    verify_cart: CartRight,
    shop: Dep[Shop],
    ctx: Context,
    max_price: Pinned[float | None] = None,
    approve_over: Pinned[float | None] = None,
) -> Text:
    order = shop.place_order(counted(verify_cart.lines), max_price, ctx.path, ctx.idempotency_key)
    return Text(f"{order.placed}.")


@tool(effect="read_only")
async def leave_it(verify_cart: CartWrong) -> GiveUp:
    return GiveUp(f"Nothing was ordered: the cart still holds {verify_cart.holds}, which is wrong.")


def graph_app() -> Actor[Text, Text | GiveUp]:
    boundary: Boundary[Text, Text | GiveUp] = Boundary(Text, Text | GiveUp, max_request_bytes=4_000)
    find_product = llm(
        "shop.find_product",
        Boundary(Text, Wanted | GiveUp, max_reply_bytes=2_000),
        f"{CART} Put the cheapest match for each thing that the user wants to buy in the cart. "
        "If nothing fits, or the task is not a purchase, give up.",
        tools=CART_TOOLS,
        limits=LONG_TASKS,
    )
    fix_cart = llm(
        "shop.fix_cart",
        Boundary(Fix, Report, max_reply_bytes=500),
        f"{CART} Make the cart hold exactly `should_hold`. Remove things at /cart.",
        tools=CART_TOOLS,
        limits=LONG_TASKS,
    )
    checked = Node(verify_cart, max_visits=3)
    return graph("shop", boundary, [find_product, checked, fix_cart, place_order, leave_it])
