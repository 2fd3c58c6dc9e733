"""What a user declares of a browser, and the parts that need no browser to test."""

import pytest

from tests.support import ask
from weir.actors import Text
from weir.actors.testing import ScriptedModel
from weir.actors.toolkit import Commit, WebBrowser
from weir.actors.toolkit._browser.commits import Rule
from weir.actors.toolkit._browser.logins import load_logins, save_logins
from weir.actors.toolkit._browser.submissions import fields_of_request
from weir.bus.errors import ConfigError

from .support import agent_with

SITE = "https://shop.example"


async def test_there_are_few_tools_and_their_schemas_are_short():
    await ask(agent_with(WebBrowser([SITE])), Text("go"), model := ScriptedModel("done"))
    tools = model.prompts[0].tools
    assert (len(tools), len(str(list(tools.values()))) < 5_000) == (14, True)


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        *(({"origins": o}, "Spell out each") for o in ([], SITE, ["a.example"], ["https://*.a"])),
        ({"secrets": {"password": SITE}}, "Spell out each"),
        ({"secrets": {"<secret:password>": [SITE]}}, "by the name of its field"),
        ({"commits": Commit(control="pay")}, "commits is a list"),
        ({"commits": [Commit(control="pay")], "irreversible": "pay"}, "Make them one"),
        ({"commits": [Commit(request="POST https://other.example/")]}, "none of the origins"),
        ({"irreversible": "pay("}, "not a regular expression"),
        ({"view_bytes": 20_000}, "max_bytes=16000"),
    ],
)
def test_a_mistake_in_the_options_is_refused(options, remedy):
    with pytest.raises(ConfigError, match=remedy):
        WebBrowser(**{"origins": [SITE], **options})


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({}, "Say what commits"),
        ({"control": ["pay"]}, "Say what commits"),
        *(({"request": r}, "a method and an address") for r in ("/pay", "POST", "POST pay")),
        ({"control": "pay", "approval": True}, r"approval=Approval\(\)"),
        ({"control": "pay", "once": True}, "name of a submitted field"),
        ({"control": "pay", "scope": "tenant"}, "within which a once key holds"),
        ({"control": "pay", "reconcile": lambda order: None}, "order"),
    ],
)
def test_a_mistake_in_a_commit_is_refused(options, remedy):
    with pytest.raises(ConfigError, match=remedy):
        Commit(**options)


@pytest.mark.parametrize(
    ("pattern", "request_", "commits"),
    [
        ("POST /orders", "POST /orders/?next=1", True),
        ("post /orders/", "POST //%4Frders", True),
        ("POST /orders", "GET /orders", False),
        ("POST /orders", "POST /orders/7", False),
        ("POST /orders/*", "POST /orders", True),
        ("POST /orders/*", "POST /orders-old", False),
        ("* /orders/*/pay", "PUT /orders/7/pay", True),
        ("DELETE *", "DELETE /", True),
        ("POST /a[1]", "POST /a1", False),
        ("GET /index.php?do=del*", "GET /index.php?id=3&do=delete", True),
        ("GET /index.php?do=del*", "GET /index.php?do=view", False),
        (f"POST {SITE}:443/pay", "POST /pay", True),
        ("POST https://bank.example/pay", "POST /pay", False),
    ],
)
def test_a_request_is_matched_in_any_spelling(pattern, request_, commits):
    method, path = request_.split()
    assert Rule(Commit(request=pattern)).is_requested(method, SITE + path) is commits


@pytest.mark.parametrize(
    ("kind", "body", "fields"),
    [
        ("application/x-www-form-urlencoded", b"a=1&a=%C3%A9&b=", {"a": ["1", "é"], "b": ""}),
        ("application/json", b'{"a": [1], "_csrf": "x"}', {"a": [1], "_csrf": "(a token)"}),
        ("application/json", b"[1]", {"body": [1]}),
        ("text/plain", b"\xffsell", {"body": "�sell"}),
        (
            "multipart/form-data; boundary=x",
            '--x\r\nContent-Disposition: form-data; name="año"\r\n\r\né\r\n--x\r\nContent-'
            'Disposition: form-data; name="f"; filename="a.txt"\r\n\r\nhi\r\n--x--'.encode(),
            {"año": "é", "f": "the file 'a.txt', 2 bytes, SHA-256 8f434346648f6b96…"},
        ),
    ],
)
def test_the_fields_of_a_body_are_read_for_a_person(kind, body, fields):
    assert fields_of_request(SITE, kind, body) == fields


def test_saving_logins_keeps_those_of_other_sessions_and_spares_other_files(tmp_path):
    def state(*names):
        return {"cookies": [{"name": n, "domain": "d", "path": "/"} for n in names], "origins": []}

    save_logins(path := tmp_path / "l.json", state(), state("old", "theirs"))
    save_logins(path, state("old"), state("mine"))
    assert load_logins(path) == state("theirs", "mine")
    path.write_text('{"user": "ada"}')
    with pytest.raises(ConfigError, match="not a file of saved logins"):
        save_logins(path, state(), state())
