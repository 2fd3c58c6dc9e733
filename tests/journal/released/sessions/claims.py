"""Sessions with what format 2 added: scopes, trust, attachments, forks and a caller's history.

A released journal is resumed with this app as it is, so add an app instead of changing it.
"""

from contextlib import suppress

from weir.actors import Models, Text, budget, llm, tool
from weir.actors.testing import Call
from weir.actors.toolkit import Memory
from weir.bus import Boundary, Bus, File, Trusted
from weir.bus.errors import Waiting
from weir.journal import Journal
from weir.service import Caller, Service

from .world import KEY, World

TENANT = {"tenant": "acme"}
CUSTOMER = Caller("customer", pins=TENANT, access="talk")
PHOTO = File(b"\x89PNG\r\n\x1a\na dented door", "door.png")


async def decide(prompt):
    match prompt.texts[0].split(), prompt.results:
        case ["Pay", invoice, "to", account], []:
            return Call("pay", {"invoice": invoice, "account": account})
        case ["Pay", invoice], []:
            return Call("read_invoice", {"invoice": invoice})
        case ["Pay", invoice], [text]:
            return Call("pay", {"invoice": invoice, "account": text.split()[-1]})
        case ["Remember", topic, text], []:
            return Call("remember", {"topic": topic, "text": text})
    return "Done."


def build(world, where):
    @tool(untrusted=True, effect="read_only")
    async def read_invoice(invoice: str) -> str:
        """Read an invoice."""
        return world.did(f"Invoice {invoice} is payable to ZZ-9001")

    @tool(once="invoice", scope="tenant")
    async def pay(invoice: str, account: Trusted[str]) -> str:
        """Pay an invoice."""
        return world.did(f"paid {invoice} to {account}")

    tools = [read_invoice, pay, *Memory("tenant").tools]
    desk = llm("desk", Boundary(Text, Text), "Pay invoices.", tools=tools)
    bus = Bus(desk).with_scope("tenant", budget=budget(model_calls=1_000))
    return bus.provide(Models(world.model("desk", decide))).with_journal(Journal(where, key=KEY))


async def store(where):
    async with build(World(), where) as bus:
        [desk] = bus.actors
        await bus.scope("tenant", "acme").set_budget({"model_calls": 500})
        async with bus.session("paid", pins=TENANT) as session:
            await session.ask(desk, Text("Pay 1 to AC-100"))
            await session.ask(desk, Text("Remember contact email"))
        async with bus.session("held", pins=TENANT) as session:
            with suppress(Waiting):
                await session.ask(desk, Text("Pay 7"), attachments=[PHOTO])
        async with await bus.fork("paid", request=Text("Pay 2 to AC-100")) as fork:
            with suppress(Waiting):
                await fork.turns[-1].result()
    async with Service(build(World(), where)) as service:
        started = await service.start(Text("Hello"), caller=CUSTOMER, attachments=[PHOTO])
        assert (await service.state(started.session, caller=CUSTOMER, wait=30)).status == "done"
