"""The audit sees a browser's commits as it does any tool's calls."""

from tests.actors.toolkit.browser.conftest import site  # noqa: F401
from tests.actors.toolkit.browser.support import IN_CHROMIUM, agent_with, go, on, player
from weir.actors import Models, Text
from weir.actors.toolkit import Commit, WebBrowser
from weir.telemetry import audit

pytestmark = IN_CHROMIUM


async def test_a_commit_that_is_repeated_and_has_no_guard_is_reported(site, traced):  # noqa: F811
    site.pages["/"] = "<form method=post action=/order><button>Place order</button></form>"
    agent = agent_with(WebBrowser([site.url], commits=[Commit(control="place order")]))
    models = Models(player(*[go("/"), on("Place order")] * 2))
    found = audit(await traced(agent, Text("go"), models, record="digests"))
    assert len(site.posts) == 2
    assert [finding.rule for finding in found] == ["unguarded effect", "repeated action"]
    assert "called place order 2 times" in found[1].evidence
