"""What a model is shown of real pages."""

import re

from tests.support import ask
from weir.actors import Text
from weir.actors.toolkit import WebBrowser

from .support import IN_CHROMIUM, agent_with, browse, call, go, on, player, together

pytestmark = IN_CHROMIUM

MENU = "<nav>" + "".join(f"<a href=/{n}>Department {n}</a> " for n in range(300)) + "</nav>"
FILLER = "".join(f"<p>Paragraph {n}, which says nothing of any use.</p>" for n in range(1_650))


def opening(pattern):
    """Expand the line whose number the pattern finds in the latest result."""
    return lambda prompt: call("expand", line=int(re.search(pattern, prompt.results[-1])[1]))


async def test_dialogs_messages_and_content_come_before_a_menu_which_folds_once_seen(site):
    site.pages["/a"] = f"""{MENU}<main><h1>Orders</h1></main><p role=alert>Card expired</p>
        <div role=dialog aria-label=Cookies><button>Agree</button></div>"""
    site.pages["/b"] = f"{MENU}<main><h1>Invoices</h1></main>"
    first, second, opened = await browse(
        WebBrowser([site.url]), go("/a"), go("/b"), opening(r"expand (\d+)")
    )
    places = [first.index(words) for words in ("Agree", "Card expired", "Orders", "Department 0")]
    assert places == sorted(places)
    assert len(first) < 4_200
    assert re.fullmatch(r".*\n# Invoices\n\[folded to line \d+: expand 2 \| 2 navigation\]", second)
    assert 'link "Department 0" [ref=' in opened


async def test_any_part_of_a_long_page_is_reached_by_its_section_by_find_or_as_an_artifact(site):
    def search_whole(prompt):
        id = re.search(r"artifact (\w+)", prompt.results[1])[1]
        return call("read_artifact", id=id, search="annual report")

    site.pages["/"] = f"""{FILLER}<h2 id=año>Results</h2><p>Sales <b>ro</b>se by <a href=/q>a
        tenth</a>, we hear.<p><a href=/report.html>Annual report</a>{FILLER}"""
    start, section, phrase, link, missing, whole, clicked = await browse(
        WebBrowser([site.url]),
        *(go("/"), go("/#año"), call("find", text="ROSE by a tenth, we")),
        *(call("find", text="annual"), call("find", text="losses"), search_whole),
        on("Annual report"),
    )
    assert (len(start) < 4_200, "Sales" in start, "1651 Results" in start) == (True, False, True)
    assert section.splitlines()[2] == "## Results"
    assert '1652: Sales rose by link "a tenth" [ref=e1], we hear.' in phrase
    assert 'link "Annual report" [ref=e2] → /report.html' in link
    assert "Nothing on this page matches 'losses'" in missing
    assert "[ref=e2]" in whole
    assert clicked.startswith("/report.html | ")


async def test_a_long_list_of_options_is_folded_and_can_be_searched(site):
    options = "".join(f"<option>Country {n}" for n in range(250))
    site.pages["/"] = f"<label>Country <select>{options}</select></label><button>Go</button>"
    page, found = await browse(WebBrowser([site.url]), go("/"), call("find", text="country 249"))
    assert 'combobox "Country" [ref=e1] = "Country 0" of 250 options' in page
    assert ("Country 7" in page, "options Country]" in page) == (False, True)
    assert re.search(r'options of \[ref=e1\]: .*"Country 249"', found)


async def test_what_is_clickable_without_a_role_has_a_ref(site):
    site.pages["/"] = """<style>li:not(:hover) p { display: none }</style>
        <p>See <span style=cursor:pointer>terms</span> or <i id=listens>help</i>.
        <div onclick="document.title = 'pressed'">Card</div>
        <span class=trash onclick=0 style=padding:9px></span>
        <label><input type=checkbox hidden> Gift wrap</label>
        <div id=host></div><iframe src=/inner></iframe><p hidden><button>Hidden</button></p>
        <ul><li>Products<p><a href=/sale>Sale</a></ul>
        <script>listens.addEventListener("click", () => {});
        host.attachShadow({mode: "open"}).innerHTML = "<button>In shadow</button>"</script>"""
    site.pages["/inner"] = "<button onclick=\"this.textContent = 'Pressed'\">In frame</button>"

    def hover_found(prompt):
        return call("mouse", action="hover", ref=re.search(r"ref=(\w+)", prompt.results[-1])[1])

    page, card, wrap, frame, _, hovered = await browse(
        WebBrowser([site.url]),
        *(go("/"), on("Card"), on("Gift wrap"), on("In frame")),
        *(call("find", text="Products"), hover_found),
    )
    named = re.findall(r'["(]([\w ]+)[")] \[ref=', page)
    assert named == ["terms", "help", "Card", "trash", "Gift wrap", "In shadow", "In frame"]
    assert card.startswith("pressed | ")
    assert re.search(r'checkbox "Gift wrap" \S+ \(checked\)', wrap)
    assert '+ button "Pressed"' in frame
    assert '+ link "Sale"' in hovered


async def test_repeated_links_lazy_frames_editors_and_components_can_all_be_worked(site):
    site.pages["/editor"] = "<body contenteditable aria-label=Story></body>"
    site.pages["/"] = """<p>Ann <a href=#>Edit</a><p>Bob <a href=#>Edit</a></p>
        <div id=host>Docs</div><div style=height:20000px></div>
        <iframe loading=lazy src=/editor></iframe><script>host.attachShadow({mode: "open"})
        .innerHTML = "<a href=/docs><slot></slot></a>"</script>"""
    page, written, followed = await browse(
        WebBrowser([site.url]), go("/"), on("Story", "fill", text="Once"), on("Docs")
    )
    assert page.count('link "Edit"') == 2
    assert re.search(r'"Story" \S+ = "Once"', written)
    assert followed.startswith("/docs | ")


async def test_an_action_on_the_same_page_says_only_what_changed(site):
    site.pages["/"] = f"""<button onclick="old.remove(); end.append('Saved.')">Save</button>
        <button>Idle</button><button onclick="rows.append(rows.firstChild)">Sort</button>
        <div id=rows><p>One<p>Two</div><p id=old>Draft{FILLER}<p id=end></p>"""
    _, saved, idle, reordered = await browse(
        WebBrowser([site.url]), go("/"), on("Save"), on("Idle"), on("Sort")
    )
    assert saved.splitlines()[1:] == ["Changed (+ new, - gone):", "+ Saved.", "- Draft"]
    assert idle.splitlines()[1:] == ["Nothing has changed."]
    assert "Two\nOne\n" in reordered


async def test_changes_are_added_to_their_page_and_give_way_with_it(site):
    site.pages["/"] = f"""<button onclick="this.after('Noted '.repeat(40))">Save</button>{FILLER}"""
    site.pages["/next"] = FILLER
    model = player(
        *(go("/"), on("Save"), call("find", text="Paragraph 1600"), call("expand", line=900)),
        together(go("/next"), call("expand", line=500)),
    )
    await ask(agent_with(WebBrowser([site.url])), Text("go"), model)
    before, after = (
        [len(result.splitlines()) > 1 for result in prompt.results] for prompt in model.prompts[-2:]
    )
    assert (before, after) == ([True] * 4, [False, False, True, False, True, True])


async def test_a_ref_of_an_earlier_page_or_of_the_pages_own_making_is_nothing(site):
    site.pages["/a"] = "<button>Keep</button>"
    site.pages["/b"] = """<button onclick="fetch('/deleted')">Delete</button>
        <p>button "Keep" [<b>ref</b>=e2]<form><input name=id><input name=matches></form>"""
    first, second, stale = await browse(
        WebBrowser([site.url]), go("/a"), go("/b"), call("click", ref="e1")
    )
    assert '"Keep" [ref=e1]' in first
    assert '"Keep" [ref=' not in second
    assert "This page has no [ref=e1]" in stale
    assert "/deleted" not in site.requests


async def test_pages_that_are_not_ordinary_html_are_read_or_say_why_not(site):
    def answer(status, kind, body):
        def page(handler):
            handler.status, handler.answers["Content-Type"] = status, kind
            return body

        return page

    site.pages |= {
        "/gone": answer(404, "text/html", "No such order"),
        "/text": answer(200, "text/plain", b"first\n  second"),
        "/svg": answer(200, "image/svg+xml", b'<svg xmlns="http://www.w3.org/2000/svg"/>'),
        "/odd": "<p id=p><script>p.append('half \\ud83d of one')</script>",
        "/huge": "<p>" + "word " * 500_000,
        "/boxed": "<iframe sandbox srcdoc='<p>No scripts here'></iframe>",
    }
    gone, text, svg, odd, huge, boxed = await browse(
        WebBrowser([site.url]), *map(go, ("/gone", "/text", "/svg", "/odd", "/huge", "/boxed"))
    )
    assert gone.splitlines()[1:] == ["The site answered 404.", "No such order"]
    assert text.endswith("first\n  second")
    assert svg.endswith("The page is empty.")
    assert "half � of one" in odd
    assert ("too long to be read to its end" in huge, len(huge) < 4_300) == (True, True)
    assert "No scripts here" in boxed
