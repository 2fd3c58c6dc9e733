"""What a server asks during a call, as a question for a person."""

from contextlib import asynccontextmanager

import pytest
from strands.hooks import AfterToolCallEvent

from tests.actors.toolkit.mcp_support import both_eras, every_way, reached_by
from tests.support import TEXTS, results_of
from weir.actors import Models, Text, llm
from weir.actors.testing import Call, ScriptedModel
from weir.actors.toolkit._mcp import calls
from weir.bus import Approval, Bus
from weir.bus.errors import Waiting
from weir.journal import Journal

pytestmark = pytest.mark.external

with_and_without_a_journal = pytest.mark.parametrize("journal", [None, ":memory:"])


def make_the_call(prompt):
    """A request names a tool, and perhaps a flight. The reply is the result."""
    name, *flight = prompt.texts[0].split()
    return (
        prompt.results[0]
        if prompt.results
        else Call(name, dict(zip(["flight"], flight, strict=False)))
    )


@asynccontextmanager
async def desk(server, journal=None, **options):
    agent = llm("a", TEXTS, "", tools=[server], **options)
    bus = Bus(agent).provide(Models(ScriptedModel(then=make_the_call)))
    async with bus.with_journal(Journal(journal)) if journal else bus:
        yield bus, agent


async def question_of(turn):
    with pytest.raises(Waiting) as waiting:
        await turn.result()
    [question] = waiting.value.questions
    return question


async def reply_of(turn):
    return (await (await turn).result()).text


@every_way
@with_and_without_a_journal
async def test_a_form_is_a_question_whose_answer_must_fit_it(features, journal):
    async with desk(features(), journal) as (bus, agent), bus.session() as session:
        question = await question_of(session.start(agent, Text("book F1")))
        assert question.subject == "The MCP server air asks: Which seat on F1?"
        assert question.input == {"tool": "book", "arguments": {"flight": "F1"}}
        assert question.schema["$defs"]["Form"]["properties"]["row"]["maximum"] == 30
        again = await question_of(await session.answer(question.id, {"row": 31}))
        assert "31 is greater than the maximum of 30" in again.problem
        assert await reply_of(session.answer(again.id, {"row": 3})) == "F1 3 aisle, booking 1"


@both_eras
@with_and_without_a_journal
async def test_a_refusal_a_confirmation_and_a_visit_reach_the_server(features, journal):
    async with desk(features(), journal) as (bus, agent), bus.session() as session:
        form = await question_of(session.start(agent, Text("book F1")))
        assert await reply_of(session.deny(form.id)) == "Not booked: decline"
        confirmation = await question_of(session.start(agent, Text("cancel")))
        assert await reply_of(session.approve(confirmation.id)) == "accept"
        visit = await question_of(session.start(agent, Text("pay")))
        assert visit.input["url"] == "http://127.0.0.1/pay"
        assert await reply_of(session.approve(visit.id)) == "accept"
        visit = await question_of(session.start(agent, Text("pay")))
        assert (await reply_of(session.deny(visit.id))).endswith(("decline", "they refused."))


@both_eras
@with_and_without_a_journal
async def test_a_call_that_asks_is_approved_once_done_once_and_seen_by_hooks_once(
    features, journal
):
    def note(event: AfterToolCallEvent) -> None:
        seen.add(event.result["content"][0]["text"])

    seen, booking = set(), "F1 3 aisle, booking 1"
    server = features(options={"book": {"approval": Approval(), "once": "flight", "refusals": []}})
    async with desk(server, journal, hooks=[note]) as (bus, agent), bus.session() as session:
        approval = await question_of(session.start(agent, Text("book F1")))
        form = await question_of(await session.approve(approval.id))
        assert await reply_of(session.answer(form.id, {"row": 3})) == booking
        assert seen == {booking}
        repeat = (await session.ask(agent, Text("book F1"))).text
        assert (repeat.startswith("Not run"), repeat.endswith(booking)) == (True, True)


@reached_by("stdio current", "http current", "http earlier")
async def test_two_sessions_on_one_server_each_get_their_own_question(features):
    async with desk(features()) as (bus, agent), bus.session() as one, bus.session() as two:
        turns = one.start(agent, Text("book F1")), two.start(agent, Text("book F2"))
        first, second = [await question_of(turn) for turn in turns]
        assert (first.subject[-3:], second.subject[-3:]) == ("F1?", "F2?")
        assert await reply_of(two.answer(second.id, {"row": 2})) == "F2 2 aisle, booking 1"
        assert await reply_of(one.answer(first.id, {"row": 1})) == "F1 1 aisle, booking 1"


@reached_by("stdio earlier")
async def test_a_question_that_could_be_another_sessions_is_shown_to_nobody(features):
    async with desk(features()) as (bus, agent), bus.session() as two:
        async with bus.session() as one:
            await question_of(one.start(agent, Text("book F1")))
            assert "per_session=True" in (await two.ask(agent, Text("book F2"))).text
            assert (await two.ask(agent, Text("work"))).text == "Worked"
        # The first session has closed, and its call with it.
        question = await question_of(two.start(agent, Text("book F2")))
        assert await reply_of(two.answer(question.id, {"row": 2})) == "F2 2 aisle, booking 1"


@reached_by("stdio earlier")
async def test_a_call_that_was_given_up_could_still_be_the_one_that_asks(features):
    server = features()
    async with desk(server) as (bus, agent), bus.session() as one, bus.session() as two:
        await one.ask(agent, Text("work"))
        server._settings.timeout = 0.05
        assert (await one.ask(agent, Text("hang"))).text.startswith("No answer")
        server._settings.timeout = 60
        assert "per_session=True" in (await two.ask(agent, Text("book F2"))).text


@both_eras
async def test_a_session_with_a_question_replays_with_no_person(features):
    async with desk(features(), ":memory:") as (bus, agent):
        async with bus.session() as session:
            question = await question_of(session.start(agent, Text("book F1")))
            reply = await reply_of(session.answer(question.id, {"row": 3}))
        [turn] = await bus.replay(session.id)
    assert turn.reply.text == reply == "F1 3 aisle, booking 1"


@both_eras
@pytest.mark.parametrize(
    ("request_", "agrees", "reply"),
    [
        ("book F1", True, "F1 3 aisle, booking 1"),
        ("book F1", False, "The "),
        ("quote F1", None, "Row 3"),
    ],
)
async def test_after_a_restart_a_call_starts_over_with_its_answers_if_that_is_safe_or_agreed(
    features, tmp_path, request_, agrees, reply
):
    journal = tmp_path / "weir.db"
    async with desk(features(), journal) as (bus, agent), bus.session() as session:
        question = await question_of(session.start(agent, Text(request_)))
    async with desk(features(), journal) as (bus, _):
        turn = await (await bus.resume(question.session)).answer(question.id, {"row": 3})
        if agrees is None:
            assert (await turn.result()).text.startswith(reply)
            return
        question = await question_of(turn)
        assert "may have done a part of it" in question.subject
    async with desk(features(), journal) as (bus, _):
        session = await bus.resume(question.session)
        decide = session.approve if agrees else session.deny
        assert (await reply_of(decide(question.id))).startswith(reply)


@reached_by("stdio earlier")
async def test_a_call_is_held_open_only_for_so_long(features, monkeypatch):
    monkeypatch.setattr(calls, "MAX_HOLD_S", 0)
    async with desk(features()) as (bus, agent), bus.session() as session:
        form = await question_of(session.start(agent, Text("book F1")))
        again = await question_of(await session.answer(form.id, {"row": 3}))
        assert "gave up this call" in again.subject


@reached_by("stdio current")
async def test_a_server_cannot_ask_for_ever(features):
    async with desk(features()) as (bus, agent), bus.session() as session:
        turn = session.start(agent, Text("nag"))
        for _ in range(20):
            turn = await session.approve((await question_of(turn)).id)
        assert (await turn.result()).text == "The server still had questions after 20 rounds."


@both_eras
async def test_with_nobody_to_ask_the_server_is_told_so_and_nothing_waits(features):
    can_ask, visit = await results_of([features(questions=False)], Call("can_ask"), Call("pay"))
    assert (can_ask, visit.endswith("nobody can be asked.")) == ("false", True)
    with pytest.raises(Waiting, match=r"Which seat on F1.*bus\.ask cannot wait"):
        await results_of([features()], Call("book", {"flight": "F1"}))
