"""A scope's notes, with each kind of journal and with none."""

import anyio
import pytest

from tests.journal.support import at_rest, kept, sql
from tests.support import Note
from weir.actors import Models, Text, llm
from weir.actors.testing import Call, ScriptedModel
from weir.actors.toolkit import Memory
from weir.bus import Actor, Boundary, Bus, CapExceeded, Message, SchemaViolation, Secret
from weir.bus.errors import ConfigError, JournalError, MissingPin, Overloaded

AGENT = llm("agent", Boundary(Text, Text), "Help.", tools=Memory("customer").tools)
RECALL, REMEMBER = Call("recall", {}), Call("remember", {"topic": "pet", "text": "A cat"})


async def results(bus, customer, *calls):
    model = ScriptedModel(*calls, "Done.")
    await bus.provide(Models(model)).ask(AGENT, Text("Hi"), pins={"customer": customer})
    return model.prompts[-1].results


async def test_an_agent_remembers_its_own_customer_and_the_host_can_erase_that(bus_of):
    async with bus_of(AGENT) as bus:
        await results(bus, "ada", REMEMBER, Call("remember", {"topic": "car", "text": "None"}))
        assert await results(bus, "bob", RECALL) == ["{}"]
        forget = [Call("forget", {"topic": topic}) for topic in ("cat", "car")]
        assert await results(bus, "ada", *forget, RECALL) == [
            "There is no note on that topic. The topics are: ['pet', 'car']",
            "Forgotten.",
            '{"pet":"A cat"}',
        ]
        ada = bus.scope("customer", "ada")
        assert await ada.memory() == {"pet": "A cat"}
        await ada.forget()
        assert await results(bus, "ada", RECALL) == ["{}"]


async def test_a_full_memory_refuses_a_note_and_loses_none(bus_of):
    async with bus_of(AGENT) as bus:
        ada = bus.scope("customer", "ada")
        with pytest.raises(CapExceeded, match="8,000"):
            await ada.remember("long", "é" * 4_000)
        async with anyio.create_task_group() as tasks:
            for number in range(64):
                tasks.start_soon(ada.remember, str(number), "x")
        assert "forget another" in (await results(bus, "ada", REMEMBER))[0]
        await ada.remember("0", "replaced")
        assert len(await ada.memory()) == 64


@pytest.mark.parametrize("note", [("", "x"), ("a\nb", "x"), ("t" * 81, "x"), ("t", "\ud800")])
async def test_a_bad_note_is_refused(note):
    with pytest.raises(SchemaViolation):
        await Bus(AGENT).scope("customer", "ada").remember(*note)


async def test_a_secret_is_not_remembered():
    class Login(Message):
        password: Secret

    agent = llm("agent", Boundary(Login, Text), "Help.", tools=Memory("customer").tools)
    texts = ("It is <secret:password>", "It is hunter2-hunter2")
    model = ScriptedModel(*(Call("remember", {"topic": "login", "text": t}) for t in texts), "No.")
    async with Bus(agent).provide(Models(model)) as bus:
        await bus.ask(agent, Login("hunter2-hunter2"), pins={"customer": "ada"})
        assert await bus.scope("customer", "ada").memory() == {}
    assert ["secret cannot outlive" in said for said in model.prompts[-1].results] == [True] * 2


async def test_there_is_no_memory_without_a_scope_or_outside_a_step():
    async def peek(note, ctx):
        await ctx.scope("customer").memory()

    nosy = Actor("nosy", Boundary(Note, Note), peek)
    async with Bus(AGENT, nosy).provide(Models(ScriptedModel(RECALL))) as bus:
        with pytest.raises(MissingPin):
            await bus.ask(AGENT, Text("Hi"))
        with pytest.raises(ConfigError, match=r"inside ctx\.step"):
            await bus.ask(nosy, Note(""), pins={"customer": "ada"})


async def test_a_replay_does_not_bring_back_what_was_erased(where):
    model = ScriptedModel(REMEMBER, RECALL, "Done.")
    async with kept(where, AGENT).provide(Models(model)) as bus:
        await bus.session("s", pins={"customer": "ada"}).ask(AGENT, Text("Hi"))
        await bus.scope("customer", "ada").forget("pet")
        assert [turn.same for turn in await bus.replay("s")] == [True]
    assert sql(where, "SELECT * FROM weir_records") == []


async def test_what_the_host_erases_leaves_the_file(tmp_path):
    async with kept(tmp_path / "journal.db", AGENT) as bus:
        ada = bus.scope("customer", "ada")
        await ada.remember("health", "A bad knee")
        await ada.forget()
        assert not any(b"bad knee" in file.read_bytes() for file in tmp_path.iterdir())


async def test_a_note_that_cannot_be_written_stops_the_session_where_it_can_go_on(where):
    async def unwritable(*_):
        raise JournalError("The disk is gone.")

    async with kept(where, AGENT).provide(Models(ScriptedModel(REMEMBER))) as bus:
        bus._journal._store.change_record = unwritable
        with pytest.raises(JournalError):
            await bus.session("s", pins={"customer": "ada"}).ask(AGENT, Text("Hi"))
    async with kept(where, AGENT).provide(Models(ScriptedModel("Done."))) as bus:
        assert (await at_rest(await bus.resume("s"))).status == "done"
        assert await bus.scope("customer", "ada").memory() == {"pet": "A cat"}


async def test_a_record_that_was_altered_is_not_believed(where):
    async with kept(where, AGENT) as bus:
        await bus.scope("customer", "ada").remember("pet", "A cat")
        sql(where, "UPDATE weir_records SET scope = 'customer=bob'")
        with pytest.raises(JournalError, match="damaged"):
            await bus.scope("customer", "bob").memory()


async def test_a_bus_with_no_journal_keeps_only_so_many_records(monkeypatch):
    monkeypatch.setattr("weir.bus._runtime.records.MAX_IN_MEMORY", 1)
    ada, bob = map(Bus(AGENT).scope, ["customer"] * 2, ["ada", "bob"])
    await ada.remember("pet", "A cat")
    with pytest.raises(Overloaded, match="Give it a journal"):
        await bob.remember("pet", "A dog")
    await ada.forget()
    await bob.remember("pet", "A dog")
