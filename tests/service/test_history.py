"""Listing sessions, reading them back, restarting a message and erasing a session."""

# ruff: noqa: F811

import asyncio
import shutil
from contextlib import suppress
from pathlib import Path

import anyio
import pytest

from tests.journal.conftest import impatient, where  # noqa: F401
from tests.journal.support import KEY, sql
from tests.service import desk
from tests.service.claims import settled
from tests.service.conftest import client_of, payments, post, serving
from tests.service.test_released import JOURNALS, PATTERNS, TASK, served
from tests.service.test_servers import bus_on, held, journal, server  # noqa: F401
from weir.bus import Actor, Approval, Boundary, Bus
from weir.bus.errors import NotFound
from weir.journal import Journal
from weir.service import Caller, Conflict, Service

CAPS = {"max_request_bytes": 30_000, "max_reply_bytes": 30_000}
ADA, BOB, STAFF = Caller("ada"), Caller("bob"), Caller("sam", access="all")


def begin(service, do, caller=ADA, key=None, **fields):
    starting = service.start(desk.Job(do, **fields), caller=caller, idempotency_key=key)
    return settled(service, starting, caller)


async def pages(get):
    found = [await get(None)]
    while found[-1].next:
        found.append(await get(found[-1].next))
    return [page.items for page in found]


def logged(caplog):
    return [record.message for record in caplog.records if record.name.startswith("weir")]


def rows(journal):
    return sql(journal, "SELECT count(*) FROM weir_rows")[0][0]


async def test_sessions_come_in_pages_and_only_to_their_owner_and_staff(journal):
    async with server(journal) as service:
        for do in ("a", "b", "pay", "d"):
            await begin(service, do)
        await begin(service, "bobs", BOB)
        sql(journal, "UPDATE weir_sessions SET updated = 5.0 WHERE status = 'done'")  # ties
        hers = await pages(lambda at: service.sessions(caller=ADA, cursor=at, limit=2))
        every = (await service.sessions(caller=STAFF)).items
    assert [len(page) for page in hers] == [2, 2]
    assert sorted(s.request["do"] for page in hers for s in page) == ["a", "b", "d", "pay"]
    assert (len(every), every[0].request["do"], every[0].status) == (5, "pay", "waiting")


async def test_a_conversation_comes_in_pages_with_placeholders_for_secrets(journal):
    async with server(journal) as service:
        id = (await begin(service, "say hunter2000", password="hunter2000")).session
        for do in ("again hunter2000", "pay"):
            await service.cancel(id, caller=ADA)
            await settled(service, service.send(id, desk.Job(do), caller=ADA), ADA)
        found = await pages(lambda at: service.messages(id, caller=ADA, cursor=at, limit=2))
        listed = await service.sessions(caller=ADA)
        with pytest.raises(NotFound):
            await service.messages(id, caller=BOB)
    assert [[(m.message, m.request["do"], m.status) for m in page] for page in found] == [
        [(1, "say <secret:password>", "done"), (3, "again <secret:password>", "done")],
        [(5, "pay", "waiting")],
    ]
    assert found[0][0].reply.text.startswith("1: say <secret:password>")
    assert "hunter2000" not in repr([found, listed])


async def test_a_message_that_nobody_has_taken_hides_its_secret_and_can_be_erased(journal):
    async with server(journal) as service:
        await service._dispatch.runner.stop()  # as under Temporal, with no worker
        service._dispatch._remembers = True
        id = (await service.start(desk.Job("use hunter2000", password="hunter2000"))).session
        [queued] = (await service.messages(id)).items
        await service.delete(id)
    assert (queued.status, queued.request["do"]) == ("queued", "use <secret:password>")
    assert (queued.request["password"], rows(journal)) == ("<secret:password>", 0)


@pytest.mark.parametrize("query", ["limit=0", "limit=101", "limit=x", "limit=", "cursor=1.-"])
async def test_bad_paging_is_refused(query):
    async with serving() as client:
        id = (await post(client, "x")).json()["session"]
        for path in ("/sessions", f"/sessions/{id}/messages"):
            assert (await client.get(f"{path}?{query}")).status_code == 422


@pytest.mark.parametrize("released", JOURNALS, ids=lambda path: path.stem)
async def test_the_sessions_of_a_release_are_listed_read_and_erased(released):
    file, shop = shutil.copy(released, "."), shutil.copy(f"{released}.shop", ".")
    for pattern in PATTERNS:
        caller = Caller(pattern, access="talk")
        async with served(pattern, file, shop) as service:
            [listed] = (await service.sessions(caller=caller)).items
            [said] = (await service.messages(listed.session, caller=caller)).items
            await service.delete(listed.session, caller=caller)
            left = b"".join(path.read_bytes() for path in Path().glob(f"{released.name}*"))
        assert listed.request == said.request == {"type": "Text", "text": TASK.text}
        assert (said.status, said.sent_at) == ("waiting", None)
    assert (rows(file), TASK.text.encode() in left) == (0, False)


@pytest.mark.parametrize("do", ["x", "pay"])
async def test_an_erased_session_is_gone_and_its_key_cannot_bring_it_back(journal, do, caplog):
    async with server(journal) as service:
        id = (await begin(service, do, key="k")).session
        with pytest.raises(NotFound):
            await service.delete(id, caller=BOB)
        await service.delete(id, caller=ADA)
        for method in (service.state, service.messages, service.cancel, service.delete):
            with pytest.raises(NotFound):
                await method(id, caller=ADA)
        with pytest.raises(Conflict, match="deleted"):
            await begin(service, do, key="k")
        assert (await service.sessions(caller=STAFF)).items == []
        assert await service.questions(caller=STAFF) == []
    assert (rows(journal), logged(caplog)) == (0, [])
    async with Journal(journal) as opened:
        assert (await opened.sessions(), await opened.prune(0)) == ([], 0)
    assert sql(journal, "SELECT id FROM weir_sessions") == []


async def test_a_session_that_runs_on_another_server_is_stopped_and_its_stream_ends(
    journal, caplog
):
    async with server(journal) as first, server(journal) as second:
        id = await held(first)
        async with client_of(first.asgi()) as client:
            reading = asyncio.create_task(client.get(f"/sessions/{id}/events"))
            while not first._dispatch._changes.waiting:
                await anyio.sleep(0.01)
            await second.delete(id)
            await anyio.Path("go").touch()
            assert (await reading).status_code == 200
    assert (rows(journal), payments(), logged(caplog)) == (0, [], [])


async def test_a_session_that_a_server_has_just_opened_is_not_erased_under_it(journal):
    async with server(journal) as service:
        id, store = (await begin(service, "x")).session, service._journal._store
        seen = (await store.versions("updated", [id]))[id]
        sql(journal, "UPDATE weir_sessions SET holder = 'elsewhere/1/a', due = 1e12")
        assert not await store.erase(id, seen)
        sql(journal, "UPDATE weir_sessions SET holder = NULL, due = NULL")
        assert not await store.erase(id, seen - 1)
        await service.delete(id, caller=ADA)
    assert rows(journal) == 0


async def test_a_session_in_doubt_is_kept_until_that_is_settled(journal):
    async with server(journal) as service:
        state = await begin(service, "lose")
        with pytest.raises(Conflict, match="only record"):
            await service.delete(state.session, caller=ADA)
        await service.answer(state.session, state.questions[0].id, "happened", caller=STAFF)
        await service.delete(state.session, caller=ADA)
    assert rows(journal) == 0


async def test_an_earlier_message_is_in_doubt_only_until_that_is_settled(journal):
    async def statuses():
        await service.state(id, caller=STAFF, wait=20)
        return [each.status for each in (await service.messages(id, caller=ADA)).items]

    async def handler(job, ctx):
        async def pay(ctx) -> None:
            raise TimeoutError

        if job.do == "pay":
            with suppress(TimeoutError):
                await ctx.step("pay", pay, effect="irreversible")
        return desk.Receipt("ok")

    async with server(journal, Actor("desk", desk.app.boundary, handler)) as service:
        id = (await service.start(desk.Job("pay"), caller=ADA)).session
        await service.send(id, desk.Job("chat"), caller=ADA)
        assert await statuses() == ["in_doubt", "done"]
        [doubt] = await service.questions(caller=STAFF)
        await service.answer(id, doubt.id, "happened", caller=STAFF)
        assert await statuses() == ["done", "done"]


async def test_a_payment_under_way_is_not_erased_with_its_session(journal):
    paying = anyio.Event()

    async def handler(job, ctx):
        async def pay(ctx) -> None:
            paying.set()
            await anyio.sleep_forever()

        await ctx.step("pay", pay, effect="irreversible")

    async with server(journal, Actor("desk", desk.app.boundary, handler)) as service:
        id = (await service.start(desk.Job("x"))).session
        await paying.wait()
        with pytest.raises(Conflict):
            await service.delete(id)
        assert [question.kind for question in await service.questions()] == ["doubt"]


@pytest.mark.slow
async def test_no_message_that_races_with_an_erasure_is_left_behind(journal):
    async def quietly(work, pause):
        await anyio.sleep(pause)
        with suppress(NotFound):
            await work

    async with server(journal) as first, server(journal) as second:
        for round in range(8):
            id = (await begin(first, "x")).session
            sends = [quietly(first.send(id, desk.Job("y"), caller=ADA), n / 500) for n in range(4)]
            deletes = [quietly(s.delete(id, caller=ADA), round / 1000) for s in (first, second)]
            await asyncio.gather(*sends, *deletes)
    assert rows(journal) == 0
    assert sql(journal, "SELECT DISTINCT info FROM weir_sessions") == [("",)]


async def test_no_word_of_an_erased_session_stays_in_the_files_of_sqlite():
    async def echo(request, ctx):
        return request

    app = Actor("echo", Boundary(desk.Receipt, desk.Receipt, **CAPS), echo)
    async with Service(Bus(app).with_journal(Journal("weir.db", key=KEY))) as service:
        ids = {}
        for size in (1, 40, 3_000):
            for word in (f"word{n:02}." for n in range(8)):
                request = desk.Receipt(word * size)
                sending = (
                    service.send(ids[word], request) if word in ids else service.start(request)
                )
                ids[word] = (await settled(service, sending, Caller())).session
        for word, id in ids.items():
            assert word.encode() in stored()
            await service.delete(id)
            assert word.encode() not in stored()


def stored():
    return b"".join(path.read_bytes() for path in Path().glob("weir.db*"))


def version(lookup):
    async def handler(job, ctx):
        async def pay(ctx) -> None:
            await anyio.Path("payments").write_text(" ".join([*payments(), "once"]))

        async def nothing(ctx) -> None:
            pass

        await ctx.step("pay", pay, effect="irreversible")
        await ctx.step("look", nothing, effect="read_only", input=lookup)
        await ctx.step("confirm", nothing, effect="read_only", approval=Approval())
        return desk.Receipt(lookup)

    return Actor("desk", desk.app.boundary, handler)


async def test_a_stalled_message_is_restarted_and_keeps_its_payment(journal):
    async def approve(state):
        path = f"{at}/questions/{state['questions'][0]['id']}?wait=20"
        return (await client.post(path, json={"decision": "approve"})).json()

    async with serving(server(journal, version("old"))) as client:
        state = (await post(client, "x")).json()
        at = f"/sessions/{state['session']}"
        assert (await client.post(f"{at}/messages/1/restart")).status_code == 409
    async with serving(server(journal, version("new"))) as client:
        assert (await approve(state))["status"] == "stalled"
        assert (await client.post(f"{at}/messages/9/restart")).status_code == 404
        state = (await client.post(f"{at}/messages/1/restart?wait=20")).json()
        state = await approve(state) if state["status"] == "waiting" else state
    assert (state["status"], state["reply"], payments()) == ("done", {"text": "new"}, ["once"])


@pytest.mark.parametrize("route", ["/events", "?wait=60"])
async def test_a_reader_that_leaves_is_waited_for_no_longer(route, caplog):
    async def receive():
        while not waits.waiting:
            await anyio.sleep(0.01)
        return {"type": "http.disconnect"}

    async def send(message):
        pass

    async with server("weir.db") as service:
        id, waits = await held(service), service._dispatch._changes
        path, _, query = f"/sessions/{id}{route}".partition("?")
        scope = {"type": "http", "method": "GET", "path": path, "query_string": query.encode()}
        with anyio.fail_after(30):
            await service.asgi()({**scope, "headers": [(b"host", b"localhost")]}, receive, send)
        assert (waits.waiting, caplog.text) == (0, "")
