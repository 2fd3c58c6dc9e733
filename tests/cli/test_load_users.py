"""`weir load` over the wire, with conversations and approvals, and from several processes."""

import json
import os
import signal
import subprocess
import sys
from functools import partial
from itertools import chain
from pathlib import Path
from types import SimpleNamespace

import anyio
import pytest

from tests.service.conftest import client_of
from weir.actors import Text
from weir.bus import Actor, Boundary, Bus
from weir.cli._load.options import LoadOptions, UserOptions, WireOptions
from weir.cli._load.plan import LoadPlan, Share, Stage
from weir.cli._load.remote import RemoteVisit
from weir.cli._load.tally import Load, Tally
from weir.cli._load.tasks import Message
from weir.cli._load.user import Users
from weir.journal import Journal
from weir.service import Service

MY_APP = """
import os, anyio
from weir.actors import Text, llm, tool
from weir.actors.events import Token
from weir.bus import Actor, Boundary, Message

TEXTS = Boundary(Text, Text)
seen = []

class Note(Message):
    words: str

async def stream(request, ctx):
    seen.append(request.text)
    if request.text == "fail":
        raise ValueError("no")
    ctx.emit(Token("aside", to_user=False))
    await anyio.sleep(0.02)
    ctx.emit(Token("Hello", to_user=True))
    await anyio.sleep(0.02)
    return request

async def wait(request, ctx):
    os.write(2, b"pid %d\\n" % os.getpid())  # in one piece, since processes share the pipe
    await anyio.sleep(0 if request.text == "briefly" else 600)
    return request

@tool(once=lambda arguments: "the same", scope="tenant")
def pay() -> str:
    return "Paid."

pays = llm("pays", TEXTS, "Pay.", tools=[pay])
streams, waits = Actor("streams", TEXTS, stream), Actor("waits", TEXTS, wait)
prose, typed = llm("prose", TEXTS, "Help."), llm("typed", Boundary(Text, Note), "Help.")
"""
TWO_PURCHASES = '{"turns": ["Buy a mug", "Buy headphones under $50"]}'


@pytest.fixture
def load(weir):
    Path("myapp.py").write_text(MY_APP)
    return lambda options: weir("load", *options.split(), "--json")


@pytest.mark.slow
def test_the_shop_is_played_over_the_wire_and_the_report_says_so(load):
    report = load(
        "--wire anthropic --sessions 3 --reply-tokens 50 --faults json=0.15 --seed 1"
    ).json
    assert (report["orders"], report["wire"], report["wire_included"]) == (
        {"right": 3},
        "anthropic",
        True,
    )
    assert report["wire_server"]["requests"] == report["model_calls"] > 3 * 11
    assert report["faults"]["json"] > 0


def test_a_report_without_the_wire_says_that_it_overstates(load, weir):
    assert load("--sessions 1").json["wire_included"] is False
    shown = " ".join(weir("load", "--sessions", "1", "--think", "1").out.split())
    assert "overstates capacity" in shown
    assert "--think had no effect" in shown


@pytest.mark.parametrize("app", ["prose", "typed"])
def test_prose_and_typed_replies_both_have_a_first_token(load, app):
    assert load(f"hi --app myapp:{app} --sessions 2").json["streamed_turns"] == 2


def test_a_conversation_stops_at_a_failure_and_thinking_is_not_latency(load):
    Path("t").write_text('{"turns": ["a", {"text": "b"}]}\n{"turns": ["fail", "never"]}')
    report = load("--app myapp:streams --tasks t --sessions 2 --concurrency 1 --think 0.2").json
    assert sys.modules["myapp"].seen == ["a", "b", "fail"]
    assert (report["outcomes"], report["turns"]) == ({"done": 1, "ActorFailed": 1}, 2)
    assert report["max_s"] <= report["wall_s"] - 0.2
    assert 0.019 <= report["first_token_p99_s"] <= report["max_s"] - 0.055


@pytest.mark.parametrize("journal", ["", "--journal j.db"])
@pytest.mark.parametrize(("rule", "verdict"), [("approve", "right"), ("deny", "none")])
def test_approvals_are_answered_by_the_rule_in_each_turn(load, rule, verdict, journal):
    Path("t").write_text(TWO_PURCHASES)
    report = load(f"--tasks t --sessions 1 --pin approve_over=1 --approvals {rule} {journal}").json
    assert (report["succeeded"], report["orders"]) == (1, {verdict: 2})
    assert report["approvals"][rule] >= 2


async def test_a_dead_letter_on_a_server_fails_its_session():
    async def crash(request, ctx):
        raise ValueError("no")

    async def tell(request, ctx):
        await ctx.tell(crashes, request)
        return request

    crashes = Actor("crashes", Boundary(Text, None), crash)
    app = Actor("tells", Boundary(Text, Text), tell, calls=[crashes])
    bus, tally = Bus(app).with_journal(Journal(":memory:")), Tally(Stage(1, 1), 1)
    target = SimpleNamespace(actor=app, pins={}, budget={}, timeout=20)
    plan = LoadPlan.of(LoadOptions(), UserOptions(), WireOptions())
    async with Service(bus) as service:
        client = partial(client_of, service.asgi())
        remote = SimpleNamespace(target=target, shop=None, client=client)
        users = Users(partial(RemoteVisit, remote), plan, 0)
        await users.play((Message("", "hi", {"text": "hi"}),), anyio.current_time(), tally)
    assert tally.outcomes == {"dead_letter": 1}


@pytest.mark.parametrize(
    ("wire", "silence_s"),
    [(WireOptions("openai", 0.1), 10), (WireOptions("ollama", 20, 200), 10), (WireOptions(), 0)],
)
def test_a_slow_stream_is_not_given_up_as_a_hang(wire, silence_s):
    """Ollama's format sends nothing of a tool call until its last token."""
    plan = LoadPlan.of(LoadOptions(faults="hang=0.1"), UserOptions(), wire)
    assert plan.model_timeout == 5 + silence_s


@pytest.mark.parametrize("stage", [Stage(23, 7), Stage(5, 1), Stage(10, rate=2.0)])
def test_generators_play_each_session_once_between_them(stage):
    shares = [Share(index, 3) for index in range(3)]
    numbers = [list(share.numbers(stage)) for share in shares]
    assert sorted(chain(*numbers)) == list(range(stage.sessions))
    assert [share.count(stage) for share in shares] == list(map(len, numbers))
    if stage.concurrency:
        assert [bool(share.of(stage.concurrency)) for share in shares] == list(map(bool, numbers))


def test_merged_tallies_give_the_percentiles_of_all_sessions():
    stage = Stage(4, 2)
    parts = [Tally(stage, 2), Tally(stage, 2)]
    for part, times in zip(parts, [(1, 2), (3, 40)], strict=True):
        part.actors["clerk"], part.wall_s, part.cpu_s = Load(1, 0.5, 0.5), times[1], 1
        for seconds in times:
            part.open_session()
            part.end_session("done", "", seconds)
    figures = Tally.merged(stage, parts).figures()
    assert (figures["p50_s"], figures["p99_s"]) == pytest.approx((2, 40), rel=0.01)
    assert (figures["sessions_per_s"], figures["cpu_s"], figures["interrupted"]) == (0.1, 2, False)
    assert figures["actors"]["clerk"]["messages"] == 2


@pytest.mark.parametrize(
    ("options", "tasks", "problem"),
    [
        ("--token-rate 50", "", "Add --wire PROVIDER"),
        ("--wire openai --token-rate 0", "", "--token-rate is 0"),
        ("--wire openai --rate-limit calls=5", "", "requests=500,tokens=200000"),
        ("--wire openai --model ollama:m", "", "--wire is for a simulated model"),
        ("--wire openai --url http://127.0.0.1:1", "", "Give --wire to `weir serve`"),
        ("--processes 3 --concurrency 2", "", "--processes is 3"),
        ("--processes 2 --trace t.json", "", "use --otlp"),
        ("--think -1", "", "--think is -1"),
        ("--tasks t", '{"turns": "Buy a mug"}', "t, line 1: turns is a list"),
        ("--tasks t", '{"turns": ["Buy a mug", " "]}', "t, line 1, turn 2: There is no task"),
        ("--tasks t", '[["Buy a mug", "And another"]]', 'a conversation is {"turns"'),
    ],
)
def test_a_mistake_gets_one_message(load, options, tasks, problem):
    Path("t").write_text(tasks)
    result = load(options)
    assert (result.status, result.out, problem in " ".join(result.err.split())) == (2, "", True)


@pytest.mark.external
@pytest.mark.timeout(300)
@pytest.mark.parametrize("provider", ["compat", "openai", "anthropic", "ollama", "bedrock"])
def test_the_shopper_decides_over_the_wire_as_it_does_in_process(load, provider):
    Path("t").write_text(f"Buy a unicorn\nBuy headphones under $1\n{TWO_PURCHASES}")
    for pattern in ("router", "supervisor"):
        options = f"--pattern {pattern} --tasks t --sessions 3 --pin approve_over=1000"
        direct, wired = (
            load(options).json,
            load(f"{options} --wire {provider} --reply-tokens 99").json,
        )
        for key in ("outcomes", "orders", "model_calls", "tool_calls"):
            assert direct[key] == wired[key]


@pytest.mark.external
@pytest.mark.timeout(300)
def test_a_thousand_sessions_stream_at_once_and_all_end_right(load):
    pace = "--latency 5 --token-rate 5 --reply-tokens 50"
    report = load(f"hi --app myapp:prose --wire compat {pace} --concurrency 1000").json
    assert (report["succeeded"], report["streamed_turns"], report["model_calls"]) == (1000,) * 3
    assert report["peak_sessions"] == 1000


@pytest.mark.external
def test_several_generators_make_one_report_and_share_the_budget(load):
    options = "--processes 2 --wire openai --sweep 1,3 --sessions 5 --journal j.db"
    report = load(f"{options} --budget model_calls=110").json
    assert [stage["orders"] for stage in report["sweep"]] == [{"right": 5}] * 2
    assert (report["model_calls"], report["wire_server"]["requests"]) == (55, 55)
    assert load("--processes 2 --sessions 4 --budget model_calls=40").json["succeeded"] == 0
    assert "Nothing on this bus is pinned" in load("--processes 2 --pin colour=red").err


@pytest.mark.external
@pytest.mark.parametrize("ending", ["Ctrl-C", "death"])
def test_a_crew_that_is_stopped_reports_what_there_is_and_leaves_no_process(load, ending):
    Path("t").write_text("briefly\nbriefly\nlong\nlong\n")
    options = "load --app myapp:waits --tasks t --concurrency 2 --processes 2 --wire compat --json"
    command = [Path(sys.executable).with_name("weir"), *options.split()]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as run:
        lines = (line.split() for line in run.stderr if line.startswith("pid"))
        pids = [int(next(lines)[1]) for _ in range(4)]
        if ending == "Ctrl-C":
            run.send_signal(signal.SIGINT)
        else:
            os.kill(pids[0], signal.SIGKILL)
        out, err = run.communicate()  # which ends only once no child holds the pipe
    report = json.loads(out)
    assert (run.returncode, report["interrupted"], err) == (1, True, "")
    if ending == "Ctrl-C":
        assert report["succeeded"] == 2
    else:
        assert "died, with exit status -9" in report["problems"][0]


@pytest.mark.external
def test_a_server_with_the_wire_holds_conversations_and_takes_approvals(processes, load):
    server = processes.weir("serve", "--port", 0, "--wire", "compat", "--pin", "approve_over=1")
    Path("t").write_text(TWO_PURCHASES)
    users = "--tasks t --sessions 4 --approvals approve --processes 2"
    report = load(f"--url {server.url} --shop weir.db.shop {users}").json
    assert (report["orders"], report["approvals"]) == ({"right": 8}, {"approve": 8})
    assert (report["model"], report["wire"], report["wire_included"]) == ("sim", "compat", True)


def test_calls_that_a_shared_once_key_stopped_are_counted_and_warned_of(load):
    report = load("Pay --app myapp:pays --pin tenant=acme --sessions 5 --concurrency 1").json
    assert (report["tool_calls"], report["tool_repeats"]) == (5, 4)
    assert report["warnings"][0].startswith("4 of 5 tool calls did not run")


def test_a_tasks_own_pins_are_refused_and_not_ignored(weir):
    Path("tasks.jsonl").write_text('{"task": "Buy a mug", "pins": {"max_price": 5}}')
    result = weir("load", "--tasks", "tasks.jsonl")
    assert (result.status, "with --pin" in result.err) == (2, True)
