"""Small parts that many tests are built from."""

import asyncio

import anyio

from weir.actors import AgentLimits, Models, Text, llm
from weir.actors.testing import ScriptedModel
from weir.bus import Actor, Boundary, Bus, Message, WeirError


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
    """Run the loop until nothing is ready. Unlike anyio's helper, this needs no real time."""
    loop, quiet = asyncio.get_running_loop(), 0
    for _ in range(100_000):
        await asyncio.sleep(0)
        quiet = 0 if loop._ready else quiet + 1
        if quiet == 3:
            return
    raise AssertionError("the loop never came to rest")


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


class Tally:
    """State for tests: replies with all that this instance has been sent, and logs its life."""

    def __init__(self, log=None, name="tally"):
        self.seen, self.log, self.name = [], [] if log is None else log, name

    async def start(self, ctx):
        self.log.append(f"start {self.name}")

    async def stop(self):
        await anyio.lowlevel.checkpoint()
        self.log.append(f"stop {self.name}")

    async def __call__(self, note, ctx):
        self.seen.append(note.text)
        await anyio.lowlevel.checkpoint()
        if note.text == "crash":
            raise RuntimeError("crashed on purpose")
        if note.text == "hang":
            await anyio.sleep_forever()
        return Note(" ".join(self.seen))


async def outcome(turn):
    """The text of a turn's reply, or the class of its error."""
    try:
        return (await turn.result()).text
    except WeirError as error:
        return type(error)


async def results_of(tools, *moves, request=None, boundary=TEXTS):
    """What a model is shown, each result as it first sees it, when it makes these moves."""
    model = ScriptedModel(*moves, "done")
    agent = llm("a", boundary, "", tools=tools, limits=AgentLimits(max_turns=100))
    await ask(agent, request or Text("go"), model)
    return [prompt.results[-1] for prompt in model.prompts[1:]]
