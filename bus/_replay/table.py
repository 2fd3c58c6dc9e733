"""A part of a session that has a row for each of a changing set of records."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec


class Table:
    """A removed record leaves its row to a later one, so the part grows no larger than the set."""

    def __init__(self, part: str) -> None:
        self._part = part
        self._rows: dict[object, int] = {}
        self._free: list[int] = []

    def load(self, keys: Sequence[object]) -> None:
        """Note the key that is in each stored row, with `None` for an empty row."""
        self._rows = {key: row for row, key in enumerate(keys) if key is not None}
        self._free = [row for row, key in enumerate(keys) if key is None]

    def rows_for(self, changes: Mapping[Any, object]) -> Iterator[tuple[tuple[str, int], bytes]]:
        """Yield the rows to write for these changes, in which `None` is a removed record."""
        rows, free = self._rows, self._free
        for key, record in changes.items():
            if record and key not in rows:
                rows[key] = free.pop() if free else len(rows)
            if key in rows:
                yield (self._part, rows[key]), msgspec.json.encode(record)
                free += [] if record else [rows.pop(key)]
