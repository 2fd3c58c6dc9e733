import anyio
import pytest

from tests.support import NOTES, Gate, Note, ask, outcome, settle
from weir.bus import Actor, Bus
from weir.bus.errors import ActorFailed, DeadlineExceeded, Overloaded


def fan_out(worker, count, **options):
    async def handler(note, ctx):
        asks = [(worker, Note(f"{note.text}{n}")) for n in range(count)]
        return Note(" ".join(answer.reply.text for answer in await ctx.gather(asks, **options)))

    return Actor("boss", NOTES, handler, calls=[worker])


@pytest.mark.parametrize(("shared", "at_once"), [(True, 2), (False, 4)])
async def test_a_pool_bounds_parallel_work_for_the_bus_or_for_each_session(shared, at_once):
    gate = Gate()
    boss = fan_out(Actor("pool", NOTES, gate, workers=2, shared=shared), 3)
    async with Bus(boss) as bus:
        turns = [bus.session().start(boss, Note(text)) for text in "ab"]
        await settle()
        assert len(gate.entered) == at_once
        gate.open()
        assert [await outcome(turn) for turn in turns] == ["a0 a1 a2", "b0 b1 b2"]


async def test_a_session_that_floods_a_pool_does_not_starve_a_later_one():
    gate = Gate()
    boss = fan_out(
        Actor("pool", NOTES, gate, workers=1, shared=True, mailbox=2), 20, concurrency=20
    )
    async with Bus(boss) as bus:
        for text in "ab":
            bus.session().start(boss, Note(text))
            await settle()
        gate.open()
    assert gate.entered[:7] == ["a0", "a1", "b0", "a2", "b1", "a3", "b2"]


async def test_a_full_mailbox_fails_fast_when_so_declared():
    gate = Gate()
    pool = Actor("pool", NOTES, gate, workers=1, shared=True, mailbox=1, when_full="fail")
    async with Bus(pool) as bus:
        turns = [bus.session().start(pool, Note(text)) for text in "abc"]
        assert await outcome(turns[2]) is Overloaded
        with pytest.raises(Overloaded, match="pool is busy, and its queue of 1 is full"):
            await bus.session().tell(pool, Note("d"))
        gate.open()
    assert gate.finished == ["a", "b"]


async def test_a_full_mailbox_makes_a_teller_wait_but_not_past_its_deadline(clock):
    gate, told = Gate(), []
    pool = Actor("pool", NOTES, gate, workers=1, mailbox=1)

    async def flood(note, ctx):
        for text in "abcd":
            await ctx.tell(pool, Note(text))
            told.append(text)

    teller = Actor("teller", NOTES, flood, calls=[pool])
    async with Bus(teller) as bus:
        turn = bus.session().start(teller, Note(), timeout=5)
        await clock.advance(5)
        assert (told, await outcome(turn)) == (["a", "b"], DeadlineExceeded)
        gate.open()
    assert gate.finished == ["a", "b"]
    assert [letter.payload for letter in bus.dead_letters] == ['{"text":"c"}']


async def test_gather_keeps_to_its_limit_and_its_order_with_failures_apart():
    running, peak = set(), []

    async def work(note, ctx):
        running.add(note)
        peak.append(len(running))
        for _ in range(10 - int(note.text)):
            await anyio.lowlevel.checkpoint()
        running.remove(note)
        return Note(f"{12 // int(note.text)} at {ctx.path}")

    worker = Actor("worker", NOTES, work)

    async def boss(note, ctx):
        answers.extend(await ctx.gather([(worker, Note(str(n))) for n in range(5)], concurrency=3))
        return note

    answers = []
    await ask(Actor("boss", NOTES, boss, calls=[worker]), Note())
    assert max(peak) == 3
    assert (answers[0].reply, type(answers[0].error)) == (None, ActorFailed)
    assert [a.reply.text for a in answers[1:]] == [
        f"{12 // n} at 1/boss/[{n}]/worker" for n in range(1, 5)
    ]


@pytest.mark.parametrize("raises", [False, True])
async def test_as_completed_yields_the_first_to_finish_and_leaving_cancels_the_rest(raises):
    slow, quick = Gate(), Gate()
    actors = [Actor("slow", NOTES, slow), Actor("quick", NOTES, quick)]
    quick.open()

    async def race(note, ctx):
        try:
            async with ctx.as_completed([(actor, Note(actor.name)) for actor in actors]) as answers:
                async for answer in answers:
                    if raises:
                        raise LookupError(answer.index)
                    return Note(str(answer.index))
        except LookupError as error:
            return Note(str(error))

    assert await ask(Actor("race", NOTES, race, calls=actors), Note()) == Note("1")
    assert slow.cancelled == ["slow"]
