"""`weir compare --cases`, with the real pydantic-evals."""

import json
import sys
from pathlib import Path

import pytest
from opentelemetry import trace

from tests.files import PHOTO

ROOT = Path(__file__).parents[2]

APP = """
import os
from weir.actors import GiveUp, Models, Text, llm, tool
from weir.actors.testing import Call, ScriptedModel
from weir.bus import Actor, Approval, Boundary, Bus, Message, Pinned, Secret
from weir.journal import Journal

class Login(Message):
    user: str
    password: Secret

class Receipt(Message):
    user: str
    length: int

async def lose(ctx):
    raise TimeoutError

async def crash(text, ctx):
    raise ValueError("broken")

helper = Actor("helper", Boundary(Text, None), crash)

async def handle(request, ctx):
    print("noise")
    match request.text:
        case "quit":
            return GiveUp("No.")
        case "crash":
            raise ValueError("broken")
        case "tell":
            await ctx.tell(helper, request)
        case "ask":
            return Text(f"{await ctx.question('How many?', int)} of them")
        case "code":
            return Text(f"{len(await ctx.question('Your code?', Secret))} characters")
        case "lose":
            await ctx.step("pay", lose, effect="irreversible")
        case "pins":
            return Text(f"limit {ctx.pins.get('limit')}")
        case "files":
            return Text(" ".join(f"{file.name} {file.size}" for file in ctx.attachments))
        case "interrupt":
            __import__("signal").raise_signal(2)
            await __import__("anyio").sleep_forever()
    return Text(request.text)

async def log_in(login, ctx):
    return Receipt(login.user, len(login.password))

echo = Actor("desk", Boundary(Text, Text | GiveUp), handle, calls=[helper], pins={"limit": int})
door = Actor("door", Boundary(Login, Receipt), log_in)
both = Bus(echo, door)

@tool(once="order", scope="tenant", approval=Approval(lambda given, ctx: given["order"] == "A-7"))
def refund(order: str, tenant: Pinned[str]) -> str:
    "Refund an order."
    with open("bank", "a") as bank:
        print(order, file=bank)
    return "Refunded"

def rule(prompt):
    return prompt.results[-1] if prompt.results else Call("refund", {"order": prompt.texts[0]})

clerk = Bus(llm("clerk", Boundary(Text, Text), "Refund.", tools=[refund])).with_scope("tenant")
clerk.provide(Models(ScriptedModel(then=rule)))
if "WEIR_JOURNAL" in os.environ:
    clerk.with_journal(Journal(os.environ["WEIR_JOURNAL"]))
"""

OTHER = """
from itertools import cycle
from weir.actors import Text
from weir.bus import Actor, Boundary

changes = cycle([str.lower, str.upper])

async def handle(request, ctx):
    return Text(next(changes)(request.text))

moody = Actor("desk", Boundary(Text, Text), handle)
"""

ECHO = ("--app", "myapp:echo")
CLERK = ("--app", "myapp:clerk", "--budget", "model_calls=50")


@pytest.fixture
def compare(weir, monkeypatch):
    """Runs the given cases, or with none the file that is there."""
    Path("myapp.py").write_text(APP)
    Path("otherapp.py").write_text(OTHER)

    def set_for_this_test(provider):
        monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)

    monkeypatch.setattr(trace, "set_tracer_provider", set_for_this_test)

    def run(cases, *arguments, file="cases.json"):
        if cases is not None:
            Path(file).write_text(json.dumps({"cases": cases}, indent=1))
        return weir("compare", "--cases", file, *arguments)

    yield run
    sys.modules.pop("otherapp", None)


def case(inputs, *evaluators, **more):
    return {"inputs": inputs, "evaluators": list(evaluators), **more}


def refund(order, *answers):
    return [{"request": order, "pins": {"tenant": "acme"}, "answers": list(answers)}]


def statuses(result):
    return [run["status"] for run in result.json["runs"]]


def test_the_example_passes_on_the_shop_and_says_that_the_model_is_simulated(compare):
    patterns = ("--pattern", "loop", "--pattern", "router")
    result = compare(None, *patterns, file=str(ROOT / "examples/shop_cases.yaml"))
    rows = [line.split()[:5] for line in result.out.splitlines()]
    assert ["B", "router", "sim", "(simulated)", "4/4"] in rows
    assert (result.status, "Passed: 8 of 8 runs." in result.out) == (0, True)
    assert "really run" not in result.err


def test_two_apps_with_one_actor_name_are_compared_over_repeats(compare):
    cases = [case("hello", "EqualsExpected", name="greeting", expected_output="hello")]
    apps = (*ECHO, "--app", "otherapp:moody", "--repeat", "2")
    result = compare(cases, *apps, "--json")
    assert (result.status, statuses(result)) == (1, ["passed", "passed", "passed", "failed"])
    assert [side["pass_rate"] for side in result.json["sides"]] == [1, 0.5]
    assert result.json["differences"][1]["variants"] == [
        {"value": "hello", "runs": {"A": 2, "B": 1}},
        {"value": "HELLO", "runs": {"B": 1}},
    ]
    assert "Your tools really run, irreversible ones too, in each of these 4 runs." in result.err
    shown = compare(cases, *apps, "--min-pass", "0.5")
    assert shown.status == 0
    assert "B (1 of 2) failed: EqualsExpected: expected 'hello', and got 'HELLO'" in shown.out
    assert "A, B (1 of 2) replied: hello" in shown.out
    assert compare(cases, *apps, "--min-pass", "0.51").status == 1


ALWAYS = {"MaxDuration": 600}
NOT_PASSES = [
    (case("hi"), "unchecked", "nothing was checked"),
    (case("hi", "EqualsExpected"), "unchecked", "nothing was checked"),
    (case("quit", ALWAYS), "gave_up", "No."),
    (case(["quit", "hi"], ALWAYS), "gave_up", "Message 1: No."),
    (case("crash", ALWAYS), "error", "ActorFailed"),
    (case("tell", ALWAYS), "error", "A message to helper was not handled"),
    (case("ask", ALWAYS), "waiting", "It needs an answer to 'How many?'. Add `answer: VALUE`"),
    (case([{"request": "ask", "answers": [{"answer": "x"}]}], ALWAYS), "waiting", "was refused"),
    (case("lose", ALWAYS), "waiting", "may or may not have taken effect"),
    (case([{"request": "hi", "answers": ["deny"]}], ALWAYS), "failed", "nobody was asked"),
    (
        case("hi", ALWAYS, {"HasMatchingSpan": {"query": {"name_matches_regex": "("}}}),
        "evaluator_failed",
        "HasMatchingSpan could not judge",
    ),
]


def test_what_was_not_checked_or_did_not_finish_is_never_a_pass(compare):
    result = compare([each[0] for each in NOT_PASSES], *ECHO, "--json")
    assert (result.status, statuses(result)) == (1, [each[1] for each in NOT_PASSES])
    for run, (*_, reason) in zip(result.json["runs"], NOT_PASSES, strict=True):
        assert reason in run["reasons"][0]


def test_a_case_can_be_typed_or_a_conversation_with_pins_files_and_answers(compare):
    Path("evals").mkdir()
    Path("evals/photo.png").write_bytes(PHOTO.data)
    pinning = {"request": "hi", "pins": {"limit": 5}}
    login = {"actor": "door", "request": {"user": "ada", "password": "open sesame"}}
    answer = {"answer": 3, "to": "many"}
    cases = [
        case({"text": "typed"}, {"Equals": "typed"}),
        case([login], {"IsInstance": "Receipt"}, {"Contains": {"value": {"length": 11}}}),
        case([pinning, "pins"], {"Equals": "limit 5"}),
        case([pinning, {"request": "pins", "pins": {"limit": None}}], {"Equals": "limit None"}),
        case("pins", {"Equals": "limit None"}),
        case(
            [{"request": "files", "attachments": ["photo.png"]}], {"Contains": f"{len(PHOTO.data)}"}
        ),
        case([{"request": "ask", "answers": [answer]}], {"Equals": "3 of them"}),
        case([{"request": "quit", "may_give_up": True}], {"IsInstance": "GiveUp"}),
    ]
    result = compare(cases, "--app", "myapp:both", "--json", file="evals/cases.json")
    assert (result.status, statuses(result)) == (0, ["passed"] * len(cases))


def test_evaluators_see_the_tools_and_arguments_of_their_own_run(compare, monkeypatch):
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    once = {"ToolCorrectness": ["refund"]}
    order = {"ArgumentCorrectness": {"tool_name": "refund", "expected_arguments": {"order": "A-7"}}}
    cases = [
        case(refund("A-7", {"approve": "refund"}), once, order, {"TrajectoryMatch": ["refund"]}),
        case(refund("B-1"), once, order),
        case(refund("B-2"), once, {"TrajectoryMatch": ["look_up", "refund"]}),
        case(refund("A-7", {"deny": "refund", "note": "Too dear"}), {"Contains": "Too dear"}),
        case(refund("A-7", {"approve": "another_tool"}), once),
    ]
    result = compare(cases, *CLERK, "--json")
    assert statuses(result) == ["passed", "failed", "failed", "passed", "waiting"]
    assert "Add `approve: refund` or `deny: refund`" in result.json["runs"][-1]["reasons"][0]
    assert Path("bank").read_text().split() == ["A-7", "B-1", "B-2"]


def test_runs_share_no_once_key_and_leave_the_real_journal_alone(compare, monkeypatch):
    monkeypatch.setenv("WEIR_JOURNAL", "real.db")
    result = compare([case(refund("B-1"), {"Equals": "Refunded"})], *CLERK, "--repeat", "2")
    assert (result.status, Path("bank").read_text().split()) == (0, ["B-1", "B-1"])
    assert not list(Path().glob("real.db*"))


def test_names_and_replies_stay_text(compare):
    text = "[red]x[/red]\x1b[2J\nPassed: all"
    result = compare([case(text, {"Equals": "y"}, name=text)], *ECHO, "--app", "otherapp:moody")
    assert "[red]x[/red]\\x1b[2J Passed: all" in result.out
    assert "\x1b" not in result.out + result.err
    assert "\nPassed" not in result.out


def test_an_interrupted_comparison_reports_what_had_ended_and_fails(compare):
    cases = [case(text, ALWAYS) for text in ("hi", "interrupt", "bye")]
    result = compare(cases, *ECHO, "--min-pass", "0", "--json")
    assert (result.status, statuses(result)) == (1, ["passed", "stopped", "not_run"])
    assert result.json["problems"] == ["The comparison was interrupted."]


def test_without_the_extra_it_says_what_to_install(compare, monkeypatch):
    for module in ("comparison", "cases"):
        monkeypatch.delitem(sys.modules, f"weir.cli._compare.{module}", raising=False)
    monkeypatch.setitem(sys.modules, "pydantic_evals", None)
    result = compare([case("hi", ALWAYS)], *ECHO)
    assert (result.status, "This needs Weir's 'evals' extra" in result.err) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ((), "--cases needs something to run"),
        ((*ECHO, "--repeat", "0"), "--repeat is 0"),
        ((*ECHO, "--min-pass", "90"), "a share from 0 to 1"),
        ((*ECHO, "--task", "long"), "Leave it out with --cases"),
        ((*ECHO, "--price", "1,2"), "one --price for each --model"),
        (("--app", "myapp:clerk"), "uses its own models, which may charge"),
    ],
)
def test_a_wrong_option_is_refused(compare, arguments, problem):
    result = compare([case("hi", ALWAYS)], *arguments)
    assert (result.status, problem in result.err) == (2, True)


FIRST = "cases:\n  - inputs: hi\n"
MESSAGE = "cases:\n  - inputs:\n      - request: hi\n        "
EVALUATOR = f"{FIRST}    evaluators:\n      - "


@pytest.mark.parametrize(
    ("text", "line", "problem"),
    [
        ("", 1, "there are no cases"),
        ("cases:\n  - inputs: Note: this\n", 2, "Put quotes around a value that holds a colon"),
        ("cases:\n\t- inputs: hi\n", 2, "Indent with spaces"),
        ("name:\xa0mine\ncases: []\n", 1, "Replace the no-break space"),
        ("cases: &a\n  - *a\n", None, "no alias refers to itself"),
        ("cases:\n  - input: hi\n", 2, "Did you mean inputs?"),
        ("cases:\n  - inputs: 42\n", 2, "Put it in quotes"),
        (f"{FIRST}    evaluators: []\n    evaluators: []\n", 4, "evaluators is given twice"),
        (f"{FIRST}    name: a\n  - {{name: a, inputs: hi}}\n", 4, "named 'a' too"),
        (f"{FIRST}    evaluators: Contains\n", 3, "must be a list"),
        (f"{EVALUATOR}contain: x\n", 4, "Did you mean Contains?"),
        (f"{EVALUATOR}Contains: {{status: ok}}\n", 4, "put them under `value:`"),
        (f"{EVALUATOR}Contains: #7\n", 4, "nothing to look for"),
        (f"{EVALUATOR}Contains:\n        value: x\n", 4, "not one evaluator"),
        (f"{EVALUATOR}MaxToolCalls: few\n", 4, "valid integer"),
        (f"{EVALUATOR}HasMatchingSpan: {{query: {{name: x}}}}\n", 4, "'name' is not a known key"),
        (f"{EVALUATOR}LLMJudge: It is polite\n", 4, "LLMJudge needs a model"),
        ("cases:\n  - inputs: {request: hi}\n", 2, "make inputs a list"),
        (f"{MESSAGE}pins: {{limt: 5}}\n", 4, "myapp:echo cannot take this"),
        (f"{MESSAGE}attachments: [gone.png]\n", 4, "Cannot attach gone.png"),
        (f"{MESSAGE}answers: [yes]\n", 4, "Write `approve`"),
        (f"{MESSAGE}answer: [approve]\n", 4, "Did you mean answers?"),
        ("cases:\n  - inputs: <secret:card>\n", 2, "Set WEIR_SECRET_CARD"),
        ('{"cases": [\n\t{"inputs": "hi"},\n\t{"input": "hi"}]}', 3, "Did you mean inputs?"),
        ('{"cases": [\n{"inputs": "hi"}\n{}]}', 3, "this is not JSON"),
    ],
)
def test_a_mistake_in_the_file_gets_its_place_and_nothing_runs(
    compare, monkeypatch, text, line, problem
):
    monkeypatch.setattr("weir.cli._compare.source._MAX_VALUES", 1_000)
    file = "cases.json" if text.startswith("{") else "cases.yaml"
    Path(file).write_text(text)
    result = compare(None, *ECHO, file=file)
    assert (result.status, result.out, "noise" in result.err) == (2, "", False)
    assert result.err.startswith(f"weir: {file}, line {line}: " if line else f"weir: {file} ")
    assert problem in result.err


def test_an_expected_output_that_nothing_reads_is_pointed_out(compare):
    result = compare([case("hi", ALWAYS, expected_output="bye")], *ECHO)
    assert "no evaluator reads this expected_output" in result.err


def test_a_date_and_a_file_from_windows_are_read_as_they_are_meant(compare):
    text = "cases:\n  - inputs: 2026-01-31\n    evaluators: [Equals: 2026-01-31]\n"
    Path("cases.yaml").write_text(text, encoding="utf-16", newline="\r\n")
    assert compare(None, *ECHO, file="cases.yaml").status == 0
