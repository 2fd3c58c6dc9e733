"""Replaying calls to shared actors, whose state and mailboxes are no part of the session."""

import asyncio
from typing import Any

from .._app.actor import Handler
from .._runtime.call import ActorCall
from .._runtime.frame import Frame
from .format import Ended, Sent
from .replayer import Replayer


def is_opaque(call: ActorCall) -> bool:
    """Whether it calls a shared stateful actor, whose reply is replayed from the record."""
    return call.stateful and call.actor.shared


class SharedCalls:
    """Keeps replayed calls out of shared mailboxes, where they could wait on other sessions."""

    def __init__(self, replayer: Replayer) -> None:
        self._replayer = replayer
        # The replayed calls that skipped their mailbox. A call gets an event when it begins to join
        # it after all, and the event is set once it has.
        self._unqueued: dict[ActorCall, asyncio.Event | None] = {}

    def note(self, call: ActorCall, sent: Sent | None, ended: Ended | None) -> None:
        frame = call.frame
        if is_opaque(call):
            frame.within = frame.within or "step"
        if call.actor.shared and sent:
            began = not (call.stateful or frame.inner) and self._replayer.has_below(frame.path)
            if ended or began:
                self._unqueued[call] = None

    def queues(self, call: ActorCall) -> bool:
        return self._unqueued.get(call, True) is not None

    async def rejoin(self, frame: Frame) -> None:
        """Before live work, have each replayed call above this frame take its mailbox slot."""
        above = dict.fromkeys(each.call for each in frame.lineage()) if self._unqueued else {}
        for call in reversed(above):
            if call and (joining := self._unqueued.get(call)):
                await joining.wait()
            elif call and call in self._unqueued:
                self._unqueued[call] = joining = asyncio.Event()
                try:
                    await call.join_mailbox()
                finally:
                    joining.set()

    def recorded_handler(self, call: ActorCall) -> Handler[Any, Any] | None:
        if not (is_opaque(call) and (ended := self._replayer.find(Ended, call.frame.path))):
            return None

        async def recall(request: object, ctx: object) -> Any:
            call.frame.note_irreversible(ended.irreversible)
            call.influence(ended.influences)
            if ended.failure:
                raise ended.failure.rebuild()
            return None if call.detached else call.route.reply.schema._decode(ended.result)

        return recall
