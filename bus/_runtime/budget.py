"""Named meters. The bus counts them, and does not know what they measure."""

from collections.abc import Callable, Mapping, Sequence
from typing import Self

from .._app.checks import require_amount
from ..errors import BudgetExceeded, ConfigError

# Allows for floating-point error, so that three calls at $0.10 fit a budget of $0.30.
_ROUNDING = 1e-9


class Meters:
    """The budget and the spending of one turn, one session or one scope."""

    __slots__ = ("held", "limits", "owner", "period", "spent")

    def __init__(self, owner: str, limits: dict[str, float], period: str = "") -> None:
        self.owner, self.period = owner, period
        self.limits = limits
        self.spent: dict[str, float] = {}
        self.held: dict[str, float] = {}

    def restore(self, limits: dict[str, float], spent: dict[str, float]) -> None:
        self.limits, self.spent = limits, spent

    def check(self, meter: str, amount: float | None) -> None:
        if (limit := self.limits.get(meter)) is None:
            return
        if amount is None:
            raise ConfigError(
                f"The {self.owner} has a budget of {meter}, but the {meter} that this work "
                "takes are unknown. Give its price, or remove that budget."
            )
        used = self.spent.get(meter, 0) + self.held.get(meter, 0)
        if used + amount > limit + _ROUNDING:
            raise BudgetExceeded(
                f"The {self.owner}'s budget is {limit:,.10g} {meter}{self.period}: {used:,.10g} "
                f"are spent or reserved, and {amount:,.10g} more are needed. "
                "Raise the budget or do less.",
                meter,
            )


class Reservation:
    """Budget that `ctx.reserve` holds for one piece of work, as a context manager.

    When the block ends, all that was held counts as spent, unless `settle` has corrected it.
    """

    def __init__(
        self,
        budgets: Sequence[Meters],
        amounts: Mapping[str, float | None],
        counts: Callable[[], bool] | None = None,
    ) -> None:
        for meter, amount in amounts.items():
            if amount is not None:
                require_amount(meter, amount, zero=True)
            for budget in budgets:
                if budget.limits:
                    budget.check(meter, amount)
        self._budgets = budgets
        self._counts = counts
        self._held = {meter: n for meter, n in amounts.items() if n is not None}
        self._actual = dict(self._held)
        for budget in budgets:
            _add(budget.held, self._held, 1)

    def settle(self, **actual: float) -> None:
        """Say what the work really took on each meter, in place of what was held."""
        for meter, amount in actual.items():
            require_amount(meter, amount, zero=True)
        self._actual.update(actual)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._release(self._counts is None or self._counts())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self.__exit__()

    def _release(self, spent: bool) -> None:
        for budget in self._budgets:
            _add(budget.held, self._held, -1)
            _add(budget.spent, self._actual if spent else {}, 1)


def _add(totals: dict[str, float], amounts: Mapping[str, float], sign: int) -> None:
    for meter, amount in amounts.items():
        totals[meter] = totals.get(meter, 0) + sign * amount
