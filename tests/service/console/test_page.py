"""The console's page, in real Chromium against a real `weir console`."""

import json
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.service.conftest import DESK, payments
from tests.service.console.browsing import LARGE, MARKUP, OFFICE, Console, chromium, png

pytestmark = pytest.mark.external

ADA, BOB = "a" * 16, "b" * 16
ACCESS = ("--token", f"ada:{ADA}", "--token", f"bob:{BOB}", "--staff", "ada")
HEADPHONES = "Buy headphones under $50"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def console(browser, processes):
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        console = Console(processes, context.new_page())
        yield console
    assert console.troubles == []
    assert "Exception in ASGI application" not in console.server.log.read_text()


def messages_of(trace):
    return trace.get_by_role("listbox", name="Sequence").get_by_role("option")


def test_a_chat_takes_a_file_while_its_diagram_grows(console):
    console.start("--latency", 0.1, "--pin", "approve_over=20")
    page = console.open()
    expect(page.locator("#model")).to_contain_text("simulated")
    photo = {"name": "wish.png", "mimeType": "image/png", "buffer": png(width=120)}
    page.locator("input[type=file]").set_input_files(photo)
    console.say(HEADPHONES)

    messages = messages_of(page.get_by_role("region", name="Trace", exact=True))
    expect(messages.first).to_contain_text("Text")
    expect(page.get_by_role("textbox", name="Message")).to_be_focused()
    early = messages.count()  # the turn cannot have ended, since its order is yet to be approved
    console.button("Approve").click()
    expect(console.replies).to_contain_text(["Order 1001 placed"])
    expect(messages.last).to_contain_text("Outcome")
    assert early < messages.count()
    expect(page.get_by_role("img", name="wish.png")).to_have_js_property("naturalWidth", 120)

    page.get_by_role("option", name="shop.planner: chat").first.click()
    expect(page.locator(".trace-view")).to_contain_text("Plan the task one step at a time")
    with page.expect_download() as saved:
        console.button("Save wish.png").click()
    assert Path(saved.value.path()).read_bytes() == photo["buffer"]
    with page.expect_download() as saved:
        console.button("Save as a case").click()
    assert HEADPHONES in json.dumps(json.loads(Path(saved.value.path()).read_text())["cases"])


def test_an_approval_outlasts_the_server_and_records_who_gave_it(console):
    console.start("--pin", "approve_over=20", *ACCESS)
    page = console.open()
    console.sign_in(ADA)
    console.say(HEADPHONES)
    card = page.get_by_role("form", name="click")
    expect(card).to_contain_text("total $45.00")
    card.get_by_label("Note").fill("Within the budget")

    console.kill()
    expect(page.locator("#connection")).to_contain_text("Disconnected")
    console.button("Approve").click()
    expect(card).to_contain_text("cannot be reached")
    console.restart()
    expect(page.locator("#connection")).to_be_empty()
    console.button("Approve").click()

    expect(console.replies).to_contain_text(["Order 1001 placed"])
    expect(page.locator(".decision")).to_contain_text("Approved by ada")
    expect(page.locator(".decision")).to_contain_text("Within the budget")
    expect(messages_of(page).last).to_contain_text("Outcome")


def test_a_typed_question_is_a_form_that_keeps_what_was_typed(console):
    console.start(*OFFICE)
    console.begin("ship")
    page = console.open("inbox")
    form = page.get_by_role("form", name="How should it be sent?")
    form.get_by_label("speed").select_option("express")
    form.get_by_label("insured").select_option("No")
    form.get_by_label("postcode").fill("wrong")
    form.get_by_label("street").fill("12 Elm Street")
    form.get_by_label("by", exact=True).select_option("Locker")
    form.get_by_label("number").fill("7")
    for _ in range(2):
        console.button("Add to parcels").click()
    console.button("Remove parcels 1").click()
    form.get_by_label("contents").fill("Books")
    form.get_by_label("kilos").fill("1.5")

    console.begin("pay")
    expect(page.locator("#inbox-count")).to_have_text("2 waiting")
    expect(form.get_by_label("kilos")).to_be_focused()
    console.button("Answer").click()
    expect(form.get_by_role("alert").first).to_contain_text("postcode")
    form.get_by_label("postcode").fill("12345")
    console.button("Answer").click()

    page.get_by_role("link", name="Open the session").click()
    assert json.loads(console.replies.locator(".prose").inner_text()) == {
        "speed": "express",
        "insured": False,
        "postcode": "12345",
        "to": {"street": "12 Elm Street", "floor": None},
        "parcels": [{"contents": "Books", "kilos": 1.5}],
        "by": {"type": "Locker", "number": 7},
        "bill_to": None,
        "remark": "",
    }


def test_a_doubt_is_settled_a_secret_is_hidden_and_a_wait_is_cancelled(console):
    console.start(*OFFICE)
    page = console.open()
    console.say("lose")
    expect(console.conversation).to_contain_text("Effect in doubt")
    page.get_by_label("Its result").fill("The bank has it")
    console.button("It happened").click()
    expect(page.locator(".decision")).to_contain_text("Marked as done")
    assert len(payments()) == 1

    console.say("log in")
    code = page.get_by_role("form", name="Which code?").get_by_label("code")
    expect(code).to_have_attribute("type", "password")
    code.fill("open sesame")
    code.press("Enter")
    expect(console.replies.last).to_have_text("Reply: 11 characters")
    assert "sesame" not in page.content()

    console.say("give up")
    expect(console.replies.last).to_contain_text("Gave upThere is no way.")
    console.say("pay")
    expect(console.button("Approve")).to_be_visible()
    console.button("Cancel").click()
    expect(console.button("Approve")).to_be_hidden()
    expect(page.locator(".turn-head").last).to_contain_text("Failed")
    assert len(payments()) == 1


def test_a_request_with_more_than_text_can_be_a_form(console):
    console.start(*DESK)
    page = console.open()
    console.say("x" * 600)
    expect(page.get_by_role("form", name="New message")).to_contain_text("max_request_bytes")
    page.get_by_role("textbox", name="Message").fill("spend")
    console.button("All fields").click()
    expect(page.get_by_label("do", exact=True)).to_have_value("spend")
    page.get_by_label("do", exact=True).fill("file")
    console.button("Add to lines").click()
    page.get_by_label("count").fill("2")
    console.button("Send").click()
    expect(console.replies).to_contain_text(["1: file"])
    expect(page.locator(".from-user")).to_contain_text('[{"count":2}]')


def test_a_fork_is_shown_beside_its_parent_and_asks_before_it_orders_again(console):
    console.start()
    [session] = console.begin(HEADPHONES)
    page = console.open(f"sessions/{session}")
    console.button("Fork at turn 1").click()
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("Every irreversible call first waits for an approval")
    dialog.get_by_label("Request").fill("Buy a mug")
    dialog.get_by_label("Agent").select_option("shop.planner")
    instructions = dialog.get_by_label("Instructions")
    expect(instructions).not_to_have_value("")
    instructions.fill(f"{instructions.input_value()} Be brief.")
    console.button("Run the fork").click()

    parent, fork = (page.get_by_role("region", name=n, exact=True) for n in ("Parent", "Fork"))
    expect(page.locator(".fork-changes")).to_contain_text("Another request in turn 1")
    expect(page.locator(".fork-changes")).to_contain_text("New for shop.planner")
    expect(fork.get_by_role("form")).to_contain_text("Order 1001")
    console.button("Approve").click()
    expect(fork.locator(".from-app")).to_contain_text("1 × mg-620")
    expect(fork).to_contain_text("Different reply")
    expect(parent.locator(".from-app")).to_contain_text("1 × hp-100")
    for side in (parent, fork):
        expect(messages_of(side).first).to_contain_text("Text")

    messages_of(parent).filter(has_text="Step").nth(1).click()
    parent.get_by_role("button", name="Fork here").click()
    expect(dialog.get_by_label("Request")).to_have_count(0)
    console.button("Run the fork").click()
    expect(page.locator(".fork-changes")).to_contain_text("Turn 1, at 1/shop/")


def test_it_works_from_the_keyboard_alone(console):
    console.start(*OFFICE, *ACCESS)
    page = console.open()

    def tab_to(target, key="Tab"):
        expect(target).to_be_visible()
        for _ in range(40):
            if target.evaluate("node => node === document.activeElement"):
                return
            page.keyboard.press(key)
        pytest.fail(f"{key} does not reach {target}")

    def enter(target, text=""):
        expect(target).to_be_focused()
        page.keyboard.type(text)
        page.keyboard.press("Enter")

    def use(target, key="Tab"):
        tab_to(target, key)
        enter(target)

    enter(page.get_by_label("Token"), ADA)
    enter(page.get_by_role("textbox", name="Message"), "pay")
    expect(console.button("Approve")).to_be_visible()
    console.begin("ship", token=BOB)

    use(page.get_by_role("link", name="Inbox"), "Shift+Tab")
    expect(page.get_by_role("heading", name="Inbox", exact=True)).to_be_focused()
    tab_to(page.get_by_role("listbox"))
    page.keyboard.press("ArrowDown")
    expect(page.get_by_role("form", name="How should it be sent?")).to_be_visible()
    page.keyboard.press("ArrowUp")
    tab_to(page.get_by_label("Note"))
    enter(page.get_by_label("Note"), "Enter here must not approve")
    use(console.button("Deny"))
    expect(page.get_by_role("heading", name="Denied by ada")).to_be_visible()

    use(page.get_by_role("link", name="Open the session"))
    use(console.button("Fork at turn 1"))
    page.keyboard.press("Escape")
    enter(console.button("Fork at turn 1"))
    use(console.button("Run the fork"))
    expect(page.get_by_role("heading", name="Side by side")).to_be_focused()
    use(console.button("Approve"))
    expect(page.locator("#announcer")).to_contain_text("Turn 1 is done. paid")
    assert len(payments()) == 1

    use(page.get_by_role("link", name="Sessions"), "Shift+Tab")
    links = page.get_by_role("table").get_by_role("link")
    tab_to(links.first)
    page.keyboard.press("ArrowDown")
    enter(links.nth(1))
    expect(page.get_by_role("heading", name=re.compile("^Session "))).to_be_focused()


def test_markup_stays_text_and_a_large_number_keeps_its_digits(console):
    console.start(*OFFICE)
    page = console.open()

    def shows_it_as_text(part):
        expect(part).to_contain_text(MARKUP)
        expect(page.locator("img")).to_have_count(0)
        expect(page.locator("b", has_text=re.compile("^bold$"))).to_have_count(0)

    console.say(MARKUP)
    shows_it_as_text(page.locator(".from-user"))
    shows_it_as_text(page.locator(".question-input"))
    expect(page.locator(".question-input")).to_contain_text(str(LARGE))
    console.go_to("Sessions")
    shows_it_as_text(page.get_by_role("table"))
    console.go_to("Inbox")
    shows_it_as_text(page.get_by_role("listbox"))
    page.get_by_label("Answer", exact=True).fill(f"{MARKUP}\u202e")
    console.button("Answer").click()
    console.go_to("Chat")
    shows_it_as_text(console.replies)
    expect(console.replies).to_contain_text("\\u202e")


def test_only_staff_can_sign_in(console):
    console.start(*OFFICE, *ACCESS)
    console.begin("A private matter", token=BOB)
    page = console.open("sessions")
    form = page.locator(".sign-in")
    console.sign_in("c" * 16)
    expect(form.get_by_role("alert")).to_contain_text("not accepted")
    console.sign_in(BOB)
    expect(form.get_by_role("alert")).to_contain_text("staff")
    assert "A private matter" not in page.content()

    console.sign_in(ADA)
    expect(page.get_by_role("table")).to_contain_text("A private matter")
    page.reload()
    expect(page.locator("#caller")).to_have_text("ada")
    console.button("Sign out").click()
    expect(form).to_be_visible()
    assert page.evaluate("sessionStorage.length") == 0


def test_sessions_are_paged_searched_and_filtered(console):
    console.start(*OFFICE)
    page = console.open("sessions")
    expect(page.get_by_role("heading", name="No sessions yet")).to_be_visible()
    console.begin("pay", *(f"Parcel number {n}." for n in range(52)))
    rows = page.locator("tbody tr")
    expect(rows.first).to_contain_text("Parcel number 51.")
    expect(rows).to_have_count(50)
    console.button("Next").click()
    expect(rows).to_contain_text(["number 1.", "number 0.", "pay"])
    rows.first.click()
    expect(console.replies).to_contain_text(["You said: Parcel number 1."])
    page.go_back()
    expect(rows).to_have_count(3)

    page.get_by_role("searchbox").fill("NUMBER 17.")
    expect(rows).to_have_text([re.compile("Parcel number 17")])
    page.get_by_label("Status").select_option("Waiting")
    console.button("Clear the filters").click()
    page.get_by_label("Status").select_option("Waiting")
    expect(rows).to_have_text([re.compile("pay.*1 question")])

    console.open("sessions/missing")
    expect(page.get_by_role("heading", name="This session cannot be shown")).to_be_visible()


def test_the_map_has_every_edge_and_fits_a_small_window(console):
    console.start("--pattern", "supervisor")
    console.page.set_viewport_size({"width": 1024, "height": 768})
    page = console.open("map")
    actors = ["user", "shop", "shop.intake", "shop.supervisor", "shop.finder", "shop.buyer"]
    expect(page.locator(".map-actor b")).to_have_text([*actors, "shop.clerk"])
    edge = page.locator(".map-edge", has_text="Lookup")
    expect(edge).to_contain_text(re.compile(r"Lookup ≤ 500 B.*Found \| GiveUp ≤ 400 B"))
    expect(page.locator(".map-actor").last).to_be_in_viewport(ratio=1)
