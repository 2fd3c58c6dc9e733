"""How a change reaches those who wait for it. With no polling, only an announcement can."""

import asyncio

import anyio
import pytest

from tests.journal.conftest import where  # noqa: F401
from tests.journal.support import sql
from tests.servers import new_database
from tests.service import desk
from tests.service.test_servers import held, journal, server, until  # noqa: F401
from weir.actors.events import PartialReply, Retracted, Token
from weir.bus import Actor, Boundary

LISTENERS = "pg_stat_activity WHERE datname = current_database() AND query LIKE 'LISTEN%'"


@pytest.fixture
def no_polling(monkeypatch):
    monkeypatch.setattr("weir.service._commands.changes._FAST_POLL_S", 3_600)
    monkeypatch.setattr("weir.service._dispatch._QUIET_S", 3_600)


async def waiting_for(service, id):
    waiting = asyncio.create_task(service.state(id, wait=3_600))
    await until(lambda: service._dispatch._changes.waiting)
    return waiting


async def listening(service, topic):
    await until(lambda: service._journal._store.database.hears_all(topic))


async def test_a_write_wakes_a_reader_in_its_own_process(journal, no_polling):  # noqa: F811
    async with server(journal) as service:
        waiting = await waiting_for(service, await held(service))
        await anyio.Path("go").touch()
        assert (await waiting).status == "done"


@pytest.mark.external
async def test_commands_and_results_cross_processes_also_after_a_listener_is_killed(
    postgres, no_polling
):
    url = new_database(postgres)
    async with server(url) as owner, server(url) as other:
        waiting = await waiting_for(other, id := await held(owner))
        await listening(other, "updated")
        await listening(owner, "additions")
        killed = sql(url, f"SELECT pid, pg_terminate_backend(pid, 5000) FROM {LISTENERS}")
        assert len(killed) == 2
        await until(lambda: len(sql(url, f"SELECT 1 FROM {LISTENERS} AND state = 'idle'")) == 2)
        await other.cancel(id)
        assert (await waiting).error.type == "Cancelled"
    await until(lambda: not sql(url, f"SELECT 1 FROM {LISTENERS}"))


@pytest.mark.external
async def test_polling_finds_what_is_never_announced(postgres, monkeypatch):
    """As behind a pooler that takes a LISTEN, and passes nothing on."""
    monkeypatch.setattr("weir.journal._postgres.Postgres.announce", lambda *_: None)
    monkeypatch.setattr("weir.service._commands.changes._SLOW_POLL_S", 0.05)
    monkeypatch.setattr("weir.service._dispatch._QUIET_S", 3_600)
    url = new_database(postgres)
    async with server(url) as owner, server(url) as other:
        waiting = await waiting_for(other, id := await held(owner))
        await listening(other, "updated")
        await listening(owner, "additions")
        await other.cancel(id)
        assert (await waiting).error.type == "Cancelled"


@pytest.mark.external
async def test_an_announcement_holds_nothing_but_short_checksums(postgres):
    import psycopg

    url = new_database(postgres)
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("LISTEN weir_updated; LISTEN weir_additions")
        async with server(url) as service:
            id = (await service.start(desk.Job("x", password="hunter2"))).session
            await service.state(id, wait=20)
        words = {w for each in connection.notifies(timeout=0.1) for w in each.payload.split()}
    assert [len(word) for word in words] == [8, 8]  # the sender's and the session's
    assert not any(word in id for word in words)


async def test_the_pieces_of_one_text_that_are_noted_together_are_one_event():
    async def speak(job, ctx):
        for event in (
            *[Token("ab", True)] * 1_500,
            Token("c", False),
            Retracted(),
            Token("d", False),
            *(PartialReply("Receipt", text) for text in "{}"),
        ):
            ctx.emit(event)
        return desk.Receipt("")

    async with server("weir.db", Actor("desk", Boundary(desk.Job, desk.Receipt), speak)) as service:
        id = (await service.start(desk.Job("x"))).session
        events = [e async for _, e in service.events(id) if isinstance(e, dict) and "text" in e]
    assert [event["text"] for event in events] == ["ab" * 1_500, "c", "d", "{}"]
