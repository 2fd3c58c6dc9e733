"""The runtime's only kind of queue. It orders turns, guards state and bounds pools.

A mailbox hands out slots. A message's ticket waits for one, and holds it while the handler runs.
The handler runs in the sender's own task, so cancellation and the current span reach it directly.
"""

import asyncio
from collections import OrderedDict
from collections.abc import Sequence

from ..errors import CallCycle, Overloaded


class Ticket:
    """A place in a mailbox: first outside a full queue, then `admitted`, then `granted` a slot."""

    def __init__(self, mailbox: "Mailbox", session: object, detached: bool) -> None:
        self.mailbox = mailbox
        self.session = session
        self.detached = detached
        self.admitted = False
        self.granted = False
        self.changed: asyncio.Event | None = None
        self.sender_holds: Sequence[Ticket] = ()
        # The tickets that calls made by this ticket's handler are waiting on.
        self.waits: set[Ticket] = set()

    @property
    def blocks_sender(self) -> bool:
        return not (self.admitted if self.detached else self.granted)

    async def release_sender(self, held: Sequence["Ticket"]) -> None:
        """Wait until the sender can go on, or raise `CallCycle` if it never could.

        An ask needs a slot, and a told message only a place in the queue. `held` has the tickets
        that the sender and its callers hold.
        """
        if not self.blocks_sender:
            return
        self.sender_holds = held
        for ticket in held:
            ticket.waits.add(self)
        try:
            if held and (cycle := _cycle_through(self.mailbox)):
                raise CallCycle(
                    f"This wait could never end: {' → '.join(cycle)}, and each waits for the "
                    "next. Reply first, add workers, or send without waiting (tell, session.start)."
                )
            while self.blocks_sender:
                await self._change()
        finally:
            for ticket in held:
                ticket.waits.discard(self)
            self.sender_holds = ()

    async def slot(self) -> None:
        while not self.granted:
            await self._change()

    async def _change(self) -> None:
        self.changed = asyncio.Event()
        await self.changed.wait()

    def wake(self) -> None:
        if self.changed:
            self.changed.set()


class Mailbox:
    """First in, first out within a session, and round robin between sessions."""

    def __init__(self, name: str, workers: int, size: int, remedy_when_full: str | None) -> None:
        self.name = name
        self.holders: set[Ticket] = set()
        self._workers = workers
        self._size = size
        self._remedy_when_full = remedy_when_full  # None makes senders wait
        self._queued = 0
        self._lanes: OrderedDict[object, OrderedDict[Ticket, None]] = OrderedDict()
        self._outside: OrderedDict[Ticket, None] = OrderedDict()

    def post(self, session: object, *, detached: bool = False) -> Ticket:
        """Take a place at once, so that messages keep the order in which they were sent."""
        ticket = Ticket(self, session, detached)
        if len(self.holders) < self._workers:
            self._grant(ticket)
            return ticket
        if self._queued < self._size:
            self._admit(ticket)
        elif self._remedy_when_full:
            raise Overloaded(
                f"{self.name} is busy, and its queue of {self._size} is full. "
                f"{self._remedy_when_full}"
            )
        else:
            self._outside[ticket] = None
        # A ticket outside a full queue also joins its session's lane, or one session that floods
        # the queue would starve the rest.
        self._lanes.setdefault(session, OrderedDict())[ticket] = None
        return ticket

    def leave(self, ticket: Ticket) -> None:
        if ticket.granted:
            self.holders.remove(ticket)
            if self._lanes:
                session, lane = next(iter(self._lanes.items()))
                self._lanes.move_to_end(session)
                successor = next(iter(lane))
                self._dequeue(successor)
                self._grant(successor)
        else:
            self._dequeue(ticket)

    def _grant(self, ticket: Ticket) -> None:
        ticket.admitted = ticket.granted = True
        self.holders.add(ticket)
        ticket.wake()

    def _admit(self, ticket: Ticket) -> None:
        ticket.admitted = True
        self._queued += 1
        ticket.wake()

    def _dequeue(self, ticket: Ticket) -> None:
        lane = self._lanes[ticket.session]
        del lane[ticket]
        if not lane:
            del self._lanes[ticket.session]
        if not ticket.admitted:
            del self._outside[ticket]
            return
        self._queued -= 1
        if self._outside:
            self._admit(self._outside.popitem(last=False)[0])


def _cycle_through(start: Mailbox) -> list[str]:
    """Name the cycle, if no slot of `start` can ever come free.

    A slot comes free when all that its holder waits for does, and any one free slot will do.
    """
    stuck: set[Mailbox] = set()
    seen, pending = {start}, [start]
    while pending:
        mailbox = pending.pop()
        if all(holder.waits for holder in mailbox.holders):
            stuck.add(mailbox)
            found = {wait.mailbox for holder in mailbox.holders for wait in holder.waits} - seen
            seen |= found
            pending += found

    def stuck_wait(holder: Ticket) -> Ticket | None:
        return next((w for w in holder.waits if w.blocks_sender and w.mailbox in stuck), None)

    while free := {mailbox for mailbox in stuck if not all(map(stuck_wait, mailbox.holders))}:
        stuck -= free
    if start not in stuck:
        return []
    walk = [start]
    while walk.count(walk[-1]) < 2:
        holder = next(iter(walk[-1].holders))
        wait = stuck_wait(holder)
        assert wait
        between = wait.sender_holds[wait.sender_holds.index(holder) + 1 :]
        walk += (ticket.mailbox for ticket in (*between, wait))
    return [mailbox.name for mailbox in walk]
