"""Sending statements to PostgreSQL in few round trips, each with one release of the GIL.

A psycopg cursor releases the GIL half a dozen times for each statement, and a busy event loop is
slow to give it back. So parameters are quoted by psycopg's own adapters, and libpq makes one
blocking call.
"""

from typing import TYPE_CHECKING, Any

from ._database import BYTES_PER_STATEMENT
from ._watchdog import Watchdog

if TYPE_CHECKING:
    from psycopg import Connection
    from psycopg.pq.abc import PGresult
    from psycopg_pool import ConnectionPool


class Statements:
    """The statements of one transaction. The server has `seconds` to answer each round trip.

    With a `pool`, if the first round trip finds that the server has closed the connection, it is
    repeated on another connection.
    """

    def __init__(
        self,
        connection: "Connection[Any]",
        watchdog: Watchdog,
        seconds: float,
        pool: "ConnectionPool | None" = None,
    ) -> None:
        from psycopg.adapt import Transformer

        self._connection: Connection[Any] | None = connection
        self._watchdog = watchdog
        self._seconds = seconds
        self._pool = pool
        self._exchanges_left = pool.max_size if pool else 0
        self._adapters = Transformer(connection)
        self._unsent = bytearray()

    def defer(self, sql: str, *parameters: object) -> None:
        if len(self._unsent) > BYTES_PER_STATEMENT:
            self._send()
        *pieces, last = sql.encode().split(b"?")
        for piece, value in zip(pieces, parameters, strict=True):
            self._unsent += piece
            self._unsent += b"NULL" if value is None else self._adapters.as_literal(value)
        self._unsent += last + b";\n"

    def run(self, sql: str, *parameters: object) -> list[Any]:
        self.defer(sql, *parameters)
        if not (result := self._send()).ntuples:
            return []
        self._adapters.set_pgresult(result)
        return self._adapters.load_rows(0, result.ntuples, tuple)

    def commit(self) -> None:
        # COMMIT never goes in the first round trip, since that one may be repeated.
        if self._exchanges_left:
            self._send()
        self.run("COMMIT")

    def roll_back(self) -> None:
        from psycopg.pq import TransactionStatus

        self._unsent.clear()
        begun = TransactionStatus.INTRANS, TransactionStatus.INERROR
        if self._connection and self._connection.pgconn.transaction_status in begun:
            self.run("ROLLBACK")

    def release(self) -> None:
        if self._pool and (connection := self._connection):
            self._connection = None
            self._pool.putconn(connection)

    def _send(self) -> "PGresult":
        """Returns the result of the last statement. An error stops those that follow it."""
        from psycopg import Error
        from psycopg.adapt import Transformer

        text, self._unsent = bytes(self._unsent), bytearray()
        try:
            while True:
                connection = self._connection
                assert connection
                try:
                    return self._execute(connection, text)
                except Error:
                    if not (self._pool and self._exchanges_left and connection.closed):
                        raise
                self._exchanges_left -= 1
                self.release()
                self._connection = self._pool.getconn()
                self._adapters = Transformer(self._connection)
        finally:
            self._exchanges_left = 0

    def _execute(self, connection: "Connection[Any]", text: bytes) -> "PGresult":
        from psycopg.errors import error_from_result
        from psycopg.pq import ExecStatus

        with self._watchdog.limit(connection.fileno(), self._seconds):
            result = connection.pgconn.exec_(text)
            if result.status not in (ExecStatus.COMMAND_OK, ExecStatus.TUPLES_OK):
                raise error_from_result(result, encoding=connection.info.encoding)
        return result
