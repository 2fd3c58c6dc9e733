import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.actors.wire import Fails, Says, wire_server
from weir.actors.testing import Call

MY_APP = """
from weir.actors import Text, llm
from weir.bus import Actor, Boundary, Bus, Message

print("loading")

class Sum(Message):
    a: int
    b: int

async def add(sum, ctx):
    print("debugging")
    return Text(str(sum.a // sum.b))

async def repeat(text, ctx):
    return text

divide = Actor("divide", Boundary(Sum, Text), add)
parrot = Bus(Actor("parrot", Boundary(Text, Text), repeat))
writer = llm("writer", Boundary(Text, Text), "Write.")
"""


@pytest.fixture(autouse=True)
def my_app(weir):
    Path("myapp.py").write_text(MY_APP)


def test_json_is_one_object_with_the_shops_real_orders(weir):
    result = weir("run", "Buy headphones under $50", "--json")
    report = result.json
    assert (result.status, report["status"], report["orders"]) == (0, "done", [["hp-100"]])
    assert (report["simulated"], report["model_calls"]) == (True, 11)
    assert report["context_chars"] == sum(a["context_chars"] for a in report["actors"].values())
    assert report["crossings"][0] == {
        "from": "user",
        "to": "shop",
        "type": "Text",
        "bytes": len('{"type":"Text","text":"Buy headphones under $50"}'),
        "cap": 4000,
        "verdict": "passed",
        "path": "1/shop",
    }
    assert "place-order" in result.err


def test_the_report_shows_outcome_orders_crossings_and_context(weir):
    result = weir("run")
    lines = [" ".join(line.split()) for line in result.out.splitlines()]
    assert lines[1:4] == [
        "Done: Order 1001 placed: 1 × hp-100, total $45.00.",
        "Orders in the shop:",
        "1001: 1 × hp-100, total $45.00",
    ]
    assert "user shop Text 49 / 4,000 passed" in lines
    assert any(line.startswith("shop.executor 8 ") for line in lines)
    assert "simulated" in result.out


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        (["Buy headphones under $20"], "the cheapest is hp-100"),
        (["Buy hp-200", "--pin", "max_price=50"], "over the user's limit of $50.00"),
    ],
)
def test_with_no_order_it_says_why_and_exits_1(weir, arguments, why):
    result = weir("run", *arguments, "--json")
    assert (result.status, result.json["status"], result.json["orders"]) == (1, "failed", [])
    assert why in result.json["reply"]["summary"]


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["--pattern", "hive"], "no pattern 'hive'"),
        (["--model", "gpt"], "does not name a model"),
        (["--model", "openai:m"], "OPENAI_API_KEY is not set"),
        (["--base-url", "http://127.0.0.1:1"], "needs a model"),
        (["--pin", "max_price"], "not NAME=VALUE"),
        (["--pin", "max_prize=50"], "declared pins are: max_price"),
        (["--pin", "max_price=cheap"], "cannot be 'cheap'"),
        (["--pin", "max_price=nan"], "finite number"),
        (["--timeout", "0"], "timeout is 0.0"),
        (["  "], "There is no task"),
        (["\udcff"], "not valid UTF-8"),
        (["x" * 5000], "over max_request_bytes=4000"),
        (["hi", "--app", "myapp"], "not MODULE:NAME"),
        (["hi", "--app", "myapp.py:writer"], "Try --app myapp:writer"),
        (["hi", "--app", "missing:app"], "No module named 'missing'"),
        (["hi", "--app", "myapp:divde"], "It has: divide, parrot, writer"),
        (["hi", "--app", "myapp:add"], "Name an Actor"),
        (["hi", "--app", "myapp:divide"], """Give JSON: '{"a": …, "b": …}'"""),
        (['{"a": 1}', "--app", "myapp:divide"], "missing required field `b`"),
        (["hi", "--app", "myapp:writer"], "writer has no model"),
        (["hi", "--app", "myapp:writer", "--pattern", "planner"], "Leave it out"),
    ],
)
def test_a_mistake_gets_one_message_and_exit_2(weir, arguments, problem):
    result = weir("run", *arguments, "--json")
    assert (result.status, result.out) == (2, "")
    assert result.err.count(problem) == 1
    assert "Traceback" not in result.err


def test_an_app_with_a_typed_request_takes_json_and_its_prints_stay_out_of_ours(weir):
    result = weir("run", '{"a": 6, "b": 2}', "--app", "myapp:divide", "--json")
    assert result.json["reply"] == {"type": "Text", "text": "3"}
    assert "orders" not in result.json
    crash = weir("run", '{"a": 6, "b": 0}', "--app", "myapp:divide", "--json")
    assert (crash.status, crash.json["error"]["type"]) == (1, "ActorFailed")


def test_text_stays_text_in_the_terminal(weir):
    result = weir("run", "[red]a[/] :smile: \x1b[2J\x07\u202e", "--app", "myapp:parrot")
    assert r"Done: [red]a[/] :smile: \x1b[2J\x07\u202e" in result.out


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_key_comes_from_dotenv_when_the_environment_has_it_blank(weir, monkeypatch, encoding):
    monkeypatch.setenv("OPENAI_API_KEY", "")
    Path(".env").write_bytes(
        "OPENAI_API_KEY = 'from-file'\r\nOPENAI_BASE_URL=\r\n".encode(encoding)
    )
    with wire_server(Says("Once upon a time")) as server:
        result = weir("run", "hi", "--app", "myapp:writer", *on(server), "--json")
    assert (result.json["reply"]["text"], result.json["simulated"]) == ("Once upon a time", False)
    assert server.headers[0]["Authorization"] == "Bearer from-file"


def test_the_environment_wins_over_dotenv_and_a_providers_refusal_is_a_failed_run(
    weir, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", "from-environment")
    Path(".env").write_text("OPENAI_API_KEY=from-file")
    with wire_server(Fails(401)) as server:
        result = weir("run", *on(server))
    assert server.headers[0]["Authorization"] == "Bearer from-environment"
    assert result.status == 1
    assert "Check the API key" in result.out


def on(server):
    return "--model", "openai:m", "--base-url", server.url


def test_dotenv_is_read_under_an_ascii_locale(tmp_path):
    (tmp_path / ".env").write_bytes("NAME=Åse\n".encode())
    code = "import os, weir.cli._settings as s; s.load_dotenv(); print(os.environb[b'NAME'].hex())"
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    out = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=ascii_only)
    assert bytes.fromhex(out.decode()).decode() == "Åse"


def test_a_broken_dotenv_line_is_named_but_not_shown(weir):
    Path(".env").write_text("A=1\n\nOPENAI_API_KEY sk-secret\n")
    result = weir("run")
    assert (result.status, ".env, line 3" in result.err) == (2, True)
    assert "sk-secret" not in result.err


def test_help_does_not_import_strands():
    command = [sys.executable, "-X", "importtime", Path(sys.executable).with_name("weir"), "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Usage" in result.stdout
    assert "typer" in result.stderr
    assert "strands" not in result.stderr


def test_an_agent_file_runs_with_no_python_and_its_own_model_comes_first(weir):
    with (
        wire_server(Says(Call("helper", {"text": "go"})), Says("Thanks.")) as default,
        wire_server(Says("Helped.")) as own,
    ):
        Path("lead.md").write_text("---\nsubagents: [helper]\n---\nDelegate.")
        Path("helper.md").write_text(f"---\nmodel: compat:b\nbase_url: {own.url}\n---\nHelp.")
        result = weir(
            "run",
            "go",
            "--app",
            "lead.md",
            "--model",
            "compat:a",
            "--base-url",
            default.url,
            "--json",
        )
    assert (result.status, result.json["reply"]["text"]) == (0, "Thanks.")
    assert result.json["actors"]["helper"]["model_calls"] == len(own.requests) == 1
    assert weir("run", "go", "--app", "lead.md", "--model", "stand-in").status == 0


@pytest.mark.parametrize("ctrl_c", ["-", "''"], ids=["foreground", "background"])
@pytest.mark.slow
def test_termination_ends_a_command_that_is_running(weir, ctrl_c):
    front = "tools: [run_command]\ncommands: [sh -c 'echo $$ > pipe && exec sleep 600']"
    Path("a.md").write_text(f"---\n{front}\n---\n")
    os.mkfifo("pipe")
    script = f'trap {ctrl_c} INT; exec "$0" run go --app a.md --model stand-in'
    command = ["sh", "-c", script, Path(sys.executable).with_name("weir")]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as run:
        child = int(Path("pipe").read_text())
        run.terminate()
    with pytest.raises(ProcessLookupError):
        os.kill(child, 0)
