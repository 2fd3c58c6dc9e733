"""The browser tools, in real Chromium, on sites that are not the shop."""

import re
import shutil
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl

import pytest

from tests.support import TEXTS, ask, results_of, watch
from weir.actors import AgentStopped, Models, Text, llm
from weir.actors.patterns import planner
from weir.actors.testing import Call, ScriptedModel
from weir.actors.toolkit import WebBrowser
from weir.actors.toolkit._browser.logins import load_logins, save_logins
from weir.bus import Actor, Boundary, Bus, Message, Secret
from weir.bus.errors import ConfigError
from weir.shopsite import Shop, shop_bus, simulated_model

pytestmark = [
    pytest.mark.external,
    pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH"),
]

PAGES = {
    "/form": """<form method=post action=/done><label>Name <input name=name></label>
        <label>Size <select name=size><option>Small<option>Large</select></label>
        <button>Send it</button></form>""",
    "/login": """<form method=post action=/done><label>Password
        <input type=password name=password></label></form>""",
    "/get": "<form action=/done><label>Password <input type=password name=p></label></form>",
    "/odd": """<button onclick="if (confirm('Sure?')) document.title = 'deleted'">Delete</button>
        <a href=/popup target=_blank rel=opener>Sign in</a>
        <button onclick="setTimeout(() => { for (;;); })">Freeze</button>""",
    "/popup": "<button onclick=window.close()>Allow</button>",
    "/long": "".join(f"<p>Paragraph {n}, which says nothing of any use.</p>" for n in range(1_650))
    + "<a href=/done>Annual report</a>",
    "/leaky": """<img src="OTHER/image"><a href=/redirect>Redirect</a><a href="OTHER/link">Away</a>
        <a href=/done target=_blank>New tab</a>
        <script>fetch("OTHER/fetch");
        new WebSocket("OTHER/socket".replace("http", "ws"))</script>""",
}


@contextmanager
def website(other=""):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(self.path)
            self.send_response(302 if self.path == "/redirect" else 200)
            self.send_header("Location", f"{other}/redirected")
            self.send_header("Content-Type", "text/html")
            if self.command == "POST":
                self.send_header("Set-Cookie", "user=known; Max-Age=3600")
            self.end_headers()
            page = PAGES.get(self.path, f"Cookie: {self.headers['Cookie']}").replace("OTHER", other)
            self.wfile.write(f"<title>{self.path}</title>{page}".encode())

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"])).decode()
            server.forms.append(dict(parse_qsl(body)))
            self.do_GET()

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.requests, server.forms = f"http://127.0.0.1:{server.server_port}", [], []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def site():
    with website() as site:
        yield site


def go(url):
    return Call("open_url", {"url": url})


def on(name, tool, **arguments):
    """Act on the element of this name in the latest result."""

    def move(prompt):
        ref = re.search(rf'"{name}"[^\n]*?\[ref=(\w+)\]', prompt.results[-1])[1]
        return Call(tool, {"ref": ref, **arguments})

    return move


async def test_a_form_is_filled_over_three_steps_and_the_planner_sees_no_snapshot(site):
    browser = WebBrowser([site.url], irreversible="^send")
    app = planner("p", "", tools=[browser], locate=browser.where)
    report = Call("reply", {"ok": True, "summary": "Done."})
    works = ScriptedModel(
        *(go("/form"), on("Name", "fill", text="Ada"), report),
        *(Call("look"), on("Size", "select", option="Large"), report),
        *(Call("look"), on("Send it", "click"), report),
    )
    steps = [Call("reply_next_step", {"goal": goal}) for goal in ("Name", "Size", "Send")]
    plans = ScriptedModel(*steps, Call("reply_done", {"summary": "Sent."}))
    async with Bus(app).provide(Models(works, roles={"planner": plans})) as bus:
        await bus.ask(app, Text("Fill in the form"))
    assert site.forms == [{"name": "Ada", "size": "Large"}]
    assert f"The tab is at {site.url}/form" in works.prompts[3]
    assert not any("[ref=" in prompt for prompt in plans.prompts)
    assert plans.prompts[-1].texts[0].count('"irreversible_actions":1') == 1


class Login(Message):
    password: Secret


async def test_a_password_reaches_the_site_and_never_the_model(site, tracing):
    agent = llm("a", Boundary(Login, Text), "", tools=[WebBrowser([site.url])])
    model = ScriptedModel(
        go("/login"),
        on("Password", "fill_secret", secret="<secret:password>"),
        on("Password", "press", key="Enter"),
        "In.",
    )
    bus = Bus(agent).provide(Models(model)).observe(tracing.provider, record="prompts")
    _, events = await watch(bus, agent, Login('horse: "battery" #1'))
    assert site.forms == [{"password": 'horse: "battery" #1'}]
    assert "battery" not in str([model.prompts, events, [span.to_json() for span in tracing.spans]])


async def test_a_password_stays_hidden_when_the_page_alters_its_spelling(site):
    results = await results_of(
        [WebBrowser([site.url])],
        go("/get"),
        on("Password", "fill_secret", secret="<secret:password>"),
        on("Password", "press", key="Enter"),
        request=Login("battery  ~*é@"),
        boundary=Boundary(Login, Text),
    )
    assert "battery" in site.requests[-1] + site.requests[-2]
    assert "battery" not in str(results)


async def test_dialogs_popups_and_a_frozen_page_leave_the_tab_usable(site):
    _, dismissed, confirmed, popup, _, back, frozen, again = await results_of(
        [WebBrowser([site.url], timeout=3)],
        *(go("/odd"), on("Delete", "click"), on("Delete", "click", confirm=True)),
        *(on("Sign in", "click"), on("Allow", "click"), go("/odd")),
        *(on("Freeze", "click"), go("/done")),
    )
    assert "A dialog said 'Sure?', and was dismissed" in dismissed
    assert [r.split()[0] for r in (confirmed, popup, back, again)] == [
        "deleted",
        "/popup",
        "/odd",
        "/done",
    ]
    assert "The tab was frozen" in frozen


def test_saving_logins_keeps_those_of_other_sessions_and_spares_other_files(tmp_path):
    def state(*names):
        return {"cookies": [{"name": n, "domain": "d", "path": "/"} for n in names], "origins": []}

    save_logins(path := tmp_path / "l.json", state(), state("old", "theirs"))
    save_logins(path, state("old"), state("mine"))
    assert load_logins(path) == state("theirs", "mine")
    path.write_text('{"user": "ada"}')
    with pytest.raises(ConfigError, match="not a file of saved logins"):
        save_logins(path, state(), state())


async def test_a_target_beyond_the_cap_of_an_80_kb_page_is_found_and_clicked(site):
    def search(prompt):
        id = re.search(r"artifact (\w+)", prompt.results[-1])[1]
        return Call("read_artifact", {"id": id, "search": "annual report"})

    page, _, clicked = await results_of(
        [WebBrowser([site.url])], go("/long"), search, on("Annual report", "click")
    )
    assert len(PAGES["/long"]) > 80_000
    assert (len(page) <= 16_000, "Annual report" in page) == (True, False)
    assert clicked.startswith("/done | ")


async def test_nothing_reaches_an_origin_that_is_not_allowed():
    with website() as other, website(other.url) as site:
        results = await results_of(
            [WebBrowser([site.url])],
            *(go(f"{other.url}/direct"), go(Path(__file__).as_uri()), go("/redirect")),
            *(go("/leaky"), on("Away", "click"), go("/leaky"), on("Redirect", "click")),
            *(go("/leaky"), on("New tab", "click"), Call("look"), Call("click", {"ref": "e999"})),
        )
    assert other.requests == []
    refused = [n for n, result in enumerate(results) if "Only these origins" in result]
    assert refused == [0, 1, 2, 4, 6]
    assert (results[-2].startswith("/done | "), "has no [ref=e999]" in results[-1]) == (True, True)


async def test_sessions_share_no_cookies_unless_logins_are_saved(site, tmp_path):
    async def cookie_in_a_second_session(**options):
        agent = llm("a", TEXTS, "", tools=[WebBrowser([site.url], **options)])
        moves = go("/form"), on("Send it", "click"), "In.", go("/me"), lambda p: p.results[0]
        async with Bus(agent).provide(Models(ScriptedModel(*moves))) as bus:
            return [await bus.ask(agent, Text("go")) for _ in range(2)][1].text

    assert "Cookie: None" in await cookie_in_a_second_session()
    assert "Cookie: user=known" in await cookie_in_a_second_session(logins=tmp_path / "l.json")
    assert (tmp_path / "l.json").stat().st_mode & 0o777 == 0o600


async def test_parallel_work_gets_tabs_of_its_own(site):
    def rule(prompt):
        return [go(prompt.texts[0]), Call("look")] if not prompt.results else prompt.results[1]

    async def both(request, ctx):
        answers = await ctx.gather([(agent, Text("/a")), (agent, Text("/b"))])
        return Text(" ".join(answer.reply.text.split()[0] for answer in answers))

    agent = llm("a", TEXTS, "", tools=[WebBrowser([site.url])])
    root = Actor("both", TEXTS, both, calls=[agent])
    assert await ask(root, Text("go"), ScriptedModel(then=rule)) == Text("/a /b")


async def test_a_failure_after_an_irreversible_click_says_so(site):
    agent = llm("a", TEXTS, "", tools=[WebBrowser([site.url], irreversible="send")])
    with pytest.raises(AgentStopped, match="so far: clicked 'Send it'"):
        await ask(
            agent, Text("go"), ScriptedModel(go("/form"), on("Send it", "click"), ValueError())
        )


@pytest.mark.parametrize("origins", [[], "https://a.example", ["a.example"], ["https://*.example"]])
def test_origins_must_be_spelt_out(origins):
    with pytest.raises(ConfigError, match="Spell out each"):
        WebBrowser(origins)


async def test_the_shop_sells_through_chromium_to_sessions_at_once_and_keeps_to_a_pin():
    plans = simulated_model(record=True)
    bus = shop_bus(browser=True).provide(Models(simulated_model(), roles={"planner": plans}))
    async with bus:
        sessions = bus.session(), bus.session(), bus.session(pins={"max_price": 20})
        tasks = "Buy headphones under $50", "Buy 2 mugs", "Buy a kettle"
        turns = [
            s.start(bus.actors[0], Text(task)) for s, task in zip(sessions, tasks, strict=True)
        ]
        assert [(await turn.result()).status for turn in turns] == ["done", "done", "gave_up"]
        orders = [[order.skus for order in session.dep(Shop).orders] for session in sessions]
    assert orders == [[["hp-100"]], [["mg-620"] * 2], []]
    assert not any("[ref=" in prompt for prompt in plans.prompts)
