"""Acting on pages: what each tool does, when it returns, and how it fails."""

import re

from tests.support import ask
from weir.actors import Text
from weir.actors.toolkit import WebBrowser
from weir.actors.toolkit._browser.files import MAX_DOWNLOAD_BYTES

from .support import (
    IN_CHROMIUM,
    agent_with,
    browse,
    call,
    first_seen,
    form,
    go,
    on,
    player,
    ref_of,
    together,
)

pytestmark = IN_CHROMIUM

ADDRESS = """<form method=post action=/saved><label>Name <input name=name></label>
    <label>Country <select name=country><option>Afghanistan<option>United Kingdom</select></label>
    <label>Days <select name=days multiple><option>Mon<option>Tue<option>Wed</select></label>
    <label>From <input type=date name=from></label>
    <label><input type=checkbox name=gift> Gift</label>
    <label><input type=radio name=by value=air> Air</label><button>Continue</button></form>"""


async def test_a_form_is_filled_in_one_call(site):
    site.pages["/"] = ADDRESS
    values = {"Name": "Ada", "Country": "united kingdom", "Days": ["Mon", "Wed"]}
    values |= {"From": "2031-02-03", "Gift": True, "Air": True}
    await browse(WebBrowser([site.url]), go("/"), together(form(**values), on("Continue")))
    sent = "name=Ada&country=United+Kingdom&days=Mon&days=Wed&from=2031-02-03&gift=on&by=air"
    assert site.posts == [("/saved", sent.encode())]


async def test_after_a_failure_the_rest_of_the_turn_does_not_touch_the_page(site):
    async def note() -> str:
        return "Noted."

    site.pages["/"] = ADDRESS
    model = player(
        go("/"),
        together(on("Country", "select", option="UK"), call("note"), on("Continue")),
        together(on("Name", "fill"), on("Continue")),  # its arguments are wrong
        together(on("Country", "select", option="United Kingdom"), on("Continue")),
    )
    await ask(agent_with(WebBrowser([site.url]), note), Text("go"), model)
    _, wrong, noted, skipped, _, skipped_too, *_ = first_seen(model)
    assert wrong.endswith("has no option 'UK'. It has: 'Afghanistan', 'United Kingdom'.")
    assert (noted, skipped) == ("Noted.", "Not run, because select failed earlier in this turn.")
    assert skipped_too == "Not run, because fill failed earlier in this turn."
    assert site.forms == [{"country": "United Kingdom"}]


async def test_a_failure_gives_its_cause_without_waiting_for_the_timeout(site):
    options = "".join(f"<option>Place {n}" for n in range(99)) + "<option>Côte d'Ivoire"
    site.pages["/"] = f"""{ADDRESS}<button disabled>Pay</button>
        <label>Code <input readonly></label><label>Place <select>{options}</select></label>
        <div style=position:relative><button>Under</button>
        <div style=position:absolute;inset:0>We use cookies</div></div>"""
    results = await browse(
        WebBrowser([site.url], timeout=3_600),
        *(go("/"), on("Pay"), on("Under"), on("Code", "fill", text="x")),
        *(on("Place", "select", option="Cote dIvoire"), on("From", "fill", text="3 Feb")),
        *(on("Country", "select", option=["a", "b"]), on("Under", "fill", text="x")),
        *(form(Name="Ada", Gift="maybe"), on("Name", "press", key="Return key")),
        *(call("navigate", to="forward"), call("navigate", to=4), call("expand", line=900)),
    )
    causes = [
        'button "Pay" .* is disabled',
        'is covered by <div> "We use cookies"',
        "is read-only",
        'The nearest of its 100 are: "Côte d\'Ivoire"',
        "Write it as 2031-12-24",
        "takes exactly one option",
        "is not a field",
        '"Gift" .* takes true or false',
        "Unknown key",
        "no page to go forward to",
        "numbered 1 to 1",
        "The page has lines 1 to",
    ]
    for cause, result in zip(causes, results[1:], strict=True):
        assert re.search(cause, result)


async def test_an_action_never_lands_on_another_element(site):
    site.pages["/in"] = "<button onclick=\"fetch('/saved')\">Save</button>"
    site.pages["/"] = """<form action=/sent><input aria-label=Name maxlength=3></form>
        <div onclick=0>Menu</div><select aria-label=City><optgroup label=Maine><option>Portland
        <optgroup label=Oregon><option>Portland</select>
        <div style=position:relative><iframe src=/in></iframe>
        <div style=position:absolute;inset:0 onclick="fetch('/overlay')">Wait</div></div>
        <div style=height:3000px></div>
        <div role=link aria-label=Invoice style=text-align:center onclick="fetch('/row')">No. 7
        <button onclick="fetch('/deleted')">Delete</button> of May</div>"""
    _, too_long, _, keys, twice, chosen, framed, _ = await browse(
        WebBrowser([site.url]),
        *(go("/"), on("Name", "fill", text="Adalbert"), on("Name", "fill", text="Ada")),
        *(on("Menu", "press", key="Enter"), on("City", "select", option="Portland")),
        *(on("City", "select", option="Oregon: Portland"), on("Save"), on("Invoice")),
    )
    assert ("at most 3 characters" in too_long, "cannot take keys" in keys) == (True, True)
    assert "several such options: 'Maine: Portland', 'Oregon: Portland'" in twice
    assert '= "Oregon: Portland" of' in chosen
    assert 'is covered by <div> "Wait"' in framed
    assert set(site.requests) - {"/", "/in", "/favicon.ico"} == {"/row"}


async def test_an_action_returns_once_the_page_has_settled(site):
    site.pages["/rows"] = b"Rows from the server"
    site.pages["/"] = """<p id=out></p>
        <select aria-label=Sort onchange="setTimeout(() => location = '/sorted?wait=0.4', 200)">
        <option>Name<option>Price</select>
        <input aria-label=Search oninput="setTimeout(async () =>
          out.textContent = await (await fetch('/rows?wait=0.4')).text(), 300)">
        <button onclick="setTimeout(() => out.textContent = 'Report ready', 2500)">Run</button>"""
    _, searched, _, waited, never, sorted_ = await browse(
        WebBrowser([site.url]),
        *(go("/"), on("Search", "fill", text="a"), on("Run"), call("find", text="ready", wait=10)),
        *(call("find", text="never", wait=0.3), on("Sort", "select", option="Price")),
    )
    assert "+ Rows from the server" in searched
    assert "Report ready" in waited
    assert never == "'never' did not appear in 0.3 s."
    assert sorted_.startswith("/sorted | ")


async def test_a_page_that_never_rests_answers_or_arrives_leaves_the_tab_usable(site):
    site.pages["/"] = """<p id=clock></p><script>(function tick() {
        clock.textContent = Date.now(); setTimeout(tick, 20) })()</script>
        <button onclick="fetch('/?wait=30')">Poll</button><a href=/?wait=30>Slow</a>
        <button onclick="setTimeout(() => { for (;;); })">Freeze</button>"""
    ticking, polling, slow, frozen, again = await browse(
        WebBrowser([site.url], timeout=2.5), go("/"), on("Poll"), on("Slow"), on("Freeze"), go("/b")
    )
    assert ("still loading" in ticking, "still loading" in polling) == (False, True)
    assert slow == "The site did not answer in time, and loading was stopped."
    assert frozen == "The tab was frozen, and has been closed."
    assert again.startswith("/b | ")


async def test_dialogs_tabs_and_history(site):
    site.pages["/popup"] = "<button onclick=window.close()>Allow</button>"
    site.pages["/"] = """<a href=/popup target=_blank rel=opener>Sign in</a>
        <button onclick="if (confirm('Sure?')) document.title = 'deleted'">Delete</button>
        <button onclick="document.title = prompt('New name?')">Rename</button>"""
    moves = [call("navigate", to=to) for to in (1, 2, "new_tab", "close_tab", "back", "forward")]
    results = await browse(
        WebBrowser([site.url]),
        *(go("/"), on("Delete"), on("Delete", confirm=True), on("Rename", confirm="Ada")),
        *(on("Sign in"), *moves[:4], on("Allow"), go("/next"), *moves[4:]),
    )
    assert "A dialog said 'Sure?', and was dismissed" in results[1]
    assert f"Tabs: 1 {site.url}/, 2 (this one)" in results[4]
    titles = [result.partition(" |")[0] for result in results[2:]]
    assert titles[:7] == ["deleted", "Ada", "/popup", "Ada", "/popup", "", "/popup"]
    assert (titles[7:9], titles[10]) == (["Ada", "/next"], "/next")
    assert results[-2].splitlines()[0].endswith(f"{site.url}/")


async def test_the_mouse_hovers_drags_and_scrolls(site):
    site.pages["/"] = """<p id=out></p><button onmouseover="out.append(' hovered')">Tip</button>
        <button draggable=true>Card</button><button ondragover=event.preventDefault()
          ondrop="out.append(' dropped')">Done</button>
        <canvas width=90 height=90 onclick="out.append(` at ${event.offsetX}`)"></canvas>
        <div style=height:3000px></div>
        <script>onscroll = () => scrollY > 500 && (out.textContent += ' scrolled')</script>"""

    def drag(prompt):
        return call("mouse", action="drag", ref=ref_of("Card", prompt), to=ref_of("Done", prompt))

    *_, last = await browse(
        WebBrowser([site.url]),
        *(go("/"), on("Tip", "mouse", action="hover"), drag),
        *(on("canvas", "mouse", action="click", x=30, y=5), call("mouse", action="scroll")),
    )
    assert re.search(r"hovered dropped at 30 scrolled", last)


async def test_a_screenshot_reaches_the_model_as_an_image(site):
    model = player(go("/"), call("screenshot"))
    await ask(agent_with(WebBrowser([site.url])), Text("go"), model)
    [picture] = model.prompts[-1].files
    assert picture.startswith(b"\xff\xd8")
    assert "1280×720" in first_seen(model)[-1]


async def test_a_download_becomes_an_artifact_which_can_be_read_and_uploaded(site):
    def file(name, data):
        def page(handler):
            handler.answers["Content-Disposition"] = f"attachment; filename={name}"
            return data

        return page

    def with_latest(move):
        def chosen(prompt):
            return move(re.findall(r"bytes: artifact (\w+)", "".join(prompt.results))[-1])(prompt)

        return chosen

    binary = bytes(range(256))
    site.pages |= {
        "/csv": file("q.csv", "año,total\n2031,7".encode()),
        "/zip": file("q.zip", binary),
        "/big": file("big.bin", bytes(MAX_DOWNLOAD_BYTES + 1)),
        "/": """<a href=/csv>Table</a><a href=/big>All</a>
            <form method=post enctype=multipart/form-data>
            <label>Sheet <input type=file name=a></label><input type=file name=b id=b hidden>
            <button type=button onclick=b.click()>Attach</button><button>Send</button></form>""",
    }
    _, table, read, _, _, _, asks, big, path, _ = await browse(
        WebBrowser([site.url]),
        *(go("/"), on("Table"), with_latest(lambda id: lambda _: call("read_artifact", id=id))),
        *(with_latest(lambda id: on("Sheet", "fill", text=f"{id} mine.csv")), go("/zip")),
        *(with_latest(lambda id: on("Attach", "fill", text=id)), on("Attach"), on("All")),
        *(on("Sheet", "fill", text=__file__), on("Send")),
    )
    assert "Downloaded 'q.csv', 17 bytes: artifact " in table
    assert read.endswith("año,total\n2031,7")
    assert "That asks for a file" in asks
    assert "The download of 'big.bin' was not kept: it is over 10,000,000 bytes." in big
    assert path.startswith("There is no artifact")
    [(_, body)] = site.posts
    assert 'filename="mine.csv"\r\nContent-Type: text/csv\r\n\r\naño,total'.encode() in body
    assert b"application/zip\r\n\r\n" + binary in body
