"""A demo shop, an app for it in each pattern, and a simulated model that can shop there."""

from ._apps import PATTERNS, shop_bus
from ._shop import Shop
from ._sim import simulated_model
from ._trials import BASELINE, TRIALS, run_trial

__all__ = ["BASELINE", "PATTERNS", "TRIALS", "Shop", "run_trial", "shop_bus", "simulated_model"]
