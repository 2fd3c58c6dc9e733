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
    """An order that the demo shop has taken."""

    number: int
    """Its number, counted from 1001 in each shop."""
    lines: Mapping[str, int]
    """The quantity of each product, by SKU."""
    placed_at: str
    """The path of the step that placed it."""
    key: str = ""
    """The buyer's own reference, such as the idempotency key of that step."""

    @property
    def skus(self) -> list[str]:
        """The SKUs that were ordered, each repeated once for every unit."""
        return list(Counter(self.lines).elements())

    @property
    def placed(self) -> str:
        """A one-line confirmation, which stays short however many products were ordered."""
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
    """The port of its website, or 0 until it has been served."""


class Shop:
    """One customer's cart and orders in the demo shop. `session.dep(Shop)` gives a session's."""

    def __init__(self) -> None:
        self._account = Account()

    @property
    def cart(self) -> Counter[str]:
        """A copy of the cart, with the quantity of each SKU."""
        return Counter(self._read().cart)

    @property
    def orders(self) -> list[Order]:
        """The orders so far, oldest first."""
        return list(self._read().orders)

    def has_applied(self, key: str) -> bool:
        """Whether a change with this idempotency key has been made to the cart."""
        return key in self._read().applied

    def order_with(self, key: str) -> Order | None:
        """The first order that was placed with this key, or `None` if there is none."""
        return next((order for order in self.orders if order.key == key), None)

    def add(self, sku: str, quantity: int, key: str = "") -> None:
        """Change the quantity of a product in the cart. It raises an error above 99 units.

        Args:
            sku: The product.
            quantity: How many to add. A negative number takes some out.
            key: An idempotency key. A second change with the same key does nothing, unless the key
                is empty.
        """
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
        """Place an order, and take its products out of the cart.

        Like many real shops, it does not check for duplicates, so a second call orders again. An
        unknown product, or a total over `max_price`, raises an error and orders nothing.

        Args:
            lines: The quantity of each product, by SKU.
            max_price: The highest total to accept, in dollars, or `None` for no limit.
            path: The path of the step that places it.
            key: The buyer's own reference, by which `order_with` finds the order.
        """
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
