"""The store when a value cannot be held, a process freezes, or the database stops answering."""

import asyncio
import math
import sqlite3
from contextlib import suppress

import pytest

from tests.journal.support import sql
from tests.relay import relayed
from tests.servers import new_database
from weir.bus._internal import SessionInfo, Update
from weir.bus.errors import Fenced, JournalError
from weir.journal import Journal


def update(id, *, owner=None, new=True, label="", part="part", data=b"data"):
    info = SessionInfo(id, "running", 0, 0, 1, "", {"service": label}, ())
    return Update(info, owner or id, new, False, [(part, 0, data)])


async def refused_among_others(journal, bad):
    good = [update(str(n)) for n in range(10)]
    refused = await journal._store.write([*good[:5], bad, *good[5:]])
    assert sorted(info.id for info in await journal.sessions()) == [u.info.id for u in good]
    assert list(refused) == [bad.owner]
    return str(refused[bad.owner])


@pytest.mark.parametrize("value", [{"label": "Zo\ud83d"}, {"label": object()}, {"part": "\ud83d"}])
async def test_a_value_that_cannot_be_encoded_fails_only_its_session(where, value):
    async with Journal(where) as journal:
        why = await refused_among_others(journal, update("5-bad", **value))
    assert why.startswith("Session 5-bad has a label or another value that cannot be stored")


async def test_a_value_that_the_engine_refuses_fails_only_its_session(where):
    async with Journal(where) as journal:
        if "://" in where:
            bad = update("5-bad", part="\0")
        else:
            journal._store.database._connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 10_000)
            bad = update("5-bad", data=bytes(20_000))
        assert "cannot hold a value" in await refused_among_others(journal, bad)


async def test_a_second_session_of_one_id_does_not_stop_the_first(where):
    async with Journal(where) as journal:
        await journal._store.write([update("s")])
        batch = [update("s", new=False, data=b"first"), update("s", owner="second")]
        assert list(await journal._store.write(batch)) == ["second"]
        assert await journal._store.read("s", None) == {"part": [b"first"]}


async def test_of_notes_that_are_read_together_a_bad_one_fails_only_its_reader(where):
    async with Journal(where) as journal:
        for id in "abc":
            await journal._store.add_notes(id, {"n?": id.encode()})
        sql(where, "UPDATE weir_rows SET checksum = 0 WHERE session = 'b'")
        wanted = [("a", "n?"), ("b", "n?"), ("c", "\ud83d"), ("c", "n?"), ("d", "n?")]
        reads = (journal._store.notes(id, [name]) for id, name in wanted)
        a, b, unstorable, c, d = await asyncio.gather(*reads, return_exceptions=True)
    assert (a, c, d) == ({"n?": b"a"}, {"n?": b"c"}, {})
    assert ("is damaged" in str(b), "cannot hold" in str(unstorable)) == (True, True)


async def test_a_read_of_notes_that_is_cancelled_before_it_begins_holds_up_no_later_one():
    """As when an event loop ends, and the journal is opened again in another."""
    async with Journal(":memory:") as journal:
        store, before = journal._store, asyncio.all_tasks()
        asyncio.create_task(store.notes("s", ["n"]))  # noqa: RUF006
        await asyncio.sleep(0)  # it has joined a batch, whose task has yet to start
        for task in (tasks := asyncio.all_tasks() - before):
            task.cancel()
        await asyncio.wait(tasks)
        assert await asyncio.wait_for(store.notes("s", ["n"]), 5) == {}


@pytest.mark.external
async def test_connections_that_the_server_has_closed_fail_no_write(postgres):
    async with Journal(url := new_database(postgres)) as journal:
        await asyncio.gather(*(journal.sessions() for _ in range(50)))
        others = "pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
        assert sql(url, f"SELECT pg_terminate_backend(pid, 5000) FROM {others}")
        assert await journal._store.write([update("s")]) == {}
        assert await journal._store.read("s", None) == {"part": [b"data"]}


async def test_only_a_lease_that_lasts_keeps_a_server_from_claiming(where):
    async with Journal(where) as first, Journal(where) as second:
        await first._store.write([update("s")])
        with pytest.raises(Fenced, match="Another process is running"):
            await second._store.claim("s", "second", 0)
        assert await second._store.due("", 10) == []
        sql(where, "UPDATE weir_sessions SET due = due - 3600")
        assert [await second._store.due(prefix, 10) for prefix in ("s", "t")] == [["s"], []]
        await second._store.claim("s", "second", 0)
        assert isinstance((await first._store.write([update("s", new=False)]))["s"], Fenced)


@pytest.mark.external
async def test_at_whichever_byte_a_write_freezes_its_session_can_be_taken_over(postgres):
    url = new_database(postgres)

    async def freeze_and_take_over(id, share):
        async with relayed(url) as relay, Journal(relay.url) as frozen, Journal(url) as successor:
            frozen._store.database.announce = lambda *_: None  # which comes after the commit
            await frozen._store.write([update(id)])
            before = relay.sent
            await frozen._store.write([write := update(id, new=False, data=bytes(200))])
            relay.allowance = int((relay.sent - before) * share) - 1
            writing = asyncio.create_task(frozen._store.write([write._replace(rows=[late])]))
            await relay.holding.wait()
            await successor._store.claim(id, "successor", None)
            relay.allowance = math.inf
            with suppress(JournalError):
                await writing
            return await successor._store.read(id, None)

    late = "part", 0, b"x" * 200
    found = await asyncio.gather(*(freeze_and_take_over(f"s{n}", n / 12) for n in range(1, 13)))
    assert found == [{"part": [bytes(200)]}] * 12


@pytest.mark.external
async def test_a_silent_server_fails_every_call_in_line_and_is_used_again_later(
    postgres, monkeypatch
):
    monkeypatch.setattr("weir.journal._postgres._CONNECT_S", 2)
    monkeypatch.setattr("weir.journal._postgres._ANSWER_S", 2)
    monkeypatch.setattr("weir.journal._threads._STALL_S", 1)
    async with relayed(new_database(postgres)) as relay, Journal(relay.url) as journal:
        relay.allowance = 0
        calls = (journal.sessions() for _ in range(1_000))
        failures = await asyncio.gather(*calls, return_exceptions=True)
        assert {type(failure) for failure in failures} == {JournalError}
        relay.allowance = math.inf
        for _ in range(10):
            with suppress(JournalError):  # the pool waits a while before it connects again
                await journal.sessions()
                break
        assert await journal._store.write([update("s")]) == {}
