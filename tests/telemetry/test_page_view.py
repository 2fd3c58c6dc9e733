"""`TraceView` as a part of another page, which gives it fresh data, content and actions."""

import copy

import pytest
from playwright.async_api import expect

from tests.telemetry.test_page import (  # noqa: F401
    anyio_backend,
    browser,
    chat,
    load,
    picker,
    purchase,
    row,
)
from tests.telemetry.test_page_turns import span
from weir.telemetry._page import csp_hash, shared_script, shared_style, turns_of

pytestmark = pytest.mark.external

HOST = """
const size = "The views have a name like this one, and must keep it to themselves.";
const asked = [];
const options = {
  content: (span) => new Promise((resolve, reject) => asked.push({ span, resolve, reject })),
  actions: (span, turn) => [el("button", {}, `Fork ${span.kind} of turn ${turn.turn}`)],
};
const [view, other] = [...document.querySelectorAll("section")].map(
  (section, index) => new TraceView(section, index ? undefined : options),
);
"""


@pytest.fixture
async def page(load):  # noqa: F811
    """A view of 1,000 pixels that has every option, above one of 440 that has none."""
    style = shared_style() + "section { width: 1000px; height: 600px } #narrow { width: 440px }"
    script = shared_script() + HOST
    policy = f"default-src 'none'; style-src '{csp_hash(style)}'; script-src '{csp_hash(script)}'"
    return await load(
        '<!doctype html><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}"><style>{style}</style>'
        f'<section id="wide"></section><section id="narrow"></section><script>{script}</script>'
    )


@pytest.fixture
def turns(chat):  # noqa: F811
    return turns_of(chat)


async def give(page, turns, view="view"):
    await page.evaluate(f"turns => {view}.show(turns)", turns)


async def request_number(page, count):
    """Wait until the view has asked for content this many times."""
    await page.evaluate(
        "async count => { while (asked.length < count) await new Promise(requestAnimationFrame) }",
        count,
    )


async def test_it_is_empty_until_it_has_turns_and_leaves_nothing_behind(page, turns):
    wide = page.locator("#wide")
    await expect(wide.get_by_text("Nothing has run yet")).to_be_visible()
    await give(page, turns)
    await expect(wide.get_by_text("Nothing has run yet")).to_be_hidden()
    await give(page, [])
    await expect(wide.get_by_text("Nothing has run yet")).to_be_visible()
    assert await page.evaluate("view.selected") is None
    await page.evaluate("view.destroy()")
    await expect(wide.locator("*")).to_have_count(0)


async def test_it_follows_a_new_turn_only_from_the_last_one(page, turns):
    opened = picker(page.locator("#wide")).locator("option:checked")
    await give(page, turns[:1])
    await give(page, turns[:2])
    await expect(opened).to_contain_text("Turn 2")
    await page.evaluate("view.openTurn(1)")
    await give(page, turns)
    await expect(opened).to_contain_text("Turn 1")


async def test_fresh_data_leaves_a_person_where_they_were(page, turns):
    wide, early = page.locator("#wide"), copy.deepcopy(turns[:1])
    del early[0]["spans"][-4:]
    early[0]["spans"][0]["facts"]["weir.running"] = True
    await give(page, early)
    await wide.get_by_label("Find").fill("shop")
    await wide.get_by_text("Cost and context").click()
    await wide.get_by_text("All attributes").click()
    await wide.locator(".tv-timeline").focus()
    await wide.locator(".tv-timeline").evaluate("list => list.scrollTop = 66")
    await wide.locator("pre").evaluate("text => getSelection().selectAllChildren(text)")
    read = """() => [
      view.selected.id,
      String(getSelection()),
      document.activeElement.className,
      ...[...document.querySelectorAll("#wide :is(.tv-main, .tv-list)")].map(box => box.scrollTop),
      ...[...document.querySelectorAll("#wide details")].map((fold) => fold.open),
    ]"""
    before = await page.evaluate(read)
    assert ("Buy a mug" in before[1], 66 in before) == (True, True)

    grown = copy.deepcopy(turns[:1])
    grown[0]["spans"][0] = early[0]["spans"][0] | {"seconds": 9}
    await give(page, grown)
    await expect(row(wide, "step verify")).to_have_count(1)
    assert await page.evaluate(read) == before

    await give(page, turns[:1])
    await expect(wide.locator(".tv-detail")).not_to_contain_text("It has not ended yet")
    await expect(wide.locator(".tv-attributes")).to_have_attribute("open", "")


async def test_missing_content_is_fetched_once_for_the_span_that_is_rested_on(page, turns):
    wide, detail = page.locator("#wide"), page.locator("#wide .tv-detail")
    await give(page, turns[:1])
    await wide.locator(".tv-context").evaluate(
        """chart => ["Home", "ArrowRight", "ArrowRight"].forEach(
          (key) => chart.dispatchEvent(new KeyboardEvent("keydown", { key })))"""
    )
    await expect(detail).to_contain_text("Loading its content")
    await request_number(page, 1)
    assert await page.evaluate("asked.map(({ span }) => span.id === view.selected.id)") == [True]

    await page.evaluate("asked[0].reject(new Error('The journal is locked.'))")
    await expect(detail).to_contain_text("could not be loaded: The journal is locked.")
    await detail.get_by_role("button", name="Try again").click()
    await request_number(page, 2)
    facts = {
        "gen_ai.input.messages": '[{"role":"user","parts":[{"type":"text","content":"<i>Hi"}]}]',
        "weir.rebuilt": True,
        "weir.changed": "The instructions have changed since.",
    }
    await page.evaluate("facts => asked[1].resolve(facts)", facts)
    await give(page, turns[:1])
    await expect(detail.locator(".tv-note, pre")).to_contain_text(
        ["Warning: The instructions have changed since.", "rebuilt by replaying", "<i>Hi"]
    )
    await expect(detail.get_by_role("button").first).to_have_text("Fork model of turn 1")
    assert facts.items() <= (await page.evaluate("view.selected.facts")).items()
    assert await page.evaluate("asked.length") == 2


async def test_a_late_answer_is_not_shown_for_another_span(page, turns):
    wide = page.locator("#wide")
    await give(page, turns[:1])
    await row(wide, "execute_tool open_url").first.click()
    await request_number(page, 1)
    await row(wide, "execute_tool click").first.click()
    await page.evaluate("asked[0].resolve({ 'gen_ai.tool.call.arguments': 'the first' })")
    await expect(wide.locator(".tv-detail")).to_contain_text("Loading its content")
    await row(wide, "execute_tool open_url").first.click()
    await expect(wide.locator("pre")).to_have_text("the first")


async def test_a_narrow_view_fits_the_shop_and_has_its_details_in_a_drawer(page, traced):
    turns, narrow = turns_of(await purchase(traced)), page.locator("#narrow")
    await give(page, turns)
    await give(page, turns, "other")
    boxes = narrow.locator(".trace-view, .tv-top, .tv-main, .tv-list")
    assert not await boxes.evaluate_all("all => all.some(box => box.scrollWidth > box.clientWidth)")
    await expect(narrow.locator(".tv-details")).to_be_hidden()
    await row(narrow, "chat simulated-shopper").first.click()
    await expect(narrow.locator(".tv-detail")).to_contain_text("run with --record prompts")
    await expect(page.locator("#wide .tv-title h2")).to_have_text("user → shop: Text")
    await narrow.get_by_role("button", name="Close").press("Enter")
    await expect(narrow.locator(".tv-details")).to_be_hidden()
    await expect(narrow.locator(".tv-timeline")).to_be_focused()
    ids = await page.locator("[id]").evaluate_all("all => all.map(node => node.id)")
    assert len(ids) == len(set(ids))


async def test_it_shows_the_marks_that_the_console_adds(page):
    wide = page.locator("#wide")
    steps = (
        span("step old", "1/a/old", 0, 1, inherited=True, replayed=True),
        span("step pay", "1/a/pay", 1, 92, waited_s=90.0),
        span("chat m", "1/a/model", 92, 93, running=True),
    )
    await give(page, turns_of([span("ask a", "1/a", 0, 93, *steps, running=True)]))
    marks = ["running", "inherited", "waited 1 min 30 s", "running"]
    await expect(wide.locator(".tv-timeline .tv-mark")).to_have_text(marks)
    await expect(picker(wide)).to_contain_text("Turn 1 (running)")


async def test_a_turn_without_times_shows_order_and_no_durations(page):
    wide = page.locator("#wide")
    steps = (span(f"step {name}", f"1/a/{name}", 0, 0, untimed=True) for name in "zy")
    await give(page, turns_of([span("ask a", "1/a", 0, 0, *steps, untimed=True)]))
    await expect(wide.locator(".tv-row")).to_have_text(["ask a", "step z", "step y"])
    await expect(wide).not_to_contain_text("0 ms")
    first, second = [await wide.locator(".tv-bar").nth(n).bounding_box() for n in (1, 2)]
    assert first["x"] < second["x"]
