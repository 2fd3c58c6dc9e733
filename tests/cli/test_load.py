import json
import signal
import subprocess
import sys
from pathlib import Path
from random import Random

import pytest

from tests.actors.wire import Says, wire_server
from weir.cli._load.tally import Histogram
from weir.shopsite._apps import PATTERNS

MY_APP = """
import datetime, time, anyio
from contextlib import nullcontext
from weir.actors import Models, Text, llm
from weir.actors.testing import ScriptedModel
from weir.bus import Actor, Boundary, Bus, Message

TEXTS = Boundary(Text, Text, max_request_bytes=100)
seen = []

class Sum(Message):
    a: int
    b: int

async def note(request, ctx):
    seen.append(request.text if isinstance(request, Text) else request.a // request.b)
    return Text("ok")

async def wait(request, ctx):
    print("waiting", flush=True)
    await anyio.sleep(0.02 if request.text == "briefly" else 600)
    return request

async def stall(request, ctx):
    time.sleep(0.1 * (not seen))
    return await note(request, ctx)

async def relay(request, ctx):
    return await ctx.ask(pool, request)

def look_up(order: int) -> str:
    seen.append(order)
    return "found"

notes, divide = Actor("notes", TEXTS, note), Actor("divide", Boundary(Sum, Text), note)
waits, stalls = Actor("waits", TEXTS, wait), Actor("stalls", TEXTS, stall)
pool = Actor("pool", TEXTS, wait, workers=1, shared=True)
front = Actor("front", TEXTS, relay, calls=[pool])
paid = llm("paid", TEXTS, "", tools=[look_up], model=ScriptedModel(RuntimeError("billed")))
own_bus = Bus(notes)
per_tenant = Bus(paid, deps=lambda id: nullcontext(Models(ScriptedModel(RuntimeError("billed")))))

def book(when: datetime.datetime | None, at: datetime.time) -> str:
    raise ConnectionError("the database is down")

async def tell(request, ctx):
    await ctx.tell(divide, Sum(1, 0))
    return request

broken, tells = llm("broken", TEXTS, "", tools=[book]), Actor("tells", TEXTS, tell, calls=[divide])
"""


@pytest.fixture
def load(weir):
    Path("myapp.py").write_text(MY_APP)
    return lambda options, *more: weir("load", *options.split(), *more, "--json")


def seen():
    return sys.modules["myapp"].seen


def test_the_report_has_the_figures_and_checks_every_order(load, weir):
    result = load("--sessions 12 --concurrency 4")
    report = result.json
    assert (result.status, report["sessions"], report["succeeded"], report["failed"]) == (
        0,
        12,
        12,
        0,
    )
    assert (report["orders"], report["model_calls"]) == ({"right": 12}, 12 * 11)
    assert (report["peak_sessions"], report["simulated"]) == (4, True)
    assert 0 < report["p50_s"] <= report["p99_s"] <= report["wall_s"]
    assert min(report[key] for key in ("sessions_per_s", "cpu_s", "peak_rss_mb")) > 0
    shown = weir("load", "--sessions", "2").out
    assert "right 2, lost 0, doubled 0, crossed 0" in shown
    assert "simulated" in shown


@pytest.mark.parametrize("pattern", PATTERNS)
def test_under_every_kind_of_fault_no_order_is_doubled_and_no_session_hangs(
    load, pattern, monkeypatch
):
    monkeypatch.setattr("weir.actors._models.retries.random.uniform", lambda *args: 0)
    report = load(
        f"--pattern {pattern} --sessions 12 --faults 0.3 --model-timeout 0.25 --max-failed 1"
    ).json
    assert (report["sessions"], report["passed"]) == (12, True)
    assert report["orders"].keys() <= {"right", "none"}
    assert report["orders"]["right"] >= report["succeeded"] > 0
    assert len(report["faults"]) >= 3


@pytest.mark.parametrize(
    ("fault", "outcome"),
    [
        ("throttle", "AgentStopped (model_error)"),
        ("error", "AgentStopped (model_error)"),
        ("hang", "AgentStopped (model_error)"),
        ("cut", "AgentStopped (cut_stream)"),
        ("json", "bad_reply"),
    ],
)
def test_each_fault_really_happens(load, fault, outcome, monkeypatch):
    monkeypatch.setattr("weir.actors._models.retries.random.uniform", lambda *args: 0)
    timeout = "--model-timeout 0.01" * (fault == "hang")
    result = load(f"--sessions 2 --faults {fault}=1 {timeout}")
    assert (result.status, result.json["outcomes"]) == (1, {outcome: 2})


def test_a_claim_of_success_with_no_order_fails_the_test(load):
    result = load("--pattern swarm --model stand-in --sessions 3")
    assert (result.status, result.json["problems"][0]) == (1, "orders lost: 3.")


def test_failing_tools_and_dead_letters_fail_the_test(load):
    tools, tells = (load(f"hi --app myapp:{app} --sessions 3") for app in ("broken", "tells"))
    assert (tools.status, tools.json["succeeded"], tools.json["tool_errors"]) == (1, 3, 3)
    assert "the database is down" in tools.json["examples"]["tool error"]
    assert (tells.status, tells.json["outcomes"]) == (1, {"dead_letter": 3})


@pytest.mark.parametrize("app", ["paid", "per_tenant"])
def test_an_apps_own_model_is_replaced_by_the_stand_in(load, app):
    report = load(f"hi --app myapp:{app} --sessions 5").json
    assert (report["model"], report["succeeded"], len(seen())) == ("stand-in", 5, 5)


def test_a_paid_model_needs_a_budget_which_the_sessions_share(load, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    with wire_server(*[Says("ok")] * 4) as server:
        options = f"hi --app myapp:paid --sessions 4 --model openai:m --base-url {server.url}"
        assert "Say what the whole test may spend" in load(options).err
        assert load(f"{options} --budget model_calls=3").json["outcomes"] == {"BudgetExceeded": 4}
        assert load(f"{options} --budget model_calls=4").json["succeeded"] == 4


def test_past_the_limit_sessions_are_shed_with_a_typed_error(load):
    options = "long --app myapp:waits --rate 2000 --duration 0.01 --max-sessions 3 --timeout 0.5"
    result = load(f"{options} --max-failed 1 --max-shed 0.5")
    assert (result.json["shed"], result.json["outcomes"]) == (17, {"DeadlineExceeded": 3})
    assert result.json["examples"]["shed"].startswith("Overloaded: ")
    assert (result.status, result.json["problems"]) == (
        1,
        ["17 of 20 were shed, over --max-shed 0.5."],
    )


def test_open_loop_latency_counts_from_when_a_session_was_due(load):
    report = load("hi --app myapp:stalls --rate 200 --duration 0.05").json
    assert report["p50_s"] >= 0.04
    assert report["sessions_per_s"] <= 200


def test_the_actor_with_the_queue_is_the_busiest_and_a_sweep_finds_the_bend(load, weir):
    report = load("briefly --app myapp:front --sweep 1,6 --sessions 6").json
    assert [stage["concurrency"] for stage in report["sweep"]] == [1, 6]
    assert report["busiest_actor"] == "pool"
    assert report["queue_p99_s"] >= 0.08
    shown = weir(
        "load", "briefly", "--app", "myapp:front", "--sweep", "1,20", "--sessions", "3"
    ).out
    assert "Latency bends at 20" in shown


@pytest.mark.parametrize("threshold", ["--max-p99 0.001", "--min-throughput 10000"])
def test_a_threshold_sets_the_exit_status(load, threshold):
    result = load(f"briefly --app myapp:waits --sessions 2 {threshold}")
    assert (result.status, threshold in result.json["problems"][0]) == (1, True)


def test_a_crash_in_every_session_is_counted_and_logged_only_a_few_times(load, caplog):
    result = load('{"a":1,"b":0} --app myapp:divide --sessions 20')
    assert result.json["outcomes"] == {"ActorFailed": 20}
    assert "ZeroDivisionError" in result.json["examples"]["ActorFailed"]
    assert caplog.text.count("Traceback") == 3


@pytest.mark.slow
def test_ctrl_c_prints_what_there_is(load):
    Path("tasks.txt").write_text("briefly\nbriefly\nlong\n")
    options = "load --app myapp:waits --tasks tasks.txt --concurrency 1 --json"
    command = [Path(sys.executable).parent / "weir", *options.split()]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as run:
        for _ in range(3):
            next(line for line in run.stderr if line == "waiting\n")
        run.send_signal(signal.SIGINT)
        out, err = run.communicate()
    report = json.loads(out)
    assert (run.returncode, report["interrupted"], report["succeeded"], err) == (1, True, 2, "")


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("t.txt", "# comment\r\n\r\n café \r\ntwo".encode("utf-16")),
        ("t.jsonl", '"café"\n{"id": 7, "task": "two"}\n'.encode("utf-8-sig")),
        ("t.txt", '{"text": "café"}\n{"task": {"text": "two"}}'.encode()),
        ("t.json", b'[\n  "caf\\u00e9",\n  {"task": "two"}\n]'),
    ],
)
def test_tasks_come_from_a_file_in_turn(load, name, data):
    Path(name).write_bytes(data)
    load(f"--app myapp:notes --tasks {name} --sessions 3 --concurrency 1")
    assert seen() == ["café", "two", "café"]


@pytest.mark.parametrize(
    ("options", "tasks", "problem"),
    [
        ("--tasks t", "\n# none\n", "t holds no task"),
        ("--tasks t", 'Buy a mug\n{"task": ', "t, line 2: Input data was truncated"),
        ("--tasks t --app myapp:notes", "a\n" + "b" * 200, "t, line 2 is refused"),
        ("--tasks t --app myapp:divide", '{"a": 1}', "missing required field `b`"),
        ("--tasks t --app myapp:divide", "words", "t, line 1: divide takes Sum"),
        ("hi --tasks t", "", "and not both"),
        ("--app myapp:notes", "", "There is no task"),
        ("hi --app myapp:own_bus --max-sessions 5", "", "brings its own Bus"),
        ("--concurrency 9 --max-sessions 5", "", "to see sessions shed, use --rate"),
        ("--rate 5", "", "go together"),
        ("--rate 5 --duration 1 --sessions 9", "", "Use --rate with --duration, or"),
        ("--sessions 0", "", "--sessions is 0"),
        ("--latency nan", "", "--latency is nan"),
        ("--faults 10", "", "up to 1 in all"),
        ("--faults fire=0.1", "", "any of: throttle"),
        ("--sweep 4", "", "2 to 20 levels"),
        ("--model ollama:m --latency 1", "", "for a simulated model"),
        ("--pin colour=red", "", "Nothing on this bus is pinned"),
    ],
)
def test_a_mistake_gets_one_message(load, options, tasks, problem):
    Path("t").write_text(tasks)
    result = load(options)
    assert (result.status, result.out, problem in result.err) == (2, "", True)


def test_percentiles_are_within_one_percent():
    random, histogram = Random(0), Histogram()
    samples = sorted(random.lognormvariate(-2, 2) for _ in range(1_000))
    for sample in samples:
        histogram.add(sample)
    for percent in (50, 95, 99):
        assert histogram.percentile(percent) == pytest.approx(samples[10 * percent - 1], rel=0.01)


@pytest.mark.parametrize("journal", [(), ("--journal", "j.db")])
def test_a_session_that_waits_for_a_person_has_not_failed(weir, journal):
    result = weir("load", "--sessions", "3", "--pin", "approve_over=1", "--json", *journal)
    figures = [result.json[key] for key in ("waiting", "failed", "tool_errors")]
    assert (result.status, figures) == (0, [3, 0, 0])


def test_a_latency_threshold_is_not_met_by_having_no_latency(weir):
    result = weir("load", "--sessions", "1", "--pin", "approve_over=1", "--max-p99", "60")
    assert (result.status, "no session succeeded" in result.out) == (1, True)
