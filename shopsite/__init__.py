"""A demo shop, an app for it in each pattern, and a simulated model that can shop there."""

from ._apps import PATTERNS, shop_bus
from ._orders import VARIED_TASKS, judge_orders
from ._shop import Shop
from ._shop_file import FiledShop
from ._sim import simulated_model, simulated_shopper
from ._trials import BASELINE, TRIALS, run_trial

__all__ = [
    "BASELINE",
    "PATTERNS",
    "TRIALS",
    "VARIED_TASKS",
    "FiledShop",
    "Shop",
    "judge_orders",
    "run_trial",
    "shop_bus",
    "simulated_model",
    "simulated_shopper",
]
