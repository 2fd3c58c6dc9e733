"""A checksum on every row, and encryption for the rows of a session that has a secret."""

import hashlib
import zlib
from base64 import urlsafe_b64encode
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from weir.bus.errors import ConfigError, JournalError

from ._database import Database, damaged

if TYPE_CHECKING:
    from cryptography.fernet import Fernet

MIN_KEY_CHARS = 32
_GIVE_IT = "Give it with Journal(key=...) or WEIR_JOURNAL_KEY."


class Seal:
    def __init__(self, database: Database, key: str | None) -> None:
        if key is not None and len(key) < MIN_KEY_CHARS:
            raise ConfigError(
                f"The journal's key is too short to be safe. Use {MIN_KEY_CHARS} or more random "
                "characters, as from `openssl rand -hex 32`."
            )
        self._database = database
        self._key = key

    def rows(
        self, id: str, rows: Sequence[tuple[str, int, bytes]], secret: bool
    ) -> list[tuple[object, ...]]:
        if secret:
            if not (key := self._key or self._database.key(create=True)):
                raise _no_key(id)
            cipher = _cipher(key)
            rows = [(part, position, cipher.encrypt(data)) for part, position, data in rows]
        return [
            (id, part, position, int(secret), checksum_of(id, part, position, data), data)
            for part, position, data in rows
        ]

    def open(
        self, session: str, part: str, position: int, sealed: int, checksum: int, data: bytes
    ) -> bytes:
        if not isinstance(data, bytes) or checksum != checksum_of(session, part, position, data):
            raise damaged(self._database.name, f"a row of {part} in session {session} has changed")
        if not sealed:
            return data
        from cryptography.fernet import InvalidToken

        # A SQLite journal may have sealed rows with its own key file before it was given a key.
        keys = [key for key in (self._key, self._database.key(create=False)) if key]
        for key in keys:
            with suppress(InvalidToken):
                return _cipher(key).decrypt(data)
        if not keys:
            raise _no_key(session)
        raise JournalError(f"Session {session} was sealed with another key. {_GIVE_IT}")


def _cipher(key: str) -> "Fernet":
    from cryptography.fernet import Fernet

    return Fernet(urlsafe_b64encode(hashlib.sha256(key.encode(errors="replace")).digest()))


def _no_key(session: str) -> JournalError:
    return JournalError(
        f"Session {session} holds a secret, and the journal has no key for it. {_GIVE_IT}"
    )


def checksum_of(session: str, part: str, position: int, data: bytes) -> int:
    return zlib.crc32(data, zlib.crc32(f"{session} {part} {position}".encode()))
