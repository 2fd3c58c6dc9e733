import asyncio

import anyio
import pytest

from tests.support import NOTES, Gate, Note, Tally, ask, of_type, outcome, settle, watch
from weir.bus import Actor, Bus, Restart, Stateful
from weir.bus.errors import ActorDown, ActorFailed, BudgetExceeded, Cancelled, ConfigError
from weir.bus.events import Crashed

AT_ONCE = Restart(backoff=0)


def tally(name="tally", log=None, restart=AT_ONCE, **options):
    return Actor(name, NOTES, Stateful(lambda: Tally(log, name), restart), **options)


async def test_one_message_at_a_time_in_the_order_sent():
    counter = tally(mailbox=2)

    async def send(note, ctx):
        for text in "abc":
            await ctx.tell(counter, Note(text))
        replies = await asyncio.gather(*(ctx.ask(counter, Note(str(n))) for n in range(20)))
        return replies[-1]

    reply = await ask(Actor("sender", NOTES, send, calls=[counter]), Note())
    assert reply.text.split() == [*"abc", *map(str, range(20))]


async def test_a_shared_actor_has_one_instance_which_stops_with_the_bus():
    counter = tally(log=(log := []), shared=True)
    async with Bus(counter) as bus:
        await bus.ask(counter, Note("a"))
        assert await bus.ask(counter, Note("b")) == Note("a b")
        assert log == ["start tally"]
    assert log == ["start tally", "stop tally"]


async def test_a_crash_fails_its_own_message_and_queued_ones_meet_fresh_state():
    counter = tally(log=(log := []), shared=True)
    async with Bus(counter) as bus:
        turns = [bus.session().start(counter, Note(t)) for t in ("a", "crash", "b", "c")]
        assert [await outcome(turn) for turn in turns] == ["a", ActorFailed, "b", "b c"]
        assert log == ["start tally", "stop tally", "start tally"]


async def test_backoff_doubles_and_old_crashes_are_forgotten(clock):
    counter = tally(restart=Restart(backoff=1, within=100, max_restarts=2))
    async with Bus(counter) as bus:
        session = bus.session()
        for backoff, pause in [(1, 0), (2, 200), (1, 0)]:
            await outcome(session.start(counter, Note("crash")))
            turn = session.start(counter, Note("after"))
            await clock.advance(backoff - 0.25)
            assert turn.status == "running"
            await clock.advance(0.25)
            assert turn.reply == Note("after")
            await clock.advance(pause)


async def test_a_group_restarts_together_and_others_keep_their_state():
    pair = Restart(backoff=0, group="pair")
    actors = tally("left", restart=pair), tally("right", restart=pair), tally("loner")
    async with Bus(*actors) as bus:
        session = bus.session()
        for actor in actors:
            await session.ask(actor, Note("old"))
        turn = session.start(actors[0], Note("crash"))
        [crash] = of_type([event async for event in turn.events], Crashed)
        assert (crash.actor, crash.members, crash.escalated) == ("left", ("left", "right"), False)
        replies = [(await session.ask(actor, Note("new"))).text for actor in actors]
    assert replies == ["new", "new", "old new"]


async def test_a_busy_member_of_a_group_finishes_its_message_first():
    pair, gates = Restart(backoff=0, group="pair"), []
    busy = Actor(
        "busy", NOTES, Stateful(lambda: gates.append(Gate()) or gates[-1], pair), shared=True
    )
    crasher = tally(restart=pair, shared=True)
    async with Bus(busy, crasher) as bus:
        turns = [bus.session().start(busy, Note(text)) for text in "ab"]
        await outcome(bus.session().start(crasher, Note("crash")))
        gates[0].open()
        await settle()
        assert [gate.entered for gate in gates] == [["a"], ["b"]]
        gates[1].open()
        assert [await outcome(turn) for turn in turns] == ["a", "b"]


def test_a_group_has_one_policy():
    with pytest.raises(ConfigError, match="differs from the rest of restart group 'pair'"):
        Bus(*(tally(n, restart=Restart(group="pair"), shared=n == "a") for n in "ab"))


@pytest.mark.parametrize("shared", [False, True])
async def test_too_many_crashes_escalate(shared):
    counter, escalations = tally(restart=Restart(backoff=0, max_restarts=1), shared=shared), []
    async with Bus(counter, on_escalate=escalations.append) as bus:
        session = bus.session("s")
        turns = [session.start(counter, Note(text)) for text in ("crash", "crash", "queued")]
        assert [await outcome(turn) for turn in turns] == [ActorFailed, ActorFailed, ActorDown]
        assert session.closed is not shared
        other = await outcome(bus.session().start(counter, Note("other")))
        assert other == (ActorDown if shared else "other")
    assert [(crash.actor, crash.session) for crash in escalations] == [("tally", "s")]


@pytest.mark.parametrize(("restart", "after"), [(Restart(max_restarts=0), "b"), (None, "a hang b")])
async def test_a_handler_cancelled_half_way_is_reset_unless_it_opts_out(restart, after):
    counter = tally(restart=restart)
    async with Bus(counter) as bus:
        session = bus.session()
        turns = [session.start(counter, Note(text)) for text in ("a", "hang", "b")]
        await settle()
        turns[1].cancel()
        assert [await outcome(turn) for turn in turns] == ["a", Cancelled, after]


async def test_cancelling_a_queued_message_leaves_the_state_alone():
    gates = []
    actor = Actor("a", NOTES, Stateful(lambda: gates.append(Gate()) or gates[-1]), shared=True)
    async with Bus(actor) as bus:
        turns = [bus.session().start(actor, Note(text)) for text in "abc"]
        await settle()
        turns[1].cancel()
        gates[0].open()
        assert [await outcome(turn) for turn in turns] == ["a", Cancelled, "c"]
    assert [gate.entered for gate in gates] == [["a", "c"]]


async def test_a_failing_start_hook_is_a_crash_and_a_failing_stop_hook_is_logged(caplog):
    failures = [OSError("cannot connect")]

    class Fragile(Tally):
        async def start(self, ctx):
            if failures:
                raise failures.pop()

        async def stop(self):
            raise OSError("cannot disconnect")

    actor = Actor("fragile", NOTES, Stateful(Fragile, AT_ONCE), shared=True)
    async with Bus(actor) as bus:
        with pytest.raises(ActorFailed, match="cannot connect"):
            await bus.ask(actor, Note("a"))
        assert await bus.ask(actor, Note("b")) == Note("b")
    assert "the stop hook of fragile failed" in caplog.text


async def test_a_stop_hook_that_hangs_is_given_up_on(clock):
    class Clingy(Tally):
        async def stop(self):
            await anyio.sleep_forever()

    actor = Actor("clingy", NOTES, Stateful(Clingy))
    running = asyncio.create_task(watch(Bus(actor), actor, Note()))
    await clock.advance(9)
    assert not running.done()
    await clock.advance(1)
    assert running.done()


async def test_one_sessions_spent_budget_does_not_take_a_shared_actor_down():
    async def spend(note, ctx):
        with ctx.reserve(searches=1):
            return note

    fragile = Stateful(lambda: spend, Restart(max_restarts=0))
    actor = Actor("a", NOTES, fragile, shared=True, meters=["searches"])
    async with Bus(actor) as bus:
        with pytest.raises(BudgetExceeded):
            await bus.ask(actor, Note(), budget={"searches": 0})
        assert await bus.ask(actor, Note("up")) == Note("up")


async def test_an_async_escalation_hook_is_awaited():
    counter, told = tally(restart=Restart(max_restarts=0)), []

    async def alert(crash):
        told.append(crash.actor)

    async with Bus(counter, on_escalate=alert) as bus:
        await outcome(bus.session().start(counter, Note("crash")))
    assert told == ["tally"]
