import pytest
from opentelemetry.trace import StatusCode

from tests.support import NOTES, Note, echo, relay
from weir.bus import Actor, Boundary, Bus, Clippable, Message, WeirError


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
