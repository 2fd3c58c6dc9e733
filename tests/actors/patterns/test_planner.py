import json

import pytest

from tests.support import ask
from weir.actors import AgentLimits, AgentStopped, Models, Text, tool
from weir.actors.patterns import Outcome, Report, Step, planner
from weir.actors.testing import Call, ScriptedModel
from weir.bus import Actor, Boundary, Bus


def step(goal, *later):
    return Call("reply_next_step", {"goal": goal, "later": later})


def done(summary="All done."):
    return Call("reply_done", {"summary": summary})


def report(summary, ok=True):
    return Call("reply", {"ok": ok, "summary": summary})


async def run(plans, works, **options):
    app = planner("job", "", **options)
    async with Bus(app).provide(Models(roles={"planner": plans, "executor": works})) as bus:
        return await bus.ask(app, Text("Do the job."))


def progress(model, call=-1):
    return json.loads(model.prompts[call].texts[0])


@tool(effect="irreversible")
async def pay() -> str:
    return "Paid $45"


async def test_the_planner_has_no_tools_and_is_shown_its_plan_and_the_reports():
    plans = ScriptedModel(step("first", "second"), step("second"), done())
    works = ScriptedModel(report("found it"), report("no luck", ok=False))
    assert await run(plans, works, tools=[pay]) == Outcome("done", "All done.", 2)
    assert set(plans.prompts[0].tools) == {"reply_next_step", "reply_done", "reply_give_up"}
    assert progress(plans, 1)["later"] == ["second"]
    assert progress(plans)["steps"] == [
        {"goal": "first", "stop": "done", "report": "found it"},
        {"goal": "second", "stop": "failed", "report": "no luck"},
    ]
    assert json.loads(works.prompts[1].texts[0]) == {"goal": "second", "position": "found it"}


async def test_a_report_is_300_characters_in_any_script():
    plans = ScriptedModel(step("look"), done())
    works = ScriptedModel(report("x" * 301), report("漢" * 300))
    await run(plans, works)
    assert "length <= 300" in works.prompts[1]
    assert progress(plans)["steps"][0]["report"] == "漢" * 300


async def test_a_stopped_executor_reports_why_and_what_it_cannot_undo():
    plans, works = ScriptedModel(step("pay"), done()), ScriptedModel(Call("pay"))
    await run(plans, works, tools=[pay], limits=AgentLimits(max_turns=1))
    [attempt] = progress(plans)["steps"]
    assert (attempt["stop"], attempt["irreversible_actions"]) == ("turn_limit", 1)
    assert "Paid $45" in attempt["report"]


async def test_any_actor_can_be_the_executor_and_its_crash_is_capped_like_a_report():
    async def crash(step, ctx):
        raise ValueError("page " * 2000)

    plans = ScriptedModel(step("try"), done())
    await run(plans, ScriptedModel(), executor=Actor("mine", Boundary(Step, Report), crash))
    [attempt] = progress(plans)["steps"]
    assert (attempt["stop"], len(attempt["report"])) == ("error", 300)


async def test_a_planner_that_never_finishes_ends_at_the_step_budget():
    works = ScriptedModel(then=report("again"))
    outcome = await run(ScriptedModel(then=step("more")), works, max_steps=4)
    assert (outcome.status, outcome.steps, len(works.prompts)) == ("step_budget", 4, 4)


async def test_a_planner_that_only_talks_is_a_bad_reply():
    outcome = await ask(planner("job", ""), Text("Do it."), ScriptedModel(then="Let me think."))
    assert outcome.status == "bad_reply"


@pytest.mark.parametrize("mends", [True, False])
async def test_a_false_claim_goes_back_to_the_planner(mends):
    async def verify(task, claim, ctx):
        return None if ctx.irreversible_steps else "Nothing was paid."

    plans = ScriptedModel(done(), *[step("pay")] * mends, then=done())
    works = ScriptedModel(Call("pay"), report("paid"))
    outcome = await run(plans, works, tools=[pay], verify=verify)
    assert progress(plans, 1)["claim_rejected"] == "Nothing was paid."
    assert len(plans.prompts) == 3
    failed = Outcome("failed_verification", "Nothing was paid.", 0)
    assert outcome == (Outcome("done", "All done.", 1) if mends else failed)


async def test_a_planner_that_fails_after_an_irreversible_step_says_so():
    plans = ScriptedModel(step("pay"), RuntimeError("down"))
    with pytest.raises(
        AgentStopped, match=r"down \[Irreversible steps so far: pay {}: Paid \$45]$"
    ):
        await run(plans, ScriptedModel(Call("pay"), report("Paid it.")), tools=[pay])
