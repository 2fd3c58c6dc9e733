import anyio
import pytest

from tests.support import NOTES, Gate, Note, ask, outcome, relay, settle
from weir.bus import Actor, Bus, BusLimits, Stateful
from weir.bus.errors import CallCycle


def ring(*names, verb="ask", stateful=True, gate=None, **options):
    """Actors that each pass a note's tail on to the next, until it is used up."""
    actors = {}
    for name, after in zip(names, [*names[1:], names[0]], strict=True):

        async def handler(note, ctx, after=after):
            if gate:
                await gate(note, ctx)
            if note.text:
                await getattr(ctx, verb)(actors[after], Note(note.text[1:]))
            return Note("ok")

        held = Stateful(lambda handler=handler: handler, None) if stateful else handler
        actors[name] = Actor(name, NOTES, held, calls=lambda a=after: [actors[a]], **options)
    return list(actors.values())


async def test_stateless_actors_can_call_each_other_to_a_bounded_depth():
    ping, _ = ring("ping", "pong", stateful=False)
    async with Bus(ping, limits=BusLimits(max_depth=5)) as bus:
        assert await bus.ask(ping, Note("x" * 4)) == Note("ok")
        with pytest.raises(CallCycle, match=r"6 deep, over max_depth=5 \(… ping → pong → ping"):
            await bus.ask(ping, Note("x" * 5))


async def test_a_chain_of_tells_is_bounded_too():
    [echo] = ring("echo", verb="tell")
    async with Bus(echo, limits=BusLimits(max_depth=5)) as bus:
        await bus.ask(echo, Note("x" * 50))
    assert "over max_depth=5" in bus.dead_letters[0].reason


async def test_recursion_through_new_sessions_is_bounded_too():
    async def again(note, ctx):
        return await bus.ask(actor, note)

    actor = Actor("again", NOTES, again)
    async with Bus(actor) as bus:
        with pytest.raises(CallCycle, match="over max_depth=32"):
            await bus.ask(actor, Note())


@pytest.mark.parametrize(("names", "cycle"), [("a", "a → a"), ("abc", "a → b → c → a")])
async def test_asking_back_into_a_busy_actor_fails_at_once_and_names_the_cycle(names, cycle):
    with pytest.raises(CallCycle, match=f"could never end: {cycle},"):
        await ask(ring(*names)[0], Note("xxx"))


async def test_two_sessions_that_would_wait_for_each_other_lose_only_one():
    gate = Gate()
    actors = ring("a", "b", shared=True, gate=gate)
    async with Bus(*actors) as bus:
        turns = [bus.session().start(actor, Note("x")) for actor in actors]
        await settle()
        gate.open()
        assert [await outcome(turn) for turn in turns] == ["ok", CallCycle]
    assert "a → b → a" in str(turns[1].error)


@pytest.mark.parametrize(("mailbox", "second"), [(0, CallCycle), (1, "ok")])
async def test_tells_deadlock_only_through_full_mailboxes(mailbox, second):
    gate = Gate()
    actors = ring("a", "b", verb="tell", shared=True, gate=gate, mailbox=mailbox)
    async with Bus(*actors) as bus:
        turns = [bus.session().start(actor, Note("x")) for actor in actors]
        await settle()
        gate.open()
        assert [await outcome(turn) for turn in turns] == ["ok", second]


@pytest.mark.parametrize(("workers", "last"), [(3, CallCycle), (4, "ok")])
async def test_a_pool_deadlocks_only_when_every_slot_waits_on_it(workers, last):
    gate = Gate()
    [pool] = ring("pool", stateful=False, workers=workers, shared=True, gate=gate)
    async with Bus(pool) as bus:
        turns = [bus.session().start(pool, Note("x")) for _ in range(3)]
        await settle()
        gate.open()
        assert [await outcome(turn) for turn in turns] == ["ok", "ok", last]


async def test_a_cycle_is_found_through_stateless_actors_and_parallel_branches():
    async def spread(note, ctx):
        [answer] = await ctx.gather([(middle, note)])
        return Note(str(answer.error))

    top = Actor("top", NOTES, Stateful(lambda: spread), calls=lambda: [middle])
    middle = relay("middle", top)
    assert "could never end: top → top" in (await ask(top, Note())).text


@pytest.mark.parametrize("started", [False, True])
async def test_a_handler_that_waits_for_its_own_sessions_next_turn_is_told_so(started):
    async def reenter(note, ctx):
        if note.text:
            session = bus.find(ctx.session_id)
            await (session.start(actor, Note()).result() if started else session.ask(actor, Note()))
        return note

    actor = Actor("reenter", NOTES, reenter)
    async with Bus(actor) as bus:
        with pytest.raises(CallCycle, match="could never end"):
            await bus.session().ask(actor, Note("again"))


async def test_a_wait_that_has_just_been_granted_is_not_mistaken_for_a_cycle():
    async def slow(note, ctx):
        await anyio.lowlevel.checkpoint()
        return note

    inner = Actor("inner", NOTES, Stateful(lambda: slow), shared=True)
    outer = relay("outer", inner, workers=3, shared=True)
    async with Bus(outer) as bus:
        turns = [bus.session().start(outer, Note("ok")) for _ in range(30)]
        assert {await outcome(turn) for turn in turns} == {"ok"}
