"""One session of a load test, on a bus in this process."""

from collections.abc import Awaitable, Callable
from typing import Any

import anyio

from weir.actors import as_text
from weir.bus import CapExceeded, Question, SchemaViolation, Turn, WeirError
from weir.bus._internal import answer
from weir.bus.errors import ConfigError, Waiting
from weir.shopsite import Shop

from .._app.target import Target
from .faults import Unreliable
from .tally import Tally
from .tasks import Message
from .visit import Decision, Rest, Visit, kind_of

_EVENT_BUFFER = 20_000
_APPROVER = "weir load"


class LocalVisit(Visit):
    def __init__(self, target: Target, tally: Tally) -> None:
        super().__init__(tally)
        if isinstance(target.simulation, Unreliable):
            target.simulation.injected = tally.faults
        self._target, self._session = target, target.session()
        self._events = self._session.events(buffer=_EVENT_BUFFER)

    async def hold(self, converse: Callable[[], Awaitable[Rest]]) -> Rest:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._read_events)  # as they come, like an app that streams its reply
            try:
                async with self._session as session:
                    self.shop = session.dep(Shop) if self._target.is_shop else None
                    rest = await converse()
                    if rest.kind == "waiting":
                        self._events.close()  # closing cancels what waits, which is no failure
            except WeirError as error:
                rest = _failure(error)
        return rest

    async def send(self, message: Message) -> Rest:
        actor, timeout = self._target.actor, self._target.timeout
        try:
            turn = self._session.start(actor, message.request, timeout=timeout, buffer=1)
        except (CapExceeded, SchemaViolation) as refusal:
            raise ConfigError(f"{message.source} is refused. {refusal}") from None
        return await self._rest_of(turn)

    async def decide(self, approval: Question, decision: Decision) -> Rest:
        turn = await answer(self._session, approval.id, decision, None, "", _APPROVER)
        return await self._rest_of(turn)

    async def _rest_of(self, turn: Turn[Any]) -> Rest:
        turn.events.close()
        try:
            reply = await turn.result()
        except Waiting as waiting:
            return Rest("waiting", str(waiting), self._session.questions)
        except WeirError as error:
            return _failure(error)
        return Rest(kind_of(reply), as_text(self._session.redact(reply)))

    async def _read_events(self) -> None:
        async for event in self._events:
            self.note(event)


def _failure(error: WeirError) -> Rest:
    if isinstance(error, ConfigError):
        raise error
    reason = getattr(error, "reason", None)
    return Rest(type(error).__name__ + (f" ({reason})" if reason else ""), str(error))
