import shutil
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from tests.journal.released.sessions import dumps
from tests.support import Note
from weir.bus import Bus, BusLimits, WeirError
from weir.journal import Journal

KEY = "k" * 32
AT_ONCE = BusLimits(reconcile_delay=0)


def kept(where, *actors, **options):
    return Bus(*actors, limits=AT_ONCE, **options).with_journal(Journal(where, key=KEY))


class Breakable(Journal):
    """Once it has made `writes` writes, it makes no more: to the store, its process has died."""

    def __init__(self, where, writes=10**9):
        super().__init__(where, key=KEY)
        self.writes, self._write, self._store.write = writes, self._store.write, self._break

    async def _break(self, updates):
        self.writes -= 1
        if self.writes < 0:
            raise OSError("the disk is gone")
        return await self._write(updates)


@asynccontextmanager
async def crashing(where, *actors, **options):
    """A session `s`, of which the journal hears nothing after the block."""
    journal = Breakable(where)
    async with Bus(*actors, **options).with_journal(journal) as bus:
        session = bus.session("s")
        yield session
        await session._opened.recorder.flush()
        journal.writes = 0
        await session.close(timeout=0)


async def at_rest(session):
    """Its last turn, once none is running."""
    for turn in session.turns:
        with suppress(WeirError):
            await turn.result()
    return turn


async def resumed(where, *actors, restart=False, **options):
    async with kept(where, *actors, **options) as bus:
        return await at_rest(await bus.resume("s", restart=restart))


def sql(where, statement):
    if "://" in where:
        import psycopg

        with psycopg.connect(where) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []
    import sqlite3
    from contextlib import closing

    with closing(sqlite3.connect(where)) as connection, connection:
        return connection.execute(statement).fetchall()


def copy_released(name, where):
    """Fill an empty journal from a release's file, or on PostgreSQL from its dump."""
    folder = Path(dumps.__file__).parent
    if "://" in where:
        dumps.restore(folder / f"{name}.sql", where)
    else:
        shutil.copy(folder / f"{name}.db", where)
    return where


def copy_rows(file, url):
    """The tables are the same in both engines, so a released file stands for PostgreSQL too."""
    import psycopg

    [(format,)] = sql(str(file), "SELECT version FROM weir_format")
    copy_released({1: "0.1.0", 2: "0.2.0"}[format], url)
    with psycopg.connect(url) as connection:
        for table in ("weir_sessions", "weir_rows"):
            rows = sql(str(file), f"SELECT * FROM {table}")
            marks = ", ".join(["%s"] * len(rows[0]))
            connection.execute(f"TRUNCATE {table}")
            connection.cursor().executemany(f"INSERT INTO {table} VALUES ({marks})", rows)
    return url


class Sum:
    def __init__(self):
        self.seen = []

    async def __call__(self, note, ctx):
        self.seen.append(note.text)
        return Note("".join(self.seen))

    def save_state(self):
        return self.seen

    def restore_state(self, saved: list[str]):
        self.seen = saved
