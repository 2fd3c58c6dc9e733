"""Hearing what other processes announce through PostgreSQL's LISTEN and NOTIFY."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ._watchdog import Watchdog

if TYPE_CHECKING:
    from psycopg import Connection

_ROUND_S = 1.0
_PING_S = 15.0
_ANSWER_S = 10.0
_FIRST_RETRY_S, _LAST_RETRY_S = 0.25, 8.0


class Listener:
    """A thread that listens on a connection of its own, and reconnects whenever that is lost.

    It runs from the first `listen` until `stop`. Notifications that are sent while it has no
    connection are lost, so `channels` says which channels it is listening to at present.
    """

    def __init__(self, connect: Callable[[], "Connection[Any]"], watchdog: Watchdog) -> None:
        self.channels: frozenset[str] = frozenset()
        self._connect = connect
        self._watchdog = watchdog
        self._receivers: dict[str, Callable[[str], None]] = {}
        self._stopped = threading.Event()
        self._retry_s = _FIRST_RETRY_S

    def listen(self, channel: str, receive: Callable[[str], None]) -> None:
        """`receive` is called with each payload, in the listener's thread."""
        first, self._receivers = not self._receivers, {**self._receivers, channel: receive}
        if first:
            threading.Thread(target=self._run, name="weir-journal-listener", daemon=True).start()

    def stop(self) -> None:
        """Ask the thread to end. The caller then stops the watchdog, which ends its wait."""
        self._stopped.set()

    def _run(self) -> None:
        import psycopg

        while not self._stopped.is_set():
            with suppress(psycopg.Error, OSError), self._connect() as connection:
                self._receive(connection)
            self.channels = frozenset()
            self._stopped.wait(self._retry_s)
            self._retry_s = min(2 * self._retry_s, _LAST_RETRY_S)

    def _receive(self, connection: "Connection[Any]") -> None:
        ping_at = 0.0
        while not self._stopped.is_set():
            wanted = frozenset(self._receivers)
            with self._watchdog.limit(connection.fileno(), _ROUND_S + _ANSWER_S):
                # Repeating LISTEN is harmless, and it detects a connection that has gone silent.
                if wanted != self.channels or time.monotonic() > ping_at:
                    connection.execute("".join(f"LISTEN {name};" for name in wanted).encode())
                    self.channels, self._retry_s = wanted, _FIRST_RETRY_S
                    ping_at = time.monotonic() + _PING_S
                for notification in connection.notifies(timeout=_ROUND_S):
                    if receive := self._receivers.get(notification.channel):
                        receive(notification.payload)
