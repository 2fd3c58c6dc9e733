from base64 import b64encode

import pytest

from tests.files import FORM, PHOTO, photo
from tests.service.conftest import serving
from tests.support import TEXTS
from weir.actors import Text
from weir.bus import Actor, Bus, BusLimits, CapExceeded, File
from weir.bus.errors import NotFound
from weir.journal import Journal
from weir.service import Caller, Conflict, Service


async def _measure(request, ctx):
    if request.text == "shoot":
        return Text(ctx.artifacts.put(photo(9)).id)
    return Text(" ".join(f"{f.name}={len(ctx.artifacts.read(f))}" for f in ctx.attachments))


clerk = Actor("clerk", TEXTS, _measure)
ANN, BOB = Caller("ann", access="talk"), Caller("bob", access="talk")


def service_with(**limits):
    return Service(Bus(clerk, limits=BusLimits(**limits)).with_journal(Journal("weir.db")))


def body(*files):
    uploads = [{"name": file.name, "data": b64encode(file.data).decode()} for file in files]
    return {"request": {"type": "Text", "text": "Look."}, "attachments": uploads}


async def test_files_reach_the_actor_are_stored_once_and_come_back_after_a_restart():
    async with service_with() as service:
        id = (await service.start(Text("a"), caller=ANN, attachments=[PHOTO, FORM, PHOTO])).session
        await service.send(id, Text("b"), caller=ANN, attachments=[File(PHOTO.data, "again.png")])
        await service.state(id, caller=ANN, wait=20)
    async with service_with() as service:
        first, second = (await service.messages(id, caller=ANN)).items
        assert first.reply == Text(f"{PHOTO.name}={len(PHOTO.data)} {FORM.name}={len(FORM.data)}")
        assert await service.attachment(id, 1, first.attachments[1].id, caller=ANN) == FORM
        again = await service.attachment(id, 2, second.attachments[0].id, caller=ANN)
        assert again == File(PHOTO.data, "again.png")
        rows = await service._journal._store.read(id, None)
    stored = b"".join(row for part in rows.values() for row in part)
    assert (stored.count(PHOTO.data), stored.count(FORM.data)) == (1, 1)


async def test_a_customer_is_not_given_what_staff_attached():
    staff = Caller("sam", access="all")
    async with service_with() as service:
        id = (await service.start(Text("a"), caller=ANN)).session
        await service.send(id, Text("b"), caller=staff, attachments=[FORM])
        [form] = (await service.messages(id, caller=staff)).items[1].attachments
        assert await service.attachment(id, 2, form.id, caller=staff) == FORM
        assert (await service.messages(id, caller=ANN)).items[1].attachments == ()
        with pytest.raises(NotFound):
            await service.attachment(id, 2, form.id, caller=ANN)


async def test_a_caller_gets_back_only_what_was_sent_in_its_own_session():
    async with service_with() as service:
        id = (await service.start(Text("shoot"), caller=ANN, attachments=[PHOTO])).session
        made_by_a_tool = (await service.state(id, caller=ANN, wait=20)).reply.text
        [sent] = (await service.messages(id, caller=ANN)).items[0].attachments
        for caller, message, file in [
            (ANN, 1, made_by_a_tool),
            (BOB, 1, sent.id),
            (ANN, 2, sent.id),
        ]:
            with pytest.raises(NotFound):
                await service.attachment(id, message, file, caller=caller)
        await service.delete(id, caller=ANN)
        with pytest.raises(NotFound):
            await service.attachment(id, 1, sent.id, caller=ANN)


async def test_an_idempotency_key_covers_the_files():
    async with service_with() as service:
        first = await service.start(Text("a"), idempotency_key="k", attachments=[PHOTO])
        again = await service.start(Text("a"), idempotency_key="k", attachments=[PHOTO])
        assert again.session == first.session
        with pytest.raises(Conflict):
            await service.start(Text("a"), idempotency_key="k", attachments=[FORM])


async def test_a_full_session_fails_the_message_and_keeps_none_of_its_files():
    async with service_with(max_artifact_bytes=1_000) as service:
        with pytest.raises(CapExceeded, match="max_artifact_bytes"):
            await service.start(Text("a"), attachments=[PHOTO, photo(1)])
        id = (await service.start(Text("a"), attachments=[PHOTO])).session
        state = await service.send(id, Text("b"), attachments=[photo(1)])
        assert (state.status, state.error.type) == ("failed", "CapExceeded")
        assert "pixels 1" not in repr(await service._journal._store.read(id, None))


async def test_over_http_a_file_is_sent_in_base64_and_served_as_a_download():
    odd = File(FORM.data, 'é";<b>.html')
    async with serving(service_with()) as client:
        id = (await client.post("/sessions?wait=20", json=body(PHOTO))).json()["session"]
        sent = await client.post(messages := f"/sessions/{id}/messages", json=body(odd))
        [listed] = (await client.get(messages)).json()["items"][1]["attachments"]
        got = await client.get(f"{messages}/{sent.json()['message']}/attachments/{listed['id']}")
    assert (got.content, got.headers["content-type"]) == (FORM.data, "application/pdf")
    assert got.headers["content-disposition"] == (
        "attachment; filename*=UTF-8''%C3%A9%22%3B%3Cb%3E.html"
    )
    assert got.headers["x-content-type-options"] == "nosniff"
    assert "sandbox" in got.headers["content-security-policy"]


@pytest.mark.parametrize("caller", [Caller(), ANN], ids=["own", "talk"])
@pytest.mark.parametrize(
    ("sent", "status", "words"),
    [
        (body(File(b"<html>", "a.png")), 422, "is no image or PDF"),
        (body(File(PHOTO.data * 3)), 413, "max_attachment_bytes=1000"),
        (body(File(PHOTO.data * 100)), 413, "for attachments"),
        (body(PHOTO, FORM, photo(1)), 413, "max_attachments=2"),
        ({**body(), "attachments": [{"data": "not base64"}]}, 422, "$.attachments[0].data"),
    ],
    ids=["type", "size", "body", "number", "encoding"],
)
async def test_over_http_a_bad_file_is_refused_with_the_reason(caller, sent, status, words):
    service = service_with(max_attachment_bytes=1_000, max_attachments=2)
    async with serving(service, authenticate=lambda request: caller) as client:
        refusal = await client.post("/sessions", json=sent)
        assert (refusal.status_code, words in refusal.text) == (status, True)
        assert (await client.get("/sessions")).json()["items"] == []
