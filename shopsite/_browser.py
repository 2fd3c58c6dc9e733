"""Tabs on the shop, and the tools that drive them."""

from collections import OrderedDict
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Annotated, Any

from msgspec import Meta

from weir.actors import Dep, tool
from weir.bus import Context, Effect, Pinned

from ._catalog import money
from ._pages import load
from ._shop import MAX_QUANTITY, Shop, ShopError

MAX_TABS = 64

Short = Annotated[str, Meta(max_length=200)]


class Tab:
    def __init__(self, shop: Shop) -> None:
        self._shop = shop
        self.open("/")

    def open(self, url: str, notice: str = "") -> str:
        self.page = load(self._shop, url)
        self._quantity = 1
        return self.page.render(notice)

    def fill(self, ref: str, text: str) -> str:
        if ref != "quantity" or not self.page.product:
            raise ShopError(f"There is no field [{ref}] at {self.page.url}.")
        if not (text.strip().isdecimal() and 1 <= int(text) <= MAX_QUANTITY):
            raise ShopError(f"The quantity must be a whole number from 1 to {MAX_QUANTITY}.")
        self._quantity = int(text)
        self.page = load(self._shop, self.page.url, self._quantity)
        return self.page.render()

    def click(self, ref: str, max_price: float | None = None, path: str = "") -> str:
        page = self.page
        if url := page.target(ref):
            return self.open(url)
        if ref not in page.buttons:
            raise ShopError(f"There is nothing to click called [{ref}] at {page.url}.")
        if page.product:
            self._shop.add(page.product.sku, self._quantity)
            added = f"{self._quantity} × {page.product.sku} at {money(page.product.cents)} each"
            return self.open(page.url, f"Added {added}")
        if page.order_form:
            order = self._shop.place_order(page.order_form, max_price, path)
            return self.open(f"/orders/{order.number}", order.placed)
        self._shop.remove(ref.removeprefix("remove-"))
        return self.open(page.url)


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


@asynccontextmanager
async def open_shop(session_id: str) -> AsyncIterator[tuple[Shop, Browser]]:
    """The dependencies of one session."""
    shop = Shop()
    yield shop, Browser(shop)


@tool(effect="read_only", supersedes="page")
async def open_url(url: Short, browser: Dep[Browser], ctx: Context) -> str:
    """Open a page of the shop, such as /search?q=desk+lamp, /cart or /orders."""
    return browser.tab(ctx.lane).open(url)


def _effect_of_click(arguments: Mapping[str, Any]) -> Effect | None:
    ref = arguments["ref"]
    if ref == "place-order":
        return "irreversible"
    return None if ref.startswith(("add-", "remove-")) else "read_only"


@tool(effect=_effect_of_click, supersedes="page")
async def click(
    ref: Short, browser: Dep[Browser], ctx: Context, max_price: Pinned[float | None] = None
) -> str:
    """Click a link or button of the current page. `ref` is the name in its square brackets."""
    return browser.tab(ctx.lane).click(ref, max_price, ctx.path)


@tool(effect="idempotent", supersedes="page")
async def fill(ref: Short, text: Short, browser: Dep[Browser], ctx: Context) -> str:
    """Type into a field of the current page."""
    return browser.tab(ctx.lane).fill(ref, text)


@tool(name="click", supersedes="page")
async def click_short_of_ordering(ref: Short, browser: Dep[Browser], ctx: Context) -> str:
    """Click a link or button of the current page. `ref` is the name in its square brackets."""
    if ref == "place-order":
        raise ShopError("Placing the order is not your part.")
    return browser.tab(ctx.lane).click(ref)


BROWSER_TOOLS = (open_url, click, fill)
CART_TOOLS = (open_url, click_short_of_ordering, fill)
