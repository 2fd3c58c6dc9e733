import asyncio
from contextlib import asynccontextmanager

import anyio
import pytest

from tests.support import NOTES, Gate, Note, Tally, echo, outcome, settle
from weir.bus import Actor, Bus, BusLimits, Stateful
from weir.bus.errors import ActorFailed, Cancelled, Closed, ConfigError, NotFound, Overloaded
from weir.bus.events import TurnEnded

ECHO = Actor("echo", NOTES, echo)


async def test_a_session_is_found_again_with_its_state():
    tally = Actor("tally", NOTES, Stateful(Tally))
    async with Bus(tally) as bus:
        await bus.session("mine").ask(tally, Note("a"))
        assert await bus.session("theirs").ask(tally, Note("x")) == Note("x")
        assert await bus.find("mine").ask(tally, Note("b")) == Note("a b")
        with pytest.raises(ConfigError, match=r"Use bus\.find"):
            bus.session("mine")
        with pytest.raises(NotFound, match="no open session 'other'"):
            bus.find("other")


async def test_a_session_expires_when_idle_and_only_then(clock):
    gate = Gate()
    slow = Actor("slow", NOTES, gate)
    async with Bus(slow, ECHO, limits=BusLimits(idle_timeout=10)) as bus:
        unused, used, busy = (bus.session(id) for id in ("unused", "used", "busy"))
        busy.start(slow, Note())
        await clock.advance(9)
        await used.ask(ECHO, Note())
        await clock.advance(9)
        assert [s.closed for s in (unused, used, busy)] == [True, False, False]
        gate.open()
        await clock.advance(10)
        assert bus.open_sessions == 0
        with pytest.raises(Closed, match="Session used is closed"):
            await used.ask(ECHO, Note())


async def test_turns_sent_at_once_run_in_order_and_their_queue_is_bounded():
    gate = Gate()
    slow = Actor("slow", NOTES, gate)
    async with Bus(slow, limits=BusLimits(max_queued_turns=2)) as bus:
        session = bus.session()
        turns = [session.start(slow, Note(text)) for text in "abc"]
        with pytest.raises(Overloaded, match="queue of 2 is full"):
            await session.ask(slow, Note("d"))
        await settle()
        assert (gate.entered, turns[0].status) == (["a"], "running")
        gate.open()
        assert [await outcome(turn) for turn in turns] == gate.finished == ["a", "b", "c"]
        assert turns[0].status == "done"


@pytest.mark.parametrize("shared", [False, True])
async def test_a_slow_session_holds_up_another_only_through_a_shared_actor(shared):
    tally = Actor("tally", NOTES, Stateful(Tally), shared=shared)
    async with Bus(tally) as bus:
        slow = bus.session().start(tally, Note("hang"))
        quick = bus.session().start(tally, Note("hi"))
        await settle()
        assert quick.status == ("running" if shared else "done")
        slow.cancel()
        assert await outcome(quick) == "hi"


async def test_a_handler_that_never_waits_still_shares_the_loop():
    async def spin(note, ctx):
        while True:
            await ctx.ask(ECHO, note)

    spinner = Actor("spinner", NOTES, spin, calls=[ECHO])
    async with Bus(spinner, ECHO) as bus:
        busy = bus.session().start(spinner, Note())
        assert await outcome(bus.session().start(ECHO, Note("served"))) == "served"
        busy.cancel()


async def test_sessions_past_the_limit_are_shed_until_one_closes():
    async with Bus(ECHO, limits=BusLimits(max_sessions=1)) as bus:
        session = bus.session()
        with pytest.raises(Overloaded, match="max_sessions"):
            await bus.ask(ECHO, Note())
        await session.close()
        assert await bus.ask(ECHO, Note("in")) == Note("in")


async def test_closing_cleans_up_everything_and_dependencies_leave_from_their_own_task():
    log = []

    @asynccontextmanager
    async def deps(session_id):
        async with anyio.create_task_group():  # fails if it is left by another task
            log.append(f"open {session_id}")
            yield object()
        log.append(f"close {session_id}")

    tally = Actor("tally", NOTES, Stateful(lambda: Tally(log)))
    async with Bus(tally, deps=deps) as bus:
        session = bus.session("s")
        events, artifact = session.events(), session.artifacts.put("bulk")
        await asyncio.create_task(session.ask(tally, Note()))
        await asyncio.create_task(session.close())
        assert log == ["open s", "start tally", "stop tally", "close s"]
        assert isinstance([event async for event in events][-1], TurnEnded)
        with pytest.raises(NotFound):
            session.artifacts.read(artifact)


async def test_dependencies_that_fail_to_open_are_tried_again_by_the_next_turn():
    failures = [OSError("no database")]

    @asynccontextmanager
    async def deps(session_id):
        if failures:
            raise failures.pop()
        yield "connection"

    async with Bus(ECHO, deps=deps) as bus:
        session = bus.session()
        with pytest.raises(ActorFailed, match="OSError: no database"):
            await session.ask(ECHO, Note())
        await session.ask(ECHO, Note())
        assert session.dep(str) == "connection"


async def test_shutdown_drains_up_to_a_timeout_from_any_task(clock):
    quick, stuck = Gate(), Gate()
    actors = Actor("quick", NOTES, quick), Actor("stuck", NOTES, stuck)
    bus = Bus(*actors)
    await asyncio.create_task(bus.__aenter__())
    turns = [bus.session().start(actor, Note("x")) for actor in actors]
    closing = asyncio.create_task(bus.close(timeout=5))
    await clock.advance(4)
    with pytest.raises(Closed):
        bus.session()
    quick.open()
    await settle()
    assert not closing.done()
    await clock.advance(1)
    await closing
    assert [await outcome(turn) for turn in turns] == ["x", Cancelled]
    assert (stuck.cancelled, bus.open_sessions) == (["x"], 0)


async def test_closing_fails_an_ask_in_another_task_without_cancelling_that_task():
    slow = Actor("slow", NOTES, Gate())
    async with Bus(slow) as bus:
        session = bus.session()
        asking = asyncio.create_task(session.ask(slow, Note()))
        await settle()
        await session.close(timeout=0)
        with pytest.raises(Cancelled, match="the session was closed"):
            await asking


async def test_cancelling_the_wait_does_not_stop_the_closing():
    gate, log = Gate(), []
    slow, tally = Actor("slow", NOTES, gate), Actor("tally", NOTES, Stateful(lambda: Tally(log)))
    async with Bus(slow, tally) as bus:
        session = bus.session()
        session.start(tally, Note())
        session.start(slow, Note())
        closing = asyncio.create_task(session.close())
        await settle()
        closing.cancel()
        gate.open()
        await settle()
        assert (log[-1], bus.open_sessions) == ("stop tally", 0)


async def test_a_handler_that_ignores_cancellation_cannot_hang_shutdown(clock, caplog):
    release = anyio.Event()

    async def stubborn(note, ctx):
        with anyio.CancelScope(shield=True):
            await release.wait()

    actor = Actor("stubborn", NOTES, stubborn)
    async with Bus(actor) as bus:
        asking = asyncio.create_task(bus.session().ask(actor, Note()))
        await settle()
        closing = asyncio.create_task(bus.close(timeout=0))
        await clock.advance(11)
        assert closing.done()
        assert "1/stubborn does not end" in caplog.text
    release.set()
    await asyncio.wait([asking])
    assert asking.exception()


@pytest.mark.parametrize("what", ["session", "bus"])
async def test_a_handler_can_begin_its_own_closing_and_still_reply(what):
    async def close(note, ctx):
        await (bus if what == "bus" else session).close()
        return note

    closer = Actor("closer", NOTES, close)
    async with Bus(closer) as bus:
        session = bus.session("s")
        assert await session.ask(closer, Note("bye")) == Note("bye")
        await settle()
        assert (session.closed, bus.open_sessions) == (True, 0)


async def test_the_id_of_a_session_that_is_still_closing_can_be_retried():
    gate = Gate()
    slow = Actor("slow", NOTES, gate)
    async with Bus(slow) as bus:
        bus.session("s").start(slow, Note())
        closing = asyncio.create_task(bus.find("s").close())
        await settle()
        with pytest.raises(Overloaded, match="still closing"):
            bus.session("s")
        gate.open()
        await closing
        assert not bus.session("s").closed


async def test_slips_in_arguments_are_weir_errors():
    async with Bus(ECHO) as bus:
        for slip in ({"budget": 5}, {"pins": ["a"]}, {"timeout": "1"}):
            with pytest.raises(ConfigError):
                await bus.ask(ECHO, Note(), **slip)
        with pytest.raises(ConfigError, match="not a Topic"):
            await bus.session().publish("news", Note())


async def test_use_from_another_thread_or_before_opening_says_why_not():
    bus = Bus(ECHO)
    with pytest.raises(Closed, match="async with"):
        await bus.ask(ECHO, Note())
    async with bus:
        session = bus.session()
        for misuse in (
            bus.session,
            lambda: session.start(ECHO, Note()),
            lambda: anyio.run(session.close),
            lambda: anyio.run(bus.close),
        ):
            with pytest.raises(ConfigError, match="another thread"):
                await anyio.to_thread.run_sync(misuse)
