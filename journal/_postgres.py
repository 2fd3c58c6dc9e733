"""The PostgreSQL engine, for a journal that many machines share."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from weir.bus.errors import ConfigError, JournalError, MissingExtra

from ._database import Topic, chunks, unstorable
from ._listener import Listener
from ._schema import format_of
from ._statements import Statements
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
        except psycopg.Error:  # the error's text would quote the password
            raise ConfigError(
                "The journal's URL cannot be read. Write postgresql://USER@HOST:PORT/DATABASE."
            ) from None
        port = f":{given['port']}" if "port" in given else ""
        self.name = f"postgresql://{given.get('host', '')}{port}/{given.get('dbname', '')}"
        self._url = url
        self._options: dict[str, Any] = {
            "connect_timeout": given.get("connect_timeout", _CONNECT_S),
            "prepare_threshold": None,
            "autocommit": True,
        }
        self._sender = secrets.token_hex(4)
        self._pool: ConnectionPool
        self._watchdog: Watchdog
        self._listener: Listener

    def open(self, create: bool) -> int:
        from psycopg_pool import ConnectionPool

        self._watchdog = Watchdog()
        self._listener = Listener(self._connect, self._watchdog)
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
            configure=self._configure,
            open=True,
        )
        return version

    def interrupt(self) -> None:
        self._listener.stop()
        self._watchdog.stop()

    def close(self) -> None:
        self._pool.close(timeout=1)

    @contextmanager
    def transaction(self, *, writing: bool, seconds: float | None = None) -> Iterator[Statements]:
        """A transaction for a write, or a bare connection for a read.

        At the default isolation level each statement has its own snapshot anyway, so a read would
        gain nothing from `BEGIN`.
        """
        with self._explained():
            tx = Statements(self._pool.getconn(), self._watchdog, seconds or _ANSWER_S, self._pool)
            try:
                if writing:
                    tx.defer("BEGIN")
                yield tx
                if writing:
                    tx.commit()
            except BaseException:
                tx.roll_back()
                raise
            finally:
                tx.release()

    @contextmanager
    def migration(self) -> Iterator[Statements]:
        with self.transaction(writing=True, seconds=_MIGRATION_S) as tx:
            tx.run(f"SET LOCAL statement_timeout = '{_MIGRATION_S}s'")
            tx.run("SELECT pg_advisory_xact_lock(?)", _MIGRATION_LOCK)
            # While it waits to alter a table, every other query of that table waits behind it.
            tx.run(f"SET LOCAL lock_timeout = '{_CONNECT_S}s'")
            yield tx

    def announce(self, topics: Sequence[Topic], keys: Sequence[str]) -> None:
        """Send NOTIFY in a transaction of its own, after the write has committed.

        A transaction that notifies holds a server-wide lock while it commits. This one has written
        nothing, so it does not hold that lock through a wait for the disk.
        """
        with suppress(JournalError), self.transaction(writing=False) as tx:
            for chunk in chunks(keys):  # a payload must be under 8,000 bytes
                payload = " ".join([self._sender, *chunk])
                tx.run("; ".join(f"NOTIFY weir_{t}, ?" for t in topics), *[payload] * len(topics))

    def listen(self, topic: Topic, hear: Callable[[Sequence[str]], None]) -> None:
        def receive(payload: str) -> None:
            sender, *keys = payload.split(" ")
            # This process has already delivered its own announcements.
            if sender != self._sender:
                hear(keys)

        self._listener.listen(f"weir_{topic}", receive)

    def hears_all(self, topic: Topic) -> bool:
        return f"weir_{topic}" in self._listener.channels

    def forget_deleted(self) -> None:
        """A client can do nothing. Deleted rows last until the server vacuums and drops its log."""

    def key(self, *, create: bool) -> None:
        return None

    def _format(self, create: bool) -> int:
        """Read the format on a direct connection.

        The pool would retry a wrong password, and would not say why it had failed.
        """
        with self._explained(), self._connect() as connection:
            tx = Statements(connection, self._watchdog, _ANSWER_S)
            if tx.run("SELECT to_regclass('weir_format')")[0][0]:
                return format_of(tx, self.name)
        if not create:
            raise JournalError(f"There is no journal in {self.name}. Check the address.")
        return 0

    def _connect(self) -> "Connection[Any]":
        import psycopg

        return psycopg.connect(self._url, **self._options)

    def _configure(self, connection: "Connection[Any]") -> None:
        Statements(connection, self._watchdog, _CONNECT_S).run(_SETTINGS)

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
