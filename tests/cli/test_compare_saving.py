"""`weir sessions ID --save-case FILE`, and running what it has saved."""

import io
import json
from pathlib import Path

import pytest
import yaml

from tests.cli.test_compare_cases import CLERK, ECHO, compare, statuses
from tests.files import PHOTO
from weir.bus.errors import ConfigError
from weir.cli._compare.saving import add_case

__all__ = ["compare"]

CASE = {"name": "new", "inputs": [{"request": "no: 1\n\n  # é 😀\x85\x7f\u2028"}]}


@pytest.fixture
def save(weir, compare, monkeypatch):
    """Hold a chat of these lines, and save it."""

    def run(lines, *app, file="cases.yaml"):
        monkeypatch.setattr("sys.stdin", io.StringIO("\n".join([*lines, ""])))
        id = weir("chat", "--journal", "j.db", "--json", *app).json["session"]
        return weir("sessions", id, "--journal", "j.db", "--save-case", file)

    return run


@pytest.mark.parametrize("file", ["cases.yaml", "cases.json"])
def test_saved_sessions_pass_on_the_app_that_made_them(save, compare, file):
    Path("my photo.png").write_bytes(PHOTO.data)
    chats = [
        ["/pin limit=5", "quit", "ask", "many", "3", "pins"],
        ["/attach my photo.png", "files"],
    ]
    assert [save(lines, *ECHO, file=file).status for lines in chats] == [0, 0]
    first, _ = yaml.safe_load(Path(file).read_text())["cases"]
    assert first["inputs"] == [
        {"actor": "desk", "request": "quit", "pins": {"limit": 5}, "may_give_up": True},
        {"actor": "desk", "request": "ask", "answers": [{"answer": 3}]},
        {"actor": "desk", "request": "pins"},
    ]
    assert first["expected_output"] == "limit 5"
    result = compare(None, *ECHO, "--json", file=file)
    assert [run["checks"] for run in result.json["runs"]] == [{"EqualsExpected": True}] * 2
    assert result.json["runs"][1]["output"] == f"my photo.png {len(PHOTO.data)}"


@pytest.mark.parametrize(("said", "answer"), [("y", "approve"), ("n", "deny")])
def test_a_decision_is_saved_and_given_again(save, compare, said, answer):
    save(["A-7", said], "--app", "myapp:clerk", "--pin", "tenant=acme")
    assert f"- {answer}: refund\n" in Path("cases.yaml").read_text()
    assert compare(None, *CLERK, file="cases.yaml").status == 0


def test_a_session_that_gave_up_is_saved_as_a_case_that_fails(save, compare):
    assert "It checks nothing yet" in save(["quit"], *ECHO).out
    assert statuses(compare(None, *ECHO, "--json", file="cases.yaml")) == ["gave_up"]


@pytest.mark.parametrize(
    ("app", "lines", "variable"),
    [
        ("myapp:door", ['{"user": "is sesame42", "password": "sesame42"}'], "WEIR_SECRET_PASSWORD"),
        ("myapp:echo", ["code", "sesame42"], "WEIR_SECRET_ANSWER_1_1"),
    ],
)
def test_a_secret_is_left_out_and_comes_from_the_environment(
    save, compare, monkeypatch, app, lines, variable
):
    assert f"set {variable}" in save(lines, "--app", app).out
    assert "sesame" not in Path("cases.yaml").read_text()
    assert compare(None, "--app", app, file="cases.yaml").status == 2
    monkeypatch.setenv(variable, "sesame42")
    result = compare(None, "--app", app, "--json", file="cases.yaml")
    assert (result.status, "sesame" in result.out + result.err) == (0, False)


@pytest.mark.parametrize(
    "text",
    [
        "# only a comment",
        "name: mine # no cases yet\n",
        "cases: # soon\nevaluators: []\n",
        "cases:",
        "cases: [] # soon\nname: mine\n",
        "cases:\n- inputs: a # at the margin",
        "# top\ncases:\n    - inputs: |\n        # a\n    # last\n\n# for all\nevaluators: []\n",
        "---\ncases:\n  - &a {inputs: a}\n  - *a\n...\n",
        "cases: [{inputs: a}, # first\n  {inputs: b},\n]\n",
    ],
)
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-16", "\r\n")])
def test_adding_to_yaml_keeps_all_that_was_there(tmp_path, text, encoding, newline):
    (file := tmp_path / "cases.yaml").write_text(text, encoding, newline=newline)
    add_case(file, CASE, {})
    after = file.read_bytes().decode(encoding)
    before = yaml.safe_load(text) or {}
    assert yaml.safe_load(after) == before | {"cases": [*(before.get("cases") or []), CASE]}
    assert all(line[line.index("#") :] in after for line in text.splitlines() if "#" in line)
    assert after.count(newline if "\n" in text else "\n") == after.count("\n")


@pytest.mark.parametrize(
    "text",
    [
        "{}",
        '{"name":"a"}',
        '{"cases":[]}',
        '{\n\t"cases": [\n\t\t{"inputs": "\\ud83d\\ude00"}\n\t]\n}',
    ],
)
def test_adding_to_json_keeps_all_that_was_there(tmp_path, text):
    (file := tmp_path / "cases.json").write_text(text)
    add_case(file, CASE, {})
    before = json.loads(text)
    assert json.loads(file.read_bytes()) == before | {"cases": [*before.get("cases", []), CASE]}


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("services: {web: {}}\n", "not a file with a list of cases"),
        ("cases: [\n", "this is not YAML"),
        ("cases:\n  - {name: new, inputs: a}\n", "saved already"),
        ("evaluators: &none []\ncases: *none\n", "the file is unchanged"),
    ],
)
def test_a_file_that_cannot_take_the_case_is_left_as_it_was(tmp_path, text, problem):
    (file := tmp_path / "cases.yaml").write_text(text)
    with pytest.raises(ConfigError, match=problem):
        add_case(file, CASE, {"attachments/a.png": PHOTO.data})
    assert (file.read_text(), list(tmp_path.iterdir())) == (text, [file])


def test_saving_needs_a_session(weir):
    result = weir("sessions", "--save-case", "cases.yaml")
    assert (result.status, "Give its ID" in result.err) == (2, True)
