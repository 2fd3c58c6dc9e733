"""Converts any value to plain data, within limits that stop a lazy one from being read for ever."""

import inspect
import io
import os
import re
import time
from collections import UserString
from collections.abc import AsyncIterable, Callable, Iterable, Iterator, Mapping, Sized
from contextlib import suppress
from datetime import date, timedelta
from email.message import Message as Email
from functools import partial
from ipaddress import IPv4Network, IPv6Network
from itertools import chain
from numbers import Integral, Real
from types import SimpleNamespace
from typing import Any
from xml.etree import ElementTree

import anyio
from msgspec.json import decode, encode

MAX_BYTES = 1_000_000
MAX_SECONDS = 60.0

_MAX_DEPTH = 48
_BATCH_ROWS = 256
_CHUNK_BYTES = 4_096
_CUT = "…[cut: there may be more]"
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


class Reader:
    """Reads values such as generators, cursors and data frames into plain JSON values.

    It stops only once it has more than `room` bytes, so that a cap of that size sees the overflow.
    `seen` collects the items that it took out of lazy values. The caller must search those for
    secrets, because a lazy value cannot be read twice. `mask` is applied to each object before it
    is converted, while its class is still known.
    """

    def __init__(
        self,
        room: int = MAX_BYTES,
        seconds: float = MAX_SECONDS,
        mask: Callable[[Any], Any] = lambda value: value,
    ) -> None:
        self._room, self._seconds, self._mask = room, seconds, mask
        self._deadline: float | None = None
        self._open: list[int] = []
        self.seen: list[object] = []

    def read(self, value: Any) -> Any:
        """Convert `value`. A part that cannot be read becomes text.

        It raises only if `value` itself is a generator that raises. Such a generator is the tool's
        own code, so its error is the tool's failure.
        """
        if value is None or type(value) in (bool, int):
            return value
        if type(value) is str:
            return _unicode(value)
        if id(value) in self._open or len(self._open) >= _MAX_DEPTH:
            return f"[{type(value).__name__}, left out: it contains itself, or is too deep]"
        self._open.append(id(value))
        try:
            if type(value) is dict:
                return {self._key(key): self.read(item) for key, item in value.items()}
            if type(value) in (list, tuple):
                return [self.read(item) for item in value]
            if isinstance(value, tuple) and (names := getattr(value, "_fields", None)):
                return self.read(dict(zip(names, value, strict=True)))
            return decode(encode(self._mask(value), enc_hook=self._unknown))
        except Exception:  # a tool that has run must not seem to have failed
            if self._is_the_tool(value):
                raise
            return _text(value)
        finally:
            self._open.pop()

    async def drain(self, stream: AsyncIterable[object]) -> list[Any]:
        data: list[Any] = []
        try:
            with anyio.move_on_after(self._seconds):
                async for item in stream:
                    data.append(self._take(item))
                    if self._room < 0:
                        break
                else:
                    return data
            return [*data, _CUT]
        finally:
            if inspect.isasyncgen(stream):
                await stream.aclose()

    def _unknown(self, value: Any) -> Any:
        """Convert what msgspec cannot. Libraries are known by their methods, never imported."""
        if isinstance(value, type) or inspect.isroutine(value):
            return _text(value)
        if (plain := _scalar(value)) is not value:
            return plain
        if hasattr(type(value), "model_dump"):
            return value.model_dump(mode="json", fallback=self.read)
        # This is an HTTP response. Its headers are left out, since they can hold credentials.
        if hasattr(type(value), "raise_for_status"):
            return {"status": value.status_code, "text": self._body(value)}
        if isinstance(value, io.BufferedIOBase):
            return self._decoded(iter(partial(value.read, _CHUNK_BYTES), b""))
        if (rows := _rows(value)) is not None:
            return self._list(rows, value)
        if (pairs := _pairs(value)) is not None:
            return self._record(pairs)
        if isinstance(value, Iterable):
            return self._list(value, value)
        return _text(value)

    def _body(self, response: Any) -> Any:
        # A response from the requests library may be an endless stream, so it is read in chunks.
        if hasattr(response, "iter_content"):
            return self._decoded(response.iter_content(_CHUNK_BYTES), response.encoding)
        return response.text

    def _decoded(self, chunks: Iterable[bytes], encoding: str | None = None) -> str:
        data, end = bytearray(), ""
        for chunk in chunks:
            data += chunk
            self._room -= len(chunk)
            if self._is_spent():
                end = _CUT
                break
        return data.decode(encoding or "utf-8", "backslashreplace") + end

    def _list(self, items: Iterable[object], source: object) -> Any:
        data: list[Any] = []
        try:
            for item in items:
                data.append(self._take(item))
                if self._is_spent():
                    break
            else:
                return data
        except Exception as error:
            if self._is_the_tool(source):
                raise
            return [*data, _unicode(f"[reading on failed: {type(error).__name__}: {error}]")]
        finally:
            if inspect.isgenerator(source):
                source.close()  # so that it lets go of its files and connections now
        # len() of a lazy collection, such as a query, could load all of it.
        if not (isinstance(source, Sized) and hasattr(source, "shape")):
            return [*data, _CUT]
        return data if len(source) == len(data) else {"count": len(source), "rows": [*data, _CUT]}

    def _record(self, pairs: Iterable[tuple[object, object]]) -> dict[str, Any]:
        data: dict[str, Any] = {}
        repeats: dict[str, int] = {}
        for key, item in pairs:
            if self._is_spent():
                return {**data, _CUT: None}
            name = first = self._key(key)
            while name in data:  # a join can have two columns of one name
                repeats[first] = repeats.get(first, 0) + 1
                name = f"{first}.{repeats[first]}"
            data[name] = self._take(item)
        return data

    def _take(self, item: object) -> Any:
        room = self._room
        self.seen.append(item)
        data = self.read(item)
        self._room = room - len(encode(data)) - 1
        return data

    def _key(self, key: object) -> str:
        plain = self.read(key)
        return plain if isinstance(plain, str) else encode(plain).decode()

    def _is_spent(self) -> bool:
        self._deadline = self._deadline or time.monotonic() + self._seconds
        return self._room < 0 or time.monotonic() > self._deadline

    def _is_the_tool(self, value: object) -> bool:
        """Whether `value` is the generator that the tool returned, and not a nested one."""
        return inspect.isgenerator(value) and self._open == [id(value)]


def is_json(value: object) -> bool:
    """Whether msgspec can write it as it is, which is the usual case and the quick one."""
    try:
        return bool(encode(value))
    except Exception:
        return False


class _Row:
    """A row of a table. Unlike a dict, it can have two columns of one name."""

    def __init__(self, names: Iterable[object], values: Iterable[object]) -> None:
        self.pairs = zip(names, values, strict=False)


def _scalar(value: Any) -> Any:
    """The plain form of one value, or else the value itself."""
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas' missing values
        return None
    if getattr(type(value), "ndim", None) is not None and value.ndim == 0:  # NumPy's
        return str(value) if value.dtype.kind in "mM" else value.item()
    if hasattr(type(value), "as_py"):  # Arrow's
        return value.as_py()
    if hasattr(type(value), "itertext"):  # an XML element, whose items are only its attributes
        return ElementTree.tostring(value, encoding="unicode")
    if hasattr(type(value), "prettify"):  # Beautiful Soup's
        return _unicode(str(value))
    forms: dict[Any, Callable[[Any], object]] = {
        str: lambda text: _unicode("".join(text)),
        Integral: int,
        float: float,
        date: lambda moment: moment.isoformat(),
        timedelta | Real: str,
        bytes: bytes,
        os.PathLike: lambda path: _unicode(os.fsdecode(path)),
        # Each of these can be iterated, but its items are not what it says.
        UserString | Email | IPv4Network | IPv6Network: lambda whole: _unicode(str(whole)),
    }
    return next((form(value) for kind, form in forms.items() if isinstance(value, kind)), value)


def _rows(table: Any) -> Iterator[object] | None:
    """The rows of a data frame or a cursor, with their columns' names, or else `None`."""
    has = partial(hasattr, type(table))
    if has("itertuples"):  # pandas, whose index is data unless it only counts the rows
        index = table.index
        labelled = type(index).__name__ != "RangeIndex" or index.name is not None
        labels = [name or "index" for name in index.names] if labelled else []
        names = [*labels, *table.columns]
        rows = table.itertuples(index=labelled, name=None)
        return (_Row(names, (*row[0], *row[1:]) if len(labels) > 1 else row) for row in rows)
    if has("collect_batches"):  # Polars, before its query is run
        batches = table.collect_batches(chunk_size=_BATCH_ROWS)
        return chain.from_iterable(batch.iter_rows(named=True) for batch in batches)
    if has("iter_rows") and has("schema"):  # Polars
        return (row for row in table.iter_rows(named=True))
    if has("to_pylist") and has("slice"):  # Arrow
        starts = range(0, len(table), _BATCH_ROWS)
        return chain.from_iterable(table.slice(at, _BATCH_ROWS).to_pylist() for at in starts)
    if has("dtype") and (fields := getattr(table.dtype, "names", None)):  # NumPy's records
        return (_Row(fields, row) for row in table)
    if has("fetchone") and (columns := getattr(table, "description", None)):
        names = [column[0] for column in columns]
        rows = iter(table.fetchone, None)
        return (_Row(names, row) if isinstance(row, tuple) else row for row in rows)
    return None


def _pairs(value: Any) -> Iterable[tuple[object, object]] | None:
    """The names and values of a mapping, a database row or an object."""
    cls = type(value)
    if isinstance(value, _Row):
        return value.pairs
    if isinstance(value, Mapping) or (hasattr(cls, "items") and hasattr(cls, "keys")):
        return value.items()  # type: ignore[no-any-return]
    if hasattr(cls, "_fields") and isinstance(value, Iterable):  # SQLAlchemy's rows
        return zip(value._fields, value, strict=True)  # type: ignore[attr-defined]
    if hasattr(cls, "keys") and hasattr(cls, "__len__"):  # those of sqlite3
        return zip(value.keys(), value, strict=True)
    if hasattr(cls, "__fields_set__"):  # a model of pydantic 1
        return list(value)
    if isinstance(value, Iterable):
        return None
    if hasattr(cls, "__mapper__"):  # an object that SQLAlchemy maps, without its relationships
        return [(column.key, getattr(value, column.key)) for column in cls.__mapper__.column_attrs]
    # A class with its own `__str__` or `__repr__` has chosen what to show, and may be hiding a
    # password, so its attributes are not read.
    if isinstance(value, SimpleNamespace) or str(value) == object.__repr__(value):
        return _attributes(value) or None
    return None


def _attributes(value: object) -> list[tuple[str, object]]:
    """The public attributes. Properties can run any code, so they are only a last resort."""

    def public(names: Iterable[str]) -> list[tuple[str, object]]:
        return [(n, getattr(value, n)) for n in names if n[0] != "_" and hasattr(value, n)]

    slots = dict(inspect.getmembers(type(value), inspect.ismemberdescriptor))
    properties = dict(inspect.getmembers(type(value), lambda part: isinstance(part, property)))
    return public([*slots, *getattr(value, "__dict__", ())]) or public(properties)


def _text(value: object) -> str:
    """`str(value)` without memory addresses, which tell a model nothing and differ in every run."""
    with suppress(Exception):
        return _ADDRESS.sub("", _unicode(str(value)))
    return f"<{type(value).__name__}>"


def _unicode(text: str) -> str:
    """Escape lone surrogates, which a file's name can hold and which no encoder takes."""
    return text.encode(errors="backslashreplace").decode()
