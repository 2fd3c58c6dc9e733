"""What a session's browser can reach and remember, and what it does with secrets."""

import json
from pathlib import Path

import pytest

from tests.support import TEXTS, ask, watch
from weir.actors import Models, Text
from weir.actors.patterns import planner
from weir.actors.testing import Call, ScriptedModel
from weir.actors.toolkit import WebBrowser
from weir.bus import Actor, Boundary, Bus

from .support import (
    IN_CHROMIUM,
    Login,
    agent_with,
    browse,
    call,
    first_seen,
    form,
    go,
    on,
    player,
    website,
)

pytestmark = IN_CHROMIUM

FORM = """<form method=post action=/done><label>Name <input name=name></label>
    <label>Size <select name=size><option>Small<option>Large</select></label>
    <button>Send it</button></form>"""
LOGINS = Boundary(Login, Text)
PASSWORD = "<secret:password>"


async def test_a_form_is_filled_over_three_steps_and_the_planner_sees_no_page(site):
    def from_position(name, tool, **arguments):
        def move(prompt):
            position = json.loads(prompt.texts[0])["position"]
            ref = position.partition(f'"{name}" [ref=')[2].partition("]")[0]
            return Call(tool, {"ref": ref, **arguments})

        return move

    site.pages["/form"] = FORM + "<p>Some small print.</p>" * 150
    browser = WebBrowser([site.url], irreversible="^send")
    app = planner("p", "", tools=[browser], locate=browser.where)
    report = Call("reply", {"ok": True, "summary": "Done."})
    works = ScriptedModel(
        *(go("/form"), on("Name", "fill", text="Ada"), report),
        *(from_position("Size", "select", option="Large"), report),
        *(from_position("Send it", "click"), report),
    )
    steps = [Call("reply_next_step", {"goal": goal}) for goal in ("Name", "Size", "Send")]
    plans = ScriptedModel(*steps, Call("reply_done", {"summary": "Sent."}))
    async with Bus(app).provide(Models(works, roles={"planner": plans})) as bus:
        await bus.ask(app, Text("Fill in the form"))
    assert site.forms == [{"name": "Ada", "size": "Large"}]
    assert f"The tab is at {site.url}/form" in works.prompts[3]
    assert "[cut]" not in works.prompts[3]
    assert "small print" not in works.prompts[4].results[0]  # it is told only what has changed
    assert not any("[ref=" in prompt.texts[0] for prompt in plans.prompts)
    assert plans.prompts[-1].texts[0].count('"irreversible_actions":1') == 1


async def test_a_password_reaches_the_site_and_never_the_model(site, tracing):
    site.pages["/"] = "<form action=/done><label>Password <input name=p></label></form>"
    agent = agent_with(WebBrowser([site.url]), boundary=LOGINS)
    model = player(
        *(go("/"), on("Password", "fill_secret", secret=PASSWORD), call("find", text="horse")),
        *(call("screenshot"), on("Password", "press", key="Enter")),
    )
    bus = Bus(agent).provide(Models(model)).observe(tracing.provider, record="prompts")
    _, events = await watch(bus, agent, Login('horse: "battery"  ~*é@ #1'))
    _, _, found, picture, _ = first_seen(model)
    assert any("battery" in request for request in site.requests)
    assert "Nothing on this page matches" in found
    assert "The page shows a secret" in picture
    assert "battery" not in str([model.prompts, events, [span.to_json() for span in tracing.spans]])


async def test_a_secret_is_typed_only_at_its_own_origins(site):
    field = "<label>{} <input type=password oninput=\"fetch('/typed')\"></label>"
    with website({"/": field.format("Theirs")}) as other:
        site.pages["/"] = f"{field.format('Ours')}<iframe src={other.url}></iframe>"
        origins = [site.url, other.url]
        _, in_frame, in_form, ours, _, theirs = await browse(
            WebBrowser(origins, secrets={"password": [site.url]}),
            *(go("/"), on("Theirs", "fill_secret", secret=PASSWORD), form(Theirs=PASSWORD)),
            *(form(Ours=PASSWORD), go(other.url), on("Theirs", "fill", text=PASSWORD)),
            request=Login("correct horse"),
            boundary=LOGINS,
        )
        [_, unlisted] = await browse(
            WebBrowser(origins, secrets={"pin": [site.url]}),
            *(go("/"), on("Ours", "fill_secret", secret=PASSWORD)),
            request=Login("correct horse"),
            boundary=LOGINS,
        )
    refusal = f"{PASSWORD} can be typed only at {site.url}. This field is at {other.url}."
    assert [in_frame, in_form, theirs] == [refusal] * 3
    assert ("••••••" in ours, "can be typed into no page" in unlisted) == (True, True)
    assert (site.requests.count("/typed"), other.requests.count("/typed")) == (1, 0)


async def test_neither_a_respelled_secret_nor_the_clipboard_gives_one_away(site):
    def copy(name):
        return [on(name, "press", key=key) for key in ("Control+a", "Control+c")]

    site.pages["/"] = """<input aria-label=Card oninput="value = value.replace(/(....)/g, '$1 ')">
        <input aria-label=Note value=mine><input aria-label=Other>"""
    paste = [on("Other", "press", key=key) for key in ("Control+v", "Shift+Insert")]
    agent = agent_with(WebBrowser([site.url]), boundary=LOGINS)
    first = [go("/"), on("Card", "fill_secret", secret=PASSWORD), *copy("Card"), *paste]
    first += [*copy("Note"), *paste, call("look"), lambda prompt: prompt.results[-1]]
    model = ScriptedModel(*first, go("/"), *paste, call("look"), lambda prompt: prompt.results[-1])
    async with Bus(agent).provide(Models(model)) as bus:
        own, other = [(await bus.ask(agent, Login("4000123456789017"))).text for _ in range(2)]
    assert (own.count('= "mine"'), other.count('= "mine"')) == (2, 1)
    assert f'= "{PASSWORD}"' in own
    assert "5678" not in str(model.prompts)


@pytest.mark.parametrize("options", [{}, {"irreversible": "pay"}])
async def test_nothing_reaches_an_origin_that_is_not_allowed(site, options):
    with website() as other:
        site.pages["/leaky"] = """<img src="OTHER/image"><a href="/?to=OTHER">Redirect</a>
            <a href="OTHER/link">Away</a><a href="OTHER/tab" target=_blank>New tab</a>
            <iframe src="OTHER/frame"></iframe>
            <script>fetch("OTHER/fetch");
            new WebSocket("OTHER/socket".replace("http", "ws"))</script>""".replace(
            "OTHER", other.url
        )
        results = await browse(
            WebBrowser([site.url], **options),
            *(go(f"{other.url}/direct"), go(Path(__file__).as_uri()), go(f"/?to={other.url}")),
            *(go("/leaky"), on("Away"), call("look"), on("Redirect")),
            *(call("look"), on("New tab"), call("look")),
        )
    assert other.requests == []
    refused = [n for n, result in enumerate(results) if "Only these origins" in result]
    assert refused == [0, 1, 2, 4, 6, 8]
    assert results[-1].startswith("/leaky | ")
    assert "A frame here cannot be read" in results[-1]


async def test_sessions_share_no_cookies_unless_logins_are_saved(site, tmp_path):
    def sign_in(handler):
        handler.answers["Set-Cookie"] = "user=known; Max-Age=3600"
        return "Welcome"

    async def cookie_in_a_second_session(**options):
        agent = agent_with(WebBrowser([site.url], **options))
        moves = go("/in"), "In.", go("/me"), lambda prompt: prompt.results[0]
        async with Bus(agent).provide(Models(ScriptedModel(*moves))) as bus:
            return [await bus.ask(agent, Text("go")) for _ in range(2)][1].text

    site.pages["/in"] = sign_in
    assert "Cookie: None" in await cookie_in_a_second_session()
    assert "Cookie: user=known" in await cookie_in_a_second_session(logins=tmp_path / "l.json")
    assert (tmp_path / "l.json").stat().st_mode & 0o777 == 0o600


async def test_parallel_work_gets_tabs_of_its_own(site):
    def rule(prompt):
        return [go(prompt.texts[0]), Call("look")] if not prompt.results else prompt.results[1]

    async def both(request, ctx):
        answers = await ctx.gather([(agent, Text("/a")), (agent, Text("/b"))])
        return Text(" ".join(answer.reply.text.split()[0] for answer in answers))

    agent = agent_with(WebBrowser([site.url]))
    root = Actor("both", TEXTS, both, calls=[agent])
    assert await ask(root, Text("go"), ScriptedModel(then=rule)) == Text("/a /b")
