import asyncio
import gc

import anyio
import pytest

from tests.support import NOTES, Gate, Note, echo, of_type, relay, settle, watch
from weir.bus import Actor, Bus
from weir.bus.errors import Overloaded
from weir.bus.events import Crossing, Event, Handled, Missed, TurnEnded


class Progress(Event):
    percent: int


async def count(note, ctx):
    for percent in range(100):
        ctx.emit(Progress(percent))
    return note


COUNTER = Actor("counter", NOTES, count)


async def test_events_come_from_any_depth_labelled_by_actor_and_path():
    top = relay("top", relay("middle", COUNTER))
    _, events = await watch(Bus(top), top, Note())
    assert of_type(events, Progress)[0] == Progress(0, actor="counter", path="1/top/middle/counter")
    assert [f"{c.sender}>{c.receiver}" for c in of_type(events, Crossing)] == [
        "user>top",
        "top>middle",
        "middle>counter",
        "counter>middle",
        "middle>top",
        "top>user",
    ]
    assert events[-1] == TurnEnded("done", actor="top", path="1/top")


async def test_events_arrive_while_the_turn_runs_and_a_turn_has_only_its_own(clock):
    gate = Gate()
    slow = Actor("slow", NOTES, gate)
    async with Bus(slow) as bus:
        session = bus.session()
        everything = session.events()
        first, second = (session.start(slow, Note()) for _ in range(2))
        assert (await anext(first.events)).receiver == "slow"
        await clock.advance(3)
        assert first.status == "running"
        gate.open()
        own = [event async for event in second.events]
    assert {event.path for event in own} == {"2/slow"}
    assert own[0].queued_s == pytest.approx(3)
    assert len([event async for event in everything]) == 8


async def test_a_stalled_reader_keeps_the_newest_and_is_told_what_it_missed():
    async with Bus(COUNTER) as bus, bus.session() as session:
        stalled, keen = session.events(buffer=5), session.events()
        await session.ask(COUNTER, Note())
    everything = [event async for event in keen]
    assert [event async for event in stalled] == [Missed(len(everything) - 5), *everything[-5:]]


async def test_readers_are_bounded_and_closed_or_dropped_ones_do_not_count():
    actor = Actor("echo", NOTES, echo)
    async with Bus(actor) as bus:
        session = bus.session()
        readers = [session.events() for _ in range(256)]
        with pytest.raises(Overloaded, match="256 event readers"):
            session.events()
        readers[0].close()
        del readers[1]
        gc.collect()
        readers += [session.events(), session.events()]
        await settle()


async def test_a_reader_in_a_task_that_nobody_holds_still_gets_its_events():
    async def read():
        seen.extend([event async for event in session.events()])

    seen = []
    async with Bus(COUNTER) as bus, bus.session() as session:
        asyncio.create_task(read())  # noqa: RUF006
        await settle()
        gc.collect()
        await session.ask(COUNTER, Note())
    await settle()
    assert len(seen) == 104


async def test_own_time_leaves_out_the_wait_for_others_however_they_overlap_or_end(clock):
    async def slow(note, ctx):
        await anyio.sleep(int(note.text))
        return note

    async def lead(note, ctx):
        await anyio.sleep(1)
        await ctx.gather([(worker, Note("2")), (worker, Note("3"))])
        await ctx.ask(worker, Note("9"), timeout=1)

    worker = Actor("worker", NOTES, slow)
    root = Actor("lead", NOTES, lead, calls=[worker])
    async with Bus(root) as bus, bus.session() as session:
        turn = session.start(root, Note())
        for _ in range(5):
            await clock.advance(1.001)
        times = [(e.actor, round(e.own_s)) async for e in turn.events if isinstance(e, Handled)]
    assert times == [("worker", 2), ("worker", 3), ("worker", 1), ("lead", 1)]
