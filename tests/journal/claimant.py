"""A claims desk in a process of its own, which can be killed at a chosen point.

Its bank is a file that gets a line for each payment, however often a claim is paid.
"""

import os
import signal
from contextlib import suppress
from itertools import count
from pathlib import Path

import anyio

from tests.journal.support import at_rest
from weir.actors import Models, Text, budget, llm, tool
from weir.actors.testing import Call, ScriptedModel
from weir.bus import Boundary, Bus, BusLimits
from weir.bus._replay import writer
from weir.bus.errors import BudgetExceeded, NotFound
from weir.journal import Journal

TEXTS, ACME = Boundary(Text, Text), {"tenant": "acme"}
MODEL_CALLS = 50


def lines(file):
    return Path(file).read_text().split() if Path(file).exists() else []


def append(file, line):
    with open(file, "a") as out:
        out.write(f"{line}\n")


class Fuse:
    """The process dies at the point with this number. Each write and payment lies between two."""

    def __init__(self, fatal):
        self._fatal, self._points = fatal, count(1)

    def reach(self):
        if next(self._points) == self._fatal:
            os.kill(os.getpid(), signal.SIGKILL)

    def around(self, write):
        async def watched(*arguments):
            self.reach()
            result = await write(*arguments)
            self.reach()
            return result

        return watched


def pay_claims(where, bank, name, claims, fatal):
    """Each claim has a session, which is resumed if the journal has heard of it."""
    journal, fuse = Journal(where), Fuse(fatal)
    store, writer.LINGER_S = journal._store, 0
    store.write, store.change_record = fuse.around(store.write), fuse.around(store.change_record)

    async def find(claim: str) -> str | None:
        return "Paid" if claim in lines(bank) else None

    @tool(once="claim", scope="tenant", reconcile=find)
    async def payout(claim: str) -> str:
        fuse.reach()
        append(bank, claim)
        fuse.reach()
        return "Paid"

    def think(prompt):
        return prompt.results[-1] if prompt.results else Call("payout", {"claim": prompt.texts[0]})

    async def main():
        desk = llm("desk", TEXTS, "Pay.", tools=[payout])
        bus = Bus(desk, limits=BusLimits(reconcile_delay=0, once_timeout=0.1))
        async with bus.with_journal(journal).provide(Models(ScriptedModel(then=think))):
            for claim in claims:
                try:
                    session = await bus.resume(f"{name}-{claim}")
                except NotFound:
                    (session := bus.session(f"{name}-{claim}", pins=ACME)).start(desk, Text(claim))
                assert (await at_rest(session)).status == "done"

    anyio.run(main)


def spend(where, provider, ready, fatal):
    """Thirty sessions, three at a time. The provider is a file with a line for each call."""
    fuse = Fuse(fatal)

    def think(prompt):
        append(provider, os.getpid())
        fuse.reach()
        return "Hello."

    async def ask(bus):
        for _ in range(10):
            with suppress(BudgetExceeded):
                await bus.ask(bus.actors[0], Text("Hi"), pins=ACME)

    async def main():
        bus = budgeted(where).provide(Models(ScriptedModel(then=think)))
        async with bus, anyio.create_task_group() as tasks:
            ready.wait(30)
            for _ in range(3):
                tasks.start_soon(ask, bus)

    anyio.run(main)


def budgeted(where):
    bus = Bus(llm("desk", TEXTS, "Be brief.")).with_journal(Journal(where))
    return bus.with_scope("tenant", budget=budget(model_calls=MODEL_CALLS))
