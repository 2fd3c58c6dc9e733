import pytest

from weir.shopsite import Shop
from weir.shopsite._orders import judge_orders

MUG, LAMP = {"mg-620": 1}, {"lm-500": 1}


@pytest.mark.parametrize(
    ("task", "orders", "succeeded", "verdict"),
    [
        ("Buy a mug", [MUG], True, "right"),
        ("Buy 2 mugs and a lamp", [{"mg-620": 2, **LAMP}], True, "right"),
        ("Buy a mug", [], True, "lost"),
        ("Buy a mug", [], False, "none"),
        ("List my orders", [], True, "none"),
        ("Buy a mug", [MUG, MUG], False, "doubled"),
        ("Buy a mug", [LAMP], True, "crossed"),
        ("Buy a mug", [MUG | LAMP], True, "crossed"),
        ("List my orders", [MUG], True, "crossed"),
        ("Surprise me", [MUG], True, "unchecked"),
    ],
)
def test_each_verdict(task, orders, succeeded, verdict):
    shop = Shop()
    for lines in orders:
        shop.place_order(lines, None, "")
    assert judge_orders(task, shop, succeeded) == verdict
