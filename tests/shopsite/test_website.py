"""The shop as a website, in real Chromium."""

import re
import shutil
import signal
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import httpx
import pytest

from weir.actors import Models, Text
from weir.bus.errors import Waiting
from weir.shopsite import Shop, shop_bus, simulated_model
from weir.shopsite._catalog import CATALOG
from weir.shopsite._website import Website

pytestmark = [
    pytest.mark.external,
    pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH"),
]

WEIR = "from weir.cli import main; main()"
KILLED = """
import os, signal
from weir.shopsite import Shop

def die(*arguments, place_order=Shop.place_order):
    if {ordered}:
        place_order(*arguments)
    os.kill(os.getpid(), signal.SIGKILL)

Shop.place_order = die
"""


def run_elsewhere(*arguments, before=""):
    """`weir run` in a process of its own. The test's process then carries its session on."""
    line = [sys.executable, "-c", before + WEIR, "run", "--browser", *arguments]
    result = subprocess.run(
        line, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120
    )
    return result, re.search(r"Session: (\w+)", result.stderr)[1]


@pytest.fixture
def kept(weir, monkeypatch):
    monkeypatch.setenv("WEIR_JOURNAL", "j.db")
    return weir


async def test_the_shop_sells_to_sessions_at_once_and_keeps_to_a_pin():
    plans = simulated_model(record=True)
    bus = shop_bus(browser=True).provide(Models(simulated_model(), roles={"planner": plans}))
    async with bus:
        sessions = bus.session(), bus.session(), bus.session(pins={"max_price": 20})
        tasks = "Buy headphones under $50", "Buy 2 mugs", "Buy a kettle"
        turns = [
            s.start(bus.actors[0], Text(task)) for s, task in zip(sessions, tasks, strict=True)
        ]
        replies = [await turn.result() for turn in turns]
        orders = [[order.skus for order in session.dep(Shop).orders] for session in sessions]
    assert [reply.status for reply in replies] == ["done", "done", "gave_up"]
    assert "over the user's limit" in replies[2].summary
    assert orders == [[["hp-100"]], [["mg-620"] * 2], []]
    assert not any("[ref=" in prompt for prompt in plans.prompts)


async def test_the_simulated_shopper_opens_a_fold_to_list_long_orders():
    model = simulated_model(record=True)
    async with shop_bus("loop", browser=True).provide(Models(model)) as bus:
        session, app = bus.session(), bus.actors[0]
        assert "no orders" in (await session.ask(app, Text("List my orders"))).text
        for _ in range(12):
            session.dep(Shop).place_order(dict.fromkeys(CATALOG, 1), None, "")
        before = len(model.prompts)
        listed = await session.ask(app, Text("List my orders"))
        assert listed.text.endswith(f"Order 1012: {session.dep(Shop).orders[-1]}.")
    assert "order-1012" not in model.prompts[before + 1]


async def test_an_order_that_waits_counts_for_its_own_turn_after_another_has_had_the_tab():
    async with shop_bus(browser=True).provide(Models(simulated_model())) as bus:
        session, app = bus.session(pins={"approve_over": 10}), bus.actors[0]
        with pytest.raises(Waiting):
            await session.ask(app, Text("Buy a mug"))
        await session.ask(app, Text("List my orders"))
        turn = await session.approve(session.questions[0].id)
        assert ((await turn.result()).status, len(session.dep(Shop).orders)) == ("done", 1)


def test_an_order_waits_and_another_process_approves_it_once_the_port_is_free(kept):
    waiting, session = run_elsewhere("Buy a mug", "--pin", "approve_over=10")
    assert waiting.returncode == 3
    for line in ("  > Total: $11.00", '  mg-620: "1"', "Order 1 × mg-620, total $11.00"):
        assert f"\n  │ {line}\n" in waiting.stdout
    port = urlsplit(re.search(r'url: "(.*)"', waiting.stdout)[1]).port
    with socket.create_server(("127.0.0.1", port)):
        refused = kept("approve", session)
    assert (refused.status, f"its port, {port}" in refused.err) == (2, True)
    approved = kept("approve", session, "--json")
    assert (approved.status, approved.json["orders"]) == (0, [["mg-620"]])


def test_a_fork_browses_freely_and_waits_only_for_its_order(kept):
    _, session = run_elsewhere()
    fork = kept("fork", session, "Buy a mug", "--json").json
    [question] = fork["questions"]
    assert (fork["orders"], "Total: $11.00" in question["input"]["page"]) == ([], True)
    assert "Its parent made" in question["details"]
    assert kept("approve", fork["session"], "--json").json["orders"] == [["mg-620"]]


def test_a_denied_order_is_not_placed(kept):
    _, session = run_elsewhere("--pattern", "loop", "--pin", "approve_over=10")
    denied = kept("deny", session, "--note", "Too dear.", "--json")
    assert (denied.status, denied.json["orders"], "Too dear." in denied.out) == (1, [], True)


@pytest.mark.parametrize(("pattern", "ordered"), [("planner", True), ("loop", False)])
def test_a_kill_in_mid_commit_ends_in_one_order(kept, pattern, ordered):
    killed, session = run_elsewhere("--pattern", pattern, before=KILLED.format(ordered=ordered))
    assert killed.returncode == -signal.SIGKILL
    resumed = kept("resume", session, "--json")
    assert (resumed.status, resumed.json["orders"]) == (0, [["hp-100"]])


def test_the_site_orders_only_what_the_form_says(request):
    site = Website(shop := Shop())
    request.addfinalizer(site.close)
    shop.add("mg-620", 2)
    form = {"button": "place-order", "reference": "R1", "mg-620": "1"}
    answer = httpx.post(f"{site.url}/checkout", data=form, trust_env=False)
    assert (answer.status_code, "cart has changed" in answer.text, shop.orders) == (409, True, [])
