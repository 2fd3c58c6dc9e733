"""Several servers on one journal."""

import math

import anyio
import pytest

from tests.journal.conftest import where  # noqa: F401
from tests.journal.support import KEY, sql
from tests.service import desk
from tests.service.conftest import payments
from weir.bus import Actor, Approval, Boundary, Bus, BusLimits
from weir.journal import Journal
from weir.service import Service


@pytest.fixture
def journal(where):  # noqa: F811
    return where


def bus_on(journal, app=desk.app):
    return Bus(app, limits=BusLimits(drain_timeout=0)).with_journal(Journal(journal, key=KEY))


def server(journal, app=desk.app, **options):
    return Service(bus_on(journal, app), **options)


async def until(condition):
    with anyio.fail_after(30):
        while not condition():
            await anyio.sleep(0.02)


async def held(service):
    id = (await service.start(desk.Job("hold"))).session
    while not await anyio.Path("waiting").exists():
        await anyio.sleep(0.01)
    return id


def owners(journal):
    return sql(journal, "SELECT owned_by FROM weir_sessions")


def lease_ends(journal):
    return sql(journal, "SELECT due FROM weir_sessions")[0][0]


@pytest.mark.slow
async def test_neither_a_start_nor_a_read_takes_a_session_from_a_live_server(journal):
    async with server(journal, takeover=2) as first:
        id, before, first_end = await held(first), owners(journal), lease_ends(journal)
        async with server(journal) as second:
            while lease_ends(journal) < first_end + 2.5:  # longer than a lease, with no write
                assert (await second.state(id, wait=0.1)).status == "running"
            assert owners(journal) == before
            await anyio.Path("go").touch()
            *events, (_, state) = [event async for event in second.events(id) if event[1]]
            await until(lambda: lease_ends(journal) is None)
    assert (state.status, events[-1][1]["event"], payments()) == ("done", "TurnEnded", [id])


async def test_commands_reach_the_owner_from_any_server(journal):
    async with server(journal) as first, server(journal) as second:
        id, before = await held(first), owners(journal)
        sent = await second.send(id, desk.Job("x"))
        assert owners(journal) == before
        await second.cancel(id)
        states = [await second.state(id, message, wait=20) for message in (1, sent.message)]
        assert [state.error.type for state in states] == ["Cancelled"] * 2


async def test_a_conversation_can_go_from_server_to_server(journal):
    async with server(journal) as first, server(journal) as second:
        id = (await first.start(desk.Job("x"))).session
        async with anyio.create_task_group() as tasks:
            for service in (first, second) * 5:
                tasks.start_soon(service.send, id, desk.Job("x"))
        for service in (first, second) * 3:
            await service.send(id, desk.Job("x"))
            state = await service.state(id, wait=20)
    assert (state.message, state.reply.text[:3]) == (17, "17:")


async def test_a_server_that_stops_hands_its_sessions_on_with_nobody_asking(journal):
    async with server(journal) as second:
        async with server(journal, takeover=3_600) as first:
            id = await held(first)
        await anyio.Path("go").touch()
        await until(payments)
        assert ((await second.state(id, wait=20)).status, payments()) == ("done", [id])


@pytest.mark.slow
async def test_a_silent_server_is_replaced_and_pays_nothing_when_it_wakes(journal, monkeypatch):
    monkeypatch.setattr("weir.journal._leases.renew", lambda *arguments: None)
    async with server(journal, takeover=1) as first:
        id, before = await held(first), owners(journal)
        first._dispatch.runner._sweeper.cancel()
        async with server(journal, takeover=3_600):
            await until(lambda: owners(journal) != before)
            await anyio.Path("go").touch()
            assert (await first.state(id, wait=20)).status == "done"
    assert payments() == [id]


@pytest.mark.slow
async def test_a_question_expires_after_its_server_has_gone(journal):
    async with server(journal):
        async with server(journal) as first:
            await first.state((await first.start(desk.Job("hurry"))).session, wait=20)
        await until(lambda: sql(journal, "SELECT status FROM weir_sessions") == [("failed",)])
    assert payments() == []


async def test_resume_takes_over_at_once_and_a_read_does_not_take_it_back(journal):
    async with server(journal, takeover=3_600) as first, bus_on(journal) as bus:
        id = await held(first)
        turn, resumed = (await bus.resume(id)).turns[-1], owners(journal)
        async with server(journal) as second:
            assert (await second.state(id, wait=0.5)).status == "running"
            assert owners(journal) == resumed
            await anyio.Path("go").touch()
            await turn.result()
            assert ((await second.state(id, wait=math.inf)).status, payments()) == ("done", [id])


def vault(cap):
    async def keep(job, ctx):
        await anyio.Path("kept").touch()
        return desk.Receipt("kept")

    boundary = Boundary(desk.Job, desk.Receipt, max_request_bytes=cap, approval=Approval())
    return Actor("desk", boundary, keep)


@pytest.mark.parametrize("cancel", [False, True])
async def test_a_cap_lowered_under_an_approval_stalls_it_until_it_is_raised(journal, cancel):
    async with server(journal, vault(500)) as old:
        id = (await old.start(desk.Job("x" * 300))).session
        [question] = (await old.state(id, wait=20)).questions
    async with server(journal, vault(200)) as new:
        await new.answer(id, question.id, "approve")
        for _ in range(3):
            state = await new.state(id, wait=20)
            assert (state.status, "200" in state.error.message) == ("stalled", True)
        *_, (_, last) = [event async for event in new.events(id)]
        assert last.status == "stalled"
        if cancel:
            await new.cancel(id)
    async with server(journal, vault(500)) as old:
        with anyio.fail_after(20):
            while (state := await old.state(id, wait=20)).status == "stalled":
                await anyio.sleep(0.02)
    ending = (
        state.error.type if state.error else state.reply.text,
        await anyio.Path("kept").exists(),
    )
    assert ending == (("Cancelled", False) if cancel else ("kept", True))
