"""What a session should have ordered, for checking many sessions at once."""

from typing import Literal

from ._catalog import CATALOG, search
from ._shop import Shop
from ._sim.tasks import understand

VARIED_TASKS = tuple(f"Buy {sku}" for sku in CATALOG)
"""A task for each product, so that an order placed in the wrong session can be detected."""

OrderVerdict = Literal["right", "none", "lost", "doubled", "crossed", "unchecked"]


def judge_orders(task: str, shop: Shop, succeeded: bool) -> OrderVerdict:
    """Compare a session's orders with its task.

    `lost` is a purchase that was reported but not ordered, and `doubled` is more than one order.
    `crossed` is an order for anything but what this session asked for. `unchecked` is one order for
    a task that the simulated shopper does not understand.
    """
    if len(shop.orders) > 1:
        return "doubled"
    understood = understand(task)
    buying = understood is not None and understood.kind == "buy"
    if not shop.orders:
        return "lost" if buying and succeeded else "none"
    if understood is None:
        return "unchecked"
    left = dict(shop.orders[0].lines)
    for want in understood.wants if buying else ():
        matches = sorted(search(want.query), key=lambda product: product.cents)
        sku = next((p.sku for p in matches if left.get(p.sku, 0) >= want.quantity), None)
        if sku is None:
            return "crossed"
        left[sku] -= want.quantity
    return "crossed" if any(left.values()) else "right"
