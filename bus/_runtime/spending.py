"""A scope's budget, which all its sessions charge, in whatever process they run.

A reservation is charged in full before its work starts, and corrected when it settles. So a process
that dies leaves nothing to clean up: what it had reserved stays spent, until the period ends.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Self

import msgspec

from .._app.scopes import ScopeBudget
from ..errors import BudgetExceeded, ConfigError, JournalError
from .budget import Meters, Reservation
from .records import Address, Record

if TYPE_CHECKING:
    from .frame import Frame

NAME = "budget"
_MAX_OPEN, _MAX_SETTLED = 1_000, 100
_THREAD_WAIT_S = 60.0


class Charged(msgspec.Struct, array_like=True):
    period: float
    amounts: dict[str, float]


class Spending(Record):
    """A scope's spending in the current period.

    `open` and `settled` have the latest charges by id, so that a resumed handler which reserves
    again is not charged twice.
    """

    period: float = 0
    spent: dict[str, float] = msgspec.field(default_factory=dict)
    limits: dict[str, float] = msgspec.field(default_factory=dict)
    open: dict[str, Charged] = msgspec.field(default_factory=dict)
    settled: dict[str, Charged] = msgspec.field(default_factory=dict)

    @classmethod
    def current(cls, stored: Self | None, budget: ScopeBudget) -> Self:
        """Move the record on to the current period, if that is later than its own.

        It never moves back, so that a server whose clock is behind cannot reset the spending.
        """
        record = stored or cls()
        if (period := budget.period_at(time.time())) > record.period:
            record.period, record.spent = period, {}
        return record

    def limits_under(self, budget: ScopeBudget) -> dict[str, float]:
        return {meter: self.limits.get(meter, limit) for meter, limit in budget.limits.items()}

    def add(self, meter: str, amount: float) -> None:
        self.spent[meter] = max(round(self.spent.get(meter, 0) + amount, 12), 0)


class _Charge:
    """One reservation's part in one scope's record. With an `id`, it is made at most once."""

    def __init__(self, frame: Frame, name: str, budget: ScopeBudget, id: str) -> None:
        self._session, self._at = frame.session, Address(frame.scope(name), NAME)
        self._budget, self._id = budget, id
        self._meters = Meters(name, dict(budget.limits), f" for this {budget.per}")
        self._charged: Charged | None = None
        self.made: asyncio.Future[None] | None = None

    def own(self, amounts: Mapping[str, float | None]) -> dict[str, float]:
        """The amounts that are on the meters of this scope's budget."""
        for meter in (meter for meter, amount in amounts.items() if amount is None):
            self._meters.check(meter, None)
        return {m: n for m, n in amounts.items() if n is not None and m in self._budget.limits}

    def make(self, amounts: Mapping[str, float]) -> None:
        def change(stored: Spending | None) -> Spending:
            record = Spending.current(stored, self._budget)
            if not (charged := self._take_earlier(record)):
                self._meters.restore(record.limits_under(self._budget), record.spent)
                for meter, amount in amounts.items():
                    self._meters.check(meter, amount)
                for meter, amount in amounts.items():
                    record.add(meter, amount)
            self._charged = charged or Charged(record.period, dict(amounts))
            self._remember(record.open, self._charged, _MAX_OPEN)
            return record

        self.made = self._session.change_record(self._at, Spending, change)

    def correct(self, actual: Mapping[str, float] | None) -> None:
        """Replace the charge with what the work really took. `None` means that it never began."""
        made = self.made

        def change(stored: Spending | None) -> Spending | None:
            lost = made and made.done() and isinstance(made.exception(), JournalError)
            if lost or (made and not self._charged):
                return stored
            record, used = Spending.current(stored, self._budget), dict(actual or {})
            before = self._take_earlier(record) or self._charged or Charged(record.period, {})
            for meter in before.amounts.keys() | used.keys():
                more = used.get(meter, 0) - before.amounts.get(meter, 0)
                record.add(meter, more if before.period == record.period else max(more, 0))
            if actual is not None:
                self._remember(record.settled, Charged(before.period, used), _MAX_SETTLED)
            return record

        if self._id or not self._charged or actual != self._charged.amounts:
            self._session.change_record(self._at, Spending, change)

    def _take_earlier(self, record: Spending) -> Charged | None:
        return record.open.pop(self._id, None) or record.settled.pop(self._id, None)

    def _remember(self, latest: dict[str, Charged], charged: Charged, most: int) -> None:
        if self._id:
            latest[self._id] = charged
            if len(latest) > most:
                del latest[next(iter(latest))]


class ScopedReservation(Reservation):
    """A reservation that scopes' budgets must grant too. With a journal it needs `async with`."""

    def __init__(
        self,
        frame: Frame,
        amounts: Mapping[str, float | None],
        counts: Callable[[], bool] | None,
        on_refusal: Callable[[BudgetExceeded], None] | None,
        id: str,
    ) -> None:
        self._frame, self._on_refusal, self._id = frame, on_refusal, id
        self._loop = frame.session.loop
        self._charges: dict[str, _Charge] = {}
        self._find_charges(amounts)
        wanted = [(charge, charge.own(amounts)) for charge in self._charges.values()]
        super().__init__(frame.meters, amounts, counts)

        def make() -> None:
            for charge, own in wanted:
                charge.make(own)

        async def make_and_wait() -> None:
            make()
            await self._granted()

        # A synchronous tool runs in a thread, where it can block until the charge is made.
        if wanted and self._in_thread:
            asyncio.run_coroutine_threadsafe(make_and_wait(), self._loop).result(_THREAD_WAIT_S)
        else:
            make()
            if not self._awaited:
                self._raise_if_refused()

    def settle(self, **actual: float) -> None:
        self._find_charges(actual)
        super().settle(**actual)

    def __enter__(self) -> Self:
        if self._charges and self._frame.recorder.durable and not self._in_thread:
            self._release(False)
            raise ConfigError(
                f"The budget of the {' and the '.join(self._charges)} is kept in the journal, "
                "which a plain `with` cannot wait for. Write `async with ctx.reserve(...)`."
            )
        return self

    async def __aenter__(self) -> Self:
        try:
            await self._granted()
        except BudgetExceeded as refusal:
            if self._on_refusal:
                self._on_refusal(refusal)
            raise
        return self

    def __exit__(self, *exc_info: object) -> None:
        if self._in_thread:
            self._loop.call_soon_threadsafe(self.__exit__)
        else:
            super().__exit__()

    def _release(self, spent: bool) -> None:
        super()._release(spent)
        if not spent and self._id and self._frame.recorder.suspended:
            return  # its handler finds the charge again when the turn goes on
        for charge in self._charges.values():
            charge.correct(charge.own(self._actual) if spent else None)

    @property
    def _in_thread(self) -> bool:
        return asyncio._get_running_loop() is not self._loop

    @property
    def _awaited(self) -> list[asyncio.Future[None]]:
        return [c.made for c in self._charges.values() if c.made and not c.made.done()]

    def _find_charges(self, amounts: Mapping[str, object]) -> None:
        for name, budget in self._frame.session.bus.topology.scope_budgets.items():
            if name not in self._charges and budget.limits.keys() & amounts.keys():
                self._charges[name] = _Charge(self._frame, name, budget, self._id)

    async def _granted(self) -> None:
        try:
            if awaited := self._awaited:
                await asyncio.wait(awaited)
        except BaseException:
            self._release(False)
            raise
        self._raise_if_refused()

    def _raise_if_refused(self) -> None:
        for charge in self._charges.values():
            if error := charge.made and charge.made.exception():
                self._release(False)
                raise error


def reserve(
    frame: Frame,
    amounts: Mapping[str, float | None],
    counts: Callable[[], bool] | None = None,
    on_refusal: Callable[[BudgetExceeded], None] | None = None,
    id: str = "",
) -> Reservation:
    """Make a reservation. `id` is the same whenever a resumed handler asks for it again."""
    try:
        if frame.session.bus.topology.scope_budgets:
            return ScopedReservation(frame, amounts, counts, on_refusal, id)
        return Reservation(frame.meters, amounts, counts)
    except BudgetExceeded as refusal:
        if on_refusal:
            on_refusal(refusal)
        raise
