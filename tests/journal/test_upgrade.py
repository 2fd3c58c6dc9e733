"""From format 1, which Weir 0.1 wrote, to today's."""

import asyncio
import sqlite3

import psycopg
import pytest

from tests.journal.support import copy_released, kept, sql
from tests.support import NOTES, Note, echo
from weir.bus import Actor
from weir.bus.errors import JournalError
from weir.journal import Journal, _schema

ECHO = Actor("echo", NOTES, echo)


@pytest.fixture
def old(where):
    return copy_released("0.1.0", where)


def contents(where):
    """Format 1's columns of every row, but for those of the sessions that a test has begun."""
    sessions = sql(where, "SELECT * FROM weir_sessions WHERE id NOT LIKE 'new%' ORDER BY id")
    rows = sql(where, "SELECT * FROM weir_rows WHERE session NOT LIKE 'new%' ORDER BY 1, 2, 3")
    assert sessions
    return [session[:6] for session in sessions], rows


def format_of(where):
    [(version,)] = sql(where, "SELECT version FROM weir_format")
    return version


async def write_a_session(where, id="new"):
    async with kept(where, ECHO) as bus:
        return await bus.session(id).ask(ECHO, Note(id))


async def test_servers_that_upgrade_at_once_all_go_on_and_lose_nothing(old):
    before, ids = contents(old), [f"new{n}" for n in range(6)]
    assert await asyncio.gather(*(write_a_session(old, id) for id in ids)) == [*map(Note, ids)]
    assert (format_of(old), contents(old)) == (2, before)


async def test_servers_that_create_a_journal_at_once_all_go_on(where):
    ids = [f"new{n}" for n in range(6)]
    assert await asyncio.gather(*(write_a_session(where, id) for id in ids)) == [*map(Note, ids)]


async def test_an_upgrade_that_fails_at_its_end_changes_nothing(old, monkeypatch):
    before = contents(old)
    with monkeypatch.context() as patch:
        first, second = _schema._STEPS
        patch.setattr(_schema, "_STEPS", (first, (*second, "INSERT INTO weir_format VALUES (1)")))
        with pytest.raises(JournalError):
            await write_a_session(old)
    assert (format_of(old), contents(old)) == (1, before)
    assert sql(old, "SELECT owner FROM weir_sessions")
    assert await write_a_session(old) == Note("new")


async def test_looking_and_pruning_do_not_upgrade(old):
    async with Journal(old) as journal:
        [info, *_] = await journal.sessions()
        assert await journal.session(info.id) == info
        assert await journal.questions()
        assert await journal._store.read(info.id, ["standing"])
        assert await journal.prune(0)
    assert format_of(old) == 1


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE weir_sessions SET owner = 'old', attempt = 0 WHERE id = 'new'",
        "SELECT owner FROM weir_sessions WHERE id IN ('new')",
        "INSERT INTO weir_sessions (id, owner, status, updated, info) VALUES ('x', '', '', 0, '')",
    ],
    ids=["claim", "write", "begin"],
)
async def test_a_process_of_the_last_release_can_no_longer_write(old, statement):
    """These are the statements with which its transactions check or take ownership."""
    sql(old, statement)
    await write_a_session(old)
    with pytest.raises((sqlite3.OperationalError, psycopg.ProgrammingError), match="owner"):
        sql(old, statement)
