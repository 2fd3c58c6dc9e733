import io
import sys

import pytest

from tests.files import FORM, PHOTO

APP = """
from weir.actors import Text
from weir.bus import Actor, Boundary

async def list_files(request, ctx):
    return Text(f"files={[(file.name, len(ctx.artifacts.read(file))) for file in ctx.attachments]}")

app = Actor("clerk", Boundary(Text, Text), list_files)
"""


@pytest.fixture
def app(weir, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, data in {"a.png": PHOTO.data, "my b.pdf": FORM.data, "c.png": b"words"}.items():
        (tmp_path / name).write_bytes(data)
    (tmp_path / "large.png").write_bytes(PHOTO.data.ljust(4_000_000))
    (tmp_path / "file_lister.py").write_text(APP, encoding="utf-8")
    return "--app", "file_lister:app"


def test_run_sends_each_file_with_the_task(weir, app):
    result = weir("run", "Look.", *app, "--attach", "a.png", "--attach", "my b.pdf")
    assert f"files=[('a.png', {len(PHOTO.data)}), ('my b.pdf', {len(FORM.data)})]" in result.out


@pytest.mark.parametrize(
    ("path", "problem"),
    [("c.png", "is no image or PDF"), ("none.png", "Cannot attach"), ("large.png", "is over max_")],
)
def test_a_file_that_cannot_be_sent_is_the_users_mistake(weir, app, path, problem):
    result = weir("run", "Look.", *app, "--attach", path)
    assert (result.status, problem in result.err) == (2, True)


def test_in_a_chat_files_go_with_the_next_message_only(weir, app, monkeypatch):
    lines = b"One\nTwo\n/attach 'my b.pdf'\n/attach c.png\nThree\n"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(lines), encoding="utf-8"))
    result = weir("chat", *app, "--attach", "a.png")
    first, second, third = result.out.splitlines()
    assert ("a.png" in first, second, "my b.pdf" in third) == (True, "files=[]", True)
    assert "'c.png' is no image or PDF" in result.err


def test_the_shop_goes_on_with_a_file(weir, app):
    assert weir("run", "--attach", "a.png").status == 0
