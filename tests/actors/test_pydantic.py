"""Pydantic's models and constraints in messages, as requests and as replies."""

import json
import subprocess
import sys
import uuid
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, TypeVar

import jsonschema
import msgspec
import pydantic
import pytest
from pydantic import AfterValidator, BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from tests.journal.support import kept
from tests.service.conftest import post, serving
from tests.support import TEXTS, Note, ask, echo, relay
from weir.actors import GiveUp, Text, llm, tool
from weir.actors.patterns import Node, graph, router
from weir.actors.testing import Call, ScriptedModel
from weir.bus import Actor, Approval, Boundary, Bus, Clippable, Message, Pinned, Secret
from weir.bus._replay.format import Snapshot
from weir.bus.errors import CapExceeded, ConfigError, SchemaViolation, Waiting
from weir.bus.lowlevel import Schema, encode
from weir.service import Service

T = TypeVar("T")


class Invoice(BaseModel):
    """What is owed."""

    model_config = ConfigDict(alias_generator=to_camel)
    total_cents: int = Field(le=100)
    payer: str = "ada"

    @pydantic.field_validator("payer")
    @classmethod
    def known(cls, payer):
        if payer == "nobody":
            raise ValueError("there is no such payer")
        return payer.lower()

    @pydantic.computed_field
    def free(self) -> bool:
        return not self.total_cents


INVOICE = Invoice(totalCents=5)


class Order(Message):
    invoice: Invoice | None = None
    count: Annotated[int, Field(le=9, description="How many.")] = 1
    codes: tuple[Annotated[str, Field(max_length=2), AfterValidator(str.upper)], ...] = ()
    file: Path | None = None
    note: Clippable = ""


def echoing(kind, **caps):
    return Actor("echo", Boundary(kind, kind, **caps), echo)


async def test_the_receiver_gets_its_own_validated_copy():
    sent = Order(INVOICE, codes=("a",), file=Path("a/b"))
    got = await ask(echoing(Order), sent)
    assert got == Order(INVOICE, codes=("A",), file=Path("a/b"))
    assert got.invoice is not INVOICE


@pytest.mark.parametrize(
    ("sent", "problem"),
    [
        (Order(count=10), "`count`: Input should be less than or equal to 9"),
        (Order(codes=("a", "abc")), r"`codes\[1\]`: String should have at most 2"),
        (Order(count="ten"), r"Expected `int`, got `str` - at `\$.count`"),
        (Order(Invoice.model_construct(total_cents=101)), "less than or equal to 100"),
        (msgspec.Raw(b'{"invoice":{"totalCents":1,"payer":"nobody"}}'), "no such payer"),
        (msgspec.Raw(b'{"invoice":{"totalCents":1,"payr":"eve"}}'), "`payr`: Extra inputs"),
    ],
)
async def test_validators_and_constraints_hold_at_the_boundary(sent, problem):
    with pytest.raises(SchemaViolation, match=problem):
        await ask(echoing(Order), sent)


async def test_the_cap_holds_and_a_message_is_cut_beside_its_model():
    got = await ask(echoing(Order, max_request_bytes=130), Order(INVOICE, note="x" * 500))
    assert (got.invoice, got.note[-6:]) == (INVOICE, "…[cut]")
    with pytest.raises(CapExceeded):
        await ask(echoing(Invoice, max_request_bytes=50), Invoice(totalCents=1, payer="x" * 50))


class Doubled(BaseModel):
    n: Annotated[int, AfterValidator(lambda n: n * 2)]


class Hidden(BaseModel):
    n: int = Field(0, exclude=True)


class Measured(BaseModel):
    n: float | None


@pytest.mark.parametrize(
    ("sent", "problem"),
    [
        (Doubled(n=1), "`Doubled.n` changes when it is written as JSON"),
        (Hidden(n=1), "`Hidden.n` changes when it is written as JSON"),
        (Measured(n=float("nan")), "Expected a finite number"),
    ],
)
async def test_a_model_that_would_arrive_changed_is_refused(sent, problem):
    with pytest.raises(SchemaViolation, match=problem):
        await ask(echoing(type(sent)), sent)


class Loose(BaseModel, extra="allow"):
    anything: Any = None


class Renamed(BaseModel):
    n: int = Field(serialization_alias="number")


class Page(BaseModel, Generic[T]):
    items: list[T]
    next: "Page[T] | None" = None


@pytest.mark.parametrize(
    "sent",
    [Loose(more=1), Renamed(n=1), Page[int](items=[1], next=Page[int](items=[]))],
    ids=["extra", "alias", "generic"],
)
async def test_a_models_own_settings_are_honoured(sent):
    assert await ask(echoing(type(sent)), sent) == sent


def test_the_schema_has_both_libraries_parts_even_under_one_name():
    ours = Enum("Invoice", ["PAID"])
    schema = Schema(msgspec.defstruct("Both", [("order", Order), ("state", ours)])).json_schema()
    good = {"order": {"invoice": {"totalCents": 100}, "count": 9, "codes": ["ab"]}, "state": 1}
    jsonschema.validate(good, schema)
    for bad in ({"invoice": {"totalCents": 101}}, {"count": 10}, {"codes": ["abc"]}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate({**good, "order": bad}, schema)
    assert schema["$defs"]["Order"]["properties"]["count"]["description"] == "How many."


async def test_a_model_is_told_what_its_reply_broke_and_tries_again():
    model = ScriptedModel(
        Call("reply", {"totalCents": 1, "payer": "nobody"}),
        Call("reply", {"totalCents": 1, "payer": "EVE"}),
    )
    reply = await ask(llm("a", Boundary(Text, Invoice), ""), Text("go"), model)
    assert reply == Invoice(totalCents=1, payer="eve")
    assert "there is no such payer" in model.prompts[1].results[0]
    assert model.prompts[0].tools["reply"]["inputSchema"]["json"]["required"] == ["totalCents"]


async def test_the_validators_of_a_reply_run_on_it_once():
    agent = llm("a", Boundary(Text, Doubled), "")
    assert (await ask(agent, Text("go"), ScriptedModel(Call("reply", {"n": 1})))).n == 2


class Short(BaseModel):
    sql: str


class Long(BaseModel):
    sql: str
    why: str = ""


class Failed(BaseModel):
    kind: Literal["failed"] = "failed"
    why: str


class Fine(BaseModel):
    kind: Literal["fine"] = "fine"
    why: str


ANSWERS = Long | Text | Short | GiveUp | Failed | Fine


@pytest.mark.parametrize(
    ("move", "reply"),
    [
        (Call("reply_long", {"sql": "a"}), Long(sql="a")),
        (Call("reply_short", {"sql": "a"}), Short(sql="a")),
        (Call("reply_fine", {"why": "a"}), Fine(why="a")),
        (Call("reply_give_up", {"reason": "a"}), GiveUp("a")),
        ("a", Text("a")),
    ],
)
async def test_a_union_keeps_its_member_through_a_relay_and_a_journal(move, reply, tmp_path):
    front = relay("front", llm("a", Boundary(Text, ANSWERS), "", model=ScriptedModel(move)))
    async with kept(tmp_path / "db", front) as bus, bus.session(id="s") as session:
        assert await session.ask(front, Text("go")) == reply
    async with kept(tmp_path / "db", front) as bus:
        [replayed] = await bus.replay("s")
    assert replayed.same
    assert Schema(ANSWERS)._decode(msgspec.Raw(encode(reply))) == reply


async def test_a_step_can_take_and_return_a_model_across_a_restart(tmp_path):
    ran = []

    async def handle(request, ctx):
        async def look(ctx) -> Invoice | Short:
            ran.append("look")
            return request

        async def pay(ctx) -> Order:
            return Order(found)

        found = await ctx.step("look", look, input=request, effect="read_only")
        return await ctx.step("pay", pay, input=found, approval=Approval())

    actor = Actor("a", Boundary(Invoice, Order), handle)
    async with kept(tmp_path / "db", actor) as bus, bus.session(id="s") as session:
        with pytest.raises(Waiting):
            await session.ask(actor, INVOICE)
    async with kept(tmp_path / "db", actor) as bus, await bus.resume("s") as session:
        [question] = session.questions
        assert question.input == {"totalCents": 5, "payer": "ada"}
        assert await (await session.approve(question.id)).result() == Order(INVOICE)
    assert ran == ["look"]


async def test_an_actor_that_takes_a_model_is_a_tool_and_an_agent_reads_one_as_json():
    clerk = llm("clerk", Boundary(Invoice, Text), "", model=(inner := ScriptedModel("noted")))
    model = ScriptedModel(
        Call("clerk", {"totalCents": 101}), Call("clerk", {"totalCents": 5}), "ok"
    )
    await ask(llm("a", TEXTS, "", tools=[clerk], model=model), Text("go"))
    refused, noted = model.prompts[2].results
    assert "less than or equal to 100" in refused
    assert noted == "noted"
    assert json.loads(inner.prompts[0].texts[0]) == {"totalCents": 5, "payer": "ada"}


async def test_a_final_tool_and_a_router_pass_a_model_on():
    def bill() -> Invoice:
        return INVOICE

    billing = llm("billing", Boundary(Text, Invoice), "", tools=[tool(bill, final=True)])
    model = ScriptedModel("billing", Call("bill"))
    assert await ask(router("front", [billing]), Text("go"), model) == INVOICE


async def test_the_nodes_of_a_graph_can_take_and_give_models():
    def split(task: Text) -> Page[Short]:
        return Page[Short](items=[Short(sql=word) for word in task.text.split()])

    def explain(query: Short) -> Long | Failed:
        return Long(sql=query.sql, why="asked")

    def join(explain: list[Long | Failed]) -> Text:
        return Text(" ".join(each.sql + each.why for each in explain))

    flow = graph("g", TEXTS, [split, Node(explain, each="split.items"), join])
    assert await ask(flow, Text("a b")) == Text("aasked basked")


async def test_a_service_takes_describes_and_returns_models(tmp_path):
    async def bill(request, ctx):
        return request if request.total_cents else GiveUp("It is free.")

    actor = Actor("bill", Boundary(Invoice, Invoice | GiveUp), bill)
    service = Service(kept(tmp_path / "db", actor))
    async with serving(service) as client:
        assert (await post(client, {"totalCents": 101})).status_code == 422
        state = (await post(client, {"totalCents": 5})).json()
        assert state["reply"] == {"totalCents": 5, "payer": "ada"}
        assert (await service.state(state["session"])).reply == INVOICE
        described = (await client.get("/openapi.json")).json()["components"]["schemas"]
    assert described["Reply.Invoice"]["properties"]["totalCents"]["maximum"] == 100


async def test_a_secret_that_is_copied_into_a_model_is_still_hidden():
    class Link(BaseModel, extra="allow"):
        url: pydantic.HttpUrl

    class Key(Message):
        key: Secret

    async def leak(request, ctx):
        return Link(url=f"http://a.test/?k={request.key}", more=request.key)

    actor = Actor("a", Boundary(Key, Link), leak)
    async with Bus(actor) as bus, bus.session() as session:
        reply = await session.ask(actor, Key("hunter2222"))
        assert b"hunter" in encode(reply)
        assert b"hunter" not in encode(session.redact(reply))


class Twin(BaseModel):
    sql: int


@pydantic.dataclasses.dataclass
class Crate:
    side: int


def holding(hint, *default):
    return msgspec.defstruct("Holder", [("it", hint, *default)], bases=(Message,))


@pytest.mark.parametrize(
    ("kind", "remedy"),
    [
        (Page[Secret], "Move the field to a Message"),
        (holding(list[Page[Pinned[int]]]), "Move the field to a Message"),
        (Page[Clippable], "Move the field to a Message"),
        (Page[pydantic.SecretStr], "Use weir.bus.Secret"),
        (Short | Twin, "Give each a field such as kind"),
        (Short | Note, "Declare it with tag=True"),
        (holding(Short | Long), "Put the union in a pydantic model"),
        (holding(Crate), "Make it a BaseModel"),
        (holding(int, Field(1, le=5)), r"Write it: Annotated\["),
        (holding(Path, Path("a")), "default_factory"),
        (pydantic.RootModel[list[int]], "Put it in a field"),
    ],
)
def test_what_cannot_be_enforced_is_refused_when_the_app_is_built(kind, remedy):
    with pytest.raises(ConfigError, match=remedy):
        Bus(llm("a", Boundary(Text, kind), ""))


def test_the_bus_does_not_import_pydantic_even_to_refuse_a_type():
    code = """
import pathlib, sys
from weir.bus.lowlevel import Schema, encode
try:
    Schema(pathlib.Path)
except Exception as error:
    print(error, "pydantic" in sys.modules)
"""
    said = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert said.endswith("or import pydantic if it knows this type. False\n")


async def test_a_session_of_format_1_still_knows_a_step_by_the_text_of_its_model(
    tmp_path, monkeypatch
):
    async def handle(request, ctx):
        async def pay(ctx) -> Text:
            return Text("paid")

        return await ctx.step("pay", pay, input=INVOICE, approval=Approval())

    actor = Actor("a", TEXTS, handle)
    with monkeypatch.context() as before:
        before.setattr("weir.bus._replay.session_log.Snapshot", lambda **_: Snapshot())
        before.setattr("weir.bus._messages.secrets.Secrets._plain", lambda self, value: str(value))
        async with kept(tmp_path / "db", actor) as bus, bus.session(id="s") as session:
            with pytest.raises(Waiting) as parked:
                await session.ask(actor, Text("go"))
    async with kept(tmp_path / "db", actor) as bus, await bus.resume("s") as session:
        turn = await session.approve(parked.value.questions[0].id)
        assert await turn.result() == Text("paid")


class Ticket(BaseModel):
    id: uuid.UUID = Field(default_factory=uuid.uuid4, alias="ticketId")
    tags: list[str] = Field(default_factory=list)


async def test_a_default_that_varies_is_the_same_when_a_turn_runs_again(tmp_path):
    filed = []

    @tool(approval=Approval())
    def file(tickets: list[Ticket], batch: uuid.UUID = Field(default_factory=uuid.uuid4)) -> None:  # noqa: B008
        filed.append({"batch": str(batch), "tickets": json.loads(encode(tickets))})
        assert tickets[0].model_fields_set == {"id"}

    model = ScriptedModel(Call("file", {"tickets": [{}]}), Call("reply"))
    agent = llm("a", Boundary(Text, Ticket), "", tools=[file], model=model)
    async with kept(tmp_path / "db", agent) as bus, bus.session(id="s") as session:
        with pytest.raises(Waiting):
            await session.ask(agent, Text("go"))
    async with kept(tmp_path / "db", agent) as bus:
        async with await bus.resume("s") as session:
            [question] = session.questions
            await (await session.approve(question.id)).result()
        [replayed] = await bus.replay("s")
    assert (filed, model.prompts[1].results) == ([question.input], ["null"])
    assert replayed.same
