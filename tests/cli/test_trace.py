import subprocess
import sys
from pathlib import Path

import pytest

from tests.actors.wire import Says, wire_server
from tests.telemetry.collector import http_collector

MY_APP = """
from opentelemetry import trace
from weir.actors import Text, llm
from weir.actors.testing import Call, ScriptedModel
from weir.bus import Actor, Boundary, Bus, Message, Secret

class Key(Message):
    key: Secret

async def repeat(text, ctx):
    trace.get_tracer("mine").start_span("my own \\x1b[2J span").end()
    return text

def poll() -> str:
    return "not yet"

async def read_inbox(text, ctx):
    ctx.note_read("inbox", untrusted="anything")
    return text

reader = Actor("reader", Boundary(Text, Text), read_inbox)
parrot = Actor("parrot", Boundary(Text, Text), repeat)
vault = Actor("vault", Boundary(Key, Key), repeat)
discreet = Bus(parrot).observe(record="digests")
plain = llm("plain", Boundary(Text, Text), "")
stuck = llm("stuck", Boundary(Text, Text), "", tools=[poll], model=ScriptedModel(then=Call("poll")))
"""


@pytest.fixture(autouse=True)
def my_app(weir):
    Path("myapp.py").write_text(MY_APP)


def test_a_saved_run_prints_as_a_tree_with_its_costs(weir):
    ran = weir("run", "--trace", "t.json", "--price", "3,15", "--json").json
    lines = [" ".join(line.split()) for line in weir("trace", "t.json").out.splitlines()]
    assert lines[0] == f"Trace {ran['trace_id']}"
    assert lines[1].startswith("user → shop Text 49/4,000 B")
    assert lines[1].endswith('{"type":"Text","text":"Buy headphones under $50"}')
    assert lines[-3].startswith("shop.executor simulated-shopper 8 ")
    assert lines[-1] == "Simulated, not an LLM: simulated-shopper"
    costs = weir("trace", "t.json", "--json").json["costs"]
    assert sum(cost["input_tokens"] + cost["output_tokens"] for cost in costs) == ran["tokens"]
    assert sum(cost["dollars"] for cost in costs) == pytest.approx(ran["dollars"])
    assert (weir("audit", "t.json").status, weir("trace", "t.json", "--html", "t.html").status) == (
        0,
        0,
    )
    assert "Buy headphones" in Path("t.html").read_text()


def test_cache_reads_and_writes_are_shown_for_each_call_and_each_role(weir, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "none")
    with wire_server(Says("ok"), dialect="anthropic") as server:
        model = "--model", "anthropic:claude-sonnet-5-5", "--base-url", server.url
        weir("run", "--app", "myapp:plain", *model, "--trace", "t.json", "Hello")
    [cost] = weir("trace", "t.json", "--json").json["costs"]
    read, written = cost["cached_tokens"], cost["cache_write_tokens"]
    assert (read, written) == (60, 10)
    shown = " ".join(weir("trace", "t.json").out.split())
    assert f"cache {read} read, {written} written" in shown
    assert f" {cost['input_tokens']} {read} {written} {cost['output_tokens']} " in shown


def test_an_unknown_price_is_shown_as_unknown_and_cannot_be_budgeted(weir):
    assert weir("run", "--trace", "t.json", "--json").json["dollars"] is None
    assert "unknown" in weir("trace", "t.json").out
    refused = weir("run", "--budget", "dollars=1")
    assert (refused.status, "price of simulated-shopper is unknown" in refused.err) == (2, True)
    spent = weir("run", "--budget", "dollars=0.02", "--price", "3,15", "--json")
    assert (spent.status, spent.json["error"]["type"]) == (1, "BudgetExceeded")


@pytest.mark.slow
def test_the_apps_own_spans_join_the_trace_and_their_text_stays_text(weir):
    command = "run", "\x9b31m[red]\u202e", "--app", "myapp:parrot", "--trace", "t.json"
    subprocess.run(
        [Path(sys.executable).parent / "weir", *command], check=True, capture_output=True
    )
    shown = weir("trace", "t.json").out
    assert "│ my own \\x1b[2J span" in shown
    assert '"text":"\\x9b31m[red]\\u202e"' in shown


@pytest.mark.parametrize("how", [["myapp:discreet"], ["myapp:parrot", "--record", "digests"]])
def test_digests_keep_the_words_out_of_the_file(weir, how):
    weir("run", "confidential", "--trace", "t.json", "--app", *how)
    assert "confidential" not in Path("t.json").read_text()
    assert "sha256:" in weir("trace", "t.json").out


def test_a_secret_in_a_reply_is_not_printed(weir):
    result = weir("run", "hunter2xx", "--app", "myapp:vault", "--json")
    assert result.json["reply"] == {"key": "<secret>"}


def test_a_run_says_if_settings_kept_the_trace_from_being_saved(weir, monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "always_off")
    assert "Nothing was saved to t.json" in weir("run", "--trace", "t.json").err


def test_a_run_prints_its_jaeger_link(weir):
    with http_collector() as collector:
        result = weir("run", "--otlp", collector.url)
    [trace_id] = {span.trace_id.hex() for span in collector.spans}
    assert result.out.endswith(f"Jaeger: http://127.0.0.1:16686/trace/{trace_id}\n")


def test_lost_spans_are_reported_and_the_run_still_succeeds(weir):
    with http_collector(status=403) as collector:
        result = weir("run", "--otlp", collector.url, "--json")
    assert (result.status, result.json["lost_spans"]) == (0, len(collector.spans))


def test_the_audit_gives_evidence_and_a_remedy_over_several_files(weir):
    for name in ("a.json", "b.json"):
        weir("run", "go", "--app", "myapp:stuck", "--trace", name)
    result = weir("audit", "a.json", "b.json")
    assert result.status == 1
    assert "turn_limit stopped 2 of 2 runs of stuck" in result.out
    assert result.out.count("Remedy: ") == 2


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["trace", "missing.json"], "missing.json cannot be read"),
        (["audit", "myapp.py"], "is not an OTLP JSON trace"),
        (["run", "--trace", "myapp.py"], "is not a trace"),
        (["trace", "t.json", "--html", "t.json"], "is not a page"),
        (["run", "--price", "3"], "Try --price 3,15"),
        (["run", "--budget", "euros=3"], "dollars, tokens or model_calls"),
    ],
)
def test_a_mistake_gets_one_message_and_costs_no_file(weir, arguments, problem):
    weir("run", "hi", "--app", "myapp:parrot", "--trace", "t.json")
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    result = weir(*arguments)
    assert (result.status, problem in result.err) == (2, True)
    assert {path: path.read_bytes() for path in Path().glob("*.*")} == before


def test_an_order_that_waited_does_not_read_as_two(weir, monkeypatch):
    monkeypatch.setattr("getpass.getuser", lambda: "ada")
    journal = ("--journal", "j.db")
    waiting = weir("run", "--pin", "approve_over=1", "--trace", "a.json", "--json", *journal).json
    weir("approve", waiting["session"], "--trace", "b.json", *journal)
    lines = weir("trace", "a.json", "b.json", "--full").out.splitlines()
    parked, made = (line for line in lines if "irreversible  " in line)
    assert ("stopped to wait" in parked, "answered by ada" in made) == (True, True)
    assert any("from the journal" in line for line in lines)


def test_the_tree_names_what_an_actor_has_read(weir):
    weir("run", "--app", "myapp:reader", "--trace", "t.json", "hello")
    assert "untrusted: inbox" in weir("trace", "t.json").out.splitlines()[1]
