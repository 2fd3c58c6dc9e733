"""A commit that waits for a person under a journal, while its browser is closed or killed."""

import multiprocessing
import shutil
from contextlib import asynccontextmanager
from itertools import count
from pathlib import Path

import anyio
import pytest

from tests.journal.released.sessions import browser as released
from tests.journal.support import at_rest, kept
from weir.actors import Models, Text, tool
from weir.actors.toolkit import Commit, WebBrowser
from weir.bus import Approval, Boundary
from weir.bus.errors import Waiting

from .support import IN_CHROMIUM, Login, agent_with, call, form, go, on, player

pytestmark = IN_CHROMIUM

MOVES = [go("/"), on("Open"), form(Note="Ring", Pin="<secret:password>"), on("Pay")]


@pytest.fixture
def till(site):
    """It has a cookie, a new token for each load, and a form that a click brings up."""
    tokens, site.total = count(), 42

    def page(handler):
        handler.answers["Set-Cookie"] = "basket=seven"
        return f"""<p>Total: {site.total}</p>
            <button onclick="f.hidden = false; fetch('/opened', {{method: 'POST'}})">Open</button>
            <form id=f hidden method=post action=/order><input type=hidden name=csrf
            value=t{next(tokens)}><label>Note <input name=note></label>
            <label>Pin <input name=pin type=password></label><button>Pay</button></form>"""

    site.pages["/"] = page
    return site


@asynccontextmanager
async def process(url, folder, moves, commit=None, **options):
    commit = commit or {"control": "pay"}
    browser = WebBrowser([url], commits=[Commit(**commit, approval=Approval())], **options)
    agent, model = agent_with(browser, boundary=Boundary(Login, Text)), player(*moves)
    async with kept(folder / "j.db", agent).provide(Models(model)) as bus:
        yield bus, agent, model


async def wait_for_approval(session, agent):
    with pytest.raises(Waiting) as waiting:
        await session.ask(agent, Login("correct horse"))
    return waiting.value.questions[0]


async def approved_in_a_new_process(site, folder, meanwhile=bool, **options):
    async with process(site.url, folder, MOVES, **options) as (bus, agent, _):
        question = await wait_for_approval(bus.session("s"), agent)
    meanwhile()
    async with process(site.url, folder, MOVES, **options) as (bus, _, model):
        await (await (await bus.resume("s")).approve(question.id)).result()
        assert [turn.same for turn in await bus.replay("s")] == [True]
    return question, model.prompts[-1].results[-1]


async def test_an_approval_outlasts_the_browser_and_no_earlier_write_is_repeated(till, tmp_path):
    question, result = await approved_in_a_new_process(till, tmp_path, logins=tmp_path / "l.json")
    assert question.input["fields"]["pin"] == "<secret:password>"
    assert till.posted == ["/opened", "/order"]
    assert till.forms[1] | {"csrf": ""} == {"csrf": "", "note": "Ring", "pin": "correct horse"}
    assert "Cookie: basket=seven" in result
    journal = b"".join(file.read_bytes() for file in tmp_path.glob("j.db*"))
    assert b"horse" not in journal


async def test_what_has_changed_since_it_was_approved_is_not_sent(till, tmp_path):
    _, result = await approved_in_a_new_process(
        till, tmp_path, lambda: setattr(till, "total", 4_200), logins=tmp_path / "l.json"
    )
    assert result.startswith("Nothing was sent.")
    assert "the page now says 'Total: 4200'" in result
    assert till.posted == ["/opened"]


async def test_without_logins_it_says_that_the_cookies_were_lost(till, tmp_path):
    _, result = await approved_in_a_new_process(till, tmp_path)
    assert "its cookies were lost" in result
    assert till.posted == ["/opened"]


@pytest.mark.parametrize("another_turn", [False, True])
async def test_in_one_process_it_is_sent_even_if_the_tab_was_used_meanwhile(
    till, tmp_path, another_turn
):
    async with process(till.url, tmp_path, MOVES) as (bus, agent, model):
        question = await wait_for_approval(session := bus.session("s"), agent)
        if another_turn:
            model._then, play = player(go("/help"))._then, model._then
            await session.ask(agent, Login("correct horse"))
            model._then = play
        await (await session.approve(question.id)).result()
    assert till.posted == ["/opened", "/order"]
    assert (till.forms[1]["csrf"] == "t0") is not another_turn


def hold_a_beacon(url, folder, held):
    async def main():
        moves, commit = [go("/"), on("Pay")], {"request": "POST /order"}
        async with process(url, folder, moves, commit) as (bus, agent, _):
            await wait_for_approval(bus.session("s"), agent)
            held.set()
            await anyio.sleep(60)

    anyio.run(main)


async def test_a_kill_does_not_let_a_held_request_go(site, tmp_path):
    """Chromium sends a paused beacon when its driver goes, unless it has been turned aside."""
    site.pages["/"] = "<button onclick=\"navigator.sendBeacon('/order')\">Pay</button>"
    processes = multiprocessing.get_context("spawn")
    child = processes.Process(
        target=hold_a_beacon, args=(site.url, tmp_path, held := processes.Event())
    )
    child.start()
    try:
        assert await anyio.to_thread.run_sync(held.wait, 40)
    finally:
        child.kill()
        child.join()
    commit = {"request": "POST /order"}
    async with process(site.url, tmp_path, [go("/"), on("Pay"), call("look")], commit) as (bus, *_):
        session = await bus.resume("s")
        await anyio.sleep(2)  # in which the first browser shuts down
        assert site.posts == []
        await (await session.approve(session.questions[0].id)).result()
    assert site.posted == ["/order"]


async def test_after_a_restart_an_old_ref_fails_and_the_model_is_told_why(till, tmp_path):
    @tool(effect="read_only", approval=Approval())
    async def pause() -> str:
        return "Go on."

    for approves in (False, True):
        agent = agent_with(WebBrowser([till.url]), pause)
        model = player(go("/"), call("pause"), on("Open"), call("look"))
        async with kept(tmp_path / "j.db", agent).provide(Models(model)) as bus:
            if approves:
                session = await bus.resume("s")
                await (await session.approve(session.questions[0].id)).result()
            else:
                with pytest.raises(Waiting):
                    await bus.session("s").ask(agent, Text("go"))
    *_, stale, page = model.prompts[-1].results
    assert ("The browser has been restarted" in stale, till.posts) == (True, [])
    assert "Total: 42" in page


async def test_a_turn_of_the_first_release_goes_on(site, tmp_path):
    """In it, a click ran after a failed select in the same turn, which would now be held back."""
    site.pages["/"] = released.PAGE
    shutil.copy(Path(released.__file__).with_name("browser-0.1.0.db"), tmp_path / "j.db")
    async with released.bus_for(site.url, tmp_path / "j.db") as bus:
        session = await bus.resume("s")
        await at_rest(session)
        reply = await (await session.approve(session.questions[0].id)).result()
    assert reply.text.startswith("/after | ")
    assert site.posts == []
