"""Tabs on the shop, and the tools that drive them."""

import os
from collections import OrderedDict
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Annotated, Any

from msgspec import Meta

from weir.actors import Dep, tool
from weir.bus import Approval, Context, Pinned
from weir.bus.lowlevel import Effect

from ._catalog import money
from ._pages import load
from ._shop import MAX_QUANTITY, Order, Shop, ShopError, to_approve
from ._shop_file import shop_of

MAX_TABS = 64

Short = Annotated[str, Meta(max_length=200)]


class Tab:
    def __init__(self, shop: Shop) -> None:
        self._shop = shop
        self.open("/")

    def open(self, url: str, notice: str = "", quantity: int = 1) -> str:
        self.page = load(self._shop, url, quantity)
        self.quantity = quantity
        return self.page.render(notice)

    def fill(self, ref: str, text: str) -> str:
        if ref != "quantity" or not self.page.product:
            raise ShopError(f"There is no field [{ref}] at {self.page.url}.")
        if not (text.strip().isdecimal() and 1 <= int(text) <= MAX_QUANTITY):
            raise ShopError(f"The quantity must be a whole number from 1 to {MAX_QUANTITY}.")
        return self.open(self.page.url, quantity=int(text))

    def click(self, ref: str, max_price: float | None = None, path: str = "", key: str = "") -> str:
        page = self.page
        if url := page.target(ref):
            return self.open(url)
        if ref not in page.buttons and not self._shop.has_applied(key):
            raise ShopError(f"There is nothing to click called [{ref}] at {page.url}.")
        if page.product:
            self._shop.add(page.product.sku, self.quantity, key)
            added = f"{self.quantity} × {page.product.sku} at {money(page.product.cents)} each"
            return self.open(page.url, f"Added {added}")
        if page.order_form:
            return self.confirm(self._shop.place_order(page.order_form, max_price, path, key))
        self._shop.add(ref.removeprefix("remove-"), -1, key)
        return self.open(page.url)

    def confirm(self, order: Order) -> str:
        return self.open(f"/orders/{order.number}", order.placed)


class Browser:
    """A tab for each lane: steps in sequence share one, and parallel ones each get their own."""

    def __init__(self, shop: Shop) -> None:
        self._shop = shop
        self._tabs: OrderedDict[str, Tab] = OrderedDict()

    def tab(self, lane: str) -> Tab:
        if lane not in self._tabs:
            self._tabs[lane] = Tab(self._shop)
            if len(self._tabs) > MAX_TABS:
                self._tabs.popitem(last=False)
        self._tabs.move_to_end(lane)
        return self._tabs[lane]

    def save_state(self) -> dict[str, tuple[str, int]]:
        return {lane: (tab.page.url, tab.quantity) for lane, tab in self._tabs.items()}

    def restore_state(self, saved: dict[str, tuple[str, int]]) -> None:
        for lane, (url, quantity) in saved.items():
            with suppress(ShopError):  # the page is gone, and the tab stays where it is
                self.tab(lane).open(url, quantity=quantity)


@asynccontextmanager
async def open_shop(
    session_id: str, file: str | os.PathLike[str] | None = None
) -> AsyncIterator[tuple[Shop, Browser]]:
    """The dependencies of one session."""
    shop = shop_of(session_id, file)
    yield shop, Browser(shop)


@tool(effect="read_only", supersedes="page")
async def open_url(url: Short, browser: Dep[Browser], ctx: Context) -> str:
    """Open a page of the shop, such as /search?q=desk+lamp, /cart or /orders."""
    return browser.tab(ctx.lane).open(url)


def _effect_of_click(arguments: Mapping[str, Any]) -> Effect:
    ref = arguments["ref"]
    if ref == "place-order":
        return "irreversible"
    return "idempotent" if ref.startswith(("add-", "remove-")) else "read_only"


def _what_it_would_order(arguments: Mapping[str, Any], ctx: Context) -> str | None:
    if arguments["ref"] != "place-order":
        return None
    return to_approve(ctx.dep(Browser).tab(ctx.lane).page.order_form, arguments["approve_over"])


async def _find_the_order(shop: Dep[Shop], browser: Dep[Browser], ctx: Context) -> str | None:
    order = shop.order_with(ctx.idempotency_key)
    return browser.tab(ctx.lane).confirm(order) if order else None


@tool(
    effect=_effect_of_click,
    approval=Approval(_what_it_would_order),
    reconcile=_find_the_order,
    supersedes="page",
)
async def click(
    ref: Short,
    browser: Dep[Browser],
    ctx: Context,
    max_price: Pinned[float | None] = None,
    approve_over: Pinned[float | None] = None,
) -> str:
    """Click a link or button of the current page. `ref` is the name in its square brackets."""
    return browser.tab(ctx.lane).click(ref, max_price, ctx.path, ctx.idempotency_key)


@tool(effect="idempotent", supersedes="page")
async def fill(ref: Short, text: Short, browser: Dep[Browser], ctx: Context) -> str:
    """Type into a field of the current page."""
    return browser.tab(ctx.lane).fill(ref, text)


@tool(name="click", effect="idempotent", supersedes="page")
async def click_short_of_ordering(ref: Short, browser: Dep[Browser], ctx: Context) -> str:
    """Click a link or button of the current page. `ref` is the name in its square brackets."""
    if ref == "place-order":
        raise ShopError("Placing the order is not your part.")
    return browser.tab(ctx.lane).click(ref, key=ctx.idempotency_key)


BROWSER_TOOLS = (open_url, click, fill)
CART_TOOLS = (open_url, click_short_of_ordering, fill)
