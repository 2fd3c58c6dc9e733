"""Whether each turn of a session at the shop ordered what it asked for."""

from collections.abc import Iterator
from dataclasses import dataclass

from weir.shopsite import Shop
from weir.shopsite._orders import judge_orders
from weir.shopsite._shop import Order
from weir.shopsite._sim.tasks import understand


@dataclass
class _Turn:
    text: str
    orders_before: int
    claimed: bool = False
    denied: bool = False


class _Placed(Shop):
    """The orders of one turn."""

    def __init__(self, orders: list[Order]) -> None:
        self._orders = orders

    @property
    def orders(self) -> list[Order]:
        return self._orders


class Receipts:
    def __init__(self) -> None:
        self._turns: list[_Turn] = []

    def begin_turn(self, text: str, shop: Shop | None) -> None:
        if self._turns and (task := understand(text)) and task.kind == "pick":
            text = ""  # what "the second one" is depends on the reply before it
        self._turns.append(_Turn(text, len(shop.orders) if shop and self._turns else 0))

    def end_turn(self, kind: str, denied: bool) -> None:
        turn = self._turns[-1]
        turn.claimed, turn.denied = kind in ("done", "failed_verification"), denied

    def verdicts(self, shop: Shop | None) -> Iterator[str]:
        """Judge each turn's orders. Call it once the session has closed, so late orders count."""
        if shop is None:
            return
        orders = shop.orders
        for turn in reversed(self._turns):
            orders, placed = orders[: turn.orders_before], orders[turn.orders_before :]
            if turn.denied:
                yield "crossed" if placed else "none"
            else:
                yield judge_orders(turn.text, _Placed(placed), turn.claimed)
