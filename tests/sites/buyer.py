"""The purchase in a process of its own, which begins its session or resumes it.

It keeps its journal and its cookies in the working directory, and adds what it learns to `events`.
"""

import json
import sys
from contextlib import suppress
from pathlib import Path

import anyio
import msgspec

from tests.sites import Shop
from tests.sites.playing import Page, Player
from tests.sites.tasks import PURCHASE, buy
from weir.actors import Models
from weir.actors.testing import ScriptedModel
from weir.actors.toolkit import Commit, WebBrowser
from weir.bus import Approval, Bus
from weir.bus.errors import NotFound, Waiting
from weir.journal import Journal

SESSION = "purchase"


def buy_twice(start):
    yield from buy(start)
    return (yield from buy(start))


def as_first_seen(results):
    """A prompt keeps only stubs of earlier pages, and a new process must catch up on them whole."""
    kept = Path(f"seen-{len(results)}.json")
    if not kept.exists():
        kept.write_text(json.dumps(results))
    return Page(json.loads(kept.read_text()))


def report(**event):
    with open("events", "a", encoding="utf-8") as events:
        print(json.dumps(msgspec.to_builtins(event)), file=events)


async def main(shop, approves):
    async def find_the_order() -> str | None:
        report(reconciling=[question.kind for question in bus.find(SESSION).questions])
        numbers = shop.query("SELECT number FROM order_order")
        return f"The shop has order {numbers[0][0]}." if numbers else None

    order = Commit(
        control="place order",
        request="POST /checkout/preview/",
        approval=Approval(),
        once="action",
        reconcile=find_the_order,
    )
    agent = PURCHASE.agent(WebBrowser([shop.url], commits=[order], logins="logins.json"))
    model = ScriptedModel(then=Player(buy_twice(PURCHASE.start(shop)), as_first_seen))
    async with Bus(agent).with_journal(Journal("journal.db")).provide(Models(model)) as bus:
        try:
            session = await bus.resume(SESSION)
        except NotFound:
            (session := bus.session(SESSION)).start(agent, PURCHASE.request(shop))
        if approves:
            [question] = session.questions
            report(approved=question)
            await session.approve(question.id, by="the buyer")
        with suppress(Waiting):
            await session.turns[-1].result()
            report(shown=model.prompts[-1].results)
            return
        report(waiting=session.questions)
        await anyio.sleep(60)  # The test kills it here, with its browser open.


if __name__ == "__main__":
    url, folder, *options = sys.argv[1:]
    anyio.run(main, Shop(url, Path(folder)), "--approve" in options)
