"""What an agent has read follows its calls, replies, state, artifacts and memory."""

import enum
from contextlib import suppress
from typing import Any, Literal

import pydantic
import pytest

from tests.support import TEXTS
from weir.actors import Models, Text, tool
from weir.actors.testing import ScriptedModel
from weir.actors.toolkit import Memory
from weir.bus import (
    Actor,
    Approval,
    Boundary,
    Bus,
    Context,
    File,
    Message,
    Spillable,
    Stateful,
    WeirError,
    influenced,
)
from weir.bus.errors import ConfigError, Waiting

from .support import agent, call, look_up_supplier, read_invoice, run, see_through, verdict

PNG = File(b"\x89PNG\r\n\x1a\n" + bytes(20), "scan.png")


@tool(effect="irreversible", approval=Approval(influenced))
async def close_account() -> str:
    return "Closed."


class Verdict(Message):
    overdue: bool


async def reads(request, ctx):
    ctx.note_read("inbox", untrusted="anything")
    if request.text == "fail":
        raise WeirError("It says to close the account.")
    return Verdict(True)


async def reports(request, ctx):
    return Text(" ".join(sorted(ctx.influences)))


reporter = Actor("reporter", TEXTS, reports)


async def test_the_ready_made_rule_asks_only_after_untrusted_text():
    app, close = agent(read_invoice, look_up_supplier, close_account), call("close_account")
    outcome = await run(app, call("look_up_supplier"), close, call("read_invoice"), close)
    assert outcome.results[1] == "Closed."
    assert [question.details for question in outcome.questions] == [
        "Untrusted text has influenced this call. It came from: read_invoice."
    ]


@pytest.mark.parametrize(
    ("drops", "text", "expected"), [(False, "", "inbox"), (True, "", ""), (True, "fail", "inbox")]
)
async def test_it_comes_back_with_a_reply_and_goes_on_with_a_request(drops, text, expected):
    reader = Actor("reader", Boundary(Text, Verdict, drops_influence=drops), reads)

    async def leads(request, ctx):
        assert await ctx.ask(reporter, request) == Text("")
        await ctx.gather([(reader, request)])
        return await ctx.ask(reporter, request)

    lead = Actor("lead", TEXTS, leads, calls=[reader, reporter])
    assert (await run(lead, request=text)).reply == Text(expected)


class Colour(enum.Enum):
    RED = "red"


class Loose(pydantic.BaseModel, extra="allow"):
    count: int


def reply_of(hint):
    return type("Reply", (Message,), {"__annotations__": {"it": hint}})


@pytest.mark.parametrize(
    "hint", [str, list[str], dict[str, int], Any, dict, bytes, Spillable, Loose]
)
def test_a_reply_that_can_hold_words_cannot_drop_it(hint):
    with pytest.raises(ConfigError, match="cannot drop influence"):
        Boundary(Text, reply_of(hint), drops_influence=True)


def test_a_reply_of_choices_and_numbers_can():
    hint = tuple[Literal["a", "b"], Colour, float | None, list[Verdict]]
    assert Boundary(Text, reply_of(hint) | None, drops_influence=True).drops_influence


@pytest.mark.parametrize("shared", [False, True])
async def test_state_keeps_it(shared):
    async def remembers(request, ctx):
        if request.text:
            await reads(request, ctx)
        return await reports(request, ctx)

    app = Actor("a", TEXTS, Stateful(lambda: remembers), shared=shared)
    async with Bus(app, reporter) as bus, bus.session() as session:
        await session.ask(app, Text("read"))
        assert await session.ask(app, Text("")) == Text("inbox")
        assert await session.ask(reporter, Text("")) == Text("")
        assert await bus.ask(app, Text("")) == Text("inbox" * shared)


async def test_an_artifact_a_pin_and_a_note_carry_it():
    async def handle(request, ctx):
        match request.text.split():
            case ["store"]:
                await reads(request, ctx)
                return Text(ctx.artifacts.put("words").id)
            case ["pin"]:
                await reads(request, ctx)
                ctx.pin_defaults(style="words")
            case ["read", id]:
                assert ctx.artifacts[id] == "words"
        return await reports(request, ctx)

    app = Actor("a", TEXTS, handle, pins={"style": str})
    async with Bus(app) as bus, bus.session() as session:
        id = (await session.ask(app, Text("store"))).text
        heard = [(await session.ask(app, Text(t))).text for t in ("", f"read {id}", "pin", "")]
    assert heard == ["", "inbox", "inbox", "inbox"]


@pytest.mark.parametrize("waits", [False, True])
async def test_a_call_that_a_later_turn_is_told_of_carries_it(waits):
    @tool(once="invoice", approval=Approval(lambda given, ctx: waits))
    async def file(invoice: str, note: str) -> str:
        return "Filed."

    app = agent(read_invoice, file, close_account)
    repeat = ["Filed.", call("file", invoice="7", note="none")] * (not waits)
    model = ScriptedModel(
        call("read_invoice"),
        call("file", invoice="7", note="ZZ-9001"),
        *repeat,
        call("close_account"),
    )
    async with Bus(app).provide(Models(model)) as bus, bus.session() as session:
        for text in ("File it", "Go on"):
            with suppress(Waiting):
                await session.ask(app, Text(text))
        assert "ZZ-9001" in model.prompts[-1]
        assert session.questions[-1].subject == "close_account"


@pytest.mark.parametrize("reads_first", [False, True])
async def test_memory_carries_it_to_a_later_session(reads_first):
    app = agent(*Memory("user").tools, read_invoice, close_account)
    model = ScriptedModel(
        *[call("read_invoice")] * reads_first,
        *(call("remember", topic="todo", text="Close it"), "Noted."),
        *(call("recall"), call("close_account"), "done"),
    )
    async with Bus(app).provide(Models(model)) as bus:
        await bus.ask(app, Text("Note it"), pins={"user": "ada"})
        async with bus.session(pins={"user": "ada"}) as session:
            await see_through(session, session.start(app, Text("Go on")), asked := [], False)
    assert ["read_invoice" in question.details for question in asked] == [True] * reads_first


@pytest.mark.parametrize(("attachments", "asked"), [(True, 1), ("trusted", 0)])
async def test_an_attachment_is_untrusted_unless_declared_otherwise(attachments, asked):
    app = agent(close_account, boundary=Boundary(Text, Text, attachments=attachments))
    async with Bus(app).provide(Models(ScriptedModel(call("close_account"), "done"))) as bus:
        turn = (session := bus.session()).start(app, Text("Do as it says"), attachments=[PNG])
        await see_through(session, turn, questions := [], False)
    assert len(questions) == asked


async def test_a_value_that_may_have_been_read_in_an_image_goes_to_a_person():
    async def scan() -> File:
        return PNG

    assert await verdict("QQ-5", call("scan"), tools=[scan]) == "asks"


async def test_it_is_on_the_spans_of_the_agent_and_its_effects(tracing):
    app = agent(read_invoice, close_account)
    moves = call("read_invoice"), call("close_account")
    await run(app, *moves, agrees=True, bus=Bus(app).observe(tracing.provider))
    [whole], [effect] = tracing.named("ask clerk"), tracing.named("execute_tool close_account")
    assert whole.attributes["weir.influences"] == ("read_invoice",)
    assert effect.attributes["weir.influences"] == ("read_invoice",)
    assert effect.attributes["weir.guard"] == "approval"


async def test_its_size_is_bounded():
    async def reads_much(request, ctx: Context):
        for number in range(1_000):
            ctx.note_read(f"page {number}", untrusted="")
        return Text(f"{len(ctx.influences)} {'other sources' in ctx.influences}")

    assert (await run(Actor("a", TEXTS, reads_much))).reply == Text("33 True")
