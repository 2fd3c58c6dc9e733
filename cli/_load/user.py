"""A user of the app, who sends each turn of a task, thinks in between, and answers approvals."""

from collections.abc import Callable
from random import Random

import anyio

from weir.bus.errors import Overloaded

from .orders import Receipts
from .plan import LoadPlan
from .tally import Tally
from .tasks import Message, Task
from .visit import Rest, Visit

_MAX_APPROVALS = 100
_REFUSALS = ("gave_up", "Denied")


class Users:
    def __init__(self, visit: Callable[[Tally], Visit], plan: LoadPlan, generator: int) -> None:
        self.rule = plan.users.approvals
        self._visit, self._think, self._jitter = visit, plan.users.think, plan.options.jitter
        self._random = Random(plan.options.seed + generator)

    def pause(self) -> float:
        return self._think * (1 + self._jitter * self._random.uniform(-1, 1))

    async def play(self, task: Task, due: float, tally: Tally) -> None:
        try:
            visit = self._visit(tally)
        except Overloaded as error:
            tally.shed_session(str(error))
            return
        tally.open_session()
        user = _User(self, visit, task, due)
        rest = await visit.hold(user.converse)
        if visit.dead_letter and rest.kind == "done":
            rest = Rest("dead_letter", visit.dead_letter.reason)
        if rest.kind == "shed":
            tally.open -= 1
            tally.shed_session(rest.text)
        else:
            tally.end_session(rest.kind, rest.text, user.waited_s)
            tally.orders.update(user.receipts.verdicts(visit.shop))


class _User:
    """`waited_s` is the time spent waiting for the app, and so leaves out all thinking."""

    def __init__(self, users: Users, visit: Visit, task: Task, due: float) -> None:
        self.waited_s, self.receipts = 0.0, Receipts()
        self._users, self._visit, self._task = users, visit, task
        self._waiting_since = due

    async def converse(self) -> Rest:
        rest = await self._take_turn(self._task[0])
        for message in self._task[1:]:
            if rest.kind != "done":
                break
            await self._think()
            rest = await self._take_turn(message)
        return rest

    async def _take_turn(self, message: Message) -> Rest:
        visit, tally, rule = self._visit, self._visit.tally, self._users.rule
        before, sent_at, denied = self.waited_s, self._waiting_since, False
        self.receipts.begin_turn(message.text, visit.shop)
        visit.shown_at = None
        rest = self._waited_for(await visit.send(message))
        shown_at, rested_at = visit.shown_at, anyio.current_time()
        for _ in range(_MAX_APPROVALS):
            approval = next((each for each in rest.questions if each.kind == "approval"), None)
            if not (rule and approval):
                break
            await self._think()
            tally.approvals[rule] += 1
            denied = rule == "deny"
            rest = self._waited_for(await visit.decide(approval, rule))
        self.receipts.end_turn(rest.kind, denied)
        if denied and rest.kind in _REFUSALS:  # the app obeyed the denial, so it is a success
            rest = Rest("done", rest.text)
        if rest.kind == "done":
            tally.turns.add(self.waited_s - before)
            tally.first_token.add((shown_at or rested_at) - sent_at)
            tally.streamed_turns += visit.shown_at is not None
        return rest

    def _waited_for(self, rest: Rest) -> Rest:
        self.waited_s += anyio.current_time() - self._waiting_since
        return rest

    async def _think(self) -> None:
        """Pause.

        The next wait counts from the pause's planned end, so that it includes any loop lag.
        """
        self._waiting_since = anyio.current_time() + self._users.pause()
        await anyio.sleep_until(self._waiting_since)
