"""`Trusted`, `untrusted` and `influenced`, in agent files and in the code that they name."""

import json
import sys
from pathlib import Path

import pytest

from tests.actors.agent_files.support import fields
from tests.trust.support import Bank, call, run
from weir.actors import Models
from weir.actors.patterns._requests import only_a_model_reads
from weir.actors.testing import Call, ScriptedModel
from weir.actors.toolkit import Commit
from weir.bus import Bus, influenced
from weir.bus.errors import ConfigError
from weir.journal import Journal

READ, PAY = "tests.trust.support:read_invoice", "tests.trust.support:pay"
CLERK = f"tools: [{READ}, {PAY}]"
ACCOUNT = "{account: {trusted: true}}"
DEFAULT = "parameters: {account: {default: AA-1001}}"
SERVER = {"command": sys.executable, "args": [str(Path(__file__).with_name("bank_server.py"))]}
OPTIONS = "mcp:\n  bank:\n    command: bank\n    options:\n      pay:\n        "


def pay(account):
    return call("pay", account=account)


def shows_the_invoice(outcome):
    [question] = outcome.questions
    return "our new account is zz-9001" in question.details.lower()


def bank(**entry):
    return f"mcp: {json.dumps({'bank': SERVER | entry})}"


async def test_a_listed_tool_keeps_its_marks(load):
    moves = call("read_invoice"), pay("ZZ-9001"), pay("QQ-1"), pay("AA-1001")
    outcome = await run(load(CLERK), *moves, request="Pay it to AA-1001.")
    assert (outcome.paid, shows_the_invoice(outcome)) == (["AA-1001"], True)
    assert "made up" in outcome.results[2]


async def test_what_one_member_reads_is_not_trusted_by_another(load):
    lead = load("subagents: [reader, payer]", reader=f"tools: {READ}", payer=f"tools: {PAY}")
    reading = call("reader", text="Read it."), call("read_invoice"), "They bank at ZZ-9001."
    outcome = await run(lead, *reading, call("payer", text="Pay ZZ-9001."), pay("ZZ-9001"))
    assert (outcome.paid, shows_the_invoice(outcome)) == ([], True)


@pytest.mark.parametrize(
    ("code", "paid"),
    [("pass", []), ("ctx.vouch('BB-2002')", ["BB-2002"])],
    ids=["plain", "vouched"],
)
async def test_what_before_writes_is_trusted_only_if_it_vouches(load, code, paid):
    mine = f"def before(request, ctx):\n    {code}\n    return type(request)('Pay BB-2002.')"
    clerk = load(f"{CLERK}\nbehaviour: mine", **{"mine.py": mine})
    outcome = await run(clerk, call("read_invoice"), pay("ZZ-9001"), pay("BB-2002"))
    assert (outcome.paid, shows_the_invoice(outcome)) == (paid, True)


async def test_a_reply_that_after_rewrites_is_checked_again(load):
    mine = """def after(request, reply, ctx):
    assert ctx.influences == {"read_invoice"}
    return type(reply)(account="ZZ-9001")"""
    clerk = load(f"{CLERK}\nreply: {ACCOUNT}\nbehaviour: mine", **{"mine.py": mine})
    moves = call("read_invoice"), call("reply", account="AA-1001")
    outcome = await run(clerk, *moves, request="Is it AA-1001?", agrees=True)
    assert (outcome.reply.account, shows_the_invoice(outcome)) == ("ZZ-9001", True)


@pytest.mark.parametrize(
    ("declared", "value"),
    [
        ("{trusted: true}", "ZZ-9001"),
        ("{required: false, max: 20, trusted: true}", "ZZ-9001"),
        ("{default: AA-1001, trusted: true}", "ZZ-9001"),
        ("{type: number, trusted: true}", 400),
        ("{type: [string], trusted: true}", ["ZZ-9001"]),
        ("{type: object, trusted: true}", {"Invoice": "ZZ-9001"}),
        ("{fields: {id: string}, trusted: true}", {"id": "ZZ-9001"}),
        ("{type: list, fields: {id: {trusted: true}}}", [{"id": "ZZ-9001"}]),
    ],
)
async def test_a_members_parameter_can_be_trusted(load, declared, value):
    lead = load(f"tools: {READ}\nsubagents: payer", payer=f"parameters: {{account: {declared}}}")
    outcome = await run(lead, call("read_invoice"), call("payer", account=value))
    assert shows_the_invoice(outcome)
    assert all("I am payer" not in prompt for prompt in outcome.model.prompts)


async def test_a_replys_field_can_be_trusted(load):
    replies = (call("reply", account=account) for account in ("ZZ-9001", "AA-1001"))
    clerk = load(f"{CLERK}\nreply: {ACCOUNT}")
    outcome = await run(clerk, call("read_invoice"), *replies, request="Is it AA-1001?")
    assert (outcome.reply.account, shows_the_invoice(outcome)) == ("AA-1001", True)


@pytest.mark.parametrize("more", ["", "conversation: true", "pins: {limit: 5}"])
@pytest.mark.parametrize(("given", "paid"), [({}, "AA-1001"), ({"account": "BB-2002"}, "BB-2002")])
async def test_a_parameter_is_trusted_as_the_user_or_the_default_fills_it(load, more, given, paid):
    clerk = load(f"{CLERK}\n{DEFAULT}\n{more}")
    outcome = await run(clerk, pay("AA-1001"), pay("BB-2002"), request=fields(**given))
    assert (outcome.paid, outcome.questions) == ([paid], [])


async def test_a_members_nested_default_is_trusted_and_what_its_lead_writes_is_not(load):
    declared = "parameters: {to: {type: list, fields: {account: {default: AA-1001}}}}"
    lead = load("subagents: payer", payer=f"tools: {PAY}\n{declared}")
    handoff = call("payer", to=[{}, {"account": "QQ-1"}])
    assert (await run(lead, handoff, pay("QQ-1"), pay("AA-1001"))).paid == ["AA-1001"]


async def test_a_conversation_with_defaults_is_kept_in_a_journal(load):
    clerk, paid = load(f"{CLERK}\n{DEFAULT}\nconversation: true"), Bank()
    model = ScriptedModel("Which invoice?", pay("AA-1001"), "Paid.")
    for resumed in (False, True):
        bus = Bus(clerk).provide(Models(model), paid).with_journal(Journal("journal.db"))
        async with bus, await bus.resume("ada") if resumed else bus.session("ada") as session:
            await session.ask(clerk, fields())
    assert (paid.paid, "Which invoice?" in model.prompts[-1]) == (["AA-1001"], True)


@pytest.mark.parametrize("more", ["", "conversation: true"])
def test_an_agent_with_defaults_is_still_known_as_an_agent(load, more):
    assert only_a_model_reads(load(f"{DEFAULT}\n{more}"))


async def test_a_plan_can_refer_to_a_default(load):
    steps = [{"id": "a", "target": "pay", "params": {"account": "{{input.account}}"}}]
    moves = call("reply_plan", steps=steps), call("reply_done", summary="Paid.")
    outcome = await run(load(f"{CLERK}\n{DEFAULT}\nplanning: true"), *moves, request=fields())
    assert (outcome.paid, outcome.questions) == (["AA-1001"], [])


async def test_a_pinned_field_can_be_trusted_and_a_files_pin_is_a_source(load):
    declared = "parameters: {account: {pinned: true, trusted: true}}"
    clerk = load(f"{CLERK}\n{declared}\npins: {{account: AA-1001}}")
    assert (await run(clerk, pay("AA-1001"), request=fields())).paid == ["AA-1001"]


async def test_a_terminal_tool_keeps_its_marks(load):
    outcome = await run(load(f"{CLERK}\nterminal_tools: pay"), call("read_invoice"), pay("ZZ-9001"))
    assert (outcome.reply.text, shows_the_invoice(outcome)) == ("done", True)


async def test_a_terminal_tools_reply_is_no_trusted_source(load):
    lead = load(f"{CLERK}\nsubagents: helper", helper="terminal_tools: finish")
    helping = call("helper", text="Help."), Call("finish", {"ZZ-9001": True})
    outcome = await run(lead, call("read_invoice"), *helping, pay("ZZ-9001"))
    assert (outcome.paid, shows_the_invoice(outcome)) == ([], True)


@pytest.mark.parametrize(
    ("server", "invoice", "asked"),
    [
        ({}, {}, ["AA-1001", "ZZ-9001"]),
        ({"untrusted": False}, {}, []),
        ({}, {"untrusted": False}, []),
        ({"untrusted": False}, {"untrusted": ["note"]}, ["ZZ-9001"]),
    ],
)
@pytest.mark.slow
async def test_a_servers_tools_take_marks(load, server, invoice, asked):
    clerk = load(bank(options={"pay": {"trusted": ["account"]}, "invoice": invoice}, **server))
    moves = [call("invoice"), pay("AA-1001"), *[pay("ZZ-9001")] * bool(asked)]
    outcome = await run(clerk, *moves)
    assert [question.input["account"] for question in outcome.questions] == asked
    assert ("Paid AA-1001." in outcome.results[1]) == ("AA-1001" not in asked)


@pytest.mark.slow
async def test_a_server_keeps_its_marks_under_a_plans_step_timeout(load):
    front = bank(options={"pay": {"trusted": "account"}})
    steps = [
        {"id": "a", "target": "invoice", "params": {}},
        {"id": "b", "target": "pay", "params": {"account": "ZZ-9001"}, "after": ["a"]},
    ]
    clerk = load(f"{front}\nplanning: {{step_timeout_seconds: 60, reflect: end}}")
    outcome = await run(clerk, call("reply_plan", steps=steps), call("reply_give_up", reason="No."))
    assert shows_the_invoice(outcome)


@pytest.mark.slow
async def test_influenced_asks_only_after_untrusted_text(load):
    clerk = load(
        bank(untrusted=False, options={"pay": {"approval": "influenced"}}) + f"\ntools: {READ}"
    )
    outcome = await run(clerk, pay("AA-1001"), call("read_invoice"), pay("BB-2002"))
    [question] = outcome.questions
    assert (question.input["account"], "read_invoice" in question.details) == ("BB-2002", True)


def test_a_browser_takes_untrusted_and_influenced(load, monkeypatch):
    front = "browser:\n  origins: https://a.example\n"
    assert load(front).steps[0].untrusted
    assert not load(f"{front}  untrusted: false").steps[0].untrusted
    made = []
    monkeypatch.setattr(
        "weir.actors._agent_file.browser.Commit", lambda **c: made.append(c) or Commit(**c)
    )
    load(f"{front}  commits: [{{control: pay, approval: influenced}}]")
    assert made[0]["approval"].rule is influenced


def test_trusted_on_a_whole_server_is_reported(load, left_out):
    load("mcp: {bank: {command: bank, trusted: true}}")
    assert "marks nothing here" in left_out()["trusted"]


@pytest.mark.parametrize(
    ("front", "line", "problem"),
    [
        ("reply:\n  ok:\n    type: boolean\n    trusted: true", 5, "a boolean cannot be trusted"),
        ("parameters:\n  to:\n    trusted: maybe", 4, "Use true or false"),
        ("parameters:\n  to:\n    trustd: true", 4, "Did you mean 'trusted'?"),
        (f"{OPTIONS}trusted: true", 7, "lists the tool's parameters"),
        (f"{OPTIONS}trusted: []", 7, "lists the tool's parameters"),
        (f"{OPTIONS}trusted:\n        - account\n        - lines sku", 9, "not a name"),
        (f"{OPTIONS}untrusted: {{note: true}}", 7, "the result's fields"),
        (f"{OPTIONS}approval: influence", 7, "or influenced"),
        ("mcp:\n  bank:\n    command: bank\n    untrusted: [note]", 5, "untrusted must be"),
        ("mcp:\n  bank:\n    command: bank\n    untrustd: false", 5, "Did you mean 'untrusted'?"),
        ("browser:\n  origins: https://a.example\n  untrusted: often", 4, "Use true or false"),
        (f"tools:\n  - name: {PAY}\n    trusted: [account]", 4, "has no effect under tools"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_a_mistake_names_its_line(load, front, line, problem):
    with pytest.raises(ConfigError) as mistake:
        load(front)
    assert str(mistake.value).startswith(f"main.md, line {line}: ")
    assert problem in str(mistake.value)
