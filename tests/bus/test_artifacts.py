import pytest

from tests.support import NOTES, Note, ask, echo, of_type, watch
from weir.bus import Actor, Artifact, Boundary, Bus, BusLimits, CapExceeded, Message, Spillable
from weir.bus.errors import NotFound
from weir.bus.events import Crossing


class Document(Message):
    title: str
    body: Spillable


ECHO = Actor("echo", NOTES, echo)
BULK = "漢 word " * 2_000


async def measure(document, ctx):
    return Note(f"{type(document.body).__name__} {ctx.artifacts.read(document.body) == BULK}")


READER = Actor("reader", Boundary(Document, Note, max_request_bytes=100), measure)


async def test_a_boundary_spills_what_is_over_its_cap_and_a_reference_crosses():
    turn, events = await watch(Bus(READER), READER, Document("big", BULK))
    assert turn.reply == Note("Artifact True")
    crossing = of_type(events, Crossing)[0]
    assert (crossing.verdict, crossing.bytes <= 100, crossing.bytes_before) == (
        "spilled",
        True,
        18025,
    )
    assert await ask(READER, Document("small", "text")) == Note("str False")


async def test_a_reply_spills_only_where_its_reference_can_still_be_read():
    writer = Actor("writer", Boundary(Document, Document, max_reply_bytes=100), echo)
    async with Bus(writer) as bus:
        session = bus.session()
        reply = await session.ask(writer, Document("", "x" * 500))
        assert (reply.body.chars, session.artifacts.read(reply.body)) == (500, "x" * 500)
        with pytest.raises(CapExceeded):
            await bus.ask(writer, Document("", "x" * 500))


async def test_a_reference_does_not_work_in_another_session():
    async with Bus(READER) as bus:
        mine, theirs = bus.session(), bus.session()
        reference = mine.artifacts.put(BULK)
        assert theirs.artifacts.put(BULK) != reference
        assert await mine.ask(READER, Document("", reference)) == Note("Artifact True")
        with pytest.raises(NotFound, match="belongs to another session"):
            await theirs.ask(READER, Document("", reference))


async def test_the_store_is_bounded_and_only_evictable_artifacts_give_way():
    async with Bus(ECHO, limits=BusLimits(max_artifact_bytes=4_000)) as bus:
        store = bus.session().artifacts
        kept = store.put("k" * 1_000)
        old, promoted = (store.put(letter * 1_000, evictable=True) for letter in "op")
        store.put("p" * 1_000)
        new = store.put("n" * 1_000, evictable=True)
        with pytest.raises(CapExceeded, match="max_artifact_bytes=4000"):
            store.put("x" * 1_500)
        assert [store.read(ref)[0] for ref in (kept, promoted, new)] == ["k", "p", "n"]
        store.drop(kept)
        store.put("x" * 1_500)
        for gone in (kept, old, Artifact("made-up", 1)):
            with pytest.raises(NotFound):
                store.read(gone)


async def test_with_the_store_full_a_spill_is_refused():
    async with Bus(READER, limits=BusLimits(max_artifact_bytes=1_000)) as bus:
        with pytest.raises(CapExceeded, match="max_artifact_bytes"):
            await bus.ask(READER, Document("big", BULK))
