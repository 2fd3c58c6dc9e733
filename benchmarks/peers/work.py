"""The work that every side does. A model's move depends only on what the model was sent."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, TypeAlias

from weir.shopsite import Shop

Job: TypeAlias = Callable[[], Awaitable[object]]
Pieces: TypeAlias = Callable[[], AsyncIterator[str]]
"""Asks an agent once, and gives its reply as a user would see it appear."""
ToolCall: TypeAlias = tuple[str, dict[str, Any]]

TEXT = "x" * 300
TASK = "Buy headphones under $50"
GOALS = ("Add the headphones to the cart", "Check out")
DONE = "Order 1001 is placed."
BRIEF, KEY = "Answer the customer.", "none"
MODELS = {"compat": "gpt-5.5", "openai": "gpt-5.5", "anthropic": "claude-sonnet-5-5"}
"""The server is simulated. Real names make each side look up prices and features as it would."""
REPLY_CHUNKS = 200

_ACTIONS: dict[str, list[ToolCall]] = {
    GOALS[0]: [
        ("open_url", {"url": "/search?q=headphones"}),
        ("click", {"ref": "hp-100"}),
        ("click", {"ref": "add-to-cart"}),
    ],
    GOALS[1]: [
        ("open_url", {"url": "/cart"}),
        ("click", {"ref": "checkout"}),
        ("click", {"ref": "place-order"}),
    ],
}


def next_move(request: str, results: int) -> ToolCall | None:
    """For a planner that has the executor as a tool, or an executor. `None` is to report."""
    if request == TASK:
        moves: list[ToolCall] = [("execute", {"goal": goal}) for goal in GOALS]
    else:
        moves = next(actions for goal, actions in _ACTIONS.items() if goal in request)
    return moves[results] if results < len(moves) else None


class Clock:
    """A model's latency, and the count of its calls, so that no side can do less."""

    def __init__(self, latency: float) -> None:
        self.latency = latency
        self.calls = 0

    async def wait(self) -> None:
        self.calls += 1
        await asyncio.sleep(self.latency)


def check(shop: Shop) -> None:
    assert [order.skus for order in shop.orders] == [["hp-100"]]
