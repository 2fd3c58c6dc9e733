"""A time limit for blocking calls on a socket, which libpq does not have."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_TICK_S = 0.25


class Watchdog:
    """A thread that shuts down the socket of a call that is overdue, which makes the call fail."""

    def __init__(self) -> None:
        self._deadlines: dict[socket.socket, float] = {}
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        threading.Thread(target=self._watch, name="weir-journal-watchdog", daemon=True).start()

    @contextmanager
    def limit(self, descriptor: int, seconds: float) -> Iterator[None]:
        """Raises `TimeoutError` in place of the failure that the shutdown causes."""
        # Watch a duplicate, because the caller may close its descriptor and the number be reused.
        with socket.socket(fileno=socket.dup(descriptor)) as watched:
            with self._lock:
                if self._stopped.is_set():
                    raise TimeoutError
                self._deadlines[watched] = time.monotonic() + seconds
            try:
                yield
            except Exception:
                if watched not in self._deadlines:
                    raise TimeoutError from None
                raise
            finally:
                with self._lock:
                    self._deadlines.pop(watched, None)

    def stop(self) -> None:
        """Fail every call that is under way, and every later one."""
        self._stopped.set()
        self._shut_down(before=float("inf"))

    def _watch(self) -> None:
        while not self._stopped.wait(_TICK_S):
            self._shut_down(before=time.monotonic())

    def _shut_down(self, before: float) -> None:
        with self._lock:
            for watched in [key for key, at in self._deadlines.items() if at < before]:
                del self._deadlines[watched]
                with suppress(OSError):
                    watched.shutdown(socket.SHUT_RDWR)
