"""A journal that many machines share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from weir.bus.errors import ConfigError, JournalError, MissingExtra

from ._database import unstorable
from ._schema import format_of
from ._watchdog import Watchdog

if TYPE_CHECKING:
    from psycopg import Connection
    from psycopg_pool import ConnectionPool

_CONNECT_S = 10
_ANSWER_S = 15
_MIGRATION_S = 600
_MIGRATION_LOCK = 0x77656972

# The server ends the transaction of a process that is frozen in mid-write, and so frees its rows
# for a successor. It counts a client as idle only between whole queries of the simple protocol,
# which is why parameters are bound on our side, and nothing is pipelined.
_SETTINGS = f"""
SET idle_in_transaction_session_timeout = '5s';
SET statement_timeout = '{_ANSWER_S}s';
SELECT set_config('synchronous_commit', 'on', false)
WHERE current_setting('synchronous_commit') = 'off'
"""


class Postgres:
    threads = 4
    blob, joined = "BYTEA", "string_agg"
    now = "date_part('epoch', statement_timestamp())"
    locking, locking_if_free = "FOR UPDATE", "FOR UPDATE SKIP LOCKED"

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
        self._options: dict[str, Any] = {
            "connect_timeout": given.get("connect_timeout", _CONNECT_S),
            "cursor_factory": psycopg.ClientCursor,
            "autocommit": True,
        }
        self._pool: ConnectionPool
        self._watchdog: Watchdog

    def open(self, create: bool) -> int:
        from psycopg_pool import ConnectionPool

        self._watchdog = Watchdog()
        try:
            version = self._format(create)
        except BaseException:
            self._watchdog.stop()
            raise
        self._pool = ConnectionPool(
            self._url,
            kwargs=self._options,
            min_size=1,
            max_size=self.threads,
            timeout=_CONNECT_S,
            configure=lambda connection: self._execute(connection, _SETTINGS),
            check=lambda connection: self._execute(connection, ""),
            open=True,
        )
        return version

    def interrupt(self) -> None:
        self._watchdog.stop()

    def close(self) -> None:
        self._pool.close(timeout=1)

    @contextmanager
    def transaction(self, *, writing: bool, seconds: float = _ANSWER_S) -> Iterator["_Transaction"]:
        with self._explained(), self._pool.connection() as connection:
            tx = _Transaction(connection, self._watchdog, seconds)
            if not writing:  # each statement sees its own moment, in a transaction or not
                yield tx
                return
            tx.run("BEGIN")
            try:
                yield tx
            except BaseException:
                if not connection.closed:
                    tx.run("ROLLBACK")
                raise
            tx.run("COMMIT")

    @contextmanager
    def migration(self) -> Iterator["_Transaction"]:
        with self.transaction(writing=True, seconds=_MIGRATION_S) as tx:
            tx.run(f"SET LOCAL statement_timeout = '{_MIGRATION_S}s'")
            tx.run("SELECT pg_advisory_xact_lock(?)", _MIGRATION_LOCK)
            # While it waits to alter a table, every other query of that table waits behind it.
            tx.run(f"SET LOCAL lock_timeout = '{_CONNECT_S}s'")
            yield tx

    def forget_deleted(self) -> None:
        """That is up to the server's vacuum, and to how long it keeps its log."""

    def key(self, *, create: bool) -> None:
        return None

    def _format(self, create: bool) -> int:
        """Without the pool, which would retry a wrong password, and not say why it failed."""
        import psycopg

        with self._explained(), psycopg.connect(self._url, **self._options) as connection:
            tx = _Transaction(connection, self._watchdog, _ANSWER_S)
            if tx.run("SELECT to_regclass('weir_format')")[0][0]:
                return format_of(tx, self.name)
        if not create:
            raise JournalError(f"There is no journal in {self.name}. Check the address.")
        return 0

    def _execute(self, connection: "Connection[Any]", sql: str) -> None:
        _Transaction(connection, self._watchdog, _CONNECT_S).run(sql)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        import psycopg

        try:
            yield
        except (psycopg.DataError, psycopg.errors.ProgramLimitExceeded, UnicodeError) as error:
            raise unstorable(self.name, error) from None
        except (psycopg.Error, OSError) as error:
            why = " ".join(str(error).split())[:300].rstrip(".?") or "it did not answer in time"
            raise JournalError(
                f"The journal {self.name} failed: {why}. Check the server."
            ) from None


class _Transaction:
    def __init__(self, connection: "Connection[Any]", watchdog: Watchdog, seconds: float) -> None:
        self._connection = connection
        self._watchdog = watchdog
        self._seconds = seconds

    def run(self, sql: str, *parameters: object) -> list[Any]:
        with self._watchdog.limit(self._connection.fileno(), self._seconds):
            cursor = self._connection.execute(sql.replace("?", "%s").encode(), parameters or None)
        return cursor.fetchall() if cursor.description else []
