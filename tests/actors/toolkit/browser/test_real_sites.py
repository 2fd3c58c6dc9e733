"""Whole tasks in real Chromium, on Django Oscar, Django's admin and Python's manual."""

import base64
import json
import shutil
import signal
import sys
import zlib

import pytest

from benchmarks.sites import measure, with_plain_loop, with_weir
from tests.servers import until
from tests.sites import oscar
from tests.sites.playing import Player
from tests.sites.tasks import (
    ADDRESS,
    PURCHASE,
    cheapest_in_stock,
    check_the_order,
    reach_the_address_form,
    search_the_shop,
)
from tests.support import ask
from weir.actors.testing import ScriptedModel
from weir.actors.toolkit import WebBrowser

pytestmark = [
    pytest.mark.external,
    pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH"),
    pytest.mark.timeout(300),
]


@pytest.fixture(scope="module")
def shop():
    """Only one of the tests that share it places an order."""
    with oscar() as shop:
        yield shop


async def play(script, shop):
    model = ScriptedModel(then=Player(script), record=False)
    await ask(PURCHASE.agent(WebBrowser([shop.url])), PURCHASE.request(shop), model)


async def test_three_tasks_are_done_for_a_small_part_of_a_plain_loops_context_and_bill():
    weir, plain = [(await measure(side))["All three"] for side in (with_weir, with_plain_loop)]
    characters, bill = weir.chars / plain.chars, weir.dollars / plain.dollars
    assert bill <= 0.16
    assert characters <= 0.08


def test_two_tries_give_one_order_through_an_approval_and_two_kills(shop, processes, tmp_path):
    def start(*options):
        command = [sys.executable, "-m", "tests.sites.buyer", shop.url, shop.folder, *options]
        # A killed process leaves its temporary files behind, and these go with the shop.
        return processes.start(*command, TMPDIR=str(shop.folder))

    def kill(buyer, when):
        until(lambda: when() or buyer.poll() is not None, seconds=90)
        buyer.kill()
        assert buyer.wait() == -signal.SIGKILL, buyer.log.read_text()

    def reported(name):
        lines = (tmp_path / "events").read_text().split("\n")[:-1]
        return [event[name] for event in map(json.loads, lines) if name in event]

    (tmp_path / "events").touch()
    kill(start(), when=lambda: reported("waiting"))
    assert shop.query("SELECT * FROM order_order") == []

    with shop.holding_orders() as is_held:
        kill(start("--approve"), when=is_held)
    [question] = reported("approved")
    assert reported("waiting") == [[question]]
    title, price = cheapest_in_stock(shop)
    for words in (title, f"Order total | £{price:.2f}", ADDRESS["First line of address"]):
        assert words in question["input"]["page"]
    assert question["input"]["fields"] == {
        "csrfmiddlewaretoken": "(a token)",
        "action": "place_order",
    }

    buyer = start()
    assert buyer.wait(90) == 0, buyer.log.read_text()
    assert reported("reconciling") == [["doubt"]]
    [shown] = reported("shown")
    [(number,)] = shop.query("SELECT number FROM order_order")
    assert any(
        f"Committed: The shop has order {number}." in file.read_text()
        for file in tmp_path.glob("seen-*")
    )
    [stub] = (result for result in shown if "\nDone: " in result)
    assert "Place order" in stub
    assert shown[-1].startswith("Order preview")
    assert "\nNot run: this was done before" in shown[-1]
    check_the_order(shop, shown[-1])


def saved_countries(shop, street):
    """Until there is an order, Oscar keeps its address in the session, which Django compresses."""
    rows = shop.query("SELECT session_data FROM django_session")
    packed = (signed.partition(":")[0] for (signed,) in rows)
    sessions = (
        json.loads(zlib.decompress(base64.urlsafe_b64decode(p[1:] + "==")))
        for p in packed
        if p[0] == "."
    )
    shipping = (session.get("checkout_data", {}).get("shipping", {}) for session in sessions)
    addresses = (each.get("new_address_fields", {}) for each in shipping)
    return [address["country_id"] for address in addresses if address.get("line1") == street]


async def test_continue_after_a_wrong_country_in_the_same_turn_saves_no_address(shop):
    street, seen = "3 Mill Lane", []

    def script():
        form = yield from reach_the_address_form(shop.url)
        for country in ("Great Britain", "United Kingdom"):
            address = ADDRESS | {"First line of address": street, "Country": country}
            page = yield [form.fill_form(address), form.click("Continue")]
            seen.append((*page.results[-2:], saved_countries(shop, street)))
        return "Done."

    await play(script(), shop)
    [(filled, continued, after_the_wrong_one), (*_, after_the_right_one)] = seen
    assert "Great Britain" in filled
    assert continued.startswith("Not run")
    assert (after_the_wrong_one, after_the_right_one) == ([], ["GB"])


async def test_ten_sorts_in_a_row_each_return_the_sorted_page(shop):
    shown = []

    def script():
        page = yield from search_the_shop(shop.url)
        for order in ("Price low to high", "Price high to low") * 5:
            page = yield page.select("Sort by", order)
            shown.append([product.price for product in page.products()])
        return "Done."

    await play(script(), shop)
    rows = shop.query(
        "SELECT price FROM partner_stockrecord JOIN catalogue_product p ON p.id = product_id"
        " WHERE title LIKE '%wireless headphones' ORDER BY price"
    )
    prices = [price for (price,) in rows]
    assert shown == [prices[:20], prices[::-1][:20]] * 5
