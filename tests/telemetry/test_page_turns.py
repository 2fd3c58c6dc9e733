"""The data that the views are given, and the tree that `weir trace` prints from the same turns."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support import NOTES, Note, echo
from tests.trust.support import agent, call
from weir.actors import GiveUp, Models, Price, Text, tool
from weir.actors.patterns import Outcome, Report
from weir.actors.testing import ScriptedModel
from weir.bus import Actor, Approval, Boundary, Bus
from weir.bus.errors import Waiting
from weir.cli._inspect.trace import show_trace
from weir.journal import Journal
from weir.telemetry import Span, Telemetry, read_traces
from weir.telemetry._page import turns_of
from weir.telemetry._span import all_spans

SECOND = 1_000_000_000


@tool(effect="read_only")
async def look() -> str:
    return "Order A-7 was $250."


@tool(effect="irreversible", approval=Approval())
async def refund(order: str) -> str:
    return f"Refunded {order}."


async def refund_in_parts(folder, orders=("A-7",)):
    """A turn that waits once for each order. Each of its runs has a bus and a file of its own."""
    clerk = agent(look, refund)
    model = ScriptedModel(call("look"), *(call("refund", order=each) for each in orders), "Done.")
    models = Models(model, prices={"scripted": Price(3, 15)})
    files, question = [folder / f"part{n}.json" for n in range(len(orders) + 1)], None
    for file in files:
        with Telemetry(file=file) as telemetry:
            bus = Bus(clerk).with_journal(Journal(folder / "journal.db")).provide(models)
            async with bus.observe(telemetry.tracer_provider, record="prompts"):
                if question:
                    session = await bus.resume("s")
                    turn = await session.approve(question.id, by="ada")
                else:
                    turn = bus.session("s").start(clerk, Text("Refund them"))
                try:
                    await turn.result()
                except Waiting as waiting:
                    [question] = waiting.questions
    return files


def an_hour_later(roots):
    """As if the person had taken an hour over the first question."""
    parked = max(s.end for s in all_spans(roots) if s.attributes.get("weir.parked"))
    for span in all_spans(roots):
        if span.start > parked:
            span.start, span.end = span.start + 3600 * SECOND, span.end + 3600 * SECOND
    return roots


def span(name, path, start, end, *children, trace="t", **facts):
    """Times are in seconds, and each keyword is one of Weir's attributes."""
    place = {"weir.session": "s", "weir.path": path} if path else {}
    attributes = place | {f"weir.{key}": value for key, value in facts.items()}
    times = int(start * SECOND), int(end * SECOND)
    return Span(trace, name, *times, attributes, None, list(children))


def named(turn, name):
    return [each for each in turn["spans"] if each["name"] == name]


async def test_a_turn_that_waited_twice_has_each_call_once_with_its_real_cost(tmp_path):
    roots = read_traces(*await refund_in_parts(tmp_path, ("A-7", "B-8")))
    before = [(each.start, dict(each.attributes), len(each.children)) for each in all_spans(roots)]
    [turn] = json.loads(json.dumps(turns_of(roots)))
    assert (turn["session"], turn["turn"], turn["status"]) == ("s", 1, "done")
    kinds = ["request", *["model", "tool"] * 3, "model", "reply"]
    assert [each["kind"] for each in turn["spans"]] == kinds
    assert all(each["facts"]["weir.dollars"] for each in named(turn, "chat scripted"))
    assert [cost["calls"] for cost in turn["costs"]] == [4]
    assert not any({"weir.parked", "weir.replayed"} & set(each["facts"]) for each in turn["spans"])
    refunds = named(turn, "execute_tool refund")
    assert [each for each in turn["spans"] if "waited" in each] == refunds
    assert [each["facts"]["weir.answered_by"] for each in refunds] == ["ada", "ada"]
    assert named(turn, "execute_tool look")[0]["replays"] == 2
    assert before == [(s.start, s.attributes, len(s.children)) for s in all_spans(roots)]


async def test_each_part_can_be_shown_alone_under_the_same_ids(tmp_path):
    files = await refund_in_parts(tmp_path)
    [first], [later], [both] = (
        turns_of(read_traces(*some)) for some in (files[:1], files[1:], files)
    )
    assert first["status"] == "waiting"
    assert [(s["name"], s["kind"]) for s in first["spans"] if s.get("waiting")] == [
        ("execute_tool refund", "tool")
    ]
    models = [each["facts"] for each in later["spans"] if each["kind"] == "model"]
    assert [facts.get("weir.replayed") for facts in models] == [True, True, None]
    assert {facts["gen_ai.agent.name"] for facts in models} == {"clerk"}
    assert ([cost["calls"] for cost in later["costs"]], later["folds"]) == ([1], [])
    ids = [[each["id"] for each in turn["spans"]] for turn in (first, later, both)]
    assert (ids[0], ids[1]) == (ids[2][: len(ids[0])], ids[2])


async def test_spans_can_arrive_one_at_a_time_as_they_end(tmp_path):
    roots = read_traces(*await refund_in_parts(tmp_path))
    ended = sorted(all_spans(roots), key=lambda each: each.end)
    for count in range(1, len(ended) + 1):
        [turn] = turns_of([replace(each, children=[]) for each in ended[:count]])
        assert len(named(turn, "execute_tool refund")) <= 1
        answered = any("weir.answered_by" in each["facts"] for each in turn["spans"])
        assert not (answered and turn["status"] == "waiting")
    assert [turn] == turns_of(roots)
    assert turns_of([]) == []


async def test_an_hour_of_waiting_takes_a_small_part_of_the_axis(tmp_path):
    [turn] = turns_of(an_hour_later(read_traces(*await refund_in_parts(tmp_path))))
    [fold] = turn["folds"]
    assert (fold["seconds"] > 3600, fold["certain"]) == (True, True)
    assert fold["until"] - fold["at"] < turn["spans"][0]["until"] / 10


def test_a_wait_is_not_folded_while_another_branch_works():
    waits = span("step pay", "1/a/pay", 0, 100, waited_s=99.0)
    [turn] = turns_of([span("ask a", "1/a", 0, 100, waits, span("step b", "1/a/b", 0, 9))])
    assert [(fold["at"], fold["seconds"]) for fold in turn["folds"]] == [(9, 90)]


def test_a_long_step_with_an_approval_is_folded_but_is_not_said_to_have_waited():
    step = span("step pay", "1/a/pay", 1, 100, guard="approval")
    [turn] = turns_of([span("ask a", "1/a", 0, 101, step)])
    assert [fold["certain"] for fold in turn["folds"]] == [False]
    assert "waited" not in turn["spans"][1]


def test_a_model_call_that_was_really_made_twice_is_shown_and_paid_for_twice():
    calls = [span("chat m", "1/a/model", at, at + 1, attempts=1, dollars=0.5) for at in (0, 5)]
    [turn] = turns_of([calls[0], span("ask a", "1/a", 4, 7, calls[1])])
    assert [each["depth"] for each in turn["spans"]] == [0, 1, 1]
    assert [cost["dollars"] for cost in turn["costs"]] == [1.0]


async def test_two_sessions_that_had_the_same_id_are_not_merged(tmp_path):
    actor = Actor("a", NOTES, echo)
    with Telemetry(file=tmp_path / "t.json") as telemetry:
        for _ in range(2):
            async with Bus(actor).observe(telemetry.tracer_provider) as bus:
                await bus.session("same").ask(actor, Note())
    turns = turns_of(read_traces(tmp_path / "t.json"))
    assert [(turn["session"], turn["turn"]) for turn in turns] == [("same", 1)] * 2
    assert turns[0]["id"] != turns[1]["id"]


def test_the_spans_of_a_host_stay_with_their_only_turn_and_otherwise_stand_alone():
    one = span("POST /", "", 0, 3, span("ask a", "1/a", 1, 2))
    inside = [span("ask a", f"{n}/a", n + 3, n + 4, trace="u") for n in (2, 3)]
    turns = turns_of([one, span("batch", "", 4, 9, *inside, trace="u")])
    assert [(turn["turn"], [each["name"] for each in turn["spans"]]) for turn in turns] == [
        (1, ["POST /", "ask a"]),
        (2, ["ask a"]),
        (3, ["ask a"]),
        (None, ["batch"]),
    ]


class Checked(Report):
    pass


@pytest.mark.parametrize(
    ("reply", "failure"),
    [
        (GiveUp("No."), "gave up"),
        (Checked(False, "No."), "failed"),
        (Outcome("step_budget", "No.", 3), "failed: step_budget"),
        (Checked(True, "Yes."), None),
        (Outcome("done", "Yes.", 3), None),
        (Text("ok: false"), None),
    ],
)
async def test_a_reply_that_did_not_succeed_fails_its_turn(traced, reply, failure):
    async def answer(request, ctx):
        return reply

    [turn] = turns_of(await traced(Actor("a", Boundary(Text, type(reply)), answer), Text("Go")))
    assert (turn["status"], turn["failure"]) == ("failed" if failure else "done", failure)
    assert turn["spans"][-1].get("trouble") == (failure and [failure, "refused"])


async def test_the_tree_shows_an_effect_that_waited_once(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    show_trace(await refund_in_parts(tmp_path), None, False, False)
    lines = capsys.readouterr().out.splitlines()
    [line] = (line for line in lines if "execute_tool refund" in line)
    assert ("waited " in line, "answered by ada" in line) == (True, True)
    assert sum("user → clerk" in line for line in lines) == 1


async def test_the_tree_says_that_a_run_gave_up(traced, tmp_path, capsys):
    async def answer(request, ctx):
        return GiveUp("No.")

    await traced(Actor("a", Boundary(Text, GiveUp), answer), Text("Go"))
    show_trace([tmp_path / "trace.json"], None, False, False)
    assert ["gave up" in line for line in capsys.readouterr().out.splitlines()[1:3]] == [True] * 2


def test_a_released_file_keeps_all_its_spans():
    roots = read_traces(Path(__file__).parent / "released" / "0.1.json")
    assert sum(len(turn["spans"]) for turn in turns_of(roots)) == len(list(all_spans(roots)))


async def test_a_subclass_of_give_up_fails_its_turn_with_only_digests_recorded(traced):
    class SoldOut(GiveUp):
        pass

    async def handle(request, ctx):
        return SoldOut("None are left.")

    roots = await traced(Actor("a", Boundary(Note, SoldOut), handle), Note("Go"), record="digests")
    assert turns_of(roots)[0]["failure"] == "gave up"


async def test_with_no_journal_a_refusal_has_its_wait_and_who_refused(tmp_path):
    clerk, models = agent(refund), Models(ScriptedModel(call("refund", order="A-7"), "No."))
    with Telemetry(file=tmp_path / "trace.json") as telemetry:
        async with Bus(clerk).provide(models).observe(telemetry.tracer_provider) as bus:
            with pytest.raises(Waiting):
                await (session := bus.session()).ask(clerk, Text("Refund it"))
            await (await session.deny(session.questions[0].id, by="ada")).result()
    [turn] = turns_of(read_traces(tmp_path / "trace.json"))
    [refused] = (span for span in turn["spans"] if span["kind"] == "tool")
    assert (refused["facts"]["weir.answered_by"], refused["waited"] > 0) == ("ada", True)
