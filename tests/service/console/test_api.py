"""What the console's page is given, and what it can do."""

import base64
import json
from contextlib import asynccontextmanager

import anyio
import pytest
from opentelemetry.sdk.trace import TracerProvider

from tests.files import PHOTO, photo
from tests.journal.support import KEY
from tests.service.conftest import client_of
from tests.support import TEXTS, echo
from weir.actors import GiveUp, Models, Text, llm, tool
from weir.actors.testing import Call, ScriptedModel
from weir.bus import Actor, Approval, Boundary, Bus, Message, Pinned, Secret
from weir.bus.errors import ConfigError, Waiting
from weir.journal import Journal
from weir.service import Caller, Service
from weir.telemetry._memory import SpansInMemory

API = "/console/api"
STAFF, CUSTOMER = "s" * 16, "c" * 16


def decide(prompt):
    last = prompt.messages[-1]["content"][0]
    if "toolResult" in last:
        return f"Done: {prompt.results[-1]}"
    return (
        Call("refund", {"order": "A-7"})
        if "refund" in last["text"].partition("\n")[0]
        else "Hello."
    )


class Office:
    """An app on one journal, with what its models and its tool have seen."""

    def __init__(self):
        self.refunds = []
        self.model = ScriptedModel(then=decide)
        self.other = ScriptedModel(then=decide, model_id="other")

    def bus(self, instructions="Help with refunds."):
        @tool(effect="irreversible", approval=Approval())
        def refund(order: str, limit: Pinned[int | None] = None) -> str:
            """Refund an order."""
            self.refunds.append((order, limit))
            return f"refunded {limit}"

        boundary = Boundary(Text, Text, attachments=True)
        clerk = llm("clerk", boundary, instructions, tools=[refund], conversation=True)
        bus = Bus(clerk).provide(Models(self.model, spare=[self.other]))
        return bus.with_journal(Journal("weir.db", key=KEY))


@pytest.fixture
def office():
    return Office()


class Console:
    def __init__(self, client):
        self.client = client

    async def get(self, path, /, **params):
        response = await self.client.get(f"{API}/{path}", params=params)
        assert response.status_code == 200, response.text
        return response.json()

    async def post(self, path, **body):
        response = await self.client.post(f"{API}/{path}", json=body)
        assert response.status_code == 200, response.text
        return await self.at_rest(response.json()["session"])

    async def until(self, id, condition):
        with anyio.fail_after(20):
            while not condition(session := await self.get(f"sessions/{id}")):
                await anyio.sleep(0.02)
        return session

    async def at_rest(self, id):
        going = ("running", "interrupted")
        return await self.until(id, lambda s: not (s["queued"] or s["status"] in going))

    async def say(self, text, to=None, **more):
        path = f"sessions/{to['id']}/messages" if to else "sessions"
        return await self.post(path, request={"text": text}, **more)

    async def approve(self, session):
        path = f"sessions/{session['id']}/questions/{session['questions'][0]['id']}"
        await self.post(path, decision="approve")
        return await self.until(session["id"], lambda s: s["status"] == "done")

    async def spans(self, session, kind):
        trace = await self.get(f"sessions/{session['id']}/trace")
        return [s for turn in trace["turns"] for s in turn["spans"] if s["kind"] == kind]

    async def content(self, session, path):
        return (await self.get(f"sessions/{session['id']}/content", path=path))["facts"]


@asynccontextmanager
async def console_of(bus, **options):
    service = Service(bus, **options)
    app = service.asgi(tokens={"ada": STAFF, "bob": CUSTOMER}, staff=["ada"], console=True)
    async with service, client_of(app) as client:
        client.headers["Authorization"] = f"Bearer {STAFF}"
        yield Console(client)


def upload(file):
    return [{"data": base64.b64encode(file.data).decode(), "name": file.name}]


async def test_only_staff_on_its_own_origin_reach_any_route(office):
    service = Service(office.bus())
    site = "https://shop.example"
    app = service.asgi(
        tokens={"ada": STAFF, "bob": CUSTOMER}, staff=["ada"], origins=[site], console=True
    )
    routes = [r for r in app.routes if r.path.startswith(API)]
    assert len(routes) > 10
    async with service, client_of(app) as client:
        for route in routes:
            for token, origin, status in [
                ("", "http://localhost", 401),
                (CUSTOMER, "http://localhost", 403),
                (STAFF, site, 403),
            ]:
                headers = {"Authorization": f"Bearer {token}".strip(), "Origin": origin}
                response = await client.request(min(route.methods), route.path, headers=headers)
                assert response.status_code == status, route.path
        assert (
            await client.get("/console/", headers={"Authorization": f"Bearer {CUSTOMER}"})
        ).status_code == 403
        page = await client.get("/console", follow_redirects=True)
        assert "default-src 'none'" in page.headers["content-security-policy"]
        assert "clerk" not in page.text


@pytest.mark.parametrize(("access", "status"), [("talk", 403), ("own", 403), ("all", 200)])
async def test_a_hosts_hook_decides_who_is_staff(office, access, status):
    service = Service(office.bus())
    app = service.asgi(authenticate=lambda request: Caller("ada", access=access), console=True)
    async with service, client_of(app) as client:
        assert (await client.get(f"{API}/inbox")).status_code == status


async def test_with_no_tokens_it_is_for_loopback_and_off_unless_asked_for(office):
    service = Service(office.bus())
    async with service:
        for peer, console, status in [
            ("127.0.0.1", True, 200),
            ("192.0.2.1", True, 403),
            ("127.0.0.1", False, 404),
        ]:
            async with client_of(service.asgi(console=console), peer) as client:
                assert (await client.get(f"{API}/app")).status_code == status
    with pytest.raises(ConfigError, match="nobody could open the console"):
        service.asgi(tokens={"bob": CUSTOMER}, console=True)
    with pytest.raises(ConfigError, match="names that have tokens"):
        service.asgi(tokens={"bob": CUSTOMER}, staff=["ada"])


async def test_a_run_here_is_drawn_as_it_goes_with_no_replay(monkeypatch):
    monkeypatch.setattr("weir.service._console.traces.rebuild", None)
    go = anyio.Event()

    @tool(effect="read_only")
    async def wait() -> str:
        """Wait."""
        await go.wait()
        return "over"

    agent = llm("agent", TEXTS, "Wait.", tools=[wait], model=ScriptedModel(Call("wait"), "Done."))
    async with console_of(Bus(agent).with_journal(Journal("weir.db"))) as console:
        started = await console.client.post(f"{API}/sessions", json={"request": {"text": "Hi"}})
        session = await console.until(started.json()["session"], lambda s: s["spent"])
        assert len(await console.spans(session, "model")) == 1
        [request] = await console.spans(session, "request")
        assert request["facts"]["weir.running"]
        go.set()
        session = await console.at_rest(session["id"])
        assert session["turns"][0]["reply"]["text"] == "Done."
        assert len(await console.spans(session, "model")) == 2


async def test_a_host_that_traces_keeps_its_spans(office):
    theirs, provider = SpansInMemory(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(theirs)
    async with console_of(office.bus().observe(provider, record="prompts")) as console:
        session = await console.say("Hi")
        theirs.watch(session["id"])
        await console.say("Again", session)
        assert "weir.rebuilt" not in await console.content(session, "2/clerk/model")
    assert [root.name for root in theirs.roots(session["id"])] == ["ask clerk"]


async def test_after_a_restart_an_approval_is_given_drawn_once_and_says_who_gave_it(office):
    async with console_of(office.bus()) as console:
        session = await console.say("Please refund it")
    async with console_of(office.bus()) as console:
        [question] = (await console.get("inbox"))["questions"]
        assert (question["session"], question["subject"]) == (session["id"], "refund")
        [waiting] = await console.spans(session, "tool")
        assert waiting["facts"]["weir.parked"]
        session = await console.approve(session)
        [answer] = session["turns"][0]["answers"]
        assert (answer["decision"], answer["by"]) == ("approve", "ada")
        [done] = await console.spans(session, "tool")
        assert done["facts"]["weir.answered_by"] == "ada"
        assert done["facts"]["weir.waited_s"] == answer["at"] - question["asked_at"]
        [turn] = (await console.get(f"sessions/{session['id']}/trace"))["turns"]
        [cost] = turn["costs"]
        assert (cost["calls"], cost["simulated"]) == (2, True)
        assert cost["input_tokens"] + cost["output_tokens"] == session["spent"]["tokens"]
        assert (await console.get("inbox"))["questions"] == []
    assert (office.refunds, len(office.model.prompts)) == ([("A-7", None)], 2)


async def test_a_rebuilt_prompt_is_what_was_sent_or_says_that_the_code_has_changed(office):
    async with office.bus() as bus, bus.session("elsewhere") as session:
        await session.ask(bus.actors[0], Text("Hi"), attachments=[PHOTO])
        await session.ask(bus.actors[0], Text("Again"))
    sent, session = office.model.prompts[1], {"id": "elsewhere"}
    async with console_of(office.bus()) as console:
        facts = await console.content(session, "2/clerk/model")
        assert (facts["weir.rebuilt"], "weir.changed" in facts) == (True, False)
        assert json.loads(facts["gen_ai.system_instructions"])[0]["content"] == sent.instructions
        assert [each["name"] for each in json.loads(facts["gen_ai.tool.definitions"])] == list(
            sent.tools
        )
        said = [
            message["parts"][0]["content"] for message in json.loads(facts["gen_ai.input.messages"])
        ]
        assert said == [message["content"][0]["text"] for message in sent.messages]
        assert (await console.get("sessions/elsewhere/trace"))["notice"] is None
    async with console_of(office.bus("Help with REFUNDS.")) as console:
        facts = await console.content(session, "2/clerk/model")
        assert "its instructions differed" in facts["weir.changed"]
        assert "2 model calls" in (await console.get("sessions/elsewhere/trace"))["notice"]
    assert len(office.model.prompts) == 2


@pytest.mark.slow
async def test_a_failed_call_can_be_opened_and_code_that_takes_another_way_is_reported():
    def bus_of(agent):
        return Bus(agent).with_journal(Journal("weir.db"))

    def refuse(prompt):
        raise ValueError("no")

    agent = llm("agent", TEXTS, "Try.", model=ScriptedModel(then=refuse))
    async with console_of(bus_of(agent)) as console:
        session = await console.say("Hello there")
        assert session["turns"][0]["status"] == "failed"
        assert (
            "Hello there"
            in (await console.content(session, "1/agent/model"))["gen_ai.input.messages"]
        )

    async def other(request, ctx):
        return await ctx.step("other", None, effect="read_only", returns=Text)

    async with console_of(bus_of(Actor("agent", TEXTS, other))) as console:
        assert (
            "The code has changed"
            in (await console.get(f"sessions/{session['id']}/trace"))["notice"]
        )


async def test_a_session_of_another_process_is_answered_here_and_closed_again(office):
    async with office.bus() as bus:
        for id, model in (("same", "a"), ("different", "b")):
            with pytest.raises(Waiting):
                await bus.session(id, labels={"model": model}).ask(bus.actors[0], Text("refund"))
    async with console_of(bus := office.bus(), labels={"model": "a"}) as console:
        session = await console.get("sessions/same")
        path = f"{API}/sessions/same/questions/{session['questions'][0]['id']}"
        refusal = await console.client.post(path, json={"decision": "happened"})
        assert (refusal.status_code, bus.open_sessions) == (409, 0)
        session = await console.approve(session)
        assert (session["can_send"], session["turns"][0]["answers"][0]["by"]) == (False, "ada")
        await console.until("same", lambda _: not bus.open_sessions)
        [question] = (await console.get("inbox"))["questions"]
        path = f"{API}/sessions/different/questions/{question['id']}"
        refusal = await console.client.post(path, json={"decision": "approve"})
        assert "begun with the model b" in refusal.json()["error"]["message"]
        refusal = await console.client.post(
            f"{API}/sessions/same/messages", json={"request": {"text": "Hi"}}
        )
        assert refusal.status_code == 409
    assert len(office.refunds) == 1


async def test_sessions_are_paged_filtered_and_searched_without_those_of_another_service(
    office, monkeypatch
):
    monkeypatch.setattr("weir.service._console.listing._BATCH", 3)
    monkeypatch.setattr("weir.service._console.listing._MAX_BATCHES", 2)
    async with office.bus() as bus:
        for n in range(12):
            labels = {"service": "billing"} if n == 5 else {}
            async with bus.session(f"s{n}", labels=labels) as session:
                session.start(bus.actors[0], Text("refund" if n == 7 else f'Ärger "{n % 2}" 100%'))

    async def ids(**params):
        found, cursor = [], ""
        while cursor is not None:
            page = await console.get("sessions", limit=2, cursor=cursor, **params)
            found, cursor = found + [item["id"] for item in page["items"]], page["next"]
        return found

    async with console_of(office.bus()) as console:
        assert await ids() == [f"s{n}" for n in range(11, -1, -1) if n != 5]
        assert await ids(q='äRGER "1"') == ["s11", "s9", "s3", "s1"]
        assert await ids(status="waiting") == await ids(q="A-7") == ["s7"]
        assert await ids(q="status") == await ids(q="_") == []
        for path in ("sessions/s5", "sessions/s5/trace", "sessions/s5/case"):
            assert (await console.client.get(f"{API}/{path}")).status_code == 404
        assert (await console.client.get(f"{API}/sessions?status=odd")).status_code == 422


async def test_a_fork_of_a_customers_session_is_the_staff_members_own_and_can_be_talked_to(office):
    async with console_of(office.bus(), pins={"limit": 10}) as console:
        body = {"request": {"text": "refund"}, "attachments": upload(PHOTO)}
        as_bob = {"Authorization": f"Bearer {CUSTOMER}"}
        started = await console.client.post("/sessions?wait=20", json=body, headers=as_bob)
        parent = await console.approve(await console.get(f"sessions/{started.json()['session']}"))
        fork = await console.post(
            f"sessions/{parent['id']}/fork",
            at="1/clerk/tool 1.1",
            model="other",
            instructions={"clerk": "Be brief."},
            pins={"limit": 20},
        )
        assert (fork["own"], fork["fork"]["by"], fork["status"]) == (True, "ada", "waiting")
        assert "refunded 10" in fork["questions"][0]["details"]
        assert office.refunds == [("A-7", 10)]
    async with console_of(office.bus(), pins={"limit": 10}) as console:
        await console.approve(fork)
        fork = await console.say("Thanks", fork, attachments=upload(photo(1)))
        assert [turn["reply"]["text"] for turn in fork["turns"]] == ["Done: refunded 20", "Hello."]
        assert [prompt.instructions[:9] for prompt in office.other.prompts] == ["Be brief."] * 2
        for path, start in (("1/clerk/model", "Help"), ("1/clerk/model#2", "Be brief")):
            facts = await console.content(fork, path)
            assert start in facts["gen_ai.system_instructions"]
            assert "weir.changed" not in facts
        assert (await console.get(f"sessions/{fork['id']}/trace"))["notice"] is None

        said = (await console.client.get(f"/sessions/{fork['id']}/messages")).json()["items"]
        for message, file in zip(said, (PHOTO, photo(1)), strict=True):
            path = f"/sessions/{fork['id']}/messages/{message['message']}/attachments"
            got = await console.client.get(f"{path}/{message['attachments'][0]['id']}")
            assert (message["status"], got.content) == ("done", file.data)
        assert (
            await console.client.get(f"/sessions/{fork['id']}", headers=as_bob)
        ).status_code == 404
        assert await console.get(f"sessions/{parent['id']}") == parent


async def test_only_the_prompts_from_before_a_wait_differ_when_a_turn_was_overtaken(office):
    async with console_of(office.bus()) as console:
        session = await console.say("refund")
        await console.say("Hi", session)
        await console.until(session["id"], lambda s: s["turns"][-1]["status"] == "done")
        await console.approve(session)
        await console.say("Thanks", session)
    async with console_of(office.bus()) as console:
        calls = {s["facts"]["weir.path"]: s["facts"] for s in await console.spans(session, "model")}
        assert len(calls) == 4
        assert [path for path in calls if "weir.changed" in calls[path]] == ["1/clerk/model"]
        assert "Later turns ran" in (await console.get(f"sessions/{session['id']}/trace"))["notice"]


async def test_a_fork_gets_the_services_pins_and_warns_of_a_prompt_whose_parent_is_gone(office):
    async with office.bus() as bus, bus.session("s") as session:
        with pytest.raises(Waiting):
            await session.ask(bus.actors[0], Text("refund"))
        await (await session.deny(session.questions[0].id)).result()
    async with console_of(bus := office.bus(), pins={"limit": 20}) as console:
        changes = {"at": "1/clerk/tool 1.1", "instructions": {"clerk": "Be brief."}}
        fork = await console.post("sessions/s/fork", **changes)
        assert fork["questions"][0]["input"]["limit"] == 20
        assert await bus._journal.prune(0) == 1
        facts = await console.content(fork, "1/clerk/model")
        assert "The parent of this fork" in facts["weir.changed"]


async def test_a_pruned_sessions_spans_are_not_shown_for_another_with_its_id(office):
    async with console_of(bus := office.bus()) as console:
        async with bus.session("s") as session:
            await session.ask(bus.actors[0], Text("Hi"))
            await console.get("sessions/s/trace")
            await session.ask(bus.actors[0], Text("My diagnosis"))
        await bus._journal.prune(0)
        async with bus.session("s") as session:
            for text in ("One", "Two"):
                await session.ask(bus.actors[0], Text(text))
        assert "diagnosis" not in json.dumps(await console.get("sessions/s/trace"))


async def test_dependencies_that_do_not_open_are_a_notice():
    @asynccontextmanager
    async def broken(id):
        raise OSError("the database is down")
        yield

    actor = Actor("echo", TEXTS, echo)
    async with console_of(Bus(actor).with_journal(Journal("weir.db"))) as console:
        session = await console.say("Hi")
    async with console_of(Bus(actor, deps=broken).with_journal(Journal("weir.db"))) as console:
        trace = await console.get(f"sessions/{session['id']}/trace")
        assert "the database is down" in trace["notice"]


async def test_a_repeated_request_makes_no_second_fork(office):
    async with console_of(office.bus()) as console:
        path = f"sessions/{(await console.say('Hi'))['id']}/fork"
        console.client.headers["Idempotency-Key"] = "once"
        assert await console.post(path) == await console.post(path)
        assert len((await console.get("sessions"))["items"]) == 2


class Login(Message):
    password: Secret


async def test_secrets_stay_hidden_and_giving_up_counts_as_failed():
    async def handle(request, ctx):
        again = await ctx.question("Once more?", Login)
        return GiveUp(f"Neither {request.password} nor {again.password} works.")

    actor = Actor("door", Boundary(Login, Text | GiveUp), handle)
    async with console_of(Bus(actor).with_journal(Journal("weir.db", key=KEY))) as console:
        session = await console.post("sessions", request={"password": "hunter2-first"})
        path = f"sessions/{session['id']}"
        answer = {"decision": "answer", "value": {"password": "hunter2-second"}}
        session = await console.post(f"{path}/questions/{session['questions'][0]['id']}", **answer)
        assert session["turns"][0]["status"] == session["status"] == "failed"
        found = [
            len((await console.get("sessions", status=s))["items"]) for s in ("failed", "done")
        ]
        assert found == [1, 0]
    async with console_of(Bus(actor).with_journal(Journal("weir.db", key=KEY))) as console:
        shown = [
            await console.get(each) for each in ("sessions", path, f"{path}/trace", f"{path}/case")
        ]
        assert "<secret:" in json.dumps(shown)
        assert "hunter2" not in json.dumps(shown)
