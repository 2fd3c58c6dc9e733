"""The SQLite engine, for a journal in one file."""

import math
import os
import secrets
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from weir.bus.errors import JournalError

from ._database import Topic, damaged, unstorable
from ._schema import format_of

MEMORY = ":memory:"
_BUSY_S = 20.0
_CHECKPOINT_S = 1.0  # kept short, because other writers wait during a checkpoint
_MAX_VACUUM_BYTES = 16_000_000
_SMALLEST_PAGE = 512
_SHARED_S = 600.0
"""For this long after another process has written to the file, the file counts as shared."""


class SQLite:
    threads = 1
    blob, joined = "BLOB", "group_concat"
    now = "((julianday('now') - julianday('1970-01-01')) * 86400)"
    locking = locking_if_free = ""  # a writing transaction locks the whole file

    def __init__(self, path: str) -> None:
        self.name = path
        self._path = None if path == MEMORY else Path(path).expanduser().absolute()
        self._key = None if self._path else secrets.token_urlsafe(32)
        self._connection: sqlite3.Connection
        self._others_version, self._others_wrote_at = 0, -math.inf

    def open(self, create: bool) -> int:
        if self._path:
            self._make_file(self._path, create)
        with self._explained():
            self._connection = sqlite3.connect(
                self._path or MEMORY, timeout=_BUSY_S, isolation_level=None, check_same_thread=False
            )
        try:
            with self.transaction(writing=False):
                tables = {name for (name,) in self.run("SELECT name FROM sqlite_master")}
                if tables and "weir_format" not in tables:
                    raise JournalError(
                        f"{self.name} is a database of something else, and has been left as it "
                        "is. Give the journal a file of its own."
                    )
                version = format_of(self, self.name) if tables else 0
            self._tune()
            self._others_version = self._data_version()
        except BaseException:
            self.close()
            raise
        return version

    def interrupt(self) -> None:
        """Nothing can end a wait for the file's lock, but `_BUSY_S` bounds it."""

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def transaction(self, *, writing: bool) -> Iterator["SQLite"]:
        with self._explained(), self._connection:
            self.run("BEGIN IMMEDIATE" if writing else "BEGIN")
            yield self

    def migration(self) -> AbstractContextManager["SQLite"]:
        return self.transaction(writing=True)

    def run(self, sql: str, *parameters: object) -> list[Any]:
        return self._connection.execute(sql, parameters).fetchall()

    def defer(self, sql: str, *parameters: object) -> None:
        self._connection.execute(sql, parameters)

    def announce(self, topics: Sequence[Topic], keys: Sequence[str]) -> None:
        """SQLite cannot notify other processes."""

    def listen(self, topic: Topic, hear: Callable[[Sequence[str]], None]) -> None:
        """SQLite has no notifications to listen for."""

    def hears_all(self, topic: Topic) -> bool:
        """True while this process seems to be the only one that writes to the file."""
        if (version := self._data_version()) != self._others_version:
            self._others_version, self._others_wrote_at = version, time.monotonic()
        return time.monotonic() > self._others_wrote_at + _SHARED_S

    def forget_deleted(self) -> None:
        """Remove earlier copies of deleted rows from the log and from unused space in pages.

        Only a vacuum clears the unused space. It holds up every writer, so it is skipped for a
        large file.
        """
        with self._explained():
            [(pages,)], [(size,)] = self.run("PRAGMA page_count"), self.run("PRAGMA page_size")
            if pages * size <= _MAX_VACUUM_BYTES:
                self.run("VACUUM")
            self.run(f"PRAGMA busy_timeout = {_CHECKPOINT_S * 1_000:.0f}")
            try:
                [(busy, *_)] = self.run("PRAGMA wal_checkpoint(TRUNCATE)")
            finally:
                self.run(f"PRAGMA busy_timeout = {_BUSY_S * 1_000:.0f}")
        if busy:
            raise JournalError(f"A reader is using {self.name}-wal, so it was not emptied.")

    def key(self, *, create: bool) -> str | None:
        if self._key is None and self._path:
            file = Path(f"{self._path}.key")
            try:
                if create and not file.exists():
                    _write_once(file, secrets.token_urlsafe(32))
                self._key = file.read_text("utf-8").strip() if file.exists() else None
            except (OSError, ValueError) as error:
                raise JournalError(f"{file} cannot be used ({error}). Check it.") from None
        return self._key

    def _data_version(self) -> int:
        """A number that changes whenever another connection has committed."""
        with self._explained():
            return int(self.run("PRAGMA data_version")[0][0])

    def _make_file(self, path: Path, create: bool) -> None:
        """Create the file for its owner only. SQLite gives the log and its index the same mode."""
        if not (create or path.exists()):
            raise JournalError(f"There is no journal at {self.name}. Check the path.")
        try:
            with suppress(FileExistsError):
                os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
            if path.is_dir():
                raise JournalError(f"{self.name} is a folder. Name a file, such as weir.db in it.")
            # An existing file is never opened here, because closing it would drop the locks of this
            # process's other connections.
            if not (size := path.stat().st_size):
                path.chmod(0o600)
        except OSError as error:
            raise JournalError(
                f"The journal {self.name} cannot be opened: {error.strerror}. Check the path."
            ) from None
        if 0 < size < _SMALLEST_PAGE:  # SQLite would take one byte for an empty database
            raise damaged(self.name, "it is not an SQLite file")

    def _tune(self) -> None:
        deadline = time.monotonic() + _BUSY_S
        with self._explained():
            # Unlike other statements, this one does not wait for another process's lock.
            while True:
                try:
                    self.run("PRAGMA journal_mode = WAL")
                    break
                except sqlite3.OperationalError as error:
                    if "locked" not in str(error) or time.monotonic() > deadline:
                        raise
                    time.sleep(0.01)
            self.run("PRAGMA synchronous = FULL")
            self.run("PRAGMA secure_delete = ON")  # FAST would leave long values in free pages

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DataError, OverflowError, UnicodeError) as error:
            raise unstorable(self.name, error) from None
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorname", "")
            if code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")) or "no such" in str(error):
                raise damaged(self.name, error) from None
            raise JournalError(
                f"The journal {self.name} failed: {error}. Mend that, and resume the session."
            ) from None


def _write_once(file: Path, text: str) -> None:
    """Create the file atomically, unless another process has just created it."""
    draft = file.with_name(f"{file.name}.{secrets.token_hex(4)}")
    with open(os.open(draft, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600), "wb") as out:
        out.write(text.encode())
        out.flush()
        os.fsync(out.fileno())
    try:
        with suppress(FileExistsError):
            os.link(draft, file)
    finally:
        draft.unlink()
