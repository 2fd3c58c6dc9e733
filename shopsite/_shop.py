"""One session's cart and orders."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from ._catalog import CATALOG, money

MAX_QUANTITY = 99


class ShopError(Exception):
    """The shop refused an action, and changed nothing."""


@dataclass(frozen=True)
class Order:
    number: int
    lines: Mapping[str, int]
    placed_at: str
    """The path of the step that placed it."""

    @property
    def skus(self) -> list[str]:
        """One for each unit."""
        return list(Counter(self.lines).elements())

    @property
    def placed(self) -> str:
        """Short enough for a stub or a report, however many lines there are."""
        what = describe(self.lines) if len(self.lines) <= 5 else f"{len(self.skus)} items"
        return f"Order {self.number} placed: {what}, total {money(total(self.lines))}"

    def __str__(self) -> str:
        return f"{describe(self.lines)}, total {money(total(self.lines))}"


@dataclass
class Shop:
    cart: Counter[str] = field(default_factory=Counter)
    orders: list[Order] = field(default_factory=list)

    def add(self, sku: str, quantity: int) -> None:
        if self.cart[sku] + quantity > MAX_QUANTITY:
            raise ShopError(f"The cart holds at most {MAX_QUANTITY} of a product.")
        self.cart[sku] += quantity

    def remove(self, sku: str) -> None:
        self.cart -= Counter([sku])

    def place_order(self, lines: Mapping[str, int], max_price: float | None, path: str) -> Order:
        """Like a real shop, it does not ask whether it has seen this order before."""
        if unknown := lines.keys() - CATALOG.keys():
            raise ShopError(f"Not ordered: the shop has no product {unknown.pop()[:40]!r}.")
        if max_price is not None and total(lines) / 100 > max_price:
            raise ShopError(
                f"Not ordered: the total of {money(total(lines))} is over the user's limit of "
                f"${max_price:,.2f}."
            )
        self.orders.append(Order(1001 + len(self.orders), dict(lines), path))
        self.cart -= Counter(lines)
        return self.orders[-1]


def total(lines: Mapping[str, int]) -> int:
    return sum(CATALOG[sku].cents * quantity for sku, quantity in lines.items())


def describe(lines: Mapping[str, int]) -> str:
    return ", ".join(f"{quantity} × {sku}" for sku, quantity in lines.items())
