"""Shops that outlive the agent's process, as a real one does: an account a row, in SQLite."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

import msgspec

from weir.bus.errors import ConfigError

from ._shop import Account, Order, Shop

_WAIT_S = 10


class FiledShop(Shop):
    """A shop that is kept in SQLite. Its calls block briefly, which is good enough for a demo."""

    def __init__(self, path: str | os.PathLike[str], session_id: str) -> None:
        self._path, self._id = path, session_id
        with self._transaction("IMMEDIATE") as db:
            db.execute("CREATE TABLE IF NOT EXISTS accounts (id TEXT PRIMARY KEY, json BLOB)")
            self._latest = self._account_in(db)

    def save_state(self) -> tuple[str, dict[str, int], list[Order]]:
        return self._id, self._latest.cart, self._latest.orders

    def restore_state(self, saved: tuple[str, dict[str, int], list[Order]]) -> None:
        """Copy the parent's cart and orders into a fork's new account. Otherwise the file wins."""
        owner, cart, orders = saved
        if owner != self._id:
            with self._changing() as account:
                if not (account.applied or account.orders):
                    account.cart, account.orders = cart, orders

    def _read(self) -> Account:
        with self._transaction() as db:
            return self._account_in(db)

    @contextmanager
    def _changing(self) -> Iterator[Account]:
        with self._transaction("IMMEDIATE") as db:
            yield (account := self._account_in(db))
            row = (self._id, msgspec.json.encode(account))
            db.execute("INSERT OR REPLACE INTO accounts VALUES (?, ?)", row)
        self._latest = account

    def _account_in(self, db: sqlite3.Connection) -> Account:
        row = db.execute("SELECT json FROM accounts WHERE id = ?", [self._id]).fetchone()
        return msgspec.json.decode(row[0], type=Account) if row else Account()

    @contextmanager
    def _transaction(self, kind: str = "") -> Iterator[sqlite3.Connection]:
        try:
            db = sqlite3.connect(self._path, timeout=_WAIT_S, isolation_level=None)
            with closing(db), db:
                db.execute("PRAGMA synchronous = OFF")  # it has to survive a kill, not a power cut
                db.execute(f"BEGIN {kind}")
                yield db
        except sqlite3.Error as error:
            raise ConfigError(
                f"The shop's file {self._path} cannot be used: {error}. Name another."
            ) from None


def shop_of(session_id: str, file: str | os.PathLike[str] | None) -> Shop:
    return Shop() if file is None else FiledShop(file, session_id)
