"""Small parts that many tests are built from."""

import anyio

from weir.actors import Models, Text
from weir.bus import Actor, Boundary, Bus, Message


class Note(Message):
    text: str = ""


NOTES = Boundary(Note, Note)
TEXTS = Boundary(Text, Text)


async def echo(message, ctx):
    return message


def relay(name, to, **options):
    async def handler(message, ctx):
        return await ctx.ask(to, message)

    return Actor(name, to.boundary, handler, **{"calls": [to], **options})


class Gate:
    """A handler that waits until it is opened, and records what happens to it."""

    def __init__(self):
        self.entered, self.finished, self.cancelled = [], [], []
        self._open = anyio.Event()

    def open(self):
        self._open.set()

    async def __call__(self, note, ctx):
        self.entered.append(note.text)
        try:
            await self._open.wait()
        except anyio.get_cancelled_exc_class():
            self.cancelled.append(note.text)
            raise
        self.finished.append(note.text)
        return note


async def settle():
    await anyio.wait_all_tasks_blocked()


async def ask(actor, request, model=None, **options):
    async with Bus(actor).provide(Models(model)) as bus:
        return await bus.ask(actor, request, **options)


async def watch(bus, actor, request, **options):
    """Run one turn on an unopened bus. Returns the ended turn and all of its events."""
    async with bus, bus.session() as session:
        turn = session.start(actor, request, buffer=100_000, **options)
        return turn, [event async for event in turn.events]


def of_type(events, kind):
    return [event for event in events if isinstance(event, kind)]
