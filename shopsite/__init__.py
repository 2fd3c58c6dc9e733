"""A demo shop, an app for it in each pattern, and a simulated model that can shop there."""

from ._apps import shop_bus
from ._shop import Order, Shop
from ._sim import simulated_model

__all__ = ["Order", "Shop", "shop_bus", "simulated_model"]
