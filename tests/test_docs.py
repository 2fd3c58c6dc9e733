"""Each Python block in the docs runs, and prints what its `# >` comments say."""

import re
import runpy
from pathlib import Path

import pytest

from tests.actors.wire import Says, wire_server
from tests.readme import run_readme
from weir.actors.testing import Call

ROOT = Path(__file__).parent.parent
MANUAL = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "examples/README.md", *MANUAL]


def blocks(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(), re.S)


BLOCKS = {
    f"{page.stem}-{n}": code
    for page in MANUAL
    if page.stem != "tutorial"  # whose blocks build on each other: see test_tutorial.py
    for n, code in enumerate(blocks(page), 1)
}


@pytest.fixture
def printed(tmp_path, capsys):
    def run(code):
        (script := tmp_path / "example.py").write_text(code)
        runpy.run_path(str(script), run_name="__main__")
        return capsys.readouterr().out.splitlines()

    return run


def test_the_readme_example_runs_through_the_real_sdk(tmp_path, capsys, monkeypatch):
    greedy = Call("refund", {"order": "A-7", "dollars": 80, "limit": 80})
    with wire_server(Says(greedy), Says(Call("reply", {"refunded": 50}))) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "key")
        assert run_readme(tmp_path) == {"A-7": 50}
    assert capsys.readouterr().out == "Receipt(refunded=50.0)\n"
    assert server.requests[1]["input"][-1]["output"] == "50.0"


@pytest.mark.parametrize("code", BLOCKS.values(), ids=BLOCKS)
def test_example(code, printed):
    assert printed(code) == re.findall(r"# ?> (.*)", code)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, _, anchor in (
        t.partition("#") for t in re.findall(r"]\((.+?)\)", page.read_text())
    ):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
