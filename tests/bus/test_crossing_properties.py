"""No message over its cap or off its schema is delivered, by a check that shares no code."""

import json
import math
from collections import Counter
from typing import Annotated

import anyio
import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from weir.bus import Actor, Boundary, Bus, CapExceeded, Clippable, Message, SchemaViolation


class Item(Message):
    label: Clippable
    count: Annotated[int, msgspec.Meta(ge=0, le=99)]


class Parcel(Message):
    id: str
    limit: float | None
    items: list[Item]


def is_text(value):
    return type(value) is str and not any("\ud800" <= c <= "\udfff" for c in value)


def is_valid(parcel):
    limit = parcel.limit
    return (
        type(parcel) is Parcel
        and is_text(parcel.id)
        and (limit is None or (type(limit) in (int, float) and math.isfinite(limit)))
        and type(parcel.items) is list
        and all(
            type(item) is Item
            and is_text(item.label)
            and type(item.count) is int
            and 0 <= item.count <= 99
            for item in parcel.items
        )
    )


def size(parcel):
    items = [{"label": item.label, "count": item.count} for item in parcel.items]
    tree = {"id": parcel.id, "limit": parcel.limit, "items": items}
    return len(json.dumps(tree, separators=(",", ":"), ensure_ascii=False).encode())


def mostly(good, *bad):
    return st.integers(0, 11).flatmap(lambda n: st.sampled_from(bad) if n == 11 else good)


texts = st.builds(str.__mul__, st.text('ab"\\\n\0é漢🙂', max_size=12), st.integers(1, 9))
limits = st.none() | st.integers(0, 10**6).map(lambda cents: cents / 100)
items = st.builds(
    Item, mostly(texts, None, "\udfff"), mostly(st.integers(0, 99), -1, 100, "1", 1.5)
)
parcels = st.builds(
    Parcel,
    mostly(texts, 7, "a\ud800"),
    mostly(limits, math.nan, math.inf, -math.inf, "5", True),
    mostly(st.lists(items, max_size=4), None, "items", [[]]),
)


def cross(parcel, cap, direction):
    """What the far side got, or the refusal."""
    got = []

    async def handler(request, ctx):
        got.append(request)
        return parcel if direction == "reply" else None

    async def main():
        if direction == "reply":
            actor = Actor("a", Boundary(None, Parcel, max_reply_bytes=cap), handler)
        else:
            actor = Actor("a", Boundary(Parcel, None, max_request_bytes=cap), handler)
        async with Bus(actor) as bus:
            try:
                return await bus.ask(actor, None if direction == "reply" else parcel) or got[0]
            except (CapExceeded, SchemaViolation) as refusal:
                assert not any(got)
                return refusal

    return anyio.run(main)


def check(sent, fraction, direction):
    """Cross under a cap that is a `fraction` of the size, and name the outcome."""
    cap = max(round(size(sent) * fraction), 1) if is_valid(sent) else 10_000
    got = cross(sent, cap, direction)
    if not is_valid(sent):
        assert isinstance(got, SchemaViolation)
        return "off schema"
    if size(sent) <= cap:
        assert got == sent
        return "passed"
    if isinstance(got, CapExceeded):
        stubs = [min(item, Item("…[cut]", item.count), key=label_size) for item in sent.items]
        assert size(Parcel(sent.id, sent.limit, stubs)) > cap
        return "over cap"
    assert is_valid(got)
    assert size(got) <= cap
    assert (got.id, got.limit) == (sent.id, sent.limit)
    for before, after in zip(sent.items, got.items, strict=True):
        kept = after.label.removesuffix("…[cut]")
        assert after == before or (kept != after.label and before.label.startswith(kept))
    return "clipped"


def label_size(item):
    return len(json.dumps(item.label, ensure_ascii=False).encode())


@pytest.mark.slow
def test_only_valid_messages_within_the_cap_arrive():
    outcomes = Counter()
    fractions = st.sampled_from([0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99, 1, 1.5])

    @settings(max_examples=600)
    @given(parcels, fractions, st.sampled_from(["request", "reply"]))
    def each(sent, fraction, direction):
        outcomes[check(sent, fraction, direction)] += 1

    each()
    assert min(outcomes[kind] for kind in ("off schema", "passed", "over cap", "clipped")) >= 30
