"""The page, in real Chromium."""

import shutil

import anyio
import pytest
from playwright.async_api import async_playwright, expect

from tests.support import NOTES, Note, echo
from tests.trust.support import agent, call, read_invoice
from weir.actors import Models, Price, Text, tool
from weir.actors.testing import ScriptedModel
from weir.bus import Actor, Boundary, Clippable, Message
from weir.shopsite import shop_bus, simulated_model
from weir.telemetry._page import render_page

pytestmark = pytest.mark.external


@pytest.fixture
async def show(tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    troubles = []
    async with async_playwright() as playwright:
        page = await (await playwright.chromium.launch(executable_path=chromium)).new_page()
        for event in ("pageerror", "console", "dialog"):
            page.on(event, lambda trouble: troubles.append(trouble))
        page.on("request", lambda r: r.is_navigation_request() or troubles.append(r.url))

        async def show(roots, title="trace.json"):
            await anyio.Path(path := tmp_path / "page.html").write_text(render_page(roots, title))
            await page.goto(path.as_uri())
            return page

        yield show
    assert troubles == []


async def purchase(traced):
    models = Models(simulated_model(), prices={"simulated-shopper": Price(3, 15)})
    return await traced(shop_bus("supervisor"), Text("Buy a mug and a lamp"), models)


async def test_it_shows_lanes_arrows_parallel_work_context_and_cost(show, traced):
    page = await show(await purchase(traced))
    lanes = ["user", "shop", "shop.intake", "shop.supervisor", "shop.finder", "shop.buyer"]
    await expect(page.locator("#sequence .head > div")).to_have_text(lanes)
    await expect(page.locator("#summary")).to_contain_text("simulated model")
    await expect(page.locator("#costs tr").nth(1)).to_contain_text("shop.buyer")
    await expect(page.locator("#costs tr").nth(1)).to_contain_text("$0.0")

    arrow = page.get_by_role("option", name="shop.supervisor → shop.finder: Lookup").first
    await expect(arrow).to_contain_text("/ 500 B")
    await arrow.click()
    await expect(page.locator("#detail pre")).to_contain_text('"product": "mug"')

    rows = page.locator("#timeline .row", has_text="ask shop.finder")
    first, second = [await rows.nth(n).locator(".bar").bounding_box() for n in (0, 1)]
    assert first["x"] < second["x"] < first["x"] + first["width"]

    await page.locator("#context").click(position={"x": 2, "y": 50})
    await expect(page.locator("#detail h2")).to_have_text("shop.intake: chat simulated-shopper")


async def test_it_works_from_the_keyboard(show, traced):
    page = await show(await purchase(traced))
    title = page.locator("#detail h2")

    async def press(*keys):
        for key in keys:
            await page.keyboard.press(key)

    await press("Tab", "End")
    await expect(title).to_have_text("shop.buyer: chat simulated-shopper")
    await press("Tab", "Tab", "Tab", "Home", "ArrowDown")
    await expect(title).to_have_text("shop → shop.intake: Text")
    await press("Tab", "ArrowDown")
    await expect(title).to_have_text("shop.intake: chat simulated-shopper")
    await press("/", *"lm-500")
    await expect(title).to_have_text("shop.finder → shop.supervisor: Found")


async def test_what_was_read_is_marked_from_then_on(show, traced):
    async def wire() -> str:
        return "Sent."

    payer = agent(tool(wire, effect="irreversible"), name="payer")
    lead = agent(agent(read_invoice, name="reader"), payer, name="lead")
    moves = call("reader", text="Read"), call("read_invoice"), "Read.", call("payer", text="Pay")
    models = Models(ScriptedModel(*moves, call("wire"), then="done"))
    page = await show(await traced(lead, Text("go"), models))
    rows = await page.locator("#sequence .row").all_inner_texts()
    assert ["untrusted: read_invoice" in row for row in rows] == [False] * 2 + [True] * 4
    effect = page.locator("#timeline .row", has_text="execute_tool wire")
    await expect(effect).to_contain_text("no guard")
    await effect.click()
    await expect(page.locator("#detail .untrusted")).to_contain_text("from: read_invoice")


class Snippet(Message):
    text: Clippable


async def test_text_stays_text_and_a_cut_stands_out(show, traced):
    nasty = "</script><img src=x onerror=alert(1)><!--$style \u202e"
    actor = Actor("a", Boundary(Snippet, Snippet, max_reply_bytes=90), echo)
    page = await show(await traced(actor, Snippet(nasty * 2)), title=nasty)
    await expect(page.locator("#detail pre")).to_contain_text(nasty.replace("\u202e", "\\u202e"))
    await expect(page.locator("img")).to_have_count(0)
    await page.get_by_label("Only errors and cuts").check()
    await expect(page.locator("#sequence .row")).to_contain_text(["clipped"])
    await expect(page.locator("#detail")).to_contain_text("Before any cut")


async def test_a_long_run_keeps_few_rows_in_the_document_and_every_one_in_reach(show, traced):
    async def many(note, ctx):
        await ctx.gather([(worker, Note(f"item {n}.")) for n in range(5_000)])
        return Note("the end")

    worker = Actor("worker", NOTES, echo)
    page = await show(await traced(Actor("root", NOTES, many, calls=[worker]), Note()))
    await expect(page.locator("#sequence-count")).to_have_text("10,002")
    assert await page.locator(".row").count() < 150
    await page.locator("#sequence").press("End")
    await expect(page.locator("#detail pre")).to_contain_text("the end")
    await expect(page.locator("#sequence [aria-selected=true]")).to_be_attached()
    await page.locator("#search").fill("item 4321.")
    await expect(page.locator("#sequence-count")).to_have_text("2 of 10,002")
