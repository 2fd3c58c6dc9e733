"""The page, in real Chromium."""

import shutil
from contextlib import suppress
from pathlib import Path

import anyio
import pytest
from playwright.async_api import async_playwright, expect

from tests.support import NOTES, Note, echo
from tests.telemetry.test_page_turns import an_hour_later, refund_in_parts
from tests.trust.support import agent, call, read_invoice
from weir.actors import Models, Price, Text, llm, tool
from weir.actors.testing import ScriptedModel
from weir.bus import Actor, Boundary, Bus, Clippable, Message
from weir.bus.errors import WeirError
from weir.shopsite import shop_bus, simulated_model
from weir.telemetry import Telemetry, cost_by_role, read_traces
from weir.telemetry._page import render_page
from weir.telemetry._span import all_spans

pytestmark = pytest.mark.external


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
async def browser(anyio_backend):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
async def load(browser, tmp_path):
    """Open some HTML. An error, a breach of its policy or a request of its own fails the test."""
    troubles = []
    clipboard = ["clipboard-read", "clipboard-write"]
    async with await browser.new_context(permissions=clipboard) as context:
        page = await context.new_page()
        for event in ("pageerror", "console", "dialog"):
            page.on(event, lambda trouble: troubles.append(trouble))
        page.on("request", lambda r: r.is_navigation_request() or troubles.append(r.url))

        async def load(html):
            await anyio.Path(path := tmp_path / "page.html").write_text(html, "utf-8")
            await page.goto(path.as_uri())
            return page

        yield load
    assert troubles == []


@pytest.fixture
def show(load):
    return lambda roots, title="trace.json": load(render_page(roots, title))


@pytest.fixture(scope="module")
async def chat(anyio_backend, tmp_path_factory):
    """Three turns of the shop: one buys a mug, one gives up, and one cannot call its model."""
    file, bus = tmp_path_factory.mktemp("chat") / "trace.json", shop_bus("planner")
    bus.provide(Models(simulated_model(), prices={"simulated-shopper": Price(3, 15)}))
    with Telemetry(file=file) as telemetry:
        async with bus.observe(telemetry.tracer_provider):
            session = bus.session(budget={"model_calls": 18})
            for text in ("Buy a mug", "Buy a unicorn", "Buy a lamp"):
                with suppress(WeirError):
                    await session.ask(bus.actors[0], Text(text))
    return read_traces(file)


def row(page, text):
    return page.locator(".tv-timeline .tv-row", has_text=text)


def picker(page):
    return page.get_by_role("combobox", name="Turn")


async def purchase(traced, text="Buy a mug and a lamp"):
    models = Models(simulated_model(), prices={"simulated-shopper": Price(3, 15)})
    return await traced(shop_bus("supervisor"), Text(text), models)


async def test_it_shows_lanes_arrows_parallel_work_context_and_cost(show, traced):
    page = await show(await purchase(traced))
    lanes = ["user", "shop", "shop.intake", "shop.supervisor", "shop.finder", "shop.buyer"]
    await expect(page.locator(".tv-lane")).to_have_text(lanes)
    await expect(page.locator(".tv-summary")).to_contain_text("simulated model")
    await expect(page.locator(".tv-costs tr").nth(1)).to_contain_text("shop.buyer")
    await expect(page.locator(".tv-costs tr").nth(1)).to_contain_text("$0.0")

    arrow = page.get_by_role("option", name="shop.supervisor → shop.finder: Lookup").first
    await expect(arrow).to_contain_text("/ 500 B")
    await arrow.click()
    await expect(page.locator(".tv-detail pre")).to_contain_text('"product": "mug"')

    rows = page.locator(".tv-timeline .tv-row", has_text="ask shop.finder")
    first, second = [await rows.nth(n).locator(".tv-bar").bounding_box() for n in (0, 1)]
    assert first["x"] < second["x"] < first["x"] + first["width"]

    await page.locator(".tv-context").click(position={"x": 2, "y": 50})
    await expect(page.locator(".tv-title h2")).to_have_text("shop.intake: chat simulated-shopper")


async def test_it_works_from_the_keyboard(show, traced):
    page = await show(await purchase(traced))
    title = page.locator(".tv-title h2")

    async def press(*keys):
        for key in keys:
            await page.keyboard.press(key)

    await press(*["Tab"] * 5, "End")
    await expect(title).to_have_text("shop.buyer: chat simulated-shopper")
    await press("Tab", "Tab", "Home", "ArrowDown")
    await expect(title).to_have_text("shop → shop.intake: Text")
    await press("Tab", "Tab", "ArrowDown")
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
    rows = await page.locator(".tv-sequence .tv-row").all_inner_texts()
    assert ["untrusted: read_invoice" in row for row in rows] == [False] * 2 + [True] * 4
    effect = page.locator(".tv-timeline .tv-row", has_text="execute_tool wire")
    await expect(effect).to_contain_text("no guard")
    await effect.click()
    await expect(page.locator(".tv-note")).to_contain_text(["no guard", "from: read_invoice"])


class Snippet(Message):
    text: Clippable


async def test_text_stays_text_and_a_cut_stands_out(show, traced):
    nasty = "</script><img src=x onerror=alert(1)><!--$style \u202e"
    actor = Actor("a", Boundary(Snippet, Snippet, max_reply_bytes=90), echo)
    page = await show(await traced(actor, Snippet(nasty * 2)), title=nasty)
    await expect(page.locator(".tv-detail pre")).to_contain_text(nasty.replace("\u202e", "\\u202e"))
    await expect(page.locator("img")).to_have_count(0)
    await page.get_by_label("Only errors and cuts").check()
    await expect(page.locator(".tv-sequence .tv-row")).to_contain_text(["clipped"])
    await expect(page.locator(".tv-detail")).to_contain_text("Before any cut")


async def test_a_long_run_keeps_few_rows_in_the_document_and_every_one_in_reach(show, traced):
    async def many(note, ctx):
        await ctx.gather([(worker, Note(f"item {n}.")) for n in range(5_000)])
        return Note("the end")

    worker = Actor("worker", NOTES, echo)
    page = await show(await traced(Actor("root", NOTES, many, calls=[worker]), Note()))
    await expect(page.locator(".tv-sequence-count")).to_have_text("10,002")
    assert await page.locator(".tv-row").count() < 150
    await page.locator(".tv-sequence").press("End")
    await expect(page.locator(".tv-detail pre")).to_contain_text("the end")
    await expect(page.locator(".tv-sequence [aria-selected=true]")).to_be_attached()
    await page.locator(".tv-search").fill("item 4321.")
    await expect(page.locator(".tv-sequence-count")).to_have_text("2 of 10,002")


async def test_an_effect_that_waited_is_drawn_once_with_its_marks(show, tmp_path):
    files = await refund_in_parts(tmp_path)
    page = await show(an_hour_later(read_traces(*files)))
    effect = row(page, "execute_tool refund")
    await expect(effect.locator(".tv-mark")).to_have_text(["waited 1 h 0 min", "answered by ada"])
    await expect(page.locator(".tv-sequence-count")).to_have_text("2")
    await expect(page.locator(".tv-summary")).to_contain_text("1 h 0 min of waiting")
    whole = await row(page, "ask clerk").locator(".tv-bar").bounding_box()
    assert (await effect.locator(".tv-fold").bounding_box())["width"] < whole["width"] / 10
    await row(page, "execute_tool look").click()
    await expect(page.locator(".tv-detail")).to_contain_text("1 time from the journal")

    await show(read_traces(files[0]))
    await expect(effect).to_contain_text("waiting for a person")
    await expect(picker(page)).to_contain_text("Turn 1 (waiting for a person)")

    await show(read_traces(files[1]))
    await expect(row(page, "replayed")).to_have_count(3)
    await expect(effect.locator(".tv-mark")).to_have_text(["answered by ada"])


async def test_a_repeat_says_that_it_has_the_result_of_an_earlier_call(show, traced):
    async def wire(invoice: str) -> str:
        return "Sent."

    payer = agent(tool(wire, effect="irreversible", once="invoice"))
    models = Models(ScriptedModel(*[call("wire", invoice="7")] * 2, "Done."))
    page = await show(await traced(payer, Text("go"), models))
    await expect(row(page, "execute_tool wire")).to_have_count(2)
    await row(page, "result of an earlier call").click()
    await expect(page.locator(".tv-note")).to_contain_text("This did not run")


async def test_the_first_turn_of_a_chat_tells_of_later_failures(show, chat):
    page = await show(chat)
    await expect(picker(page).locator("option")).to_have_text(
        ["Turn 1: Buy a mug", "Turn 2 (gave up): Buy a unicorn", "Turn 3 (failed): Buy a lamp"]
    )
    await expect(page.locator(".tv-summary")).to_contain_text("2 failed or gave up")
    await expect(page.locator(".tv-summary")).not_to_contain_text("no errors or cuts")


async def test_failed_replies_look_failed_and_pass_the_filter(show, chat):
    page = await show(chat)
    await page.get_by_label("Only errors and cuts").check()
    for index, words in ((1, ["failed", "gave up", "gave up"]), (2, ["failed", "failed"])):
        await picker(page).select_option(index=index)
        await expect(page.locator(".tv-sequence .tv-verdict")).to_have_text(words)
        await expect(page.locator(".tv-arrow.tv-reply.tv-refused")).to_have_count(len(words))


async def test_at_1024_pixels_every_lane_and_every_failure_is_on_screen(show, traced, chat):
    async def expect_whole(locator):
        assert await locator.count()
        for each in await locator.all():
            await expect(each).to_be_in_viewport(ratio=0.99)

    page = await show(await purchase(traced))
    await page.set_viewport_size({"width": 1024, "height": 1400})
    await expect_whole(page.locator(".tv-lane span"))
    await show(await purchase(traced, "Buy a unicorn"))
    await expect(page.locator(".tv-summary")).to_contain_text("errors and cuts: 3")
    await expect_whole(page.locator(".tv-list .tv-verdict"))
    await show(chat)
    await picker(page).select_option(index=2)
    await expect_whole(page.locator(".tv-list .tv-verdict"))


async def test_a_turn_without_a_match_shows_nothing_of_the_turn_before(show, chat):
    page = await show(chat)
    await page.get_by_label("Find").fill("mug")
    await expect(page.locator(".tv-detail")).to_contain_text("Buy a mug")
    await picker(page).select_option(index=1)
    await expect(page.locator(".tv-title h2")).to_have_text("Nothing is selected")
    await expect(page.locator(".tv-detail")).not_to_contain_text("mug")


async def test_back_and_forward_keep_the_picker_and_the_content_in_step(show, chat):
    async def expect_open(request):
        await expect(picker(page).locator("option:checked")).to_contain_text(request)
        await expect(page.locator(".tv-detail")).to_contain_text(request)

    page = await show(chat)
    await picker(page).select_option(index=1)
    await picker(page).select_option(index=2)
    await page.goto("about:blank")
    for request in ("Buy a lamp", "Buy a unicorn", "Buy a mug"):
        await page.go_back()
        await expect_open(request)
    await page.go_forward()
    await expect_open("Buy a unicorn")
    await page.reload()
    await expect_open("Buy a unicorn")


async def test_search_finds_and_highlights_text_copied_from_another_turn(show, chat):
    page = await show(chat)
    await picker(page).select_option(index=1)
    copied = await page.locator(".tv-detail pre").inner_text()
    assert '",\n  "text": "Buy a unicorn"' in copied
    await picker(page).select_option(index=0)
    await page.get_by_label("Find").fill(copied)
    await expect(page.locator(".tv-found button")).to_have_text(["Turn 2 (1)"])
    await page.keyboard.press("Enter")
    await expect(page.locator(".tv-detail mark")).to_have_text(copied)

    await page.get_by_label("Find").fill("GAVE UP")
    await expect(page.locator(".tv-sequence mark")).to_have_text(["gave up"] * 2)
    await page.get_by_label("Find").fill("lamp")
    await page.locator(".tv-found").get_by_role("button", name="Turn 3").click()
    await expect(page.locator(".tv-detail mark")).to_have_text("lamp")


async def test_cost_is_given_for_the_turn_and_for_all_turns(show, chat):
    page = await show(chat)
    for scope, roots in (("All turns", chat), ("This turn", chat[:1])):
        await page.get_by_role("button", name=scope).click()
        rows = [f"{cost.actor}{cost.model}{cost.calls}" for cost in cost_by_role(roots)]
        await expect(page.locator(".tv-costs tr:has(td)")).to_contain_text(rows)
        dollars = sum(cost.dollars for cost in cost_by_role(roots))
        await expect(page.locator(".tv-summary p", has_text=f"${dollars:.4f}")).to_have_count(1)


async def test_a_role_keeps_its_colour_in_a_turn_that_calls_others_first(show, tmp_path):
    async def route(note, ctx):
        for name in note.text:
            await ctx.ask(workers[name], note)
        return note

    workers = {name: Actor(name, NOTES, echo) for name in "ab"}
    root = Actor("root", NOTES, route, calls=list(workers.values()))
    with Telemetry(file=tmp_path / "t.json") as telemetry:
        async with Bus(root).observe(telemetry.tracer_provider) as bus, bus.session() as session:
            for order in ("ab", "ba"):
                await session.ask(root, Note(order))
    page = await show(read_traces(tmp_path / "t.json"))
    read = "lanes => Object.fromEntries(lanes.map(lane => [lane.title, lane.style.borderColor]))"
    colours = await page.locator(".tv-lane").evaluate_all(read)
    await picker(page).select_option(index=1)
    await expect(page.locator(".tv-lane")).to_have_text(["user", "root", "b", "a"])
    assert await page.locator(".tv-lane").evaluate_all(read) == colours
    assert len(set(colours.values())) == 4


async def asked_about_an_order(traced):
    @tool(effect="read_only")
    async def look(order: int) -> str:
        """Look an order up."""
        return 'It is a "mug".\n' + "And more. " * 100

    clerk = llm("clerk", Boundary(Text, Text), "Be brief.\nBe kind.", tools=[look])
    model = ScriptedModel(call("look", order=2**60 + 1), call("look", order=2), "A mug.")
    return await traced(clerk, Text("What is it?"), Models(model), record="prompts")


async def test_a_prompt_is_a_conversation_that_can_be_folded_and_copied(show, traced):
    page = await show(await asked_about_an_order(traced))
    await page.locator(".tv-context").press("End")
    titles = ["Instructions", "Tools (1)", "User", *["Assistant", "Result of look"] * 2]
    await expect(page.locator("[data-key^=prompt] summary")).to_contain_text(titles)
    described = page.locator("pre", has_text="Look an order up.")
    await expect(described).to_be_hidden()
    await page.get_by_role("button", name="Unfold all").click()
    await expect(described).to_be_visible()

    await page.get_by_role("button", name="Copy: Instructions").click()
    await expect(page.get_by_text("Copied")).to_be_visible()
    assert (await page.evaluate("navigator.clipboard.readText()")).startswith("Be brief.\nBe kind.")
    await page.get_by_role("button", name="Copy the whole prompt").click()
    await expect(page.get_by_label("Copy the whole prompt")).to_have_text("Copied")
    whole = await page.evaluate("navigator.clipboard.readText()")
    assert f'"order": {2**60 + 1}' in whole
    assert '## Result of look\nIt is a "mug".\nAnd more.' in whole

    await page.get_by_role("button", name="Expand").click()
    assert (await page.locator(".tv-detail").bounding_box())["width"] > 700
    await page.get_by_role("button", name="Fold all", exact=True).click()
    await page.get_by_label("Find").fill('a "mug". and')
    await expect(page.locator("[data-key^=prompt] mark").first).to_be_in_viewport()


async def test_an_older_prompt_names_its_tools_and_one_that_was_cut_is_still_shown(show, traced):
    roots = await asked_about_an_order(traced)
    for span in all_spans(roots):
        if span.attributes.pop("gen_ai.tool.definitions", None):
            span.attributes["gen_ai.input.messages"] = span.text("gen_ai.input.messages")[:30]
    page = await show(roots)
    await page.locator(".tv-context").press("End")
    await expect(page.locator("[data-key^=prompt] pre")).to_contain_text(
        ["Be brief.", "look", '[{"role":"user"']
    )


async def test_a_released_file_opens(show):
    page = await show(read_traces(Path(__file__).parent / "released" / "0.1.json"))
    await page.locator(".tv-context").press("Home")
    await expect(page.locator(".tv-detail")).to_contain_text("Input tokens")
