"""Each Python block in the docs runs, and prints what its `#>` comments say."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCKS = {
    f"{page.stem}-{number}": code
    for page in PAGES
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.S), 1)
}


@pytest.mark.parametrize("code", BLOCKS.values(), ids=BLOCKS)
def test_example(code, tmp_path, capsys):
    (script := tmp_path / "example.py").write_text(code)
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out.splitlines() == re.findall(r"# ?> (.*)", code)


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
