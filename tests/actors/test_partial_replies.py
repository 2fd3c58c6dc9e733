"""Typed replies as they stream, and the start of a tool."""

import json
from types import SimpleNamespace
from typing import Any

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel
from pydantic_core import from_json
from strands.hooks import MessageAddedEvent

from tests.actors.providers.conftest import keys  # noqa: F401
from tests.actors.providers.support import every_protocol, served
from tests.actors.wire import Says
from tests.support import TEXTS, of_type, relay, watch
from weir.actors import Text, llm, tool
from weir.actors._agent.partial_json import PartialJson
from weir.actors.events import PartialReply, Retracted, Token, ToolCall, ToolStarted
from weir.actors.testing import Call, ScriptedModel
from weir.bus import Actor, Boundary, Bus, Message, Pinned, Secret
from weir.bus.lowlevel import encode


class Line(Message):
    item: str
    limit: Pinned[int | None] = None


class Quote(Message, tag=True):
    summary: str
    lines: tuple[Line, ...] = ()
    limit: Pinned[int | None] = None
    extra: Any = None


class Login(Message):
    password: Secret


LONG = "The window is covered, less the excess. " * 3


async def run(*moves, reply=Quote, request=None, pins=None, model=None, **options):
    request = request or Text("go")
    boundary = Boundary(type(request), reply, max_reply_bytes=2_000_000)
    agent = llm("a", boundary, "", model=model or ScriptedModel(*moves), **options)
    return await watch(Bus(agent), agent, request, pins=pins)


def drafts(events):
    """What was shown between one retraction and the next."""
    texts = [""]
    for event in events:
        if isinstance(event, Retracted):
            texts.append("")
        elif isinstance(event, PartialReply) or (isinstance(event, Token) and event.to_user):
            texts[-1] += event.text
    return texts


@every_protocol
async def test_every_protocol_streams_a_typed_reply_in_the_pieces_that_it_sends(service):
    async with served(service, Says(Call("reply", {"summary": LONG}))) as (model, _):
        turn, events = await run(model=model)
    assert [json.loads(text) for text in drafts(events)] == [{"summary": turn.reply.summary}]
    assert [e.type for e in of_type(events, PartialReply)] == ["Quote"] * (
        2 - (service == "ollama")
    )


async def test_a_pydantic_reply_streams():
    class Verdict(BaseModel):
        reasons: dict[str, list[float]]

    _, events = await run(Call("reply", {"reasons": {"a": [1.5, -2e3]}}), reply=Verdict)
    assert drafts(events) == ['{"reasons":{"a":[1.5,-2000.0]}}']


async def test_no_pinned_value_that_the_model_made_up_is_shown():
    lines = [{"limit": 9999, "item": "glass"}, json.dumps({"item": "frame", "limit": 9999})]
    written = json.dumps({"LIMIT": 9999, "summary": "ok", "lines": lines})
    turn, events = await run(
        Call("reply", written.replace("LIMIT", r"l\u0069mit")), pins={"limit": 5}
    )
    assert turn.reply == Quote("ok", (Line("glass", 5), Line("frame", 5)), 5)
    assert drafts(events) == ['{"summary":"ok","lines":[{"item":"glass"}]}']


async def test_a_key_that_is_pinned_in_one_class_of_a_union_is_left_out():
    class Capped(Message, tag=True):
        limit: Pinned[int]

    class Free(Message, tag=True):
        limit: int

    class Offer(Message):
        terms: Capped | Free

    move = Call("reply", {"terms": {"limit": 9999, "type": "Capped"}})
    _, events = await run(move, reply=Offer, pins={"limit": 5})
    assert drafts(events) == ['{"terms":{"type":"Capped"}}']


@pytest.mark.parametrize("offset", range(0, 16, 5))
async def test_a_secret_is_hidden_wherever_the_pieces_are_cut(offset):
    secret = "314159265358979323846"
    written = {"summary": f"{' ' * offset}It is {secret}.", "extra": {secret: int(secret)}}
    _, events = await run(Call("reply", written), request=Login(secret))
    hidden = "<secret:password>"
    assert json.loads(*drafts(events)) == {
        "summary": f"{' ' * offset}It is {hidden}.",
        "extra": {hidden: hidden},
    }


async def test_a_reply_that_brings_a_secret_of_its_own_is_not_streamed():
    turn, events = await run(Call("reply", {"password": "a brand new password"}), reply=Login)
    assert (turn.status, drafts(events)) == ("done", [""])


@pytest.mark.parametrize(
    "first",
    [
        Call("reply", {"summary": LONG, "lines": 3}),
        Call("reply", '{"summary": "' + LONG),
        [Call("reply", {"summary": LONG}), Call("reply", {"summary": "two"})],
        Call("reply", {"summary": LONG + "Wrong."}),
    ],
    ids=["invalid", "broken", "not alone", "checked"],
)
async def test_a_rejected_reply_is_retracted(first):
    async def check(request, quote, ctx):
        return "No." if "Wrong" in quote.summary else None

    _, events = await run(first, Call("reply", {"summary": "second"}), check=check)
    rejected, taken = drafts(events)
    assert ("The window" in rejected, taken) == (True, '{"summary":"second"}')


async def test_prose_before_a_typed_reply_is_retracted_and_the_reply_is_not():
    move = ["Let me see.", Call("reply_quote", {"summary": "ok"}), "There."]
    _, events = await run(move, reply=Text | Quote)
    assert drafts(events) == ["Let me see.", '{"summary":"ok"}']


async def test_a_reply_that_a_hook_changes_is_retracted():
    def censor(event: MessageAddedEvent):
        for block in event.message["content"]:
            if "toolUse" in block:
                block["toolUse"]["input"] = {"summary": "censored"}

    turn, events = await run(Call("reply", {"summary": "rude"}), hooks=[censor])
    assert (turn.reply.summary, drafts(events)) == ("censored", ['{"summary":"rude"}', ""])


async def test_only_a_reply_that_can_reach_the_user_streams():
    model = ScriptedModel(then=Call("reply", {"summary": "for staff only"}))
    inner = llm("inner", Boundary(Text, Quote), "", model=model)

    async def convert(text, ctx):
        await ctx.ask(inner, text, to_user=True)
        return Text("Done.")

    async def forward(text, ctx):
        return await ctx.ask(inner, text, to_user=True)

    for front, streams in [
        (relay("front", inner), False),
        (Actor("front", TEXTS, convert, calls=[inner]), False),
        (Actor("front", inner.boundary, forward, calls=[inner]), True),
    ]:
        turn, events = await watch(Bus(front), front, Text("go"))
        assert (turn.status, bool(of_type(events, PartialReply))) == ("done", streams)


async def test_the_events_of_a_long_reply_are_few_and_hardly_larger_than_it():
    turn, events = await run(Call("reply", {"summary": "x" * 100_000, "extra": [1] * 20_000}))
    pieces = of_type(events, PartialReply)
    assert len(pieces) < 250
    assert len(encode(pieces)) < 1.25 * len(encode(turn.reply))


NO_SECRETS = SimpleNamespace(has_secrets=False, redact=lambda text: text)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e9, 1e9) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


@given(st.dictionaries(st.text(), VALUES, max_size=3), st.integers(1, 9), st.booleans())
def test_json_comes_through_whole_however_it_is_cut(value, size, ascii):
    text, shown = json.dumps(value, ensure_ascii=ascii, indent=1), ""
    partial = PartialJson({"type": "object"}, False, NO_SECRETS)
    for start in range(0, len(text), size):
        shown += partial.feed(text[start : start + size])
        assert isinstance(from_json(shown, allow_partial="trailing-strings"), dict)
    assert (json.loads(shown), partial.ended) == (value, True)


@given(st.lists(st.sampled_from([*'{}[]":,\\ 1-e\ud800', '"a"', "null", r"\ud83d", "[" * 70])))
def test_broken_json_never_comes_out_broken(pieces):
    partial = PartialJson({"type": "object"}, False, NO_SECRETS)
    shown = "".join(map(partial.feed, ["{", *pieces]))
    assert isinstance(from_json(shown, allow_partial="trailing-strings"), dict)


async def test_calls_that_run_at_once_are_paired_with_their_starts():
    second_ended = anyio.Event()

    @tool(effect="read_only", concurrency=2)
    async def look(n: int) -> str:
        await second_ended.wait() if n == 1 else second_ended.set()
        return f"found {n}"

    calls = [Call("look", {"n": 1}), Call("look", {"n": 2}), Call("look", {"n": "no"})]
    _, events = await run(calls, "done", reply=Text, tools=[look])
    started = {event.call: event.arguments for event in of_type(events, ToolStarted)}
    ended = [(started.get(e.call), e.result if e.ok else None) for e in of_type(events, ToolCall)]
    assert sorted(ended, key=str) == [('{"n":1}', "found 1"), ('{"n":2}', "found 2"), (None, None)]
    assert [type(e) for e in of_type(events, ToolStarted | ToolCall)[:2]] == [ToolStarted] * 2


async def test_a_start_hides_a_secret_that_its_call_is_the_first_to_carry():
    @tool(effect="read_only")
    def log_in(password: Secret) -> str:
        return "in"

    _, events = await run(
        Call("log_in", {"password": "hunter22"}), "ok", reply=Text, tools=[log_in]
    )
    assert [e.arguments for e in of_type(events, ToolStarted)] == [
        '{"password":"<secret:password>"}'
    ]
