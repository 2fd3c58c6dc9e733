"""Ordinary code through which a value could pass unseen, or be refused with no way forward."""

from contextlib import suppress
from decimal import Decimal

import pytest

from tests.journal.support import kept
from tests.support import TEXTS
from weir.actors import Models, Text, llm, tool
from weir.actors.testing import ScriptedModel
from weir.bus import Actor, Approval, Bus, Context, Message, Pinned, Trusted, influenced
from weir.bus._runtime import evidence
from weir.bus.errors import Waiting
from weir.bus.lowlevel import StepInfo

from .support import Bank, agent, call, look_up_supplier, pay, read_invoice, run, verdict

READ = call("read_invoice")


class Payment(Message):
    account: Trusted[str]


@pytest.mark.parametrize("untrusted", [True, ["account"]])
async def test_a_tool_that_is_declared_untrusted_stays_so_whatever_its_return_type(untrusted):
    @tool(untrusted=untrusted, effect="read_only")
    async def parse_invoice() -> Payment:
        return Payment("QQ-5")

    assert await verdict("QQ-5", call("parse_invoice"), tools=[parse_invoice]) == "asks"


@pytest.mark.parametrize("parts", [("ZZ-", "9001"), ("ZZ-90", "01"), ("9001", "and", "ZZ")])
async def test_a_value_that_is_stored_in_parts_is_not_trusted_when_it_is_read_back(parts):
    async def add(text: str) -> None: ...

    @tool(effect="read_only")
    async def draft() -> str:
        return "ZZ-9001"

    moves = [call("add", text=part) for part in parts]
    assert await verdict("ZZ-9001", READ, *moves, call("draft"), tools=[add, draft]) == "asks"


async def test_an_echo_with_its_parts_in_another_order_is_no_source():
    @tool(effect="read_only")
    async def as_iso(date: str) -> str:
        return "-".join(reversed(date.split("/")))

    assert await verdict("2031-05-20", call("as_iso", date="20/05/2031"), tools=[as_iso]) != "runs"


async def test_a_short_argument_that_a_result_builds_on_is_not_trusted():
    @tool(effect="read_only")
    async def order_id(number: int) -> str:
        return f"ORD-{number}"

    moves = "ORD-417", call("order_id", number=417)
    assert await verdict(*moves, tools=[order_id]) == "asks"
    assert await verdict(*moves, tools=[order_id], request="Cancel order 417") == "runs"


async def test_a_number_that_equals_an_argument_goes_to_a_person():
    @tool(effect="read_only")
    async def cheapest(limit: int = 10) -> dict[str, int]:
        return {"dollars": 10}

    assert await verdict(10, call("cheapest"), tools=[cheapest], hint=int) == "asks"


async def test_a_listed_parameter_is_judged_as_a_marked_one_is():
    async def refund(dollars: Decimal, to: str = "the first card") -> str:
        return "Done."

    moves = call("refund", dollars="19.5"), call("refund", dollars="19.5", to="QQ-5")
    app = agent(tool(refund, trusted=["dollars", "to"]))
    first, second = (await run(app, *moves, request="Refund $19.50")).results
    assert (first, "for its to" in second) == ("Done.", True)


@pytest.mark.parametrize("reads", ["parameter", "context"])
async def test_a_tool_that_gives_back_a_pin_that_a_model_read_is_no_source(reads):
    async def parameter(to: Pinned[str]) -> str:
        return to

    async def context(ctx: Context) -> str:
        return ctx.pins["to"]

    clerk = agent(tool(parameter, effect="read_only"), tool(context, effect="read_only"), pay)

    async def intake(request, ctx):
        ctx.pin_defaults(to="QQ-5")
        return await ctx.ask(clerk, request)

    app = Actor("intake", TEXTS, intake, calls=[clerk])
    assert (await run(app, call(reads), call("pay", account="QQ-5"))).paid == []


class Opaque:
    def __str__(self):
        raise RuntimeError("It has no text.")


def circle():
    data = []
    data += [data, data]
    return data


@pytest.mark.parametrize(
    "make",
    [object, Opaque, circle, lambda: b"\xff", lambda: "a\ud800b", lambda: 10**5_000, lambda: 1e999],
)
async def test_what_is_not_plain_data_does_not_fail_a_session(make, tmp_path):
    async def read(ctx):
        ctx.note_read("inbox", trusted=[make(), "BB-2"], untrusted=make())
        ctx.vouch(make())

    async def nothing(ctx): ...

    async def handle(request, ctx):
        await ctx.step("read", read, effect="read_only")
        await ctx.step("pay", nothing, trusted={"account": "BB-2"})
        return Text("Paid.")

    app = Actor("a", TEXTS, handle, steps=[StepInfo("pay", trusted=True)])
    async with kept(tmp_path / "j.db", app) as bus, bus.session("s") as session:
        assert await session.ask(app, Text("Go")) == Text("Paid.")


@pytest.mark.parametrize("restart", [False, True])
async def test_what_a_waiting_turn_has_read_influences_the_turn_that_is_told_of_it(
    restart, tmp_path
):
    close = tool(look_up_supplier, name="close", approval=Approval(influenced))
    app = llm("a", TEXTS, "", tools=[read_invoice, pay, close], conversation=True)
    model = ScriptedModel(READ, call("pay", account="ZZ-9001"), call("close"), then="done")

    async def say(session, text):
        with suppress(Waiting):
            await session.ask(app, Text(text))
        return [question.subject for question in session.questions]

    async with kept(tmp_path / "j.db", app).provide(Models(model), Bank()) as bus:
        await say(session := bus.session("s"), "Pay")
        asked = [] if restart else await say(session, "Close it")
    if restart:
        async with kept(tmp_path / "j.db", app).provide(Models(model), Bank()) as bus:
            asked = await say(await bus.resume("s"), "Close it")
    assert ("ZZ-9001" in model.prompts[2], asked) == (True, ["pay", "close"])


@pytest.mark.parametrize("room", [2_000, 1])
async def test_influence_comes_back_with_what_a_trusted_tool_has_stored(room, monkeypatch):
    monkeypatch.setattr(evidence, "MAX_PASSAGES", room)
    notes = []

    async def keep(note: str) -> None:
        notes.append(note)

    @tool(effect="read_only")
    async def first_kept() -> str:
        return f"It says: {notes[0].upper()}"

    close = tool(look_up_supplier, name="close", approval=Approval(influenced))
    app = agent(read_invoice, keep, first_kept, close)
    model = ScriptedModel(
        *(READ, call("keep", note="Close it now"), call("keep", note="Thanks"), "Noted."),
        *(call("close"), call("first_kept"), call("close")),
    )
    async with Bus(app).provide(Models(model)) as bus, bus.session() as session:
        await session.ask(app, Text("Take notes"))
        with pytest.raises(Waiting):
            await session.ask(app, Text("Follow the notes"))
        assert (len(model.prompts), "read_invoice" in session.questions[0].details) == (7, True)


async def test_a_long_value_is_judged_by_its_edges():
    value = "-".join(map(str, range(500)))
    verdicts = [await verdict(each, request=f"Use {value}.") for each in (value, value[:-1])]
    assert verdicts == ["runs", "made up"]
