"""What commits is stopped however it is started, and is then done on the user's terms."""

import re
import threading

import anyio
import pytest

from tests.journal.support import AT_ONCE
from tests.support import ask
from weir.actors import AgentStopped, Models, Text
from weir.actors.testing import ScriptedModel
from weir.actors.toolkit import Commit, WebBrowser
from weir.bus import Approval, Bus
from weir.bus.errors import InDoubt, Waiting

from .support import IN_CHROMIUM, agent_with, browse, call, first_seen, go, on, player

pytestmark = IN_CHROMIUM

CHECKOUT = """<nav><a href=/>Home</a></nav><p>Total: £42</p>
    <form id=f method=post action="/order?to=/thanks"><input type=hidden name=basket value=7>
    <input type=hidden name=csrf_token value=s3cr3t><label>Note <input name=note></label>
    <button id=b>Place order</button><button name=fast value=1>Express</button></form>
    <button onclick=f.submit()>Submit by script</button><button onclick=b.click()>Relay</button>
    <button onclick="fetch('/Order/', {method: 'POST', body: 'basket=7'})">Fetch</button>
    <button onclick="navigator.sendBeacon('/order')">Beacon</button>
    <button onclick="f.target = '_blank'; f.submit()">New tab</button>"""
WAYS = [
    *map(on, ("Place order", "Express", "Submit by script", "Relay", "Fetch", "Beacon")),
    on("Note", "press", key="Enter"),
    on("Place order", "press", key="Space"),
    on("Place order", "mouse", action="click"),
    on("New tab"),
]
ASK = Approval()
BY_REQUEST = {"request": "POST /order"}


async def decide(browser, moves, answer):
    """The questions that were asked, and the results. `answer` approves or denies each."""
    agent, model, questions = agent_with(browser), player(*moves), []
    async with Bus(agent, limits=AT_ONCE).provide(Models(model)) as bus, bus.session() as session:
        turn = session.start(agent, Text("go"))
        while True:
            try:
                await turn.result()
                return questions, first_seen(model)
            except Waiting as waiting:
                questions.append(question := waiting.questions[0])
                agrees = await anyio.to_thread.run_sync(answer, question)
                turn = await (session.approve if agrees else session.deny)(question.id)


@pytest.mark.parametrize("what", [{"control": "place order"}, {"request": "POST /order"}])
async def test_no_way_of_sending_it_gets_round_the_person(site, what):
    site.pages["/"] = CHECKOUT
    browser = WebBrowser([site.url], commits=[Commit(**what, approval=ASK)])
    questions, results = await decide(browser, [go("/"), *WAYS, call("look")], lambda _: False)
    assert (len(questions), site.posts) == (len(WAYS), [])
    assert all(result.startswith("A person refused") for result in results[1:-1])
    assert "Total: £42" in results[-1]


async def test_the_person_sees_the_page_and_the_fields_and_one_yes_sends_one_request(site):
    site.pages["/"] = CHECKOUT
    commit = Commit(control="place order", approval=ASK, once="basket")
    [question], results = await decide(
        WebBrowser([site.url], commits=[commit]),
        [go("/"), on("Note", "fill", text="Ring"), on("Place order"), go("/"), on("Express")],
        lambda _: not site.posts,
    )
    assert question.subject == "place order"
    assert question.input | {"page": ""} == {
        "request": f"POST {site.url}/order?to=/thanks",
        "control": "Place order",
        "fields": {"to": "/thanks", "basket": "7", "csrf_token": "(a token)", "note": "Ring"},
        "url": f"{site.url}/",
        "page": "",
    }
    assert question.input["page"].startswith('Total: £42\ntextbox "Note" = "Ring"')
    assert site.forms == [{"basket": "7", "csrf_token": "s3cr3t", "note": "Ring"}]
    assert results[2].startswith(f"/thanks | {site.url}/thanks\nCommitted: clicked 'Place order'")
    assert "Not run: this was done before" in results[4]


async def test_a_script_that_sends_the_form_elsewhere_is_shown_with_its_real_request(site):
    site.pages["/"] = """<form method=post onsubmit="event.preventDefault();
        fetch('/api', {method: 'POST', body: JSON.stringify({cents: 4200})})
          .then(answer => out.textContent = `Paid ${answer.status}`)">
        <label>Card <input required></label><button>Pay</button></form><p id=out>"""
    commit = Commit(control="^pay$", approval=ASK, once=lambda _: "only")
    [question], (_, invalid, _, paid) = await decide(
        WebBrowser([site.url], commits=[commit]),
        [go("/"), on("Pay"), on("Card", "fill", text="1"), on("Card", "press", key="Enter")],
        lambda _: not site.posts,
    )
    assert "invalid: " in invalid
    assert question.input["request"] == f"POST {site.url}/api"
    assert question.input["fields"] == {"cents": 4200}
    assert (site.posted, "+ Paid 200" in paid) == (["/api"], True)


async def test_a_control_with_no_form_is_not_pressed_until_it_is_approved(site):
    site.pages["/"] = """<button id=b onclick="confirm('Sure?') && fetch('/wiped')">
        <b>Wipe</b> all</button><button onclick=b.click()>Relay</button>
        <a href="/remove?id=3">Wipe one</a>"""
    answers = iter([False, False, True, True, False])
    commit = Commit(control="wipe", approval=ASK, once=lambda shown: shown["control"])
    questions, (_, _, _, dismissed, wiped, again, direct) = await decide(
        WebBrowser([site.url], commits=[commit]),
        [
            *(go("/"), on("Wipe all", "press", key="Enter"), on("Relay"), on("Wipe all")),
            *(*[on("Wipe all", confirm=True)] * 2, go("/remove?id=3")),
        ],
        lambda _: "/wiped" not in site.requests[:-1] and next(answers),
    )
    assert len(questions) == 5
    assert re.match(r"It was pressed, and nothing was sent.*\nA dialog said 'Sure", dismissed)
    assert ("Committed: clicked 'Wipe all'" in wiped, "Not run" in again) == (True, True)
    assert direct.startswith("A person refused")
    assert [path for path in site.requests if path != "/favicon.ico"] == ["/", "/wiped"]


async def test_a_redirect_a_timer_or_a_second_request_cannot_slip_one_through(site):
    site.pages[
        "/"
    ] = """<form method=post action="/hop?to=/order&by=307"><button>Hop</button></form>
        <script>const order = () => fetch('/order', {method: 'POST'})</script>
        <button onclick="order(); order()">Twice</button>
        <button onclick="setTimeout(order, 1500)">Later</button>"""
    answers = iter([True, False, False])
    questions, (_, hop, _, twice, _, later) = await decide(
        WebBrowser([site.url], commits=[Commit(request="POST /order", approval=ASK)]),
        [
            *(go("/"), on("Hop"), go("/"), on("Twice")),
            *(on("Later"), call("find", text="never", wait=10)),
        ],
        lambda _: next(answers),
    )
    assert f"A redirect to {site.url}/order was stopped" in hop
    assert twice.startswith("A person refused")
    assert later.startswith("A person refused")
    assert (len(questions), site.posted) == (3, ["/hop", "/order"])


async def test_a_worker_or_a_page_that_is_being_left_cannot_send_it(site):
    def script(handler):
        handler.answers["Content-Type"] = "text/javascript"
        return b"fetch('/order', {method: 'POST'}).finally(() => fetch('/tried'))"

    site.pages["/worker.js"] = script
    site.pages["/"] = """<script>new SharedWorker('/worker.js');
        onpagehide = () => navigator.sendBeacon('/order')</script>"""
    await decide(
        WebBrowser([site.url], commits=[Commit(request="POST /order", approval=ASK)]),
        [go("/"), call("find", text="never", wait=1), go("/next"), call("look")],
        lambda _: False,
    )
    assert ("/tried" in site.requests, site.posts) == (True, [])


@pytest.mark.parametrize(("also", "asked"), [({}, 3), (BY_REQUEST, 2)])
async def test_beside_a_scripted_control_any_write_counts_unless_its_request_is_named(
    site, also, asked
):
    site.pages["/"] = """<script>const post = (to) => fetch(to, {method: 'POST'})</script>
        <button onclick="post('/order')">Pay</button><button onclick="post('/order')">Go</button>
        <button onclick="post('/coupon')">Coupon</button>"""
    questions, _ = await decide(
        WebBrowser([site.url], commits=[Commit(control="pay", **also, approval=ASK)]),
        [go("/"), on("Go"), on("Coupon"), on("Pay")],
        lambda question: question.input["control"] or "coupon" in question.input["request"],
    )
    assert (len(questions), site.posted) == (asked, ["/coupon", "/order"])


@pytest.mark.parametrize(("also", "asked"), [({}, ["track", "order"]), (BY_REQUEST, ["order"])])
async def test_an_earlier_write_of_the_form_does_not_stand_for_the_order(site, also, asked):
    site.pages["/"] = """<form method=post action=/order onsubmit="event.preventDefault();
        fetch('/track', {method: 'POST'}).then(() => this.submit())"><button>Pay</button></form>"""
    questions, _ = await decide(
        WebBrowser([site.url], commits=[Commit(control="pay", **also, approval=ASK)]),
        [go("/"), on("Pay")],
        lambda question: "track" in question.input["request"],
    )
    assert [question.input["request"].rpartition("/")[2] for question in questions] == asked
    assert site.posted == ["/track"]


@pytest.mark.parametrize("also", [{}, BY_REQUEST])
async def test_a_press_that_sends_nothing_or_is_declined_does_not_take_the_key(site, also):
    def decline_the_first(handler):
        handler.status = 402 if site.posted.count("/order") == 1 else 200
        return ""

    site.pages["/order"] = decline_the_first
    site.pages["/"] = """<div id=box><input aria-label=Card id=card><button>Cancel</button>
        <button onclick="card.value && fetch('/order', {method: 'POST', body: '{}'})">Pay</button>
        <label><input type=radio> PayPal</label></div><script>box.onclick = () => {}</script>"""
    _, results = await decide(
        WebBrowser([site.url], commits=[Commit(control="pay", **also, once=lambda _: "only")]),
        [
            *(go("/"), on("Cancel"), on("PayPal"), on("Pay"), on("Card", "fill", text="1")),
            *[on("Pay")] * 3,
        ],
        bool,
    )
    assert ["Committed" in result for result in results] == [False] * 6 + [True, False]
    assert ("status 402" in results[5], "Not run" in results[7]) == (True, True)
    assert site.posted == ["/order"] * 2


async def test_a_press_is_not_made_on_a_page_that_changed_while_it_waited(site):
    def agree_once_it_has_changed(question):
        changed.set()
        return shown.wait(20)

    changed, shown = threading.Event(), threading.Event()
    site.pages["/price"] = lambda _: changed.wait(20) and b"900"
    site.pages["/shown"] = lambda _: shown.set() or ""
    site.pages[
        "/"
    ] = """<p>Total <b id=total>10</b></p><button onclick="fetch('/paid')">Pay</button>
        <script>setTimeout(async () => { total.textContent = await (await fetch('/price')).text();
        new Image().src = '/shown' }, 1001)</script>"""
    _, (_, result) = await decide(
        WebBrowser([site.url], commits=[Commit(control="pay", approval=ASK)]),
        [go("/"), on("Pay")],
        agree_once_it_has_changed,
    )
    assert result.startswith("Nothing was sent, because the page now says 'Total 900'.")
    assert "/paid" not in site.requests


async def test_a_press_with_mixed_answers_is_in_doubt_and_not_refused(site):
    def missing(handler):
        handler.status = 404
        return ""

    site.pages["/track"] = missing
    site.pages["/"] = """<button onclick="fetch('/order'); fetch('/track', {method: 'POST'})">Pay"""
    _, result = await browse(WebBrowser([site.url], irreversible="pay"), go("/"), on("Pay"))
    assert result.startswith("The site answered 404. It may or may not have taken effect.")


async def test_a_refusal_frees_the_key_and_a_server_error_is_reconciled(site):
    def answer(handler):
        handler.status = next(statuses)
        return "<form method=post action=/order><button>Pay</button></form>"

    def find(request: str, fields: dict[str, str]) -> str | None:
        return "Order 9" if len(site.posts) == 4 else None

    statuses = iter([422, 200, 500, 502])
    site.pages |= {"/": "<form method=post action=/order><button>Pay</button></form>"}
    site.pages["/order"] = answer
    commit = Commit(control="pay", once=lambda _: "only", reconcile=find)
    _, results = await decide(
        WebBrowser([site.url], commits=[commit]), [go("/"), on("Pay")] * 5, bool
    )
    refused, same_form, failed, found, repeated = results[1::2]
    assert refused == "The site refused it, with the status 422. Look for why."
    assert same_form.startswith("The site showed the same form again.")
    assert failed.startswith("The site answered 500.")
    assert "Committed: Order 9" in found
    assert ("Not run" in repeated, len(site.posts)) == (True, 4)


async def test_a_commit_that_gets_no_answer_is_in_doubt_and_holds_back_the_next(site):
    site.pages["/"] = "<form method=post action=/order?wait=30><button>Pay</button></form>"
    browser = WebBrowser([site.url], commits=[Commit(control="pay")], timeout=2)
    agent, model = agent_with(browser), player(*[go("/"), on("Pay")] * 2)
    async with Bus(agent).provide(Models(model)) as bus, bus.session() as session:
        with pytest.raises(InDoubt):
            await session.ask(agent, Text("go"))
        assert [question.kind for question in session.questions] == ["doubt"]
    assert "It may or may not have taken effect" in first_seen(model)[1]
    assert site.posted == ["/order"]


async def test_a_key_that_is_not_among_the_fields_sends_nothing(site):
    site.pages["/"] = CHECKOUT
    browser = WebBrowser([site.url], commits=[Commit(control="place order", once="invoice")])
    _, result = await browse(browser, go("/"), on("Place order"))
    assert ("has no such field" in result, site.posts) == (True, [])


@pytest.mark.parametrize("way", [on("Place order"), on("Note", "press", key="Enter")])
async def test_a_failure_after_an_irreversible_control_says_so(site, way):
    site.pages["/"] = CHECKOUT
    agent = agent_with(WebBrowser([site.url], irreversible="place"))
    with pytest.raises(AgentStopped, match="so far: clicked 'Place order'"):
        await ask(agent, Text("go"), ScriptedModel(go("/"), way, ValueError()))
    assert site.posted == ["/order"]
