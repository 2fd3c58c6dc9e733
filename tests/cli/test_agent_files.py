"""`--allow` and `--role`, on a file in Claude's style."""

import io
import subprocess
import sys
from pathlib import Path

import pytest

from tests.actors.wire import Says, wire_server

FILE = "---\nname: scribe\nmodel: haiku\ntools: Read, Write\n---\nWrite."


@pytest.fixture(autouse=True)
def files(weir):
    Path("scribe.md").write_text(FILE)
    Path("other.md").write_text(FILE)


@pytest.mark.slow
def test_what_is_left_out_is_told_on_stderr_with_its_flag():
    command = [Path(sys.executable).with_name("weir"), "graph", "--app", "scribe.md", "--json"]
    ran = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Write: can change files. Allow `edit`." in ran.stderr
    assert ("--allow WHAT" in ran.stderr, "Write" in ran.stdout) == (True, False)


def test_graph_takes_the_grants_too(weir, caplog):
    assert weir("graph", "--app", "scribe.md", "--allow", "edit").status == 0
    assert caplog.messages == []


@pytest.mark.parametrize(
    ("roles", "used"),
    [
        (["--model", "compat:general"], "general"),
        (["--model", "compat:general", "--role", "haiku=compat:small"], "small"),
        (["--role", "haiku=compat:small"], "small"),
    ],
)
def test_an_alias_gets_the_model_unless_it_has_a_role(weir, roles, used):
    with wire_server(Says("Done.")) as server:
        result = weir("run", "go", "--app", "scribe.md", *roles, "--base-url", server.url)
    assert (result.status, server.requests[0]["model"], used in result.err) == (0, used, True)


@pytest.mark.parametrize(
    ("app", "edits"), [([], True), (["--app", "./scribe.md"], True), (["--app", "other.md"], False)]
)
def test_a_resumed_session_keeps_its_roles_and_its_own_files_grants(weir, monkeypatch, app, edits):
    def chat(*arguments):
        monkeypatch.setattr("sys.stdin", io.StringIO("go\n"))
        return weir("chat", "--journal", "j.db", "--json", *arguments)

    with wire_server(Says("Done.")) as server:
        role = ["--role", "haiku=compat:small", "--base-url", server.url]
        first = chat("--app", "scribe.md", "--allow", "edit", *role)
        assert chat("--resume", first.json["session"], *app).status == 0
    last = server.requests[1]
    assert (last["model"], "edit_file" in str(last["tools"])) == ("small", edits)


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["run", "--allow", "edit"], "--allow is for an agent file"),
        (["run", "--app", "scribe.md", "--allow", "all"], "'all' cannot be allowed"),
        (["run", "--app", "scribe.md"], "Give --model or --role"),
        (["run", "--app", "scribe.md", "--role", "haiku"], "is not NAME=VALUE"),
        (["run", "--app", "scribe.md", "--role", "haiku=stand-in"], "stand-in is simulated"),
        (["run", "--app", "a:b", "--role", "haiku=ollama:m"], "--role needs --model"),
        (["load", "--app", "scribe.md", "--role", "haiku=openai:m"], "stand-in is simulated"),
        (["load", "--app", "scribe.md", "--model", "ollama:m", "--role", "a=openai:m"], "charge"),
    ],
)
def test_a_mistake_is_named(weir, arguments, problem):
    result = weir(*arguments, "go")
    assert (result.status, problem in " ".join(result.err.split())) == (2, True)
