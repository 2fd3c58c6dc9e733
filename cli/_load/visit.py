"""One session as its user meets it, whether the app is in this process or on a server."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import anyio

from weir.actors import succeeded
from weir.actors.events import PartialReply, Token
from weir.actors.patterns import Outcome
from weir.bus import Question
from weir.bus.events import DeadLetter, Event
from weir.shopsite import Shop

from .tally import Tally
from .tasks import Message

Decision: TypeAlias = Literal["approve", "deny"]


@dataclass(frozen=True)
class Rest:
    """A session's state when it stops working. `kind` is "done", "waiting" or a kind of failure."""

    kind: str
    text: str
    questions: Sequence[Question] = ()


class Visit(ABC):
    def __init__(self, tally: Tally) -> None:
        self.tally = tally
        self.shop: Shop | None = None
        self.dead_letter: DeadLetter | None = None
        self.shown_at: float | None = None
        """When the user first saw a piece of a reply, since this was last cleared."""

    @abstractmethod
    async def hold(self, converse: Callable[[], Awaitable[Rest]]) -> Rest:
        """Keep the session open while the user converses."""

    @abstractmethod
    async def send(self, message: Message) -> Rest: ...

    @abstractmethod
    async def decide(self, approval: Question, decision: Decision) -> Rest: ...

    def note(self, event: Event) -> None:
        if isinstance(event, Token | PartialReply):
            if self.shown_at is None and (isinstance(event, PartialReply) or event.to_user):
                self.shown_at = anyio.current_time()
        elif isinstance(event, DeadLetter):
            self.dead_letter = self.dead_letter or event
        elif not event.replayed:  # it was counted when it first happened
            self.tally.add(event)


def kind_of(reply: object) -> str:
    if isinstance(reply, Outcome):
        return reply.status
    return "done" if succeeded(reply) else "gave_up"
