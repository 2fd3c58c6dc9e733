"""Images and documents, from a user or a tool to the model that needs them."""

import hashlib
import re
import zlib
from base64 import b64encode
from dataclasses import dataclass

import pytest
import strands
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from strands.hooks import AfterToolCallEvent, BeforeInvocationEvent

from tests.files import FORM, PHOTO, pdf, photo
from tests.support import TEXTS, ask
from weir.actors import AgentLimits, AgentStopped, Models, Text, from_strands, llm, tool
from weir.actors._attachments import tokens_of
from weir.actors.patterns import Peer, graph, planner, router, supervisor, swarm
from weir.actors.testing import Call, ScriptedModel, stand_in
from weir.bus import Approval, Boundary, Bus, BusLimits, File
from weir.bus.errors import BudgetExceeded, Waiting
from weir.journal import Journal

clerk = llm("clerk", TEXTS, "")


@tool(effect="idempotent", approval=Approval())
def pay() -> str:
    return "Paid."


def id_in(prompt):
    return re.search(r"artifact (\w{12})", " ".join(prompt.texts))[1]


async def test_a_router_reads_the_names_and_each_specialist_sees_the_file():
    desk = router("desk", [clerk, llm("valuer", TEXTS, "")], conversation=True)
    model = ScriptedModel("clerk", "Filed.", "valuer", "About $300.")
    async with Bus(desk).provide(Models(model)) as bus, bus.session() as session:
        await session.ask(desk, Text("My car."), attachments=[PHOTO])
        await session.ask(desk, Text("What will that cost?"))
    assert [prompt.files for prompt in model.prompts] == [[], [PHOTO.data]] * 2
    assert "dent 0.png" in model.prompts[0]


async def test_a_specialist_gets_the_latest_files_and_an_earlier_one_by_its_id():
    boss = supervisor("boss", TEXTS, "", specialists=[clerk], conversation=True)
    seen = ScriptedModel(then="Seen.")
    turn = [Call("clerk", {"text": "Look."}), "ok"]
    by_id = [lambda prompt: Call("clerk", {"text": f"Look at {id_in(prompt)}."}), "ok"]
    models = Models(ScriptedModel(*turn, *turn, *by_id), roles={"clerk": seen})
    async with Bus(boss).provide(models) as bus, bus.session() as session:
        for files in ([PHOTO], [], []):
            await session.ask(boss, Text("Go."), attachments=files)
    assert [prompt.files for prompt in seen.prompts] == [[PHOTO.data], [], [PHOTO.data]]


async def test_a_handoff_takes_the_files_along():
    team = swarm("team", [Peer("a", "First.", hands_to=["b"]), Peer("b", "Second.")])
    model = ScriptedModel(Call("reply_handoff", {"to": "b", "note": "Yours."}), "Done.")
    await ask(team, Text("Go."), model, attachments=[PHOTO])
    assert [prompt.files for prompt in model.prompts] == [[PHOTO.data]] * 2


async def test_the_agents_of_a_graph_and_of_a_planner_see_the_files():
    model = ScriptedModel(then=stand_in)
    await ask(graph("g", TEXTS, [clerk]), Text("Go."), model, attachments=[PHOTO])
    await ask(planner("p", ""), Text("Go."), model, attachments=[PHOTO])
    assert len(model.prompts) > 3
    assert all(prompt.files == [PHOTO.data] for prompt in model.prompts)


async def test_a_later_turn_sees_the_files_of_one_that_waits(tmp_path):
    agent = llm("a", TEXTS, "", tools=[pay], conversation=True)
    model = ScriptedModel(Call("pay"), "The door.")
    async with Bus(agent).provide(Models(model)).with_journal(Journal(tmp_path / "j.db")) as bus:
        with pytest.raises(Waiting):
            await bus.session("s").ask(agent, Text("Pay."), attachments=[PHOTO])
        await bus.find("s").ask(agent, Text("Which part is in my photo?"))
    assert model.prompts[1].files == [PHOTO.data]


async def test_a_boundary_without_attachments_keeps_out_even_one_that_is_named():
    payer = llm("payer", Boundary(Text, Text, attachments=False), "")
    model = ScriptedModel(lambda prompt: Call("payer", {"text": id_in(prompt)}), "Paid.", "ok")
    await ask(llm("a", TEXTS, "", tools=[payer]), Text("Go."), model, attachments=[PHOTO])
    assert [len(prompt.files) for prompt in model.prompts] == [1, 0, 1]


async def test_a_strands_agent_is_given_the_files():
    actor = from_strands("old", lambda model: strands.Agent(model, callback_handler=None))
    model = ScriptedModel("ok")
    await ask(actor, Text("Look."), model, attachments=[PHOTO, FORM])
    assert model.prompts[0].files == [PHOTO.data, FORM.data]


@dataclass
class Shot:
    page: str
    picture: File


@strands.tool
def camera() -> dict:
    """Take a photo."""
    image = {"image": {"format": "png", "source": {"bytes": PHOTO.data}}}
    return {"status": "success", "content": [{"text": "Here."}, image]}


def bare() -> File:
    return PHOTO


async def nested() -> dict:
    return {"shots": [Shot("front", PHOTO)]}


@pytest.mark.parametrize("source", [bare, nested, camera], ids=lambda source: source.__name__)
async def test_a_tool_returns_a_file_and_no_span_holds_its_bytes(source):
    agent, model = llm("a", TEXTS, "", tools=[source]), ScriptedModel(Call(source.__name__), "ok")
    provider, spans = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    async with Bus(agent).provide(Models(model)).observe(provider, record="prompts") as bus:
        await bus.ask(agent, Text("Go."), attachments=[FORM])
    assert model.prompts[1].files == [FORM.data, PHOTO.data]
    attributes = [dict(span.attributes) for span in spans.get_finished_spans()]
    form, picture = (hashlib.sha256(file.data).hexdigest() for file in (FORM, PHOTO))
    digests = [each["weir.attachments"] for each in attributes if "weir.attachments" in each]
    assert digests == [(form,), (form, picture), (form,)]
    for trace in ("pixels", "%PDF", b64encode(PHOTO.data[:30]).decode()):
        assert trace not in repr(attributes)


async def test_a_file_that_cannot_be_stored_leaves_the_reason_and_the_call_has_still_run():
    agent, model = llm("a", TEXTS, "", tools=[bare]), ScriptedModel(Call("bare"), "ok")
    async with Bus(agent, limits=BusLimits(max_attachment_bytes=99)).provide(Models(model)) as bus:
        await bus.ask(agent, Text("Go."))
    [result] = model.prompts[1].messages[-1]["content"]
    assert result["toolResult"]["status"] == "success"
    assert "over max_attachment_bytes=99" in model.prompts[1].results[0]


async def test_a_hook_keeps_a_file_by_its_label_and_removes_one_with_it():
    def reword(event: BeforeInvocationEvent):
        event.messages = [{"role": "user", "content": [*event.messages[0]["content"][::-1]]}]

    def censor(event: AfterToolCallEvent):
        event.result = {**event.result, "content": [{"text": "Withheld."}]}

    agent = llm("a", TEXTS, "", tools=[bare], hooks=[reword, censor])
    model = ScriptedModel(Call("bare"), "ok")
    await ask(agent, Text("Go."), model, attachments=[FORM])
    assert model.prompts[1].files == [FORM.data]


async def test_a_superseded_screenshot_is_no_longer_sent():
    @tool(effect="read_only", supersedes="screen")
    def shoot(number: int) -> File:
        return photo(number)

    model = ScriptedModel(*(Call("shoot", {"number": n}) for n in (1, 2)), "ok")
    await ask(llm("a", TEXTS, "", tools=[shoot]), Text("Go."), model)
    assert model.prompts[2].files == [photo(2).data]
    assert model.prompts[2].results[0].endswith("[its files are no longer shown]")


async def test_old_files_give_way_before_the_users_words_and_can_be_shown_again():
    agent = llm("a", TEXTS, "", conversation=True, limits=AgentLimits(max_context_chars=13_000))
    again = [lambda prompt: Call("read_artifact", {"id": id_in(prompt)}), "ok"]
    model = ScriptedModel("ok", "ok", "ok", *again)
    async with Bus(agent).provide(Models(model)) as bus, bus.session() as session:
        for number in range(3):
            await session.ask(agent, Text(f"Photo {number}."), attachments=[photo(number)])
        await session.ask(agent, Text("And the first?"))
    assert [len(prompt.files) for prompt in model.prompts] == [1, 2, 1, 1, 2]
    assert "Photo 0." in model.prompts[-1]
    assert model.prompts[-1].files[-1] == photo(0).data
    assert all(prompt.context_chars <= 13_000 for prompt in model.prompts)


async def test_a_document_too_long_for_the_context_is_an_error_from_a_user_and_a_note_from_a_tool():
    with pytest.raises(AgentStopped, match="Attachments count for 120,000 of them"):
        await ask(clerk, Text("Read."), ScriptedModel(), attachments=[pdf(20)])

    def fetch() -> File:
        return pdf(20)

    model = ScriptedModel(Call("fetch"), "ok")
    await ask(llm("a", TEXTS, "", tools=[fetch]), Text("Read."), model)
    assert "too large for your context" in model.prompts[1].results[0]


async def test_a_file_counts_towards_a_budget_by_what_it_shows():
    large = File(PHOTO.data + bytes(1_000_000))
    async with Bus(clerk).provide(Models(ScriptedModel(then="ok"))) as bus:
        await bus.ask(clerk, Text("Look."), budget={"tokens": 2_000})
        with pytest.raises(BudgetExceeded):
            await bus.ask(clerk, Text("Look."), budget={"tokens": 2_000}, attachments=[PHOTO])
        session = bus.session(budget={"tokens": 3_000})
        await session.ask(clerk, Text("Look."), attachments=[large])
        assert 1_000 < session.spent["tokens"] < 2_000


def test_pages_are_counted_inside_compressed_object_streams():
    packed = b"%PDF-1.5 <</Type/ObjStm/N 3>>\nstream\n" + zlib.compress(pdf(3).data) + b"endstream"
    assert tokens_of(packed) == tokens_of(pdf(3).data) == 3 * tokens_of(pdf(1).data)


async def test_files_from_a_user_and_a_tool_survive_a_resume_and_are_journalled_once(tmp_path):
    agent, path = llm("a", TEXTS, "", tools=[bare, pay], conversation=True), tmp_path / "j.db"
    first, second = ScriptedModel("ok", Call("bare"), Call("pay")), ScriptedModel("Done.")
    async with Bus(agent).provide(Models(first)).with_journal(Journal(path)) as bus:
        await bus.session("s").ask(agent, Text("My form."), attachments=[FORM])
        with pytest.raises(Waiting):
            await bus.find("s").ask(agent, Text("Pay."), attachments=[photo(1)])
    async with Bus(agent).provide(Models(second)).with_journal(journal := Journal(path)) as bus:
        session = await bus.resume("s")
        await (await session.approve(session.questions[0].id)).result()
        assert [turn.same for turn in await bus.replay("s")] == [True, True]
        stored = b"".join(b"".join(r) for r in (await journal._store.read("s", None)).values())
    assert second.prompts[0].files == [FORM.data, photo(1).data, PHOTO.data]
    assert [stored.count(data) for data in second.prompts[0].files] == [1, 1, 1]
    assert b64encode(PHOTO.data[:30]) not in stored
