"""What a model reads of a tool's result, with the real libraries that results come from."""

import email
import gc
import io
import ipaddress
import itertools
import json
import sqlite3
from collections import UserString, deque, namedtuple
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from types import MappingProxyType, SimpleNamespace
from xml.etree import ElementTree

import anyio
import httpx
import numpy
import pandas
import polars
import pyarrow
import pydantic.v1
import pytest
import requests
import sqlalchemy
from pydantic import BaseModel, ConfigDict
from sqlalchemy import orm

from tests.support import results_of
from weir.actors import as_text, tool
from weir.actors.testing import Call
from weir.bus import Secret

ROWS = [{"id": 1, "name": "Tern"}, {"id": 2, "name": None}]
QUERY = "select 1 as id, 'Tern' as name union all select 2, null"


async def shown(function, **options):
    [result] = await results_of([tool(function, name="get", **options)], Call("get"))
    return result


def cursor(query=QUERY, factory=None):
    connection = sqlite3.connect(":memory:")
    connection.row_factory = factory
    return connection.execute(query)


class Base(orm.DeclarativeBase):
    pass


class Boat(Base):
    __tablename__ = "boats"
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
    name: orm.Mapped[str | None]

    def __repr__(self):
        return f"<Boat {self.id}>"


def alchemy():
    return sqlalchemy.create_engine("sqlite://").connect().execute(sqlalchemy.text(QUERY))


class Plain:
    def __init__(self, id, name):
        self.id, self.name, self._token = id, name, "private"


class Slotted:
    __slots__ = ("id", "name", "unset")

    def __init__(self, id, name):
        self.id, self.name = id, name


class Encapsulated:
    def __init__(self, id, name):
        self._id, self._name = id, name

    id = property(lambda self: self._id)
    name = property(lambda self: self._name)


class OldModel(pydantic.v1.BaseModel):
    id: int
    name: str | None


TABLES = {
    "named tuples": lambda: (namedtuple("Row", row)(**row) for row in ROWS),
    "numpy records": lambda: numpy.array([(1, "Tern"), (2, None)], [("id", int), ("name", "O")]),
    "properties": lambda: [Encapsulated(**row) for row in ROWS],
    "pydantic 1": lambda: [OldModel(**row) for row in ROWS],
    "pandas": lambda: pandas.DataFrame(ROWS),
    "pandas index": lambda: pandas.DataFrame(ROWS).set_index("id"),
    "pandas two-level index": lambda: pandas.DataFrame(ROWS).set_index(["id", "name"]),
    "pandas nullable": lambda: pandas.DataFrame(ROWS).convert_dtypes(),
    "polars": lambda: polars.DataFrame(ROWS),
    "polars lazy": lambda: polars.LazyFrame(ROWS),
    "arrow": lambda: pyarrow.Table.from_pylist(ROWS),
    "cursor": lambda: cursor(),
    "cursor of rows": lambda: cursor(factory=sqlite3.Row),
    "sqlite rows": lambda: cursor(factory=sqlite3.Row).fetchall(),
    "alchemy result": alchemy,
    "alchemy rows": lambda: alchemy().all(),
    "alchemy mappings": lambda: alchemy().mappings(),
    "mapped objects": lambda: [Boat(**row) for row in ROWS],
    "objects": lambda: [Plain(**row) for row in ROWS],
    "slots": lambda: [Slotted(**row) for row in ROWS],
    "namespaces": lambda: deque(SimpleNamespace(**row) for row in ROWS),
    "iterator": lambda: map(MappingProxyType, ROWS),
}


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
@pytest.mark.parametrize("get", TABLES.values(), ids=TABLES)
async def test_rows_arrive_as_records(get):
    assert json.loads(await shown(get)) == ROWS
    gc.collect()  # the connections, which only the tool's thread could have closed


class Sheet(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True)
    frame: pandas.DataFrame


@dataclass
class Holder:
    part: object


class Guarded:
    password = "hunter2"

    def __repr__(self):
        return "<an account>"


def cycle():
    parent = SimpleNamespace()
    parent.child = SimpleNamespace(parent=parent)
    return parent


def failing():
    yield 1
    raise OSError("gone")


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (numpy.arange(4).reshape(2, 2), [[0, 1], [2, 3]]),
        ([numpy.int64(1), numpy.float32(0.5), numpy.True_, numpy.array(2)], [1, 0.5, True, 2]),
        (numpy.datetime64("2020-01-02T03:04:05", "ns"), "2020-01-02T03:04:05.000000000"),
        (pandas.Series({"a": 1, "b": 2}), {"a": 1, "b": 2}),
        (polars.Series([1, 2]), [1, 2]),
        (pyarrow.scalar(3), 3),
        ([namedtuple("Point", "x y")(1, 2)], [[1, 2]]),  # plans refer to its items by position
        ([pandas.Timestamp("2020-01-02"), pandas.NaT], ["2020-01-02T00:00:00", None]),
        (pandas.DataFrame([[1, 2]], columns=["id", "id"]), [{"id": 1, "id.1": 2}]),
        ({(1, 2): range(2), None: {}.keys()}, {"[1,2]": [0, 1], "null": []}),
        (Sheet(frame=pandas.DataFrame(ROWS)), {"frame": ROWS}),
        (Holder(iter("ab")), {"part": ["a", "b"]}),
        (PurePosixPath("/a"), "/a"),
        (
            httpx.Response(200, text="hi", headers={"Set-Cookie": "a"}),
            {"status": 200, "text": "hi"},
        ),
        (Guarded(), "<an account>"),
        ([object(), len], ["<object object>", "<built-in function len>"]),
        ({"rows": failing()}, {"rows": [1, "[reading on failed: OSError: gone]"]}),
        (
            cycle(),
            {
                "child": {
                    "parent": "[SimpleNamespace, left out: it contains itself, or is too deep]"
                }
            },
        ),
    ],
)
async def test_other_values_arrive_as_their_data(value, expected):
    assert json.loads(await shown(lambda: value)) == expected


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (ipaddress.ip_network("10.0.0.0/8"), "10.0.0.0/8"),
        (UserString("abc"), "abc"),
        (email.message_from_string("Subject: Hi\n\nThe body"), "Subject: Hi\n\nThe body"),
        (ElementTree.fromstring('<a x="1"><b>Hi</b></a>'), '<a x="1"><b>Hi</b></a>'),
        (io.BytesIO("é\nb".encode()), "é\nb"),
    ],
)
async def test_text_that_can_be_iterated_is_still_text(value, text):
    assert json.loads(await shown(lambda: value)) == text


async def test_a_response_of_requests_gives_its_text_as_far_as_the_cap():
    class Endless(io.RawIOBase):
        def read(self, size):
            return b"a" * size

    def respond(body):
        response = requests.Response()
        response.status_code, response.raw = 200, body
        return response

    assert await shown(lambda: respond(io.BytesIO(b"Hi"))) == '{"status":200,"text":"Hi"}'
    assert (await shown(lambda: respond(Endless()))).endswith("aaa…[cut]")


async def test_a_class_that_hides_a_password_is_trusted_even_if_its_text_has_an_address():
    class Client:
        def __init__(self):
            self.password, self.socket = "hunter2", object()

        def __repr__(self):
            return f"Client({self.socket})"

    assert await shown(lambda: Client()) == '"Client(<object object>)"'


def test_as_text_reads_a_value_in_the_same_way():
    assert json.loads(as_text(pandas.DataFrame(ROWS))) == ROWS


async def test_a_large_frame_is_cut_in_sight_and_says_how_many_rows_it_has():
    result = await shown(lambda: pandas.DataFrame({"n": range(1_000_000)}), max_bytes=200)
    assert result.startswith('{"count":1000000,"rows":[{"n":0},')
    assert "[cut" in result
    assert len(result.encode()) <= 200


async def test_an_endless_generator_is_read_as_far_as_the_cap_and_closed():
    made = []

    def count():
        try:
            for n in itertools.count():
                made.append(n)
                yield n
        finally:
            made.append("closed")

    async def stream():
        for n in count():
            yield n

    for function in (count, stream):
        made.clear()
        result = await shown(function, max_bytes=100)
        assert result.startswith("[0,1,2,")
        assert "[cut" in result
        assert len(made) < 50
        assert made[-1] == "closed"


async def test_an_endless_iterator_of_endless_iterators_is_bounded():
    result = await shown(lambda: {"all": (itertools.count() for _ in itertools.count())})
    assert "[cut" in result


async def test_a_stream_that_falls_silent_gives_what_it_has(monkeypatch):
    monkeypatch.setattr("weir.actors._tools.functions.MAX_SECONDS", 0)

    async def stream():
        yield 1
        await anyio.sleep_forever()

    for function in (stream, lambda: itertools.count(1)):
        assert json.loads(await shown(function)) == [1, "…[cut: there may be more]"]


async def test_a_tool_that_spills_is_read_past_its_cap():
    model_saw = await shown(lambda: iter(range(5_000)), max_bytes=300, spill=True)
    assert str(len(json.dumps(list(range(5_000)), separators=",:"))) in model_saw.replace(",", "")


async def test_a_generator_that_raises_has_failed():
    assert await shown(failing) == "OSError: gone"


async def test_a_secret_is_found_in_what_is_read_lazily():
    @dataclass
    class Grant:
        token: Secret

    def bare() -> Iterator[Secret]:
        yield "first-token"

    assert await shown(bare) == '["<secret:value>"]'
    assert await shown(lambda: iter([Grant("other-token")])) == '[{"token":"<secret:token>"}]'
