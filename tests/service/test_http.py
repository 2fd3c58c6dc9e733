import asyncio

import anyio
import anyio.lowlevel
import jsonschema
import pytest
from fastapi import FastAPI

from tests.journal.support import KEY, Breakable
from tests.service import desk
from tests.service.conftest import client_of, desk_service, events_in, payments, post, serving
from weir.bus import Actor, Bus, BusLimits, Restart, Stateful
from weir.bus.errors import ConfigError
from weir.journal import Journal
from weir.service import Caller, Service

TOKENS = {"ada": "a" * 16, "bob": "b" * 16}
ADA, BOB = ({"Authorization": f"Bearer {token}"} for token in TOKENS.values())


@pytest.fixture
async def client():
    async with serving() as client:
        yield client


def at(response):
    return f"/sessions/{response.json()['session']}"


def text(response):
    return response.json()["reply"]["text"]


async def held(client):
    response = await post(client, "hold", wait=0)
    while not await anyio.Path("waiting").exists():
        await anyio.sleep(0.01)
    return response


async def test_a_conversation_keeps_its_state_and_every_result(client):
    first = await post(client, "one")
    sent = await asyncio.gather(*(post(client, "more", f"{at(first)}/messages") for _ in range(5)))
    assert sorted((r.json()["message"], text(r)[0]) for r in sent) == [
        (n, str(n)) for n in range(2, 7)
    ]
    assert text(await client.get(at(first))).startswith("6: more")
    assert text(await client.get(f"{at(first)}/messages/1")) == "1: one None None"
    assert (await client.get(f"{at(first)}/messages/7")).status_code == 404


async def test_an_idempotency_key_gives_the_same_session_and_the_same_message(client):
    key = {"Idempotency-Key": "order-7"}
    path = "/sessions"
    for expected in ("1: x None None", "2: x None None"):
        twins = await asyncio.gather(*(post(client, "x", path, headers=key) for _ in range(4)))
        assert {(at(r), text(r)) for r in twins} == {(at(twins[0]), expected)}
        assert (await post(client, "other", path, headers=key)).status_code == 409
        path = f"{at(twins[0])}/messages"


async def test_events_resume_from_any_id_and_end_with_the_state(client):
    started = await post(client, "x", wait=0)
    events = events_in((await client.get(url := f"{at(started)}/events")).text)
    assert [name for _, name, _ in events] == [
        "Crossing",
        "Crossing",
        "Handled",
        "TurnEnded",
        "State",
    ]
    assert events[-1][2]["status"] == "done"
    for seen, (id, _, _) in enumerate(events, 1):
        response = await client.get(url, headers={"Last-Event-ID": str(id)})
        assert events_in(response.text) == events[seen:]
    assert response.status_code == 204
    await post(client, "y", f"{at(started)}/messages")
    later = events_in((await client.get(url, headers={"Last-Event-ID": str(id)})).text)
    assert (len(later), later[0][2]["path"]) == (5, "2/desk")


async def test_questions_are_listed_and_answered_once(client):
    waiting = await post(client, "pay")
    [question] = (await client.get("/questions")).json()["questions"]
    assert (waiting.json()["status"], waiting.json()["questions"]) == ("waiting", [question])
    assert text(await post(client, "meanwhile", f"{at(waiting)}/messages")).startswith("1:")
    url = f"{at(waiting)}/questions/{question['id']}?wait=20"
    assert (await client.post(url, json={"decision": "happened"})).status_code == 409
    rivals = await asyncio.gather(
        *(client.post(url, json={"decision": "approve"}) for _ in range(3))
    )
    assert sorted(response.status_code for response in rivals) == [200, 404, 404]
    [done] = (response.json() for response in rivals if response.is_success)
    assert (done["message"], done["status"], len(payments())) == (1, "done", 1)


@pytest.mark.parametrize(
    ("do", "words", "ending"),
    [
        ("ask", [{"decision": "answer", "value": v} for v in ("many", 3)], ("done", None)),
        ("pay", [{"decision": "deny", "note": "No."}], ("failed", "Denied")),
        ("lose", [{"decision": "happened"}], ("failed", "ActorFailed")),
    ],
)
async def test_each_kind_of_question_takes_its_verdict(client, do, words, ending):
    response = await post(client, do)
    for word in words:
        [question] = response.json()["questions"]
        response = await client.post(
            f"{at(response)}/questions/{question['id']}?wait=20", json=word
        )
    state = response.json()
    assert (state["status"], state["error"] and state["error"]["type"], state["questions"]) == (
        *ending,
        [],
    )


@pytest.mark.slow
async def test_a_question_expires_with_nobody_asking(client):
    url = at(await post(client, "hurry"))
    with anyio.fail_after(20):
        while (state := (await client.get(url)).json())["status"] != "failed":
            await anyio.sleep(0.05)
    assert state["error"]["type"] == "Expired"


async def test_cancelling_stops_what_runs_and_what_is_queued_and_not_the_session(client):
    url = at(await held(client))
    await post(client, "queued", f"{url}/messages", wait=0)
    assert (await client.post(f"{url}/cancel?wait=20")).json()["error"]["type"] == "Cancelled"
    assert (await client.get(f"{url}/messages/1?wait=20")).json()["status"] == "failed"
    assert ((await post(client, "x", f"{url}/messages")).json()["status"], payments()) == (
        "done",
        [],
    )


@pytest.mark.parametrize(
    ("body", "path"),
    [
        (
            {"request": {"do": "x", "lines": [{"count": 1}, {"count": 0}]}},
            "$.request.lines[1].count",
        ),
        ({"request": {"lines": []}}, "$.request.do"),
        ({"request": {"do": "x", "lines": [{"count": 1, "size": 2}]}}, "$.request.lines[0].size"),
        ({"request": {"do": "x"}, "budget": 5}, "$.budget"),
        ({"do": "x"}, "$.do"),
    ],
)
async def test_a_body_off_the_schema_gets_422_with_the_path(client, body, path):
    response = await client.post("/sessions", json=body)
    assert (response.status_code, response.json()["error"]["path"]) == (422, path)


async def test_a_body_over_the_cap_is_refused_before_it_is_read_whole():
    async def endless():
        while True:
            read.append(1)
            yield b" " * 1_000

    async with serving(desk_service(BusLimits(max_attachments=0))) as client:
        for length, most in (({}, 6), ({"Content-Length": "10000000"}, 0)):
            read, headers = [], {"Content-Type": "application/json", **length}
            response = await client.post("/sessions", content=endless(), headers=headers)
            assert (response.status_code, len(read)) == (413, most)
        assert (await post(client, "x" * 500)).status_code == 413
        assert (await post(client, "é" * 200)).status_code == 200


async def test_overload_gets_429():
    async with serving(desk_service(BusLimits(max_sessions=1, max_queued_turns=1))) as client:
        url = f"{at(await held(client))}/messages"
        responses = [await post(client, "x", path, wait=0) for path in ("/sessions", url, url)]
        assert [(r.status_code, r.headers.get("Retry-After")) for r in responses] == [
            (429, "1"),
            (202, None),
            (429, "1"),
        ]
        await anyio.Path("go").touch()


async def test_a_caller_reaches_only_its_own_sessions():
    async with serving(tokens=TOKENS) as client:
        key = {"Idempotency-Key": "same"}
        hers = await post(client, "pay", headers=ADA | key)
        url, question = at(hers), hers.json()["questions"][0]["id"]
        assert at(await post(client, "x", headers=BOB | key)) != url
        for headers, status in (
            (BOB, 404),
            ({}, 401),
            ({"Authorization": "Bearer é".encode()}, 401),
        ):
            responses = [
                await client.get(url, headers=headers),
                await client.get(f"{url}/events", headers=headers),
                await post(client, "x", f"{url}/messages", headers=headers),
                await client.post(f"{url}/cancel", headers=headers),
                await client.post(
                    f"{url}/questions/{question}", json={"decision": "approve"}, headers=headers
                ),
            ]
            assert {response.status_code for response in responses} == {status}
        listed = [(await client.get("/questions", headers=who)).json() for who in (ADA, BOB)]
        assert [len(page["questions"]) for page in listed] == [1, 0]
        assert (await client.get("/readyz")).status_code == 200


async def test_a_caller_cannot_widen_the_pins_or_the_budget():
    service = desk_service(pins={"limit": 5}, budget={"coins": 5}, open_pins=["tenant"])
    async with serving(service) as client:
        for terms in ({"pins": {"limit": 6}}, {"pins": {"x": 1}}, {"budget": {"coins": 6}}):
            assert (await post(client, "x", **terms)).status_code == 403
        smuggled = await post(client, {"do": "x", "limit": 99}, pins={"tenant": "t"})
        assert text(smuggled) == "1: x 5 t"
        assert (await post(client, "spend")).json()["spent"] == {"coins": 5}
        lowered = await post(client, "spend", budget={"coins": 4})
        assert lowered.json()["error"]["type"] == "BudgetExceeded"
        assert (await post(client, "x", pins={"tenant": []})).status_code == 422


@pytest.mark.parametrize(
    ("headers", "peer", "status"),
    [
        ({"Origin": "http://localhost"}, "127.0.0.1", 200),
        ({"Origin": "https://ours.example"}, "127.0.0.1", 200),
        ({"Host": "[::1]:8000"}, "::1", 200),
        ({"Origin": "http://localhost:3000"}, "127.0.0.1", 403),
        ({"Origin": "null"}, "127.0.0.1", 403),
        ({"Host": "rebound.example", "Origin": "http://rebound.example"}, "127.0.0.1", 403),
        ({"Content-Type": "text/plain"}, "127.0.0.1", 415),
        ({}, "192.0.2.1", 403),
    ],
)
async def test_a_web_page_or_another_machine_cannot_drive_it(headers, peer, status):
    api = (service := desk_service()).asgi(origins=["https://ours.example"])
    async with service, client_of(api, peer) as client:
        assert (await post(client, "x", headers=headers)).status_code == status


async def test_it_mounts_in_a_host_with_the_hosts_own_authentication():
    async def authenticate(request):
        user = request.headers.get("X-User")
        return Caller(user, {"tenant": user.upper()}) if user else None

    service, host = desk_service(open_pins=["tenant"]), FastAPI()
    host.mount("/agents", service.asgi(authenticate=authenticate))
    async with client_of(host, "192.0.2.1") as client:
        client.headers["X-User"] = "ada"
        assert (await post(client, "x", "/agents/sessions")).status_code == 503
        async with service:
            assert text(await post(client, "x", "/agents/sessions")) == "1: x None ADA"
            assert (
                await post(client, "x", "/agents/sessions", pins={"tenant": "B"})
            ).status_code == 403
            assert (await client.get("/agents/openapi.json")).json()["servers"] == [
                {"url": "/agents"}
            ]


async def test_openapi_has_the_boundarys_types_and_fits_the_answers(client):
    document = (await client.get("/openapi.json")).json()
    assert list(document["components"]["schemas"]["Request.Job"]["properties"]) == [
        "do",
        "lines",
        "password",
    ]
    for do in ("x", "pay"):
        state = (await post(client, do)).json()
        jsonschema.validate(state, {**document, "$ref": "#/components/schemas/State"})
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(
            {**state, "reply": {}}, {**document, "$ref": "#/components/schemas/State"}
        )


async def test_an_incoming_trace_goes_on_across_a_wait(tracing):
    bus = Bus(desk.app).with_journal(Journal("weir.db")).observe(tracing.provider)
    async with serving(Service(bus)) as client:
        waiting = await post(client, "pay", headers={"traceparent": f"00-{'7' * 32}-{'3' * 16}-01"})
        url = f"{at(waiting)}/questions/{waiting.json()['questions'][0]['id']}?wait=20"
        assert (await client.post(url, json={"decision": "approve"})).json()["trace_id"] == "7" * 32
    assert [f"{span.parent.span_id:x}" for span in tracing.named("ask desk")] == ["3" * 16] * 2


async def test_a_secret_is_in_no_answer_and_no_file(client):
    response = await post(client, {"do": "x", "password": "hunter2"})
    assert text(response).endswith("<secret:password>")
    stored = [await file.read_bytes() async for file in anyio.Path().glob("weir.db*")]
    assert b"hunter2" not in b"".join(
        [*stored, (await client.get(f"{at(response)}/events")).content]
    )


async def test_what_does_not_drain_goes_on_at_the_next_start():
    service = desk_service(BusLimits(drain_timeout=0))
    async with serving(service) as client:
        url = at(await held(client))
        await service.drain()
        assert [(await client.get(p)).status_code for p in ("/healthz", "/readyz")] == [200, 503]
        assert (await post(client, "x")).status_code == 503
    await anyio.Path("go").touch()
    async with serving() as client:
        assert ((await client.get(f"{url}?wait=20")).json()["status"], len(payments())) == (
            "done",
            1,
        )


async def test_python_callers_get_typed_replies():
    async with desk_service() as service:
        state = await service.start(desk.Job("x"))
        assert (await service.state(state.session, wait=20)).reply == desk.Receipt("1: x None None")


@pytest.mark.parametrize(
    ("build", "problem"),
    [
        (lambda: Service(Bus(desk.app)), "needs a journal"),
        (lambda: desk_service(open_pins=["colour"]), "pinned as 'colour'"),
        (lambda: desk_service(pins={"limit": "many"}), "cannot be 'many'"),
        (lambda: desk_service().asgi(tokens={"ada": "short"}), "16 characters"),
    ],
)
def test_a_mistake_in_the_set_up_is_named(build, problem):
    with pytest.raises(ConfigError, match=problem):
        build()


async def test_a_session_that_moved_on_outside_the_service_is_caught_up(client):
    waiting = (await post(client, "pay")).json()
    url, question = f"/sessions/{waiting['session']}", waiting["questions"][0]["id"]
    await client.get(f"{url}/events")  # until it is at rest
    async with Bus(desk.app).with_journal(Journal("weir.db", key=KEY)) as bus:
        await (await (await bus.resume(waiting["session"])).approve(question)).result()
    late = await client.post(f"{url}/questions/{question}", json={"decision": "deny"})
    assert (late.status_code, (await client.get(f"{url}?wait=20")).json()["status"]) == (
        404,
        "done",
    )


@pytest.mark.parametrize("writes", range(5))
async def test_whichever_write_was_its_last_a_message_ends_after_a_restart(writes, monkeypatch):
    monkeypatch.setattr("weir.bus._replay.writer.LINGER_S", 0)
    monkeypatch.setattr("weir.service._dispatch._QUIET_S", 0.1)
    bus = Bus(desk.app, limits=BusLimits(drain_timeout=0)).with_journal(
        Breakable("weir.db", writes)
    )
    key = {"Idempotency-Key": "k"}
    async with serving(Service(bus)) as client:
        first = await post(client, "x", wait=0.1, headers=key)
    assert first.status_code == 503 or writes
    monkeypatch.setattr("weir.service._dispatch._QUIET_S", 15)
    async with serving() as client:
        url = at(first if first.is_success else await post(client, "x", headers=key))
        *_, (_, _, state) = events_in((await client.get(f"{url}/events")).text)
    assert state["reply"] == {"text": "1: x None None"}


async def test_changed_code_stalls_a_message_and_the_old_code_finishes_it(monkeypatch):
    monkeypatch.setattr("weir.bus._replay.runner.PATIENCE_S", 0.05)

    def service(first_step):
        async def handle(job, ctx):
            await ctx.step(first_step, lambda ctx: anyio.lowlevel.checkpoint(), effect="read_only")
            return desk.Receipt(str(await ctx.question("?", int)))

        return Service(Bus(Actor("desk", desk.app.boundary, handle)).with_journal(Journal("j")))

    async with service("old") as old:
        id = (await old.start(desk.Job("x"))).session
        [question] = (await old.state(id, wait=20)).questions
    async with service("new") as new:
        await new.answer(id, question.id, "answer", 3)
        assert (await new.state(id, wait=20)).status == "stalled"
        await new.send(id, desk.Job("y"))
        [other] = (await new.state(id, wait=20)).questions
        assert await new.questions() == [other]  # although the session's status is `diverged`
        await new.answer(id, other.id, "deny")
    async with service("old") as old:
        while (state := await old.state(id, 1, wait=20)).status == "stalled":
            await anyio.sleep(0.01)
    assert state.reply == desk.Receipt("3")


async def test_a_journal_that_cannot_be_written_is_not_ready():
    async with serving(service := desk_service()) as client:
        assert (await client.get("/readyz")).status_code == 200
        await service._journal._store.query(lambda sqlite: sqlite.run("PRAGMA query_only = ON"))
        assert (await client.get("/readyz")).status_code == 503


async def test_an_actor_that_escalates_loses_no_event():
    class Fragile(desk.Clerk):
        async def __call__(self, job, ctx):
            raise RuntimeError

    actor = Actor("desk", desk.app.boundary, Stateful(Fragile, Restart(max_restarts=0)))
    async with serving(Service(Bus(actor).with_journal(Journal("j")))) as client:
        events = events_in((await client.get(f"{at(await post(client, 'x'))}/events")).text)
    assert {"Crashed", "TurnEnded", "State"} <= {name for _, name, _ in events}


async def test_a_deeply_nested_answer_is_refused(client):
    asked = await post(client, "ask")
    url = f"{at(asked)}/questions/{asked.json()['questions'][0]['id']}"
    body = '{"decision": "answer", "value": %s}' % ("[" * 900 + "]" * 900)
    response = await client.post(url, content=body, headers={"Content-Type": "application/json"})
    assert response.status_code == 422
