"""The shop's pages as text: a little content, and a lot of navigation."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from urllib.parse import parse_qs, urlencode, urlsplit

from ._catalog import CATALOG, Product, money, search
from ._shop import Order, Shop, ShopError, describe, total

PAGE_CHARS = 5_100
_MAX_LISTED = 12


@dataclass
class Page:
    url: str
    title: str
    lines: list[str] = field(default_factory=list)
    links: dict[str, str] = field(default_factory=dict)
    buttons: set[str] = field(default_factory=set)
    product: Product | None = None
    order_form: Mapping[str, int] | None = None
    """What `place-order` submits. As in a browser, it is what the page showed when it loaded."""

    def link(self, ref: str, label: str, url: str) -> None:
        self.links[ref] = url
        self.lines.append(f"[{ref}] {label}")

    def button(self, ref: str, label: str) -> None:
        self.buttons.add(ref)
        self.lines.append(f"[{ref}] {label}")

    def target(self, ref: str) -> str | None:
        return self.links.get(ref) or _NAVIGATION_LINKS.get(ref)

    def render(self, notice: str = "") -> str:
        """The first line says what happened and where, since that is what a stub keeps."""
        content = "\n".join([f"{notice or self.title} | {self.url}", *self.lines, "", ""])
        return (
            content + _NAVIGATION[: _NAVIGATION.rfind("\n", 0, max(PAGE_CHARS - len(content), 200))]
        )


def load(shop: Shop, url: str, quantity: int = 1) -> Page:
    if not url.startswith("/") or url.startswith("//") or "\\" in url or not url.isprintable():
        raise ShopError("Only URLs of this site open. Begin with one slash, as in /search?q=lamp.")
    parts = urlsplit(url)
    query = {key: values[0] for key, values in parse_qs(parts.query).items()}
    match parts.path.strip("/").split("/"):
        case [""]:
            return Page(url, "Home", ["Search by opening /search?q=WORDS, or browse below."])
        case ["search"]:
            return _results(url, query.get("q", ""), query.get("max", ""))
        case ["product", sku] if sku in CATALOG:
            return _product(url, CATALOG[sku], quantity)
        case ["cart"]:
            return _cart(url, shop)
        case ["checkout"]:
            return _checkout(url, shop)
        case ["orders"]:
            return _history(url, shop)
        case ["orders", number] if found := [o for o in shop.orders if str(o.number) == number]:
            return _order(url, found[0])
    raise ShopError(f"There is no page at {url}. Try /search?q=WORDS, /cart or /orders.")


def _results(url: str, query: str, max_dollars: str) -> Page:
    limit = int(max_dollars) * 100 if max_dollars.isdecimal() else None
    found = [p for p in search(query) if limit is None or p.cents <= limit]
    page = Page(url, f"Search: {len(found)} found for {query!r}")
    if cheapest := min(found, key=lambda product: product.cents, default=None):
        page.title += f", the cheapest {cheapest.sku} at {money(cheapest.cents)}"
    for product in found[:_MAX_LISTED]:
        page.link(product.sku, f"{product.name}, {money(product.cents)}", f"/product/{product.sku}")
    if len(found) > _MAX_LISTED:
        page.lines.append(f"Only the first {_MAX_LISTED} are listed. Use more words.")
    return page


def _product(url: str, product: Product, quantity: int) -> Page:
    page = Page(url, f"Product {product.sku}: {product.name}, {money(product.cents)}")
    page.product = product
    page.lines += [f"In stock, in {product.department}.", f"[quantity] Field, now {quantity}"]
    page.button("add-to-cart", "Add to cart")
    return page


def _cart(url: str, shop: Shop) -> Page:
    page = Page(url, f"Cart: {describe(shop.cart) or 'empty'}")
    for sku, quantity in shop.cart.items():
        page.button(f"remove-{sku}", f"Remove one of {quantity} × {CATALOG[sku].name} ({sku})")
    if shop.cart:
        page.lines.append(f"Total: {money(total(shop.cart))}")
        page.link("checkout", "Go to checkout", "/checkout")
    return page


def _checkout(url: str, shop: Shop) -> Page:
    if not shop.cart:
        return Page(url, "Checkout: the cart is empty")
    page = Page(url, f"Checkout: {describe(shop.cart)}", order_form=dict(shop.cart))
    page.lines += [f"Total: {money(total(shop.cart))}", "Saved address and card will be used."]
    page.button("place-order", "Place order")
    return page


def _order(url: str, order: Order) -> Page:
    page = Page(url, f"Details of order {order.number}: {order}", order_form=order.lines)
    page.button("place-order", "Order the same again")
    return page


def _history(url: str, shop: Shop) -> Page:
    page = Page(url, f"Order history: {len(shop.orders)} in all")
    for order in shop.orders[-_MAX_LISTED:]:
        page.link(f"order-{order.number}", f"{order}", f"/orders/{order.number}")
    return page


def navigation() -> Iterator[tuple[str, str, str]]:
    yield from (("home", "Home", "/"), ("cart", "Cart", "/cart"), ("orders", "Orders", "/orders"))
    kinds = dict.fromkeys((p.department, p.name.split()[-1]) for p in CATALOG.values())
    for limit in (500, 200, 100, 50):
        for department, kind in kinds:
            url = "/search?" + urlencode({"q": kind, "max": limit})
            yield f"nav-{kind}-{limit}", f"{department} > {kind.title()} > Up to ${limit}", url


_NAVIGATION_LINKS = {ref: url for ref, _, url in navigation()}
_NAVIGATION = "Navigation\n" + "".join(f"[{ref}] {label}\n" for ref, label, _ in navigation())
