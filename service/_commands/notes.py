"""Reading one session's records from the journal."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeVar

import msgspec

from weir.bus import Bus, _internal
from weir.bus.errors import ConfigError, JournalError
from weir.bus.lowlevel import encode
from weir.journal import Journal

from .records import FIRST_COMMAND, MAX_UNREAD, VIEW, Ask, Command, View, command_note
from .terms import Conflict

T = TypeVar("T")


def journal_of(bus: Bus) -> Journal:
    if not isinstance(journal := _internal.journal_of(bus), Journal):
        raise ConfigError("A service needs a journal. Use bus.with_journal(Journal('weir.db')).")
    if not bus.actors:
        raise ConfigError("A service needs an actor to ask. Give the bus one.")
    return journal


@lru_cache(maxsize=64)
def _decoder(kind: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind)


@dataclass(frozen=True)
class Notes:
    journal: Journal
    session: str

    async def get(self, kinds: dict[str, Any]) -> dict[str, Any]:
        """Read notes together, each as its type in `kinds`. Missing ones are left out."""
        found = await self.journal._store.notes(self.session, list(kinds))
        return {name: self.decoded(data, kinds[name]) for name, data in found.items()}

    def decoded(self, data: bytes, kind: Any) -> Any:
        try:
            return _decoder(kind).decode(data)
        except msgspec.DecodeError as error:
            raise JournalError(
                f"Session {self.session} is damaged, or was written by a newer Weir: {error}."
            ) from None

    async def one(self, name: str, kind: type[T]) -> T | None:
        found: T | None = (await self.get({name: kind})).get(name)
        return found

    async def begin(self, first: Ask, files: Mapping[str, bytes], *, secret: bool) -> Ask | None:
        """Store the session's first command. If it has one already, return that one instead."""
        store, notes = self.journal._store, {FIRST_COMMAND: encode(first), **files}
        if await store.add_notes(self.session, notes, secret=secret):
            return None
        if earlier := await self.one(FIRST_COMMAND, Ask):
            return earlier
        raise Conflict("The session of this idempotency key has been deleted. Use a new key.")

    async def view(self) -> View:
        return await self.one(VIEW, View) or View()

    async def unread(self, view: View) -> dict[int, Command]:
        """The commands that had not been taken as of this view, by number."""
        # Command numbers have no gaps, and there is rarely more than one unread, so try two first.
        for count in (2, MAX_UNREAD + 1):
            names = {command_note(n): n for n in range(view.taken + 1, view.taken + count + 1)}
            if len(found := await self.get(dict.fromkeys(names, Command))) < count:
                break
        return {number: found[name] for name, number in names.items() if name in found}
