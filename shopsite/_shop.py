"""One session's cart and orders."""

from collections import Counter
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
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
    key: str = ""
    """The buyer's own reference."""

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
class Account:
    cart: dict[str, int] = field(default_factory=dict)
    orders: list[Order] = field(default_factory=list)
    applied: set[str] = field(default_factory=set)
    """The keys of the changes made to the cart, so that a repeat changes nothing."""
    port: int = 0
    """Where its website is served, once it has been."""


class Shop:
    """One customer's account. `session.dep(Shop)` gives a session's."""

    def __init__(self) -> None:
        self._account = Account()

    @property
    def cart(self) -> Counter[str]:
        return Counter(self._read().cart)

    @property
    def orders(self) -> list[Order]:
        return list(self._read().orders)

    def has_applied(self, key: str) -> bool:
        return key in self._read().applied

    def order_with(self, key: str) -> Order | None:
        return next((order for order in self.orders if order.key == key), None)

    def add(self, sku: str, quantity: int, key: str = "") -> None:
        """A negative `quantity` takes some out."""
        with self._changing() as account:
            if key in account.applied:
                return
            if account.cart.get(sku, 0) + quantity > MAX_QUANTITY:
                raise ShopError(f"The cart holds at most {MAX_QUANTITY} of a product.")
            account.cart = dict(Counter(account.cart) + Counter({sku: quantity}))
            account.applied |= {key} if key else set()

    def place_order(
        self, lines: Mapping[str, int], max_price: float | None, path: str, key: str = ""
    ) -> Order:
        """Like a real shop, it does not ask whether it has seen this order or its key before."""
        if unknown := lines.keys() - CATALOG.keys():
            raise ShopError(f"Not ordered: the shop has no product {unknown.pop()[:40]!r}.")
        if max_price is not None and total(lines) / 100 > max_price:
            raise ShopError(
                f"Not ordered: the total of {money(total(lines))} is over the user's limit of "
                f"${max_price:,.2f}."
            )
        with self._changing() as account:
            account.orders.append(Order(1001 + len(account.orders), dict(lines), path, key))
            account.cart = dict(Counter(account.cart) - Counter(lines))
        return account.orders[-1]

    def _read(self) -> Account:
        return self._account

    def _changing(self) -> AbstractContextManager[Account]:
        return nullcontext(self._account)


def to_approve(lines: Mapping[str, int] | None, over: float | None) -> str | None:
    """What a person is shown of an order that costs more than `over` dollars."""
    if not lines or over is None or lines.keys() - CATALOG.keys() or total(lines) / 100 <= over:
        return None
    return f"Order {describe(lines)}, total {money(total(lines))}"


def total(lines: Mapping[str, int]) -> int:
    return sum(CATALOG[sku].cents * quantity for sku, quantity in lines.items())


def describe(lines: Mapping[str, int]) -> str:
    return ", ".join(f"{quantity} × {sku}" for sku, quantity in lines.items())
