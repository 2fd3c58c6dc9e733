"""The one budget of a comparison, which its runs and its judges all draw on."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass
class Spending:
    model_calls: int = 0
    tokens: int = 0
    dollars: float | None = 0.0
    """`None` once any tokens have been used at an unknown price."""

    def add(self, other: "Spending") -> None:
        self.model_calls += other.model_calls
        self.tokens += other.tokens
        if self.dollars is not None:
            self.dollars = None if other.dollars is None else self.dollars + other.dollars


@dataclass
class Purse:
    """What is left of the budget. Runs go one at a time, so each can be given all of it."""

    limits: Mapping[str, float]
    spent: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    exhausted: str = ""
    """Why the comparison has stopped, once a call has been refused for lack of budget."""

    def left(self) -> dict[str, float]:
        return {meter: max(limit - self.spent[meter], 0) for meter, limit in self.limits.items()}

    def charge(self, amounts: Mapping[str, float], sign: int = 1) -> None:
        for meter, amount in amounts.items():
            self.spent[meter] += sign * amount

    def run_out(self, meter: str) -> str:
        self.exhausted = (
            f"The budget of {self.limits[meter]:,.10g} {meter}, which is for the whole "
            "comparison, has run out. Raise --budget, or compare less."
        )
        return self.exhausted
