"""Weir with every check on: the shop's own planner and loop apps, on the Strands side's model."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from weir.actors import AgentLimits, Models, Text, llm
from weir.actors.events import Token
from weir.bus import Actor, Boundary, Bus, Context, Message, Stateful
from weir.shopsite import Shop, shop_bus
from weir.shopsite._apps.parts import SITE
from weir.shopsite._browser import BROWSER_TOOLS, open_shop

from .side_strands import Instant, browsing, shopping
from .work import BRIEF, DONE, GOALS, MODELS, TASK, TEXT, Clock, Job, Pieces, ToolCall, check


class Note(Message):
    text: str


async def echo(note: Note, ctx: Context) -> Note:
    return Note(note.text)


@asynccontextmanager
async def asks(count: int, how: str = "stateless") -> AsyncIterator[Job]:
    boundary = Boundary(Note, Note, max_request_bytes=1_000, max_reply_bytes=1_000)
    callee = Actor("callee", boundary, Stateful(lambda: echo) if how == "stateful" else echo)

    async def ask_often(note: Note, ctx: Context) -> Note:
        for _ in range(count):
            assert (await ctx.ask(callee, Note(TEXT), timeout=30)).text == TEXT
        return note

    caller = Actor("caller", boundary, ask_often, calls=[callee])
    async with Bus(caller, callee) as bus, bus.session() as session:
        asker: Any = session  # it has the same `ask`, each of which is a whole turn
        yield lambda: ask_often(Note(""), asker) if how == "turn" else bus.ask(caller, Note(""))


def with_typed_replies(messages: Any) -> ToolCall:
    request = messages[0]["content"][0]["text"]
    if not request.startswith('{"task"'):
        return shopping(messages) or ("reply", {"ok": True, "summary": DONE})
    if (done := request.count('"report"')) < len(GOALS):
        return "reply_next_step", {"goal": GOALS[done]}
    return "reply_done", {"summary": DONE}


@asynccontextmanager
async def purchase(clock: Clock) -> AsyncIterator[Job]:
    async def job() -> None:
        async with bus.session() as session:
            assert (await session.ask(app, Text(TASK))).status == "done"
            check(session.dep(Shop))

    async with shop_bus("planner").provide(Models(Instant(clock, with_typed_replies))) as bus:
        [app] = bus.actors
        yield job


@asynccontextmanager
async def loop(clock: Clock, turns: int) -> AsyncIterator[Job]:
    limits = AgentLimits(max_turns=turns)
    agent = llm("loop", Boundary(Text, Text), SITE, tools=BROWSER_TOOLS, limits=limits)
    async with Bus(agent, deps=open_shop).provide(Models(Instant(clock, browsing(turns)))) as bus:
        yield lambda: bus.ask(agent, Text("Browse."))


@asynccontextmanager
async def reply(provider: str, url: str) -> AsyncIterator[Pieces]:
    from weir.cli._wire import open_wired  # `open_model`, without the user's keys

    async def pieces() -> AsyncIterator[str]:
        async with bus.session() as session:
            turn = session.start(agent, Text(TASK))
            async for event in turn.events:
                if isinstance(event, Token):
                    yield event.text
            await turn.result()

    agent = llm("writer", Boundary(Text, Text), BRIEF)
    async with (
        open_wired(provider, MODELS[provider], url) as model,
        Bus(agent).provide(Models(model)) as bus,
    ):
        yield pieces
