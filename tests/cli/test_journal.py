import io
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

APP = """
import os
from weir.actors import Text
from weir.bus import Actor, Boundary

async def pay(ctx):
    with open("bank", "a") as bank:
        print("paid", file=bank)
    if os.environ.get("LOSE"):
        raise TimeoutError
    return "Paid"

async def handle(task, ctx):
    if task.text == "ask":
        return Text(str(await ctx.question("How many?\\nweir approve x", int)))
    return Text(await ctx.step("pay", pay, effect="irreversible") + os.environ.get("MORE", ""))

app = Actor("a", Boundary(Text, Text), handle)
"""


@pytest.fixture
def kept(weir, monkeypatch):
    monkeypatch.setenv("WEIR_JOURNAL", "j.db")
    Path("myapp.py").write_text(APP)
    return weir


def waiting(kept, *arguments):
    result = kept("run", *(arguments or ("--pin", "approve_over=10")), "--json")
    assert (result.status, result.json["status"]) == (3, "waiting")
    return result.json["session"], result.json["questions"][0]["id"]


def test_a_run_waits_is_listed_is_approved_and_is_replayed(kept):
    session, question = waiting(kept)
    assert "waiting (1)" in kept("sessions", "--status", "waiting").out
    shown = kept("sessions", session).out
    assert "Order 1 × hp-100, total $45.00" in shown
    assert f"weir approve {question}\n" in shown
    assert kept("resume", session).status == 3
    done = kept("approve", question, "--json").json
    assert (done["orders"], done["model_calls"], done["spent"]["model_calls"]) == (
        [["hp-100"]],
        2,
        11,
    )
    assert kept("resume", session, "--json").json["orders"] == [["hp-100"]]
    again = kept("replay", session, "--trace", "t.json", "--json")
    assert (again.status, again.json["turns"][0]["model_calls"]) == (0, 11)
    assert "execute_tool click" in kept("trace", "t.json").out
    assert kept("sessions", "--prune", "0", "--json").json == {"pruned": 1}


def test_a_denied_order_is_not_placed(kept):
    session, _ = waiting(kept, "--pattern", "graph", "--pin", "approve_over=10")
    result = kept("deny", session, "--note", "Too dear.", "--json")
    assert (result.status, result.json["orders"]) == (1, [])
    assert "Too dear." in result.json["error"]["message"]


def test_a_question_takes_an_answer_of_its_type_and_its_text_is_no_command(kept):
    session, question = waiting(kept, "ask", "--app", "myapp:app")
    assert "\nweir approve x" not in kept("sessions", session).out
    assert "Give --answer" in kept("approve", question).err
    assert "Expected `int`" in kept("approve", question, "--answer", "many").out
    assert kept("approve", question, "--answer", "3", "--json").json["reply"]["text"] == "3"


def test_a_doubt_is_settled_and_never_approved(kept, monkeypatch):
    monkeypatch.setenv("LOSE", "1")
    result = kept("run", "pay", "--app", "myapp:app", "--json")
    assert (result.status, result.json["status"]) == (3, "in_doubt")
    doubt = result.json["questions"][0]["id"]
    assert "--did-not-happen" in kept("approve", doubt).err
    assert kept("resume", doubt, "--happened", "--json").json["status"] == "failed"
    assert kept("sessions", "--json").json["sessions"][0]["questions"] == []
    assert Path("bank").read_text() == "paid\n"


def test_a_replay_that_ends_otherwise_fails(kept, monkeypatch):
    session = kept("run", "pay", "--app", "myapp:app", "--json").json["session"]
    monkeypatch.setenv("MORE", "!")
    result = kept("replay", session)
    assert (result.status, "NOT as recorded" in result.out) == (1, True)
    assert Path("bank").read_text() == "paid\n"


def test_a_chat_asks_in_place_and_is_taken_up_later(kept, monkeypatch):
    def chat(lines, *arguments):
        monkeypatch.setattr(sys, "stdin", io.StringIO(lines))
        return kept("chat", *arguments, "--json")

    first = chat("Buy a mug\ny\nBuy a lamp\n\n", "--pattern", "loop", "--pin", "approve_over=1")
    assert (first.status, first.json["turns"][-1]["orders"]) == (3, [["mg-620"]])
    later = chat("y\n", "--resume", first.json["session"])
    assert (later.status, later.json["turns"][-1]["orders"]) == (0, [["mg-620"], ["lm-500"]])


@pytest.mark.parametrize("journal", [[], ["--journal", "j.db"]], ids=["in memory", "kept"])
@pytest.mark.slow
def test_a_run_in_a_terminal_asks_in_place(tmp_path, journal):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"perhaps\ny\n")
    command = [Path(sys.executable).with_name("weir"), "run", "--pin", "approve_over=10", *journal]
    result = subprocess.run(command, stdin=terminal, capture_output=True, text=True, cwd=tmp_path)
    os.close(keyboard), os.close(terminal)
    assert "Order 1 × hp-100, total $45.00" in result.stderr
    assert (result.returncode, result.stdout.count("1001: 1 × hp-100")) == (0, 1)


def test_with_no_terminal_and_no_journal_it_says_how_to_answer(weir):
    result = weir("run", "--pin", "approve_over=10")
    assert (result.status, "--journal FILE" in result.out) == (3, True)


def test_a_load_test_uses_a_journal_only_when_told_to(kept):
    assert kept("load", "--sessions", "3").status == 0
    assert not Path("j.db").exists()
    assert kept("load", "--sessions", "3", "--journal", "j.db").status == 0
    assert [s["status"] for s in kept("sessions", "--json").json["sessions"]] == ["done"] * 3


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["sessions"], "Give --journal"),
        (["resume", "x", "--journal", "typo.db"], "There is no journal at typo.db"),
        (["run", "--journal", "no/such/j.db"], "cannot be opened"),
        (["run", "--journal", "postgresql://u:hunter2@127.0.0.1:1/db"], "Check the server"),
        (["sessions", "--journal", ":memory:", "--status", "asleep"], "no status 'asleep'"),
        (["resume", "x", "--result", "y"], "Add --happened"),
    ],
)
def test_a_mistake_gets_one_clear_message(weir, arguments, problem):
    result = weir(*arguments)
    assert (result.status, problem in result.err, "hunter2" in result.err) == (2, True, False)
    assert os.listdir() == []


def test_an_app_is_resumed_only_where_it_began(kept, monkeypatch, tmp_path):
    session, _ = waiting(kept, "ask", "--app", "myapp:app")
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert "Run this there" in kept("resume", session, "--journal", "../j.db").err
