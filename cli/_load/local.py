"""One session of a load test, on a bus in this process."""

import anyio

from weir.actors import as_text, succeeded
from weir.actors.patterns import Outcome
from weir.bus import CapExceeded, SchemaViolation, Session, WeirError
from weir.bus.errors import ConfigError, Overloaded, Waiting
from weir.bus.events import DeadLetter
from weir.shopsite import Shop

from .._target import Target
from .faults import Unreliable
from .tally import Tally
from .tasks import Task

_EVENT_BUFFER = 20_000


class Local:
    def __init__(self, target: Target) -> None:
        self._target = target

    async def play(self, task: Task, due: float, tally: Tally) -> None:
        if isinstance(model := self._target.simulation, Unreliable):
            model.injected = tally.faults
        try:
            session = self._target.session()
        except Overloaded as error:
            tally.shed_session(str(error))
            return
        tally.open_session()
        events, shop = session.events(buffer=_EVENT_BUFFER), None
        try:
            async with session:
                shop = session.dep(Shop) if self._target.is_shop else None
                try:
                    reply = await self._ask(session, task)
                except Waiting:
                    events.close()  # closing cancels what waits, which is no failure of the app's
                    raise
                seconds = anyio.current_time() - due
            kind, text = kind_of(reply), as_text(session.redact(reply))
        except ConfigError:
            raise
        except WeirError as error:
            reason = getattr(error, "reason", None)
            kind, text = type(error).__name__ + (f" ({reason})" if reason else ""), str(error)
            kind, seconds = (
                "waiting" if type(error) is Waiting else kind,
                anyio.current_time() - due,
            )
        async for event in events:  # only now, so that reading them adds nothing to the latency
            tally.add(event)
            if isinstance(event, DeadLetter) and kind == "done":
                kind, text = "dead_letter", event.reason
        tally.end_session(kind, text, seconds)
        if shop:
            tally.judge(task.text, shop, kind)

    async def _ask(self, session: Session, task: Task) -> object:
        target = self._target
        try:
            turn = session.start(target.actor, task.request, timeout=target.timeout, buffer=1)
        except (CapExceeded, SchemaViolation) as refusal:
            raise ConfigError(f"{task.source} is refused. {refusal}") from None
        turn.events.close()
        return await turn.result()


def kind_of(reply: object) -> str:
    if isinstance(reply, Outcome):
        return reply.status
    return "done" if succeeded(reply) else "gave_up"
