import hashlib

import pytest
from opentelemetry.trace import StatusCode

from tests.support import NOTES, Gate, Note, Tally, echo, outcome, relay, settle
from weir.bus import Actor, Boundary, Bus, Clippable, Message, Stateful, Topic, WeirError


class Snippet(Message):
    text: Clippable


def facts(span):
    return tuple(span.attributes[f"weir.{key}"] for key in ("sender", "type", "cap", "verdict"))


async def test_each_crossing_is_a_span_with_what_was_delivered(tracing):
    inner = Actor("inner", Boundary(Snippet, Snippet, max_reply_bytes=30), echo)
    outer = Actor("outer", Boundary(Snippet, Snippet), relay("_", inner).handler, calls=[inner])
    async with Bus(outer).observe(tracing.provider) as bus:
        await bus.ask(outer, Snippet("x" * 50))
    first, second, back, last = tracing.spans
    assert [(span.name, *facts(span)) for span in tracing.spans] == [
        ("ask outer", "user", "Snippet", 8000, "passed"),
        ("ask inner", "outer", "Snippet", 8000, "passed"),
        ("reply to outer", "inner", "Snippet", 30, "clipped"),
        ("reply to user", "outer", "Snippet", 8000, "passed"),
    ]
    assert [s.parent for s in tracing.spans] == [None, first.context, second.context, first.context]
    assert back.attributes["weir.payload"] == last.attributes["weir.payload"]
    assert back.attributes["weir.payload"] == '{"text":"xxxxxxxxxxx…[cut]"}'
    assert back.attributes["messaging.message.body.size"] == 30
    assert back.attributes["weir.bytes_before"] == 61


@pytest.mark.parametrize(
    ("inner", "declared", "name", "reason"),
    [
        (Boundary(Note, Note, max_request_bytes=12), True, "ask inner", "max_request_bytes=12"),
        (Boundary(Note, Note, max_reply_bytes=12), True, "reply to outer", "max_reply_bytes=12"),
        (Boundary(Snippet, Note), True, "ask inner", "of type Note"),
        (NOTES, False, "ask inner", "not declared"),
    ],
)
async def test_a_refused_crossing_is_a_span_without_a_payload(
    tracing, inner, declared, name, reason
):
    inner = Actor("inner", inner, echo)
    outer = Actor("outer", NOTES, relay("_", inner).handler, calls=[inner] * declared)
    async with Bus(outer).observe(tracing.provider) as bus:
        with pytest.raises(WeirError):
            await bus.ask(outer, Note("hello"))
    [span] = tracing.named(name)
    assert span.attributes["weir.verdict"] == "refused"
    assert reason in span.attributes["weir.reason"]
    assert span.status.status_code is StatusCode.ERROR
    assert "weir.payload" not in span.attributes


async def test_each_request_has_its_own_trace_through_a_shared_mailbox_and_a_topic(tracing):
    news, gate = Topic("news", Note), Gate()

    async def work(note, ctx):
        await gate(note, ctx)
        await ctx.publish(news, note)
        return note

    reader = Actor("reader", NOTES, echo, subscribes=[news])
    pool = Actor("pool", NOTES, work, calls=[news], workers=1, shared=True)
    async with Bus(pool, reader).observe(tracing.provider) as bus:
        one, two = bus.session(), bus.session()
        with tracing.provider.get_tracer("host").start_as_current_span("GET /"):
            turns = [one.start(pool, Note("a"))]
        turns += two.start(pool, Note("b")), one.start(pool, Note("c"))
        await settle()
        gate.open()
    by_id = {span.context.span_id: span for span in tracing.spans}

    def ancestry(span):
        return [span.name, *(ancestry(by_id[span.parent.span_id]) if span.parent else ())]

    told = {span.attributes["weir.payload"]: span for span in tracing.named("tell reader")}
    told = [told[f'{{"text":"{text}"}}'] for text in "abc"]
    chain = ["tell reader", "publish news", "ask pool"]
    assert list(map(ancestry, told)) == [[*chain, "GET /"], chain, chain]
    assert [f"{span.context.trace_id:032x}" for span in told] == [turn.trace_id for turn in turns]
    assert len({turn.trace_id for turn in turns}) == 3


async def test_time_in_a_mailbox_shows_on_the_span_and_in_the_depth(tracing, metering, clock):
    gate = Gate()
    pool = Actor("pool", NOTES, gate, workers=1, shared=True)
    async with Bus(pool).observe(tracing.provider, metering.provider) as bus:
        turns = [bus.session().start(pool, Note()) for _ in range(3)]
        await clock.advance(2)
        assert metering["weir.mailbox.depth"] == {("pool",): 2}
        turns[2].cancel()
        gate.open()
    assert metering["weir.mailbox.depth"] == {("pool",): 0}
    assert [round(s.attributes["weir.queued_s"]) for s in tracing.named("ask pool")] == [0, 2, 2]


async def test_with_digests_no_content_is_left_in_any_span(tracing):
    async def fail(note, ctx):
        raise ValueError(note.text)

    inner = Actor("inner", NOTES, fail)
    outer = relay("outer", inner)
    async with Bus(outer).observe(tracing.provider, record="digests") as bus:
        with pytest.raises(WeirError, match="confidential"):
            await bus.ask(outer, Note("confidential"))
    assert len(tracing.spans) == 4
    assert not any("confidential" in span.to_json() for span in tracing.spans)
    expected = hashlib.sha256(b'{"text":"confidential"}').hexdigest()
    assert tracing.named("ask inner")[0].attributes["weir.digest"] == expected


async def test_metrics_count_crossings_bytes_refusals_and_restarts(metering):
    tally = Actor("tally", Boundary(Note, Note, max_request_bytes=20), Stateful(Tally))
    async with (
        Bus(tally).observe(meter_provider=metering.provider) as bus,
        bus.session() as session,
    ):
        for text in ("a", "crash"):
            await outcome(session.start(tally, Note(text)))
        for actor in (tally, Actor("made-up-1", NOTES, echo), Actor("made-up-2", NOTES, echo)):
            with pytest.raises(WeirError):
                await session.ask(actor, Note("x" * 20))
    assert metering["weir.crossings"]["user", "tally", "passed"] == 2
    assert metering["weir.bytes"]["user", "tally"] == len('{"text":"a"}{"text":"crash"}')
    assert metering["weir.refusals"] == {("user", "tally"): 1, ("user", "(undeclared)"): 2}
    assert metering["weir.restarts"] == {("tally",): 1}
