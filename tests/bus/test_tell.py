import pytest

from tests.support import NOTES, Gate, Note, ask, echo, of_type, outcome, settle, watch
from weir.bus import Actor, Boundary, Bus, BusLimits, CapExceeded, Message, SchemaViolation, Topic
from weir.bus.errors import ConfigError, UndeclaredCall
from weir.bus.events import Crossing, DeadLetter

NEWS = Topic("news", Note, max_bytes=50)


class Other(Message):
    pass


def listener(name, heard, boundary=None, **options):
    async def hear(note, ctx):
        heard.append((name, 1 // len(note.text) and note.text))

    return Actor(name, boundary or Boundary(Note, None), hear, **options)


def publisher(calls=(NEWS,)):
    async def publish(note, ctx):
        return Note(str(await ctx.publish(NEWS, note)))

    return Actor("publisher", NOTES, publish, calls=calls)


async def test_a_tell_outlives_its_sender_and_belongs_to_the_session(tracing):
    gate = Gate()
    slow = Actor("slow", NOTES, gate)

    async def tell(note, ctx):
        await ctx.tell(slow, note)
        return note

    teller = Actor("teller", NOTES, tell, calls=[slow])
    async with Bus(teller).observe(tracing.provider) as bus, bus.session() as session:
        await session.ask(teller, Note("a"))
        await settle()
        assert (gate.entered, gate.finished, gate.cancelled) == (["a"], [], [])
        gate.open()
    assert gate.finished == ["a"]
    [told], [asked] = tracing.named("tell slow"), tracing.named("ask teller")
    assert (told.parent, told.attributes["weir.payload"]) == (asked.context, '{"text":"a"}')


@pytest.mark.parametrize(
    ("message", "error"), [(Note("x" * 9000), CapExceeded), (Other(), SchemaViolation)]
)
async def test_a_tell_and_a_publish_are_checked_like_an_ask(message, error):
    actor = listener("a", heard := [], subscribes=[NEWS])
    async with Bus(actor, NEWS) as bus, bus.session() as session:
        with pytest.raises(error, match="user → a"):
            await session.tell(actor, message)
        with pytest.raises(error, match="user → news"):
            await session.publish(NEWS, message)
    assert (heard, bus.dead_letter_count) == ([], 2)


async def test_each_subscriber_gets_the_message_and_ones_trouble_is_its_own(tracing):
    heard, root = [], publisher()
    tiny = listener("tiny", heard, Boundary(Note, None, max_request_bytes=5), subscribes=[NEWS])
    others = [listener(name, heard, subscribes=[NEWS]) for name in "ab"]
    bus = Bus(root, tiny, *others).observe(tracing.provider)
    turn, events = await watch(bus, root, Note("x"))
    assert (turn.reply, heard) == (Note("2"), [("a", "x"), ("b", "x")])
    assert [(c.sender, c.receiver, c.verdict) for c in of_type(events, Crossing)][1:3] == [
        ("publisher", "news", "passed"),
        ("publisher", "tiny", "refused"),
    ]
    [letter] = bus.dead_letters
    assert (letter.actor, "max_request_bytes=5" in letter.reason) == ("tiny", True)
    assert of_type(events, DeadLetter) == [letter]
    assert tracing.named("tell a")[0].parent == tracing.named("publish news")[0].context


async def test_a_topic_is_declared_and_typed():
    with pytest.raises(UndeclaredCall, match="publisher → news"):
        await ask(publisher(calls=()), Note())
    with pytest.raises(ConfigError, match="a takes Other, but its topic news carries Note"):
        Bus(Actor("a", Boundary(Other, None), echo, subscribes=[NEWS]))


async def test_nothing_vanishes_silently():
    crasher, stuck = listener("crasher", []), Actor("stuck", NOTES, Gate(), workers=1)
    async with Bus(crasher, stuck, NEWS) as bus:
        session = bus.session("s")
        await session.publish(NEWS, Note("unheard"))
        await session.tell(crasher, Note(""))
        await session.tell(stuck, Note("in hand"))
        await session.tell(stuck, Note("queued"))
        await session.close(timeout=0)
    assert {letter.payload: letter.reason.split(": ")[-1] for letter in bus.dead_letters} == {
        '{"text":"unheard"}': "news has no subscriber on this bus.",
        '{"text":""}': "integer division or modulo by zero",
        '{"text":"in hand"}': "the session was closed before the work finished.",
        '{"text":"queued"}': "the session was closed before the work finished.",
    }
    assert {(letter.session, letter.sender) for letter in bus.dead_letters} == {("s", "user")}


async def test_a_publisher_cancelled_part_way_leaves_a_letter_for_each_subscriber_not_reached():
    gate, root = Gate(), publisher()
    full = Actor("full", NOTES, gate, workers=1, mailbox=0, subscribes=[NEWS])
    async with Bus(root, full, listener("late", [], subscribes=[NEWS])) as bus:
        session = bus.session()
        await session.tell(full, Note("first"))
        turn = session.start(root, Note("x"))
        await settle()
        turn.cancel()
        await outcome(turn)
        gate.open()
    assert [letter.reason for letter in bus.dead_letters] == [
        "The sender was cancelled.",
        "The publisher was cancelled before late was reached.",
    ]


async def test_dead_letters_are_bounded_and_still_counted():
    async with Bus(NEWS, limits=BusLimits(max_dead_letters=2)) as bus:
        session = bus.session()
        for text in "abcde":
            assert await session.publish(NEWS, Note(text)) == 0
    assert [letter.payload for letter in bus.dead_letters] == ['{"text":"d"}', '{"text":"e"}']
    assert bus.dead_letter_count == 5


async def test_tells_to_a_plain_actor_are_bounded_too():
    gate = Gate()
    plain = Actor("plain", NOTES, gate)
    async with Bus(plain) as bus, bus.session() as session:
        for _ in range(40):
            await session.tell(plain, Note())
        await settle()
        assert len(gate.entered) == 16
        gate.open()
    assert len(gate.finished) == 40
