"""Characters and modelled dollars on real sites, against a plain loop that keeps every snapshot.

Every side does the same three tasks in Chromium, and each is checked in the site's own data. The
model is a script on a server on loopback, which is called through the real Anthropic SDK.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import anyio

from tests.actors.wire.metered import Meter, metered
from tests.sites import manual, oscar
from tests.sites.plain import Snapshot, plain_agent
from tests.sites.playing import Player
from tests.sites.tasks import EDIT, PURCHASE, RESEARCH, Task
from tests.support import ask
from weir.actors.toolkit import Commit, WebBrowser
from weir.actors.toolkit._browser.gestures import Gesture
from weir.actors.toolkit._browser.tools import Show, _news, _page
from weir.bus import Context
from weir.shopsite._bill import MODEL

Side = Callable[[Task, Any], Awaitable[Meter]]
"""Does a task on a site."""


class Figures(NamedTuple):
    calls: int
    chars: int
    dollars: float


class AppendingBrowser(WebBrowser):
    """Keeps every page that it has shown."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._tools = [replace(each, supersedes=None) for each in self._tools]


class ReplacingBrowser(WebBrowser):
    """Shows the whole view after each action, in place of the one before."""

    async def _run(self, ctx: Context, gestures: Sequence[Gesture], show: Show, find: str) -> str:
        return await super()._run(ctx, gestures, _page if show is _news else show, find)


async def with_weir(task: Task, site: Any, kind: type[WebBrowser] = WebBrowser) -> Meter:
    commits = [Commit(control="place order", request="POST /checkout/preview/")]
    browser = kind([site.url], commits=commits, secrets={"password": [site.url]})
    async with metered(Player(task.script(task.start(site)))) as (model, meter):
        answer = await ask(task.agent(browser), task.request(site), model)
    task.check(site, answer.text)
    assert not (task.password and task.password in str(meter.server.requests))
    return meter


async def with_plain_loop(task: Task, site: Any, shows_filled_forms: bool = True) -> Meter:
    text = task.text(site) + f" The password is {task.password}." * bool(task.password)
    async with (
        metered(Player(task.script(task.start(site)), Snapshot)) as (model, meter),
        plain_agent(model, shows_filled_forms=shows_filled_forms) as agent,
    ):
        answer = await agent.invoke_async(text)
    task.check(site, str(answer).strip())
    return meter


async def measure(side: Side) -> dict[str, Figures]:
    """Each task begins with a cold cache."""
    with oscar() as shop, manual() as pages:
        meters = {
            "Buy from Oscar": await side(PURCHASE, shop),
            "Edit a user": await side(EDIT, shop),
            "Read the manual": await side(RESEARCH, pages),
        }
    for meter in meters.values():
        assert meter.server.rejections == []
        assert meter.bill.read_tokens, "Caching is on for every side."
    rows = {name: Figures(m.bill.calls, m.chars, m.bill.dollars) for name, m in meters.items()}
    return rows | {"All three": Figures(*map(sum, zip(*rows.values(), strict=True)))}


SIDES: dict[str, Side] = {
    "Plain loop": with_plain_loop,
    "Weir": with_weir,
    "Weir, only appending": partial(with_weir, kind=AppendingBrowser),
    "Weir, only replacing": partial(with_weir, kind=ReplacingBrowser),
    "Plain loop, one snapshot a turn": partial(with_plain_loop, shows_filled_forms=False),
}


async def main() -> None:
    print(f"The model is simulated, and the bill is modelled at the prices of {MODEL}.")
    measured = {label: await measure(side) for label, side in SIDES.items()}
    print("| task | side | calls | characters | ratio | modelled $ | ratio |")
    for task, plain in measured["Plain loop"].items():
        for label, rows in measured.items():
            calls, chars, dollars = rows[task]
            sent = f"{chars:,} | {chars / plain.chars:.3f}"
            cost = f"{dollars:.4f} | {dollars / plain.dollars:.3f}"
            print(f"| {task} | {label} | {calls} | {sent} | {cost} |")


if __name__ == "__main__":
    anyio.run(main)
