from typing import Annotated

import msgspec
import pytest
from msgspec import Raw

from tests.support import NOTES, Gate, Note, ask, echo, relay, settle
from weir.bus import Actor, Boundary, Bus, Message, Pinned
from weir.bus.errors import ConfigError, MissingPin
from weir.bus.lowlevel import Schema


class Buy(Message, rename="camel"):
    item: str = ""
    max_price: Pinned[float | None] = None


class Refund(Message):
    limit: Pinned[Annotated[int, msgspec.Meta(gt=0)]]


class Basket(Message):
    lines: list[Buy] = []  # noqa: RUF012
    by_name: dict[str, Buy | None] = {}  # noqa: RUF012
    first: Buy = Buy()


BUYER = Actor("buyer", Boundary(Buy, Buy), echo)
REFUNDER = Actor("refunder", Boundary(Refund, Refund), echo)


async def test_the_bus_writes_the_pin_at_any_depth_of_delegation_whatever_was_sent():
    async def paraphrase(note, ctx):
        return Note(str((await ctx.ask(BUYER, Buy("x", max_price=500))).max_price))

    top = relay("top", relay("middle", Actor("lossy", NOTES, paraphrase, calls=[BUYER])))
    assert await ask(top, Note(), pins={"max_price": 50}) == Note("50.0")


@pytest.mark.parametrize(
    "sent",
    [
        Basket([Buy(max_price=500)], {"a": Buy(), "b": None}),
        Basket([{"maxPrice": 500}], {"a": {}, "b": None}),
        Raw(b'{"lines": [{"maxPrice": "none"}], "by_name": {"a": {}, "b": null}}'),
    ],
)
async def test_it_is_written_into_nested_and_omitted_fields_too(sent):
    actor, pinned = Actor("a", Boundary(Basket, Basket), echo), Buy(max_price=50)
    expected = Basket([pinned], {"a": pinned, "b": None}, pinned)
    assert await ask(actor, sent, pins={"max_price": 50}) == expected


async def test_a_subtree_covers_a_turn_and_a_turn_covers_the_session():
    async def limits(note, ctx):
        narrowed = await ctx.ask(BUYER, Buy(), pins={"max_price": 10})
        return Note(f"{narrowed.max_price} {(await ctx.ask(BUYER, Buy())).max_price}")

    actor = Actor("limits", NOTES, limits, calls=[BUYER])
    async with Bus(actor) as bus:
        session = bus.session(pins={"max_price": 50})
        assert await session.ask(actor, Note(), pins={"max_price": 30}) == Note("10.0 30.0")
        assert await session.ask(actor, Note()) == Note("10.0 50.0")
        session.pin(max_price=80)
        assert await session.ask(actor, Note()) == Note("10.0 80.0")


async def test_a_queued_turn_gets_the_pin_that_an_earlier_turn_set():
    gate = Gate()

    async def lower(note, ctx):
        await gate(note, ctx)
        ctx.pin(max_price=20)
        return note

    async def report(buy, ctx):
        return Note(str(buy.max_price))

    actors = Actor("lower", NOTES, lower), Actor("report", Boundary(Buy, Note), report)
    async with Bus(*actors) as bus:
        session = bus.session(pins={"max_price": 50})
        session.start(actors[0], Note())
        queued = session.start(actors[1], Buy())
        await settle()
        gate.open()
        assert await queued.result() == Note("20.0")


async def test_a_missing_pin_refuses_the_crossing_unless_the_default_is_no_limit():
    with pytest.raises(MissingPin, match="user → refunder: the request needs the pin 'limit'"):
        await ask(REFUNDER, Refund(1_000))
    assert await ask(REFUNDER, Raw(b"{}"), pins={"limit": "45"}) == Refund(45)
    assert await ask(BUYER, Buy()) == Buy(max_price=None)


async def test_with_no_pin_code_can_still_state_a_limit_and_untrusted_json_cannot():
    assert await ask(BUYER, Buy(max_price=30)) == Buy(max_price=30)
    assert await ask(BUYER, Raw(b'{"maxPrice": 30}')) == Buy(max_price=None)


@pytest.mark.parametrize(
    ("pins", "problem"),
    [
        ({"limt": 5}, "Nothing on this bus is pinned as 'limt'"),
        ({"limit": 0}, "limit cannot be 0"),
        ({"max_price": float("inf")}, "finite number"),
        ({"max_price": object()}, "unsupported"),
    ],
)
async def test_a_pin_that_would_not_hold_is_refused_when_it_is_set(pins, problem):
    async with Bus(BUYER, REFUNDER) as bus:
        with pytest.raises(ConfigError, match=problem):
            bus.session(pins=pins)
        assert bus.open_sessions == 0


def test_the_schema_for_a_sender_leaves_pinned_fields_out():
    definitions = Schema(tuple[Basket, Refund]).json_schema()["$defs"]
    assert list(definitions["Buy"]["properties"]) == ["item"]
    assert (definitions["Refund"]["properties"], definitions["Refund"]["required"]) == ({}, [])
