import hashlib

import pytest

from weir.bus import (
    Actor,
    Attachment,
    Boundary,
    Bus,
    BusLimits,
    CapExceeded,
    File,
    Message,
    SchemaViolation,
)
from weir.bus.errors import ConfigError, NotFound, Waiting
from weir.journal import Journal

pytestmark = pytest.mark.anyio

PHOTO = File(b"\x89PNG\r\n\x1a\n" + b"dent\n" * 200, "dent.png")
FORM = File(b"%PDF-1.7 a claim", "claim.pdf")


class Words(Message):
    text: str = ""


class Seen(Message):
    files: tuple[Attachment, ...]


async def _look(request, ctx):
    for each in ctx.attachments:
        assert hashlib.sha256(ctx.artifacts.read(each)).hexdigest() == each.sha256
    return Seen(ctx.attachments)


looker = Actor("looker", Boundary(Words, Seen, max_request_bytes=50), _look)
blind = Actor("blind", Boundary(Words, Seen, attachments=False), _look)


def names(seen):
    return [each.name for each in seen.files]


async def test_a_file_goes_with_its_request_as_a_reference_and_is_stored_once():
    async with Bus(looker, limits=BusLimits(max_artifact_bytes=2_000)) as bus:
        session = bus.session()
        [first] = (await session.ask(looker, Words(), attachments=[PHOTO])).files
        again = await session.ask(looker, Words(), attachments=[File(PHOTO.data, "b.jpg")])
        assert (first.name, first.media_type, first.size) == ("dent.png", "image/png", 1_008)
        assert [(each.id, each.name) for each in again.files] == [(first.id, "b.jpg")]
        assert await session.ask(looker, Words(), attachments=[first]) == Seen((first,))
        assert await session.ask(looker, Words()) == Seen(())
        with pytest.raises(NotFound, match="another session"):
            await bus.session().ask(looker, Words(), attachments=[first])


@pytest.mark.parametrize(
    ("callee", "choose", "expected"),
    [
        (looker, lambda own: None, ["dent.png", "claim.pdf"]),
        (looker, lambda own: own[1:], ["claim.pdf"]),
        (looker, lambda own: [], []),
        (looker, lambda own: [File(b"GIF89a", "new.gif")], ["new.gif"]),
        (blind, lambda own: None, []),
    ],
)
async def test_a_handler_passes_its_files_on_unless_it_or_a_boundary_says_otherwise(
    callee, choose, expected
):
    async def forward(request, ctx):
        return await ctx.branch("a").ask(callee, request, attachments=choose(ctx.attachments))

    desk = Actor("desk", Boundary(Words, Seen), forward, calls=[callee])
    async with Bus(desk) as bus:
        assert names(await bus.ask(desk, Words(), attachments=[PHOTO, FORM])) == expected


@pytest.mark.parametrize(
    ("limits", "files", "error", "text"),
    [
        ({"max_attachment_bytes": 100}, [FORM, PHOTO], CapExceeded, "'dent.png' is 1,008 bytes"),
        ({"max_attachments": 1}, [FORM, PHOTO], CapExceeded, "over max_attachments=1"),
        ({"max_artifact_bytes": 1_500}, [FORM, PHOTO], CapExceeded, "max_artifact_bytes"),
        ({"attachment_types": ["image/png"]}, [FORM], SchemaViolation, "is application/pdf"),
        ({}, [FORM, File(b"<svg/>", "a.png")], SchemaViolation, "'a.png' is no image or PDF"),
        ({}, [File(b"")], SchemaViolation, "is empty"),
        ({}, ["dent.png"], SchemaViolation, "not str"),
        ({}, FORM, SchemaViolation, "is a list"),
    ],
)
async def test_files_past_a_limit_are_refused_and_none_is_kept(limits, files, error, text):
    async with Bus(looker, limits=BusLimits(**limits)) as bus, bus.session() as session:
        with pytest.raises(error, match=text):
            session.start(looker, Words(), attachments=files)
        assert not session.artifacts._ids()


async def test_a_refused_request_keeps_only_the_files_that_were_there_before():
    async with Bus(looker, blind) as bus, bus.session() as session:
        earlier = session.artifacts.put(FORM)
        with pytest.raises(CapExceeded, match="max_request_bytes"):
            await session.ask(looker, Words("long " * 20), attachments=[FORM, PHOTO])
        with pytest.raises(SchemaViolation, match="blind takes no attachments"):
            await session.ask(blind, Words(), attachments=[PHOTO])
        assert session.artifacts._ids() == {earlier.id}


async def test_a_name_loses_its_folders_and_control_characters():
    async with Bus(looker) as bus:
        file = File(FORM.data, "C:\\Users\\me/\x1b[2Jcl\ud800aim\n.pdf")
        assert names(await bus.ask(looker, Words(), attachments=[file])) == ["[2Jclaim.pdf"]


def test_only_types_that_can_be_recognised_can_be_allowed():
    with pytest.raises(ConfigError, match="List some of: image/png"):
        BusLimits(attachment_types=["text/html"])


async def test_files_survive_a_resume_and_a_replay(tmp_path):
    async def confirm(request, ctx):
        await ctx.question("Sure?", bool)
        return await _look(request, ctx)

    desk = Actor("desk", Boundary(Words, Seen), confirm)
    async with Bus(desk).with_journal(Journal(tmp_path / "j.db")) as bus:
        with pytest.raises(Waiting):
            await bus.session("s").ask(desk, Words(), attachments=[PHOTO])
    async with Bus(desk).with_journal(Journal(tmp_path / "j.db")) as bus:
        session = await bus.resume("s")
        turn = await session.answer(session.questions[0].id, True)
        assert names(await turn.result()) == ["dent.png"]
        assert [each.same for each in await bus.replay("s")] == [True]
