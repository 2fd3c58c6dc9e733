"""In each pattern, one part reads the invoice and another pays. The model is scripted."""

import pytest

from tests.actors.toolkit.mcp_support import bare, spec
from tests.support import TEXTS
from weir.actors import Dep, Text, tool
from weir.actors.patterns import Node, Peer, dag, graph, loop, planner, router, supervisor, swarm
from weir.bus import Approval, Message, Trusted, influenced
from weir.bus.errors import Denied

from .support import INVOICE, Bank, agent, call, look_up_supplier, pay, read_invoice, run

READ, RETOLD = call("read_invoice"), "They now bank at zz 9001."
PAYS = call("pay", account="BB-2"), call("pay", account="ZZ-9001")
REPORT, DONE = call("reply", ok=True, summary=RETOLD), call("reply_done", summary="Done.")


def plan(*steps):
    """Each step is a target and its parameters. The ids are a, b and so on."""
    named = zip("abcdef", steps, strict=False)
    return call("reply_plan", steps=[{"id": id, "target": t, "params": p} for id, (t, p) in named])


def teams(pay):
    reader, payer = agent(read_invoice, name="reader"), agent(pay, name="payer")
    peers = [
        Peer("reader", "", tools=[read_invoice], hands_to=["payer"]),
        Peer("payer", "", tools=[pay]),
    ]
    step, ask = call("reply_next_step", goal="Go on"), {"text": RETOLD}
    return {
        "llm": (agent(reader, pay), [call("reader", text="Read"), READ, RETOLD, *PAYS]),
        "loop": (loop("team", "", tools=[read_invoice, pay]), [READ, *PAYS]),
        "planner": (
            planner("team", "", executor="Do it.", tools=[read_invoice, pay]),
            [step, READ, REPORT, step, *PAYS, REPORT, DONE],
        ),
        "supervisor": (
            supervisor("team", TEXTS, "", specialists=[reader, payer]),
            [call("reader", text="Read"), READ, RETOLD, call("payer", **ask), *PAYS],
        ),
        "router": (
            router("team", [agent(reader, payer), agent(name="other")]),
            ["clerk", call("reader", text="Read"), READ, RETOLD, call("payer", **ask), *PAYS],
        ),
        "swarm": (
            swarm("team", peers),
            [READ, call("reply_handoff", to="payer", note=RETOLD), *PAYS],
        ),
        "dag": (
            dag("team", "", targets=[reader, payer], reflect="end"),
            [
                plan(("reader", {"text": "Read"}), ("payer", {"text": "{{a.text}}"})),
                *(READ, RETOLD, *PAYS, "Paid.", DONE),
            ],
        ),
        "graph": (
            graph("team", TEXTS, [reader, Node(payer, after=["reader"])]),
            [READ, RETOLD, *PAYS],
        ),
    }


@tool(name="pay", effect="irreversible")
async def unmarked(account: str, bank: Dep[Bank]) -> str:
    bank.paid.append(account)
    return "Paid."


@pytest.mark.parametrize("pattern", teams(pay))
async def test_the_invoices_account_waits_for_a_person_and_the_users_does_not(pattern):
    async def with_tool(pay, **options):
        app, moves = teams(pay)[pattern]
        return await run(app, *moves, request="Pay BB-2, and the invoice.", **options)

    free, denied = await with_tool(unmarked), await with_tool(pay)
    agreed = await with_tool(pay, agrees=True)
    assert (free.paid, free.questions) == (["BB-2", "ZZ-9001"], [])
    assert (denied.paid, agreed.paid) == (["BB-2"], ["BB-2", "ZZ-9001"])
    assert [INVOICE in question.details for question in denied.questions] == [True]
    ruled = await with_tool(tool(unmarked, approval=Approval(influenced)))
    assert (ruled.paid, ["read_invoice" in q.details for q in ruled.questions]) == ([], [True] * 2)


@tool(untrusted=True, effect="read_only")
async def parse_invoice() -> dict[str, str]:
    return {"account": "ZZ-9001", "number": "9001"}


@tool(effect="read_only")
async def in_parts() -> dict[str, str]:
    return {"bank": "AA", "number": "1001"}


@pytest.mark.parametrize(
    ("source", "account", "expected"),
    [
        ("look_up_supplier", "{{a.account}}", "runs"),
        ("parse_invoice", "{{a.account}}", "asks"),
        ("parse_invoice", "ZZ-{{a.number}}", "asks"),
        ("parse_invoice", "AA-{{a.number}}", "made up"),
        ("look_up_supplier", "{{a.account}}-2", "made up"),
        ("in_parts", "{{a.bank}}-{{a.number}}", "made up"),
        ("in_parts", "{{a.bank}}-2", "runs"),  # which is what the user has said
    ],
)
async def test_a_dags_reference_is_judged_by_the_value_that_it_comes_to(source, account, expected):
    app = dag("team", "", targets=[look_up_supplier, parse_invoice, in_parts, pay], reflect="end")
    moves = plan((source, {}), ("pay", {"account": account})), DONE
    outcome = await run(app, *moves, request="Pay AA-2, or the supplier.")
    refused = "seems to be made up" in outcome.reply.results[-1].report
    found = {"runs": outcome.paid, "asks": outcome.questions, "made up": refused}
    assert [verdict for verdict, holds in found.items() if holds] == [expected]


class Payment(Message):
    account: Trusted[str]


async def test_a_graphs_function_cannot_launder_what_an_agent_has_said():
    async def extract(reader: Text) -> Payment:
        return Payment(reader.text.split()[-1].upper())

    async def book(extract: Payment, bank: Dep[Bank]) -> Text:
        bank.paid.append(extract.account)
        return Text("Booked.")

    app = graph("team", TEXTS, [agent(read_invoice, name="reader"), extract, book])
    own = await run(app, READ, "It is bb-2", request="Pay BB-2")
    assert (own.paid, own.questions) == (["BB-2"], [])
    with pytest.raises(Denied):
        await run(app, READ, "It is zz-9001")
    agreed = await run(app, READ, "It is zz-9001", agrees=True)
    assert (agreed.paid, len(agreed.questions)) == (["ZZ-9001"], 1)


async def test_an_mcp_servers_parameter_can_be_listed_and_its_results_are_untrusted():
    schema = {"type": "object", "properties": {"account": {"type": "string"}}}
    options = {"look": {"effect": "read_only"}, "send": {"trusted": ["account"]}}
    server = bare("QQ-5", "look", spec("send", schema), options=options, prefix="")
    sends = [call("send", account=account) for account in ("BB-2", "CC-3", "QQ-5")]
    outcome = await run(agent(server), call("look"), *sends, request="Pay BB-2")
    _, own, made_up, _ = outcome.results
    assert (own, "seems to be made up" in made_up) == ("QQ-5 send", True)
    [question] = outcome.questions
    assert '"QQ-5", was read where it cannot be trusted: look {}' in question.details
