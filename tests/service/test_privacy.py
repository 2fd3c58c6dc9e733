"""What a caller that can only talk is shown, and what it can answer."""

import msgspec
import pytest
from msgspec.structs import replace

from tests.journal.support import kept
from tests.service.claims import ADA, STAFF, FraudSuspected, claims_service, settled
from tests.service.conftest import events_in, post, serving
from tests.support import TEXTS
from weir.actors import Text, budget, llm, tool
from weir.actors.testing import Call, ScriptedModel
from weir.bus import Actor, Approval, Boundary, Bus, Message, Pinned, Question, SchemaViolation
from weir.bus.errors import ConfigError, JournalError, NotFound
from weir.journal import Journal
from weir.service import Caller, Forbidden, Service, State

SCORE, PAY = Call("fraud_score", {"claim": "C-9"}), Call("pay", {"dollars": 400})
CLOSE = Call("close", {"claim": "C-9"})


def serve(handler, request=Text, where=":memory:", **options):
    actor = Actor("desk", Boundary(request, Text), handler, meters=["coins"])
    return Service(Bus(actor).with_journal(Journal(where)), **options)


def begin(service, caller=ADA):
    return settled(service, service.start(Text("My cat broke it"), caller=caller), caller)


async def events_of(service, id, caller):
    return [e async for _, e in service.events(id, caller=caller) if isinstance(e, dict)]


async def test_no_route_shows_a_customer_what_staff_see():
    script = SCORE, Call("assessor", {"text": "Real?"}), "Doubtful", "Under review.", PAY
    private = [
        "0.873190462",
        "shady",
        "Doubtful",
        "assessor",
        "975318642",
        "acme",
        "model_calls",
        '"pay"',
    ]
    callers = {"ada": ADA, "sam": STAFF}
    service = claims_service(*script)
    async with serving(service, authenticate=lambda r: callers[r.headers["who"]]) as client:
        client.headers["who"] = "ada"
        first = await post(client, {"text": "My cat broke it"})
        at = f"/sessions/{first.json()['session']}"
        second = await post(client, {"text": "Pay me"}, f"{at}/messages")
        paths = [
            at,
            f"{at}/events",
            f"{at}/messages",
            f"{at}/messages/1",
            "/sessions",
            "/questions",
        ]
        hers = [first.text, second.text, *[(await client.get(path)).text for path in paths]]
        staffs = [(await client.get(path, headers={"who": "sam"})).text for path in paths]
        hers.append((await client.post(f"{at}/cancel?wait=20")).text)
    assert second.json()["status"] == "waiting"
    assert [word for word in private if word in "".join(staffs)] == private
    assert [word for word in private if word in "".join(hers)] == []
    events = [data for _, _, data in events_in(hers[3])]
    assert "".join(e["text"] for e in events if e.get("event") == "Token") == "Under review."
    assert [e["text"] for e in events if e.get("event") == "Progress"] == ["Checking your claim"]
    assert {e["path"] for e in events[:-1]} == {"1", "2"}


async def test_a_failure_tells_a_customer_neither_its_text_nor_its_class():
    async def refuse(request, ctx):
        raise FraudSuspected("risk 0.873190462")

    async with serve(refuse) as service:
        state = await begin(service, ada := Caller("ada", access="talk"))
        hers = state, await events_of(service, state.session, ada)
        history = await service.messages(state.session, caller=ada)
        whole = await service.state(state.session, caller=Caller("ada"))
    assert (state.status, state.error.type, state.trace_id) == ("failed", "ActorFailed", None)
    assert (whole.error.type, whole.error.message) == ("FraudSuspected", "risk 0.873190462")
    assert not any(word in repr([hers, history]) for word in ("Fraud", "0.873190462"))


class Claim(Message):
    dollars: int
    limit: Pinned[int]

    def __post_init__(self):
        if self.dollars > self.limit:
            raise ValueError(f"over {self.limit}")


async def test_a_refusal_quotes_no_pin_budget_or_journal_to_a_customer():
    async def never(request, ctx):
        raise AssertionError

    async def refusal(kind, access, dollars=1, limit=7531, **options):
        caller = Caller("ada", {"limit": limit}, access)
        with pytest.raises(kind) as raised:
            await service.start(msgspec.Raw(b'{"dollars": %d}' % dollars), caller=caller, **options)
        return str(raised.value)

    async with serve(never, Claim, "7531.db", budget={"coins": 7531}) as service:
        await service._journal._store.query(lambda sqlite: sqlite.run("PRAGMA query_only = ON"))
        for access in ("own", "talk"):
            texts = [
                await refusal(SchemaViolation, access, dollars=8000),
                await refusal(ConfigError, access, limit="7531x"),
                await refusal(Forbidden, access, budget={"coins": 8000}),
                await refusal(JournalError, access),
            ]
            assert ["7531" in text for text in texts] == [access == "own"] * 4


async def test_only_the_customer_confirms_and_only_staff_approve():
    async with claims_service(CLOSE, PAY) as service:
        id = (await begin(service)).session
        [hers] = (await settled(service, service.send(id, Text("And pay"), caller=ADA))).questions
        [theirs] = await service.questions(caller=STAFF)
        assert await service.questions(caller=ADA) == [hers]
        assert (hers.input, hers.details) == ({"claim": "C-9"}, "This is final.")
        for question, caller in ((theirs, ADA), (hers, STAFF)):
            with pytest.raises(Forbidden):
                await service.answer(id, question.id, "approve", caller=caller)
        with pytest.raises(NotFound):
            await service.answer(id, hers.id, "approve", caller=Caller("bob", access="talk"))
        await settled(service, service.answer(id, hers.id, "approve", caller=ADA))
        denied = service.answer(id, theirs.id, "deny", note="Shady", caller=STAFF)
        assert (await settled(service, denied)).status == "done"
        seen, whole = [(await service.messages(id, caller=c)).items for c in (ADA, STAFF)]
        asked = [e for e in await events_of(service, id, ADA) if e["event"] == "Question"]
    assert {event["id"] for event in asked} == {hers.id}
    assert "975318642" not in repr(asked)
    assert [(a.question, a.decision) for m in seen for a in m.answers] == [(hers, "approve")]
    assert [a.note for m in whole for a in m.answers] == ["", "Shady"]


class Renamed(Message):
    dollars: int
    limit: Pinned[int] = msgspec.field(name="most")


async def test_a_confirmation_has_no_pin_under_any_name():
    boundary = Boundary(Renamed, None, approval=Approval(to_user=True))
    bus = Bus(Actor("desk", boundary, print)).with_journal(Journal(":memory:"))
    async with Service(bus) as service:
        ada = Caller("ada", {"limit": 7531}, "talk")
        state = await settled(service, service.start(Renamed(5, 0), caller=ada), ada)
    assert [question.input for question in state.questions] == [{"dollars": 5}]


async def test_a_customer_answers_a_question_and_is_asked_again_if_it_does_not_fit():
    async with claims_service(Call("ask_date", {})) as service:
        state = await begin(service)
        for value in ("Monday", 12):
            [question] = state.questions
            answering = service.answer(state.session, question.id, "answer", value, caller=ADA)
            state = await settled(service, answering)
    assert (bool(question.problem), state.reply) == (True, Text("12"))


async def test_a_customers_word_does_not_count_once_the_code_wants_that_of_staff():
    async def handler(request, ctx):
        async def work(ctx) -> None:
            pass

        await ctx.step("pay", work, effect="irreversible", approval=Approval(to_user=to_user))
        return request

    to_user, ada = True, Caller("ada", access="talk")
    async with serve(handler) as service:
        state, to_user = await begin(service, ada), False
        [hers] = state.questions
        answering = service.answer(state.session, hers.id, "approve", caller=ada)
        state = await settled(service, answering, ada)
        [theirs] = await service.questions(caller=Caller(access="all"))
    assert (state.status, state.questions, theirs.id) == ("waiting", (), hers.id)


async def test_the_hosts_filter_can_show_more_and_less():
    def show(item, usual, caller):
        match item:
            case State():
                return replace(usual, spent=item.spent)
            case Question():
                return replace(item, input=None)
            case {"event": "ToolCall", "tool": tool}:
                return {"event": "Used", "tool": tool}
        return None if item["event"] == "Progress" else usual

    async with claims_service(SCORE, PAY, show=show) as service:
        state = await begin(service)
        events, [question] = await events_of(service, state.session, ADA), state.questions
        with pytest.raises(Forbidden):  # to be shown a question is not to have a say
            await service.answer(state.session, question.id, "approve", caller=ADA)
    assert (state.spent["model_calls"], question.subject, question.input) == (2, "pay", None)
    assert [event["event"] for event in events] == ["Used", "Question", "TurnEnded"]


@pytest.mark.parametrize("show", [lambda *_: 1 / 0, lambda *_: "text"])
async def test_a_filter_that_fails_shows_nothing(show, caplog):
    async with claims_service(show=show) as service:
        state = await begin(service)
        assert await events_of(service, state.session, ADA) == []
    assert state == State(state.session, 1, "done")
    assert "`show` failed" in caplog.text


def test_a_filter_of_the_wrong_shape_is_refused():
    async def waits(item, usual, caller):
        pass

    for show in (waits, lambda event: event):
        with pytest.raises(ConfigError, match="item, usual, caller"):
            claims_service(show=show)


async def test_a_customer_is_not_told_to_try_again_after_a_payment():
    @tool(effect="irreversible")
    def pay() -> str:
        return "Paid account 987654321"

    agent = llm("a", TEXTS, "", tools=[pay], model=ScriptedModel(Call("pay"), "Paid."))
    ada = Caller("ada", access="talk")
    async with Service(kept(":memory:", agent), budget=budget(model_calls=1)) as service:
        id = (await service.start(Text("Pay"), caller=ada)).session
        error = (await service.state(id, caller=ada, wait=20)).error
    assert error.type == "BudgetExceeded"
    assert error.message.startswith("It failed after a part of it may have been done.")
    assert "987654321" not in error.message
