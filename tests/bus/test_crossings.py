import dataclasses
from decimal import Decimal
from typing import Annotated, Any

import msgspec
import pytest
from msgspec import Meta, Raw

from tests.support import NOTES, Note, ask, echo, relay
from weir.bus import Actor, Boundary, Bus, CapExceeded, Clippable, Message, SchemaViolation
from weir.bus.errors import ConfigError, UndeclaredCall


class Line(Message):
    sku: str
    quantity: Annotated[int, Meta(ge=1)] = 1


class Order(Message):
    lines: list[Line] = []  # noqa: RUF012
    limit: float | None = None
    count: int | None = None
    exact: Decimal = Decimal(0)
    weights: dict[float, int] = {}  # noqa: RUF012
    note: str = ""
    extra: Any = None


class LongerLine(Line):
    colour: str = "red"


class Twin(Message):
    sku: str


class Lookalike(Message):
    note: str = ""


class Page(Message):
    url: str
    title: Clippable = ""
    body: Clippable = ""


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


def size(message):
    return len(msgspec.json.encode(message))


async def test_each_side_gets_its_own_copy():
    kept = []

    async def handler(order, ctx):
        order.lines.append(Line("added"))
        kept.append(order)
        return order

    sent = Order([Line("a")])
    reply = await ask(Actor("a", Boundary(Order, Order), handler), sent)
    assert sent.lines == [Line("a")]
    assert reply == kept[0]
    assert reply.lines is not kept[0].lines


BAD = {
    "another message type": (Lookalike(), "of type Lookalike, but the boundary declares Order"),
    "a dict": ({"note": ""}, "of type dict"),
    "a wrong field type": (Order(note=5), "Expected `str`, got `int` - at `$.note`"),
    "a nested lookalike": (Order([Twin("a")]), "Expected `Line`, got `Twin` - at `$.lines[0]`"),
    "bytes for text": (Order(note=b"abc"), "Expected `str`, got `bytes` - at `$.note`"),
    "an unknown field": (Order([LongerLine("a")]), "unknown field `colour` - at `$.lines[0]`"),
    "a constraint": (Order([Line("a", 0)]), ">= 1 - at `$.lines[0].quantity`"),
    "NaN": (Order(limit=float("nan")), "finite number, got nan - at `$.limit`"),
    "infinity": (Order(limit=float("inf")), "finite number, got inf - at `$.limit`"),
    "NaN for an int": (Order(count=float("nan")), "at `$.count`"),
    "NaN under Any": (Order(extra={"a": [float("-inf")]}), "at `$.extra.a[0]`"),
    "a decimal NaN": (Order(exact=Decimal("NaN")), "finite number"),
    "NaN as a key": (Order(weights={float("nan"): 1}), "finite number"),
    "a lone surrogate": (Order(note="\ud800"), "lone surrogate"),
    "deep nesting": (Order(extra=nested(70)), "nested over 64 levels"),
    "very deep nesting": (Order(extra=nested(100_000)), "nested over 64 levels"),
    "an object": (Order(extra=object()), "unsupported"),
    "raw NaN": (Raw(b'{"limit": NaN}'), "malformed"),
    "raw decimal infinity": (Raw(b'{"exact": "inf"}'), "finite number"),
    "raw nesting": (Raw(b'{"extra": %s%s}' % (b"[" * 70, b"]" * 70)), "nested over 64"),
    "raw unknown field": (Raw(b'{"admin": true}'), "unknown field `admin`"),
}


@pytest.mark.parametrize(("message", "problem"), BAD.values(), ids=BAD)
async def test_a_bad_request_is_refused_before_the_handler_runs(message, problem):
    handled = []

    async def handler(order, ctx):
        handled.append(order)

    with pytest.raises(SchemaViolation, match="user → shop: the request") as refusal:
        await ask(Actor("shop", Boundary(Order, None), handler), message)
    assert problem in str(refusal.value)
    assert refusal.value.__context__ is None
    assert not handled


@pytest.mark.parametrize(("message", "problem"), BAD.values(), ids=BAD)
async def test_a_bad_reply_is_refused(message, problem):
    async def handler(note, ctx):
        return message

    with pytest.raises(SchemaViolation, match="user → shop: the reply") as refusal:
        await ask(Actor("shop", Boundary(Note, Order), handler), Note())
    assert problem in str(refusal.value)


async def test_a_cap_counts_bytes_and_the_error_names_edge_size_limit_and_remedy():
    actor = Actor("b", Boundary(Note, Note, max_request_bytes=20), echo)
    assert await ask(actor, Note("漢字語")) == Note("漢字語")
    with pytest.raises(CapExceeded) as refusal:
        await ask(actor, Note("漢字語!"))
    assert str(refusal.value) == (
        "user → b: the request is 21 bytes, over max_request_bytes=20. Shorten it or raise the cap."
    )
    assert (refusal.value.size, refusal.value.cap) == (21, 20)


async def test_the_size_of_raw_json_is_that_of_the_message_it_becomes():
    actor = Actor("a", Boundary(Line, Line, max_request_bytes=size(Line("a"))), echo)
    assert await ask(actor, Raw(b'{ "sku" :      "a"           }')) == Line("a")
    with pytest.raises(CapExceeded):
        await ask(actor, Raw(b'{"sku":"ab"}'))


async def test_a_caller_can_tighten_its_own_edge_alone():
    inner = Actor("inner", NOTES, echo)
    strict = relay("strict", inner, calls=[inner.capped(max_reply_bytes=200)])
    easy = relay("easy", inner)
    async with Bus(strict, easy) as bus:
        assert await bus.ask(easy, Note("x" * 300)) == Note("x" * 300)
        with pytest.raises(CapExceeded, match=r"strict → inner.*this edge's max_reply_bytes=200"):
            await bus.ask(strict, Note("x" * 300))


def test_an_edge_cannot_widen_a_cap():
    with pytest.raises(ConfigError, match="cannot widen max_reply_bytes from 8000 to 9000"):
        Actor("a", NOTES, echo).capped(max_reply_bytes=9000)


async def test_an_undeclared_call_is_refused_even_to_an_actor_on_the_bus():
    inner = Actor("inner", NOTES, echo)
    rogue, declared = relay("rogue", inner, calls=[]), relay("declared", inner)
    async with Bus(rogue, declared) as bus:
        with pytest.raises(UndeclaredCall, match=r"rogue → inner.*`calls` of rogue"):
            await bus.ask(rogue, Note())
        with pytest.raises(UndeclaredCall, match=r"Add the actor to Bus\(...\)"):
            await bus.ask(inner, Note())


@pytest.mark.parametrize("character", ["a", "é", "漢", "🙂", '"', "\0"])
async def test_clipping_fills_the_cap_and_marks_the_cut(character):
    actor = Actor("a", Boundary(Page, Page, max_request_bytes=120), echo)
    page = await ask(actor, Page("/cart", "Cart", character * 500))
    assert (page.url, page.title) == ("/cart", "Cart")
    assert set(page.body.removesuffix("…[cut]")) == {character}
    assert page.body.endswith("…[cut]")
    assert 120 - 6 < size(page) <= 120


async def test_long_texts_share_the_room_equally():
    actor = Actor("a", Boundary(Page, Page, max_request_bytes=200), echo)
    page = await ask(actor, Page("/", "t" * 300, "b" * 3000))
    assert len(page.title) == len(page.body) > 70


async def test_clipping_reaches_into_lists_and_unions():
    class Found(Message, tag=True):
        snippets: list[Clippable]

    class Missing(Message, tag=True):
        snippets: list[str]

    actor = Actor("a", Boundary(Found | Missing, Found | Missing, max_reply_bytes=150), echo)
    found = await ask(actor, Found(["short", "x" * 500]))
    assert found.snippets[0] == "short"
    assert found.snippets[1].endswith("…[cut]")
    with pytest.raises(CapExceeded):
        await ask(actor, Missing(["x" * 500]))


async def test_a_message_whose_fixed_part_is_too_big_is_refused_not_clipped():
    actor = Actor("a", Boundary(Page, Page, max_request_bytes=100), echo)
    with pytest.raises(CapExceeded, match="is 630 bytes"):
        await ask(actor, Page("u" * 100, "", "b" * 499))


class Loose(msgspec.Struct):
    text: str


@dataclasses.dataclass
class Record:
    text: str


@pytest.mark.parametrize(
    ("annotation", "problem"),
    [
        (str, "not a Message"),
        (msgspec.defstruct("M", [("a", float, float("inf"))], bases=(Message,)), "default of None"),
        (Note | Line, "cannot be decoded"),
        (msgspec.defstruct("M", [("a", Loose)], bases=(Message,)), "Derive it from Message"),
        (msgspec.defstruct("M", [("a", list[Record])], bases=(Message,)), "Derive it from Message"),
        (msgspec.defstruct("M", [("a", Bus)], bases=(Message,)), "Bus cannot be decoded"),
        (msgspec.defstruct("M", [("a", "Undefined")], bases=(Message,)), "Undefined"),
    ],
)
def test_a_type_that_cannot_cross_fails_when_the_bus_is_built(annotation, problem):
    inner = Actor("inner", Boundary(Note, annotation), echo)
    with pytest.raises(ConfigError, match=f"inner: .*{problem}"):
        Bus(Actor("outer", NOTES, echo, calls=[inner]))
