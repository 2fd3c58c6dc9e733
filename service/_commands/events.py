"""A session's events, which its runner keeps in batches, and a stream reads as they appear."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Iterator
from itertools import groupby
from typing import Any

from anyio.lowlevel import checkpoint
from msgspec.structs import replace

from weir.bus.events import Event

from .records import BATCH, State, events_note
from .snapshot import Snapshot

Plain = dict[str, Any]
Item = tuple[int, Plain | State | None]
"""An id, with its event or the final state. `None` means that the reader has caught up."""

_BATCHES_PER_READ = 16
_PIECES = {"Token": "to_user", "PartialReply": "type"}
"""The events that carry a piece of a text, each with the field on which pieces must agree."""


def joined(events: Iterable[Event]) -> Iterator[Event]:
    """Merge consecutive pieces of the same text into one event."""
    for text, run in groupby(events, _text_of):
        first, *rest = pieces = list[Any](run)
        if text and rest:
            yield replace(first, text="".join(piece.text for piece in pieces))
        else:
            yield from pieces


def _text_of(event: Event) -> tuple[object, ...] | None:
    """A key that the pieces of one text share, or `None` for any other event.

    The module is checked because an app can have an event of its own with the same name.
    """
    kind = type(event)
    if (field := _PIECES.get(kind.__name__)) and kind.__module__ == "weir.actors.events":
        return kind, event.actor, event.path, getattr(event, field)
    return None


async def follow(
    snapshots: AsyncIterator[Snapshot],
    after: int,
    show_event: Callable[[Plain], Plain | None],
    show_state: Callable[[State], State],
) -> AsyncGenerator[list[Item], None]:
    """Yield a session's events after the id `after`, in batches, until the session is at rest."""
    unread = max(after // BATCH, 1)
    async for snapshot in snapshots:
        notes, last = snapshot.notes, snapshot.view.batches
        while batches := range(unread, last + 1)[:_BATCHES_PER_READ]:
            names = {events_note(batch): batch for batch in batches}
            found = await notes.journal._store.notes(notes.session, list(names))
            for name, data in found.items():
                events = enumerate(notes.decoded(data, list[Plain]), names[name] * BATCH)
                screened = ((number, show_event(e)) for number, e in events if number > after)
                if shown := [(number, event) for number, event in screened if event]:
                    yield [*shown]
                await checkpoint()  # a reader who is far behind must not hold up the others
            unread = batches.stop
        if snapshot.resting or snapshot.stall:
            if after != (end := last * BATCH + BATCH - 1):
                yield [(end, show_state(await _latest_state(snapshot)))]
            return
        yield [(after, None)]


async def _latest_state(snapshot: Snapshot) -> State:
    if (latest := snapshot.latest) != 1:
        snapshot = await Snapshot.at(snapshot.notes, latest, snapshot.view.taken)
    return snapshot.state(latest)
