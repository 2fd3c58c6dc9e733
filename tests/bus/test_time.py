import asyncio

import anyio
import pytest

from tests.support import NOTES, Gate, Note, ask, echo, outcome, relay, settle
from weir.bus import Actor, Bus, BusLimits, Stateful
from weir.bus.errors import Cancelled, Closed, DeadlineExceeded


async def test_every_ask_has_a_deadline_and_the_error_says_who_was_working(clock):
    gate = Gate()
    top = relay("top", relay("middle", Actor("leaf", NOTES, gate)))
    async with Bus(top, limits=BusLimits(timeout=30)) as bus:
        turn = bus.session().start(top, Note("x"))
        await clock.advance(30)
        with pytest.raises(DeadlineExceeded, match="user → top: no reply in 30 s; leaf was still"):
            await turn.result()
    assert gate.cancelled == ["x"]


@pytest.mark.parametrize(("timeout", "left"), [(None, "6"), (2, "2"), (100, "6")])
async def test_a_child_inherits_what_is_left_and_can_only_shorten_it(clock, timeout, left):
    async def report(note, ctx):
        return Note(f"{ctx.seconds_left:.0f}")

    async def dawdle(note, ctx):
        clock.now += 4
        return await ctx.ask(child, note, timeout=timeout)

    child = Actor("child", NOTES, report)
    parent = Actor("parent", NOTES, dawdle, calls=[child])
    assert await ask(parent, Note(), timeout=10) == Note(left)


async def test_a_caller_can_outlive_its_childs_timeout(clock):
    silent = Actor("silent", NOTES, Gate())

    async def patient(note, ctx):
        with pytest.raises(DeadlineExceeded):
            await ctx.ask(silent, note, timeout=1)
        return Note("went on")

    actor = Actor("patient", NOTES, patient, calls=[silent])
    async with Bus(actor) as bus:
        turn = bus.session().start(actor, Note())
        await clock.advance(1)
        assert await outcome(turn) == "went on"


async def test_time_in_a_queue_counts(clock):
    gate = Gate()
    slow = Actor("slow", NOTES, gate)
    async with Bus(slow) as bus:
        session = bus.session()
        session.start(slow, Note("first"))
        late = session.start(slow, Note("late"), timeout=1)
        await clock.advance(1)
        assert "it had not started" in str(late.error)
        gate.open()
    assert gate.entered == ["first"]


def tree(gate):
    leaf = Actor("leaf", NOTES, gate, workers=2)

    async def spread(note, ctx):
        await ctx.gather([(leaf, Note(str(n))) for n in range(4)])

    return relay("top", Actor("spread", NOTES, Stateful(lambda: spread), calls=[leaf]))


@pytest.mark.parametrize("how", ["asyncio", "anyio", "turn"])
@pytest.mark.parametrize("ticks", range(16))
async def test_cancelling_at_any_point_ends_the_whole_tree(how, ticks, tracing):
    started = []
    tracing.provider._active_span_processor.on_start = lambda span, **_: started.append(span)
    gate, scope = Gate(), anyio.CancelScope()
    top = tree(gate)

    async def call():
        with scope:
            await bus.ask(top, Note())

    async with Bus(top).observe(tracing.provider) as bus:
        before = asyncio.all_tasks()
        caller = bus.session().start(top, Note()) if how == "turn" else asyncio.create_task(call())
        for _ in range(ticks):
            await asyncio.sleep(0)
        (scope if how == "anyio" else caller).cancel()
        await settle()
        assert asyncio.all_tasks() == before
        assert sorted(gate.cancelled) == sorted(gate.entered)
        assert len(tracing.spans) == len(started)
        if how == "turn":
            assert await outcome(caller) is Cancelled
        else:
            assert (caller.cancelled(), bus.open_sessions) == (how == "asyncio", 0)
    assert ticks < 15 or gate.entered == ["0", "1"]


async def test_an_ask_left_running_ends_with_the_handler_that_made_it():
    gate, kept = Gate(), {}
    slow = Actor("slow", NOTES, gate)

    async def careless(note, ctx):
        kept.update(ctx=ctx, task=asyncio.create_task(ctx.ask(slow, Note("orphan"))))
        await settle()
        return note

    await ask(Actor("careless", NOTES, careless, calls=[slow]), Note())
    with pytest.raises(Cancelled, match=r"its caller has ended. Use ctx\.tell"):
        await kept["task"]
    with pytest.raises(Closed, match="after its handler ended"):
        await kept["ctx"].ask(slow, Note())
    assert gate.entered == gate.cancelled == ["orphan"]


async def test_a_loop_that_swallows_refusals_can_still_be_cancelled():
    stranger = Actor("stranger", NOTES, echo)

    async def insist(note, ctx):
        while True:
            try:
                await ctx.ask(stranger, note)
            except Exception:
                continue

    with pytest.raises(DeadlineExceeded):
        await ask(Actor("insist", NOTES, insist), Note(), timeout=0.01)


async def test_an_ask_under_a_shield_keeps_the_deadline(clock):
    gate = Gate()
    slow = Actor("slow", NOTES, gate)

    async def shielded(note, ctx):
        with anyio.CancelScope(shield=True):
            return await ctx.ask(slow, note)

    actor = Actor("shielded", NOTES, shielded, calls=[slow])
    async with Bus(actor) as bus:
        turn = bus.session().start(actor, Note("x"), timeout=1)
        await clock.advance(1)
        assert (type(turn.error), gate.cancelled) == (DeadlineExceeded, ["x"])


async def test_after_asyncios_cancellation_a_handler_cannot_start_more_work():
    first, second = Gate(), Gate()
    actors = Actor("first", NOTES, first), Actor("second", NOTES, second)

    async def persist(note, ctx):
        try:
            await ctx.ask(actors[0], note)
        finally:
            await ctx.ask(actors[1], note)

    caller = asyncio.create_task(ask(Actor("persist", NOTES, persist, calls=actors), Note("x")))
    await settle()
    caller.cancel()
    await settle()
    assert (caller.cancelled(), first.cancelled, second.entered) == (True, ["x"], [])


async def test_a_single_question_does_not_drain_past_its_deadline(clock):
    slow = Actor("slow", NOTES, Gate())

    async def tell(note, ctx):
        await ctx.tell(slow, note)
        return note

    teller = Actor("teller", NOTES, tell, calls=[slow])
    async with Bus(teller) as bus:
        caller = asyncio.create_task(bus.ask(teller, Note(), timeout=1))
        await clock.advance(1)
        assert (caller.done(), bus.dead_letter_count) == (True, 1)
