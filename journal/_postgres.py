"""A journal that many machines share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from weir.bus.errors import ConfigError, JournalError, MissingExtra

from . import _tables
from ._database import marks

if TYPE_CHECKING:
    from psycopg import Connection
    from psycopg_pool import ConnectionPool

_WAIT_S = 10
_SETUP_LOCK = 0x77656972

# A process that is frozen in mid-write must not keep its successor waiting for its row locks.
_SETTINGS = """
SET idle_in_transaction_session_timeout = '5s';
SET statement_timeout = '30s';
SELECT set_config('synchronous_commit', 'on', false)
WHERE current_setting('synchronous_commit') = 'off'
"""


class Postgres:
    threads = 4
    blob, joined, locking = "BYTEA", "string_agg", "FOR UPDATE"

    def __init__(self, url: str) -> None:
        try:
            import psycopg
            import psycopg_pool  # noqa: F401
        except ImportError as error:
            raise MissingExtra("postgres", error) from None
        try:
            given = psycopg.conninfo.conninfo_to_dict(url)
        except psycopg.Error:  # its text would quote the password
            raise ConfigError(
                "The journal's URL cannot be read. Write postgresql://USER@HOST:PORT/DATABASE."
            ) from None
        port = f":{given['port']}" if "port" in given else ""
        self.name = f"postgresql://{given.get('host', '')}{port}/{given.get('dbname', '')}"
        self._url = url
        self._options = {"connect_timeout": given.get("connect_timeout", _WAIT_S)}
        self._pool: ConnectionPool

    def open(self, create: bool) -> None:
        import psycopg
        from psycopg_pool import ConnectionPool

        # First without the pool, which would retry a wrong password, and not say why it failed.
        with self._explained(), psycopg.connect(self._url, **self._options) as connection:  # type: ignore[arg-type]
            setup = _Transaction(connection)
            setup.run("SET LOCAL statement_timeout = '30s'")
            setup.run("SELECT pg_advisory_xact_lock(?)", _SETUP_LOCK)
            if setup.run("SELECT to_regclass('weir_format')")[0][0]:
                _tables.check_format(setup, self.name)
            elif create:
                _tables.prepare(setup, self)
            else:
                raise JournalError(f"There is no journal in {self.name}. Check the address.")
        self._pool = ConnectionPool(
            self._url,
            kwargs=self._options,
            min_size=1,
            max_size=self.threads,
            timeout=_WAIT_S,
            configure=_configure,
            check=ConnectionPool.check_connection,
            open=True,
        )

    def close(self) -> None:
        self._pool.close()

    @contextmanager
    def transaction(self, *, writing: bool) -> Iterator["_Transaction"]:
        with self._explained(), self._pool.connection() as connection:
            yield _Transaction(connection)

    def key(self, *, create: bool) -> None:
        return None

    @contextmanager
    def _explained(self) -> Iterator[None]:
        import psycopg

        try:
            yield
        except psycopg.Error as error:
            why = " ".join(str(error).split())[:300].rstrip(".?")
            raise JournalError(
                f"The journal {self.name} failed: {why}. Check the server."
            ) from None


class _Transaction:
    def __init__(self, connection: "Connection[Any]") -> None:
        self._connection = connection

    def run(self, sql: str, *parameters: object) -> list[Any]:
        cursor = self._connection.execute(sql.replace("?", "%s").encode(), parameters or None)
        return cursor.fetchall() if cursor.description else []

    def insert(self, into: str, rows: Sequence[Sequence[object]], on_conflict: str) -> None:
        if rows:
            sql = f"INSERT INTO {into} VALUES {marks(rows[0])} ON CONFLICT {on_conflict}"
            self._connection.cursor().executemany(sql.replace("?", "%s").encode(), rows)


def _configure(connection: "Connection[Any]") -> None:
    connection.execute(_SETTINGS)
    connection.commit()
